package emit

import (
	"cmp"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// builder makes the objects of one release for one site. The Kustomizations come
// first: they and their redirects ask it for the names of sources. It then makes
// a source for each name that it gave out.
type builder struct {
	release Release
	site    Site
	keys    sign.PublicKeys
	layout  release.Layout
	needed  map[neededSource]bool
}

// neededSource is a source object that some Kustomization or HelmRelease reads.
type neededSource struct {
	kind, namespace string
	// artifact is empty for the release's own tree.
	artifact digest.Digest
}

func newBuilder(r Release, site Site, keys sign.PublicKeys) *builder {
	site.Namespace = site.NamespaceOrDefault()
	return &builder{release: r, site: site, keys: keys, layout: r.layout(site.Registry), needed: map[neededSource]bool{}}
}

// Source implements [redirect.Site]. All sources stand in the site's namespace,
// unless the release is multi-tenant: then each stands beside what reads it.
func (b *builder) Source(kind string, artifact digest.Digest, readerNamespace string) redirect.Reference {
	ref := redirect.Reference{Kind: kind, Name: b.sourceName(artifact)}
	if !b.release.Record.MultiTenant {
		ref.Namespace = b.site.Namespace
	}
	b.needed[neededSource{kind: kind, namespace: cmp.Or(ref.Namespace, readerNamespace), artifact: artifact}] = true
	return ref
}

// Watched implements [redirect.Site].
func (b *builder) Watched(source release.WatchedSource) redirect.Reference {
	return redirect.Reference{Kind: object.OCIRepository, Name: b.sourceName(source.Artifact), Namespace: cmp.Or(source.Namespace, b.site.Namespace)}
}

// Distribution implements [redirect.Site].
func (b *builder) Distribution(artifact digest.Digest) (url, pullSecret string) {
	ref, _ := b.release.locate(b.layout, artifact)
	return sourcev1.OCIRepositoryPrefix + ref.Name() + "@" + artifact.String(), b.site.SecretRef
}

// OperatorCanPull implements [redirect.Site]. The operator uses go-containerregistry
// with its defaults, which speaks plain HTTP only to private and local addresses.
// It logs in only with a pull secret, and never as a cloud's workload.
func (b *builder) OperatorCanPull() bool {
	if b.site.Provider != "" && b.site.SecretRef == "" {
		return false
	}
	if !b.site.PlainHTTP {
		return len(b.site.CA) == 0
	}
	registry, err := name.NewRegistry(b.site.Registry.Registry)
	return err == nil && registry.Scheme() == "http"
}

// CA implements [redirect.Site].
func (b *builder) CA() []byte { return b.site.CA }

// sourceName names a source after its content. In an upgrade, a Kustomization
// then gets its new files and its new patches in one write, and a source whose
// content is the same stays as it is.
func (b *builder) sourceName(artifact digest.Digest) string {
	return b.release.Record.Name + redirect.SourceNameEnding(cmp.Or(artifact, b.release.Tree))
}

func shortHash(sum digest.Digest) string { return sum.Encoded()[:8] }

func (b *builder) metadata(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{BlueprintLabel: b.release.Record.Name}}
}
