package emit

import (
	"slices"

	"github.com/bundle/bundle/pkg/oci"
)

// Inherited lists what [Site.Inherit] has taken over, for messages.
type Inherited struct {
	// Flags are the settings, each by the flag that sets it.
	Flags []string
	// Changes are the site patches and the pinned images, which change what runs.
	Changes []string
}

// All lists the settings first.
func (i Inherited) All() []string { return slices.Concat(i.Flags, i.Changes) }

// Inherit adds what another site has and s lacks, as when a cluster moves to a channel.
// A patch that both have under one name becomes the other's. Cluster stays as it is.
// prefix is where this program reaches the registry, and so the default of Registry.
func (s *Site) Inherit(other Site, prefix oci.Prefix) Inherited {
	var taken Inherited
	take := func(flag string, isLacking bool) bool {
		if isLacking {
			taken.Flags = append(taken.Flags, flag)
		}
		return isLacking
	}
	if take("--namespace", s.Namespace == "" && other.NamespaceOrDefault() != DefaultNamespace) {
		s.Namespace = other.Namespace
	}
	if take("--secret-ref", s.SecretRef == "" && other.SecretRef != "") {
		s.SecretRef = other.SecretRef
	}
	if take("--provider", s.Provider == "" && other.Provider != "") {
		s.Provider = other.Provider
	}
	if take("--service-account", s.ServiceAccount == "" && other.ServiceAccount != "") {
		s.ServiceAccount = other.ServiceAccount
	}
	if take("--ca", len(s.CA) == 0 && len(other.CA) > 0) {
		s.CA = other.CA
	}
	hasDefaultRegistry := s.Registry.Registry == "" || s.Registry == prefix
	if take("--registry", hasDefaultRegistry && other.Registry.Registry != "" && other.Registry != s.Registry) {
		s.Registry, s.PlainHTTP = other.Registry, other.PlainHTTP
	}
	for _, patch := range other.Patches {
		if !slices.ContainsFunc(s.Patches, func(own Patch) bool { return own.String() == patch.String() }) {
			s.SetPatch(patch)
			taken.Changes = append(taken.Changes, "the site patch "+patch.String())
		}
	}
	for _, name := range other.PinnedImages {
		if !slices.Contains(s.PinnedImages, name) {
			s.PinImage(name)
			taken.Changes = append(taken.Changes, "the digest on "+name.String())
		}
	}
	return taken
}
