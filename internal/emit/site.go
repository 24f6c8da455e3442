package emit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// Site holds the settings that differ from one site to the next.
type Site struct {
	// Cluster picks one of the release's clusters, and may be empty where it has one.
	Cluster string `json:"cluster,omitempty"`
	// Namespace defaults to flux-system.
	Namespace string `json:"namespace,omitempty"`
	// Registry is the prefix under which the cluster reaches the release.
	Registry oci.Prefix `json:"registry,omitzero"`
	// PlainHTTP says that the registry speaks no TLS.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// CA holds the PEM certificates of the registry's private authority.
	CA []byte `json:"ca,omitempty"`
	// SecretRef names a pull secret that stands beside every source.
	SecretRef string `json:"secretRef,omitempty"`
	// ServiceAccount runs the top-level Kustomizations that are no tenant's.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Patches are the site's own changes, which no signature covers.
	Patches []Patch `json:"patches,omitempty"`
}

// Patch is one file of site patches. Its entries may hold Secret data, so show
// only its [Patch.String].
type Patch struct {
	Name    string            `json:"name"`
	Entries []kustomize.Patch `json:"entries"`
}

// ParsePatch reads a list of Flux patches, or strategic-merge documents.
func ParsePatch(name string, data []byte) (Patch, error) {
	entries, err := ParsePatches(data)
	if err != nil {
		return Patch{}, fmt.Errorf("the site patch %s: %w", name, err)
	}
	return Patch{name, entries}, nil
}

// String is the name, and a short digest of the entries.
func (p Patch) String() string {
	return fmt.Sprintf("%s (%.19s)", p.Name, digest.FromString(object.Key(p.Entries)))
}

// SetPatch adds a patch, or replaces the one of its name.
func (s *Site) SetPatch(patch Patch) {
	s.Patches = slices.Clone(s.Patches)
	if i := slices.IndexFunc(s.Patches, func(p Patch) bool { return p.Name == patch.Name }); i >= 0 {
		s.Patches[i] = patch
	} else {
		s.Patches = append(s.Patches, patch)
	}
}

// DropPatch reports whether there was a patch of the name.
func (s *Site) DropPatch(name string) bool {
	had := len(s.Patches)
	s.Patches = slices.DeleteFunc(slices.Clone(s.Patches), func(p Patch) bool { return p.Name == name })
	return len(s.Patches) < had
}

// SetCluster refuses to replace one cluster's name by another's, unless forced.
func (s *Site) SetCluster(name string, force bool) error {
	if s.Cluster != "" && s.Cluster != name && !force {
		return fmt.Errorf("%w: this cluster was installed as %q, not %q: check the kubeconfig, or add --switch-cluster to give it the other's workloads", blueprint.ErrInvalid, s.Cluster, name)
	}
	s.Cluster = name
	return nil
}

// NamespaceOrDefault is the namespace of the site's objects.
func (s Site) NamespaceOrDefault() string { return cmp.Or(s.Namespace, DefaultNamespace) }

// Check refuses settings that a cluster would refuse, or that would leak a key.
func (s Site) Check() error {
	for _, name := range []struct {
		what, value string
		check       func(string) []string
	}{
		{"namespace", s.Namespace, validation.IsDNS1123Label},
		{"Secret", s.SecretRef, validation.IsDNS1123Subdomain},
		{"ServiceAccount", s.ServiceAccount, validation.IsDNS1123Subdomain},
	} {
		if name.value != "" && len(name.check(name.value)) > 0 {
			return fmt.Errorf("%w: %q can't name a %s: use lower-case letters, digits and hyphens", blueprint.ErrInvalid, name.value, name.what)
		}
	}
	if s.Registry.Registry == "" {
		return fmt.Errorf("%w: the site has no registry", blueprint.ErrInvalid)
	}
	if strings.Contains(string(s.CA), "PRIVATE KEY") {
		return fmt.Errorf("%w: the CA file holds a private key, which would end up in the cluster: give the certificates alone", blueprint.ErrInvalid)
	}
	return nil
}
