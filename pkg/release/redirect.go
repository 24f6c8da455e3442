package release

import (
	"encoding/json"

	"github.com/opencontainers/go-digest"
)

// Redirect changes one object that a Kustomization, a chart or a ResourceSet
// makes, so that it reads from the release instead of its upstream.
type Redirect struct {
	Action Action `json:"action"`
	Target Target `json:"target"`
	// Artifact is one of the record's charts or sources, or empty for the
	// release's own tree.
	Artifact digest.Digest `json:"artifact,omitempty"`
	// Namespace is where the object ends up. Only a multi-tenant release has it.
	Namespace string `json:"namespace,omitempty"`
	// Children are the redirects of the objects that this object makes in turn.
	Children []Redirect `json:"children,omitempty"`
	// Append says that the object has patches or post-renderers of its own, so
	// that those for Children must be appended to its list. Of a policy, it says so of its match conditions.
	Append bool `json:"append,omitempty"`
	// Ordered lists the object's dependsOn entries that build from the same source as
	// it does. In an upgrade, it must wait until they have applied the new release.
	Ordered []Dependency `json:"ordered,omitempty"`
	// Expressions replace those of the object's CEL expressions that read a field which a redirect changes.
	Expressions []Expression `json:"expressions,omitempty"`
	// Watched lists the sources that an Alert gets, in place of those which are removed.
	Watched []WatchedSource `json:"watched,omitempty"`
	// DropChecks has the indexes of the object's health checks, or of an Alert's event sources,
	// that name a source which is removed.
	DropChecks []int `json:"dropChecks,omitempty"`
	// DropSync removes a FluxInstance's spec.sync. The release's top-level
	// Kustomizations take its place.
	DropSync bool `json:"dropSync,omitempty"`
	// EmbeddedVersion is the spec.distribution.version with which a FluxInstance gets the same
	// Flux from the operator's own image. It is for a site from which the operator can't pull.
	EmbeddedVersion string `json:"embeddedVersion,omitempty"`
	// Pod describes the Pod of a [TrustCA].
	Pod Pod `json:"pod,omitzero"`
	// Steps holds the objects that a ResourceSet's templates yield, without the sources among them.
	Steps []Step `json:"steps,omitempty"`
}

// Pod says what a JSON patch must know of a pod template.
type Pod struct {
	// Container is the index of the container to change, and HasMounts says that it has volumeMounts.
	Container      int  `json:"container,omitempty"`
	HasMounts      bool `json:"hasMounts,omitempty"`
	HasAnnotations bool `json:"hasAnnotations,omitempty"`
	HasVolumes     bool `json:"hasVolumes,omitempty"`
}

// Step is a group of a ResourceSet's objects. A ResourceSet that declares no
// steps has a single one, with no name.
type Step struct {
	Name      string            `json:"name,omitempty"`
	Timeout   string            `json:"timeout,omitempty"`
	Resources []json.RawMessage `json:"resources"`
}

// Action is the kind of change that a redirect makes.
type Action string

// The actions.
const (
	// Remove takes the object out.
	Remove Action = "remove"
	// UseSource points a Kustomization at an OCIRepository.
	UseSource Action = "source"
	// UseChart points a HelmRelease at an OCIRepository.
	UseChart Action = "chart"
	// UseHelmChart points a HelmRelease at a HelmChart. See [Chart.ByVersion].
	UseHelmChart Action = "helmChart"
	// Expand replaces a ResourceSet's templates with what they yield.
	Expand Action = "expand"
	// UseDistribution points a FluxInstance at its carried manifests, if it has any.
	UseDistribution Action = "distribution"
	// Watch points an Alert at the release's sources.
	Watch Action = "watch"
	// Exempt has a ValidatingAdmissionPolicy pass over the release's sources.
	Exempt Action = "exempt"
	// TrustCA gives the Flux Operator's Deployment the site's private CA, if the site has one.
	TrustCA Action = "trustCA"
)

// Target names an object as it is called when a patch is applied to it. That is
// before the Kustomization's own namespace, name prefix and variables take effect.
type Target struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Step and Index are the object's place in the Steps of an [Expand].
	Step  int `json:"step,omitempty"`
	Index int `json:"index,omitempty"`
}

// Expression is the new text of a field in an entry of a list in an object's spec.
type Expression struct {
	List  string `json:"list"`
	Index int    `json:"index"`
	Field string `json:"field"`
	Text  string `json:"text"`
}

// WatchedSource is the source through which a Kustomization or a HelmRelease reads an artifact.
type WatchedSource struct {
	// Artifact is as in [Redirect].
	Artifact digest.Digest `json:"artifact,omitempty"`
	// Namespace is empty for the namespace that the site chooses.
	Namespace string `json:"namespace,omitempty"`
}

// Dependency is one entry of a Kustomization's dependsOn.
type Dependency struct {
	Index int `json:"index"`
	// ReadyExpr is the entry's own expression, if it has one.
	ReadyExpr string `json:"readyExpr,omitempty"`
}
