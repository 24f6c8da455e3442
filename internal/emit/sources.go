package emit

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// sourceInterval only heals a lost artifact, since a digest never moves.
var sourceInterval = metav1.Duration{Duration: time.Hour}

// sources names a release's artifacts for redirects, and then makes an object
// for each name that it gave out.
type sources struct {
	release Release
	site    Site
	trusted sign.PublicKeys
	layout  release.Layout
	used    map[use]bool
}

type use struct {
	kind, namespace string
	artifact        digest.Digest
}

// Source implements [redirect.Site].
func (s *sources) Source(kind string, artifact digest.Digest, namespace string) redirect.Reference {
	ref := redirect.Reference{Kind: kind, Name: s.named(cmp.Or(artifact, s.release.Tree))}
	if !s.release.Record.MultiTenant {
		namespace, ref.Namespace = s.site.Namespace, s.site.Namespace
	}
	s.used[use{kind, namespace, artifact}] = true
	return ref
}

// Distribution implements [redirect.Site].
func (s *sources) Distribution(artifact digest.Digest) (url, pullSecret string) {
	ref, _ := s.locate(artifact)
	return sourcev1.OCIRepositoryPrefix + ref.Name() + "@" + artifact.String(), s.site.SecretRef
}

// named gives an object the name of its content, so that content and patches
// switch together in an upgrade, and unchanged content changes nothing.
func (s *sources) named(content digest.Digest, role ...string) string {
	return strings.Join(slices.Concat([]string{s.release.Record.Name}, role, []string{content.Encoded()[:8]}), "-")
}

func (s *sources) metadata(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{BlueprintLabel: s.release.Record.Name}}
}

// locate gives an artifact's place, and its entry if it is a chart.
func (s *sources) locate(artifact digest.Digest) (oci.Reference, *release.Chart) {
	for _, chart := range s.release.Record.Charts {
		if chart.Digest == artifact {
			return s.layout.Chart(chart), &chart
		}
	}
	for _, source := range s.release.Record.Sources {
		if source.Digest == artifact {
			return s.layout.Source(source), nil
		}
	}
	ref := s.layout.Release("")
	ref.Digest = s.release.Digest
	return ref, nil
}

// namespaces lists where sources stand.
func (s *sources) namespaces() []string {
	found := map[string]bool{}
	for u := range s.used {
		found[u.namespace] = true
	}
	return slices.Sorted(maps.Keys(found))
}

func (s *sources) objects() (objects []*unstructured.Unstructured) {
	uses := slices.SortedFunc(maps.Keys(s.used), func(a, b use) int {
		return cmp.Or(cmp.Compare(b.kind, a.kind), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.artifact, b.artifact))
	})
	hasRepository := map[string]bool{}
	for _, u := range uses {
		ref, chart := s.locate(u.artifact)
		metadata := s.metadata(u.namespace, s.named(cmp.Or(u.artifact, s.release.Tree)))
		if u.kind == object.OCIRepository || chart == nil {
			objects = append(objects, s.ociRepository(metadata, ref, chart))
			continue
		}
		repository := s.helmRepository(u.namespace)
		if !hasRepository[u.namespace] {
			objects, hasRepository[u.namespace] = append(objects, repository), true
		}
		objects = append(objects, s.helmChart(metadata, repository.GetName(), ref, chart))
	}
	return objects
}

func sourceType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: kind}
}

func (s *sources) ociRepository(metadata metav1.ObjectMeta, ref oci.Reference, chart *release.Chart) *unstructured.Unstructured {
	// Extracting would drop files by Flux's ignore rules.
	layer := &sourcev1.OCILayerSelector{MediaType: release.LayerMediaType, Operation: sourcev1.OCILayerCopy}
	if chart != nil {
		layer.MediaType = chart.LayerMediaType
	}
	return Unstructured(&sourcev1.OCIRepository{TypeMeta: sourceType(object.OCIRepository), ObjectMeta: metadata, Spec: sourcev1.OCIRepositorySpec{
		URL:           sourcev1.OCIRepositoryPrefix + ref.Name(),
		Reference:     &sourcev1.OCIRepositoryRef{Digest: ref.Digest.String()},
		LayerSelector: layer,
		Verify:        &sourcev1.OCIRepositoryVerification{Provider: "cosign", SecretRef: secretRef(s.keySecretName())},
		SecretRef:     secretRef(s.site.SecretRef),
		CertSecretRef: secretRef(s.caSecretName()),
		Insecure:      s.site.PlainHTTP,
		Interval:      sourceInterval,
	}})
}

func (s *sources) helmRepository(namespace string) *unstructured.Unstructured {
	return Unstructured(&sourcev1.HelmRepository{
		TypeMeta: sourceType(object.HelmRepository), ObjectMeta: s.metadata(namespace, s.release.Record.Name+"-charts"),
		Spec: sourcev1.HelmRepositorySpec{
			Type:          sourcev1.HelmRepositoryTypeOCI,
			URL:           sourcev1.OCIRepositoryPrefix + s.layout.Charts().String(),
			SecretRef:     secretRef(s.site.SecretRef),
			CertSecretRef: secretRef(s.caSecretName()),
			Insecure:      s.site.PlainHTTP,
			Interval:      sourceInterval,
		},
	})
}

func (s *sources) helmChart(metadata metav1.ObjectMeta, repository string, ref oci.Reference, chart *release.Chart) *unstructured.Unstructured {
	spec := sourcev1.HelmChartSpec{
		Chart:     path.Base(ref.Repository),
		Version:   chart.ExactVersion(),
		SourceRef: sourcev1.LocalHelmChartSourceReference{Kind: object.HelmRepository, Name: repository},
		Interval:  sourceInterval,
	}
	// source-controller verifies a HelmChart without the repository's CA.
	if len(s.site.CA) == 0 {
		spec.Verify = &sourcev1.HelmChartVerification{Provider: "cosign", SecretRef: secretRef(s.keySecretName())}
	}
	return Unstructured(&sourcev1.HelmChart{TypeMeta: sourceType(object.HelmChart), ObjectMeta: metadata, Spec: spec})
}

func secretRef(name string) *meta.LocalObjectReference {
	if name == "" {
		return nil
	}
	return &meta.LocalObjectReference{Name: name}
}
