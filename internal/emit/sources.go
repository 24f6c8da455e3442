package emit

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// sourceInterval is long because a digest never moves. Flux polls only to fetch
// an artifact again that it has lost.
var sourceInterval = metav1.Duration{Duration: time.Hour}

// sources makes an object for each source that [builder.Source] has named:
// OCIRepositories first, and then HelmCharts after their HelmRepository.
func (b *builder) sources() []*unstructured.Unstructured {
	sorted := slices.SortedFunc(maps.Keys(b.needed), func(x, y neededSource) int {
		return cmp.Or(cmp.Compare(y.kind, x.kind), cmp.Compare(x.namespace, y.namespace), cmp.Compare(x.artifact, y.artifact))
	})
	var objects []*unstructured.Unstructured
	hasHelmRepository := map[string]bool{}
	for _, source := range sorted {
		ref, chart := b.release.locate(b.layout, source.artifact)
		metadata := b.metadata(source.namespace, b.sourceName(source.artifact))
		if source.kind == object.OCIRepository || chart == nil {
			objects = append(objects, Unstructured(b.ociRepository(metadata, ref, chart)))
			continue
		}
		repository := b.helmRepository(source.namespace)
		if !hasHelmRepository[source.namespace] {
			hasHelmRepository[source.namespace] = true
			objects = append(objects, Unstructured(repository))
		}
		objects = append(objects, Unstructured(b.helmChart(metadata, repository.Name, ref, chart)))
	}
	return objects
}

// sourceNamespaces lists the namespaces that have a source, sorted.
func (b *builder) sourceNamespaces() []string {
	found := map[string]bool{}
	for source := range b.needed {
		found[source.namespace] = true
	}
	return slices.Sorted(maps.Keys(found))
}

func sourceType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: kind}
}

// ociRepository pins ref by digest. chart is nil unless the artifact is a chart.
func (b *builder) ociRepository(metadata metav1.ObjectMeta, ref oci.Reference, chart *release.Chart) *sourcev1.OCIRepository {
	// Flux's default is to extract the layer, which drops files by its ignore rules.
	layer := &sourcev1.OCILayerSelector{MediaType: release.LayerMediaType, Operation: sourcev1.OCILayerCopy}
	if chart != nil {
		layer.MediaType = chart.LayerMediaType
	}
	return &sourcev1.OCIRepository{
		TypeMeta:   sourceType(object.OCIRepository),
		ObjectMeta: metadata,
		Spec: sourcev1.OCIRepositorySpec{
			URL:           sourcev1.OCIRepositoryPrefix + ref.Name(),
			Reference:     &sourcev1.OCIRepositoryRef{Digest: ref.Digest.String()},
			LayerSelector: layer,
			Verify:        &sourcev1.OCIRepositoryVerification{Provider: "cosign", SecretRef: secretRef(b.keySecretName())},
			Provider:      b.site.Provider,
			SecretRef:     secretRef(b.site.sourcePullSecret()),
			CertSecretRef: secretRef(b.caSecretName()),
			Insecure:      b.site.PlainHTTP,
			Interval:      sourceInterval,
		},
	}
}

func (b *builder) helmRepository(namespace string) *sourcev1.HelmRepository {
	return &sourcev1.HelmRepository{
		TypeMeta:   sourceType(object.HelmRepository),
		ObjectMeta: b.metadata(namespace, b.release.Record.Name+"-charts"),
		Spec: sourcev1.HelmRepositorySpec{
			Type:          sourcev1.HelmRepositoryTypeOCI,
			URL:           sourcev1.OCIRepositoryPrefix + b.layout.Charts().String(),
			Provider:      b.site.Provider,
			SecretRef:     secretRef(b.site.sourcePullSecret()),
			CertSecretRef: secretRef(b.caSecretName()),
			Insecure:      b.site.PlainHTTP,
			Interval:      sourceInterval,
		},
	}
}

func (b *builder) helmChart(metadata metav1.ObjectMeta, repository string, ref oci.Reference, chart *release.Chart) *sourcev1.HelmChart {
	spec := sourcev1.HelmChartSpec{
		Chart:     path.Base(ref.Repository),
		Version:   chart.ExactVersion(),
		SourceRef: sourcev1.LocalHelmChartSourceReference{Kind: object.HelmRepository, Name: repository},
		Interval:  sourceInterval,
	}
	// source-controller does not use the repository's CA when it verifies a
	// HelmChart, so behind a private CA verifying would always fail.
	if len(b.site.CA) == 0 {
		spec.Verify = &sourcev1.HelmChartVerification{Provider: "cosign", SecretRef: secretRef(b.keySecretName())}
	}
	return &sourcev1.HelmChart{TypeMeta: sourceType(object.HelmChart), ObjectMeta: metadata, Spec: spec}
}

// secretRef is nil for an empty name.
func secretRef(name string) *meta.LocalObjectReference {
	if name == "" {
		return nil
	}
	return &meta.LocalObjectReference{Name: name}
}
