package object

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds that rendering reads or follows.
const (
	ConfigMap         = "ConfigMap"
	Secret            = "Secret"
	CRD               = "CustomResourceDefinition"
	Kustomization     = "Kustomization"
	HelmRelease       = "HelmRelease"
	GitRepository     = "GitRepository"
	OCIRepository     = "OCIRepository"
	HelmRepository    = "HelmRepository"
	HelmChart         = "HelmChart"
	Bucket            = "Bucket"
	ExternalArtifact  = "ExternalArtifact"
	ArtifactGenerator = "ArtifactGenerator"
	ResourceSet       = "ResourceSet"
	InputProvider     = "ResourceSetInputProvider"
	FluxInstance      = "FluxInstance"
)

// The API groups of Flux and the Flux Operator.
const (
	KustomizeGroup = "kustomize.toolkit.fluxcd.io"
	HelmGroup      = "helm.toolkit.fluxcd.io"
	SourceGroup    = "source.toolkit.fluxcd.io"
	GeneratorGroup = "source.extensions.fluxcd.io"
	OperatorGroup  = "fluxcd.controlplane.io"
)

var groups = map[string]string{
	ConfigMap: "", Secret: "", CRD: "apiextensions.k8s.io",
	Kustomization: KustomizeGroup, HelmRelease: HelmGroup, ArtifactGenerator: GeneratorGroup,
	GitRepository: SourceGroup, OCIRepository: SourceGroup, HelmRepository: SourceGroup,
	HelmChart: SourceGroup, Bucket: SourceGroup, ExternalArtifact: SourceGroup,
	ResourceSet: OperatorGroup, InputProvider: OperatorGroup, FluxInstance: OperatorGroup,
}

// ID identifies a Kubernetes object of any kind, whatever its API version.
type ID struct{ Group, Kind, Namespace, Name string }

// NewID identifies an object by its kind alone, as Flux's references do. The
// kinds above get their API group, and any other kind gets the core group.
func NewID(kind, namespace, name string) ID {
	return ID{Group: groups[kind], Kind: kind, Namespace: namespace, Name: name}
}

// IDOf identifies an object by its own apiVersion, kind and metadata.
func IDOf(o *unstructured.Unstructured) ID {
	return ID{Group: o.GroupVersionKind().Group, Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// NamespaceID identifies a Namespace.
func NamespaceID(name string) ID { return ID{Kind: "Namespace", Name: name} }

// String is the object's address: Kind/namespace/name, or Kind/name with no namespace.
func (id ID) String() string {
	if id.Namespace == "" {
		return id.Kind + "/" + id.Name
	}
	return id.Kind + "/" + id.Namespace + "/" + id.Name
}

// GroupKind is the object's type.
func (id ID) GroupKind() schema.GroupKind { return schema.GroupKind{Group: id.Group, Kind: id.Kind} }

// Compare orders objects by address, and then by API group.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.String(), other.String()), cmp.Compare(id.Group, other.Group))
}

// IsSource reports whether Flux fetches or makes an artifact for the object.
func (id ID) IsSource() bool { return id.Group == SourceGroup || id.Group == GeneratorGroup }

// ID identifies an object of one of the kinds above, and places it in the given
// namespace if it has none. It reports false for any other kind, such as
// another project's Bucket.
func (o *Object) ID(namespace string) (ID, bool) {
	kind, _ := o.Object["kind"].(string)
	group, known := groups[kind]
	if !known || group != o.GroupVersionKind().Group {
		return ID{}, false
	}
	id := NewID(kind, cmp.Or(o.GetNamespace(), namespace), o.GetName())
	if kind == CRD {
		id.Namespace = ""
	}
	return id, true
}

// SSAKey is the label or annotation that says whether Flux updates an object.
const SSAKey = KustomizeGroup + "/ssa"

// CopyFromKey is the annotation that makes a ResourceSet fill a ConfigMap or Secret from another.
const CopyFromKey = OperatorGroup + "/copyFrom"
