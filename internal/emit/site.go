package emit

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Site holds the settings that differ from one site to the next. Clusters and
// channels store it as JSON.
type Site struct {
	// Cluster picks one of the release's clusters. It may be empty if there is only one.
	Cluster string `json:"cluster,omitempty"`
	// Namespace is where the sources and top-level Kustomizations go. It defaults
	// to flux-system.
	Namespace string `json:"namespace,omitempty"`
	// Registry is the prefix under which the cluster reaches the release.
	Registry oci.Prefix `json:"registry,omitzero"`
	// PlainHTTP says that the registry speaks no TLS.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// CA holds the PEM certificates of the registry's private authority.
	CA []byte `json:"ca,omitempty"`
	// SecretRef names the pull secret with which Flux logs in. It must exist in
	// each namespace that has a source.
	SecretRef string `json:"secretRef,omitempty"`
	// Provider is the cloud whose workload identity Flux logs in with: aws, azure or gcp.
	// The sources then name no pull secret, since Flux would prefer that.
	Provider string `json:"provider,omitempty"`
	// ServiceAccount runs the top-level Kustomizations that belong to no tenant.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Patches are the site's own changes to the release. No signature covers them.
	Patches []Patch `json:"patches,omitempty"`
	// PinnedImages are the names whose tag has meant two things at the site. Each release
	// gives them its own digests. A name stays for good, as nodes keep their images.
	PinnedImages []oci.Reference `json:"pinnedImages,omitempty"`
	// KeptCharts has, by its address, each HelmRelease that stays on a chart's original although
	// the release names the plain copy, or the other way round, with the artifact that it stays on.
	KeptCharts map[string]digest.Digest `json:"keptCharts,omitempty"`
}

// PinImage adds a name to PinnedImages, which stay sorted.
func (s *Site) PinImage(name oci.Reference) {
	i, isPinned := slices.BinarySearchFunc(s.PinnedImages, name, func(a, b oci.Reference) int { return cmp.Compare(a.String(), b.String()) })
	if !isPinned {
		s.PinnedImages = slices.Insert(slices.Clone(s.PinnedImages), i, name)
	}
}

// SetPatch adds a patch, or replaces the one that has the same name.
func (s *Site) SetPatch(patch Patch) {
	s.Patches = slices.Clone(s.Patches)
	i := slices.IndexFunc(s.Patches, func(p Patch) bool { return p.Name == patch.Name })
	if i < 0 {
		s.Patches = append(s.Patches, patch)
		return
	}
	s.Patches[i] = patch
}

// DropPatch removes the patch of a name, and reports whether there was one.
func (s *Site) DropPatch(name string) bool {
	had := len(s.Patches)
	s.Patches = slices.DeleteFunc(slices.Clone(s.Patches), func(p Patch) bool { return p.Name == name })
	return len(s.Patches) < had
}

// SetCluster picks a cluster. Unless forced, it refuses to replace another name,
// since the likeliest cause is a kubeconfig that points at the wrong cluster.
func (s *Site) SetCluster(name string, force bool) error {
	changes := s.Cluster != "" && s.Cluster != name
	if changes && !force {
		return invalidf("this cluster was installed as %q, not %q: check the kubeconfig, or add --switch-cluster to give it the workloads of %[2]q", s.Cluster, name)
	}
	s.Cluster = name
	return nil
}

// ForgetUnusedCluster clears the cluster's name if the release no longer lists
// clusters. A name that was stored for an earlier release would match none.
func (s *Site) ForgetUnusedCluster(record release.Record) {
	if len(record.Clusters) == 1 && record.Clusters[0].Name == "" {
		s.Cluster = ""
	}
}

// LearnScheme sets PlainHTTP from how the registry has answered client, which
// reaches it as host.
func (s *Site) LearnScheme(client *oci.Client, host string) {
	answeredPlain := client.AnsweredPlain(host)
	if s.Registry.Registry == host {
		s.PlainHTTP = answeredPlain
		return
	}
	// The cluster uses another name. That is taken to be the same server, unless
	// a CA shows that the cluster reaches it through TLS.
	if answeredPlain && len(s.CA) == 0 {
		s.PlainHTTP = true
	}
}

// NamespaceOrDefault is the namespace of the site's objects.
func (s Site) NamespaceOrDefault() string { return cmp.Or(s.Namespace, DefaultNamespace) }

// providers are the clouds whose workload identity source-controller can use.
var providers = []string{sourcev1.AmazonOCIProvider, sourcev1.AzureOCIProvider, sourcev1.GoogleOCIProvider}

// sourcePullSecret is the pull secret that the sources name, or "".
func (s Site) sourcePullSecret() string {
	if s.Provider != "" {
		return ""
	}
	return s.SecretRef
}

// Check refuses settings that a cluster would refuse, or that would leak a key.
func (s Site) Check() error {
	names := []struct {
		kind, flag, value string
		problems          func(string) []string
	}{
		{"namespace", "--namespace", s.Namespace, validation.IsDNS1123Label},
		{"Secret", "--secret-ref", s.SecretRef, validation.IsDNS1123Subdomain},
		{"ServiceAccount", "--service-account", s.ServiceAccount, validation.IsDNS1123Subdomain},
	}
	for _, name := range names {
		if name.value != "" && len(name.problems(name.value)) > 0 {
			return invalidf("%q can't name a %s: give %s a name of lower-case letters, digits and hyphens", name.value, name.kind, name.flag)
		}
	}
	if s.Provider != "" && !slices.Contains(providers, s.Provider) {
		return invalidf("Flux has no provider %q: give --provider one of %s, or '' for none", s.Provider, strings.Join(providers, ", "))
	}
	if s.Registry.Registry == "" {
		return invalidf("the site has no registry: set Site.Registry to the prefix under which the cluster reaches the release")
	}
	if bytes.Contains(s.CA, []byte("PRIVATE KEY")) {
		return invalidf("the CA file holds a private key, which would end up in the cluster: give --ca a file with the certificates alone")
	}
	return nil
}
