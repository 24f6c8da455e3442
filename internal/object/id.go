package object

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

// ID names an object of one of the kinds above.
type ID struct{ Kind, Namespace, Name string }

// String is the object's address.
func (id ID) String() string {
	if id.Namespace == "" {
		return id.Kind + "/" + id.Name
	}
	return id.Kind + "/" + id.Namespace + "/" + id.Name
}

// Group is the kind's API group.
func (id ID) Group() string { return groups[id.Kind] }

// IsSource reports whether Flux fetches or makes an artifact for the object.
func (id ID) IsSource() bool { return id.Group() == SourceGroup || id.Group() == GeneratorGroup }

// ID names the object, placed in a namespace if it has none. It reports false
// for any other kind, such as another project's Bucket.
func (o *Object) ID(namespace string) (ID, bool) {
	kind, _ := o.Object["kind"].(string)
	if group, known := groups[kind]; !known || group != o.GroupVersionKind().Group {
		return ID{}, false
	}
	id := ID{Kind: kind, Namespace: o.GetNamespace(), Name: o.GetName()}
	switch {
	case id.Kind == CRD:
		id.Namespace = ""
	case id.Namespace == "":
		id.Namespace = namespace
	}
	return id, true
}

// SSAKey is the label or annotation that says whether Flux updates an object.
const SSAKey = KustomizeGroup + "/ssa"
