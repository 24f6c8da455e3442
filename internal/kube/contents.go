package kube

import (
	"context"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// PruneKey is the label or annotation that shields an object from Flux's pruning.
const PruneKey = object.KustomizeGroup + "/prune"

// IsFlux is why Flux's own objects stay. Deleting its controllers would strand
// the rest, and deleting its CRDs would take every blueprint with them.
const IsFlux = "it is a part of Flux, which `flux uninstall` removes"

// IsPartOfFlux goes by the labels that the manifests of Flux and its operator
// bear, and by name where an object holds those of Flux.
func IsPartOfFlux(o *object.Object) bool {
	labels, kind := o.GetLabels(), o.GetKind()
	return labels["app.kubernetes.io/part-of"] == "flux" || labels["app.kubernetes.io/name"] == "flux-operator" || kind == object.FluxInstance ||
		kind == "Namespace" && o.GetName() == emit.DefaultNamespace ||
		kind == object.CRD && (strings.HasSuffix(o.GetName(), ".toolkit.fluxcd.io") || strings.HasSuffix(o.GetName(), "."+object.OperatorGroup))
}

// installsFlux reports whether uninstalling a HelmRelease would uninstall Flux.
// Charts of mere sources or alerts bear Flux's label too.
func (c *Client) installsFlux(ctx context.Context, release *object.Object) (bool, error) {
	manifest, err := c.Manifest(ctx, release)
	return slices.ContainsFunc(manifest, func(o *unstructured.Unstructured) bool {
		return slices.Contains([]string{object.CRD, object.FluxInstance, "Deployment", "Namespace"}, o.GetKind()) && IsPartOfFlux(object.New(o))
	}), err
}

// Marked reports whether an object has a label or an annotation, as Flux reads them.
func Marked(o *object.Object, key, value string) bool {
	return strings.EqualFold(o.GetLabels()[key], value) || strings.EqualFold(o.GetAnnotations()[key], value)
}

// Content is a live object that a node applied.
type Content struct {
	*object.Object
	// Stays says why the object would outlive the node, if it would.
	Stays string
}

// Contents reads what is in a node's inventory or its Helm manifest, less what
// is gone or has moved to another owner.
func (c *Client) Contents(ctx context.Context, n *Node) (contents []Content, err error) {
	refs := Inventory(n.Object)
	if n.ID.Kind == object.HelmRelease {
		manifest, err := c.Manifest(ctx, n.Object)
		if err != nil {
			return nil, err
		}
		refs = nil
		for _, o := range manifest {
			refs = append(refs, object.IDOf(o))
		}
	}
	live, err := c.ReadAll(ctx, slices.DeleteFunc(refs, func(ref object.ID) bool { return ref == n.ID }))
	if err != nil {
		return nil, err
	}
	for _, o := range live {
		if o == nil || n.ID.Kind == object.Kustomization && OwnerOf(o) != n.ID {
			continue
		}
		content := Content{o, n.Leaves(o)}
		if id, _ := o.ID(""); id.Kind == object.HelmRelease && n.ID.Kind == object.Kustomization && content.Stays == "" {
			if isFlux, err := c.installsFlux(ctx, o); err != nil {
				return nil, err
			} else if isFlux {
				content.Stays = IsFlux
			}
		}
		contents = append(contents, content)
	}
	return contents, nil
}

// Leaves says why Flux would leave one of the node's objects when the node is
// deleted, if it would.
func (n *Node) Leaves(o *object.Object) string {
	policy := n.Text("spec", "deletionPolicy")
	switch {
	case n.ID.Kind == object.Kustomization && IsPartOfFlux(o):
		return IsFlux
	case n.SuspendedByUser():
		return n.ID.String() + " is suspended"
	case n.ID.Kind == object.HelmRelease && Marked(o, "helm.sh/resource-policy", "keep"):
		return "it has helm.sh/resource-policy: keep"
	case n.ID.Kind != object.Kustomization:
		return ""
	case policy == kustomizev1.DeletionPolicyOrphan:
		return n.ID.String() + " has deletionPolicy: Orphan"
	case !n.Prunes() && (policy == "" || policy == kustomizev1.DeletionPolicyMirrorPrune):
		return n.ID.String() + " has prune: false"
	}
	return Shield(o)
}

// Prunes reports whether a Kustomization deletes what it no longer builds.
func (n *Node) Prunes() bool { return n.Field("spec", "prune") == true }

// Shield names the mark with which an object asks Flux not to delete it, if any.
func Shield(o *object.Object) string {
	for _, mark := range [][2]string{{PruneKey, "disabled"}, {object.KustomizeGroup + "/reconcile", "disabled"}, {object.SSAKey, "Ignore"}} {
		if Marked(o, mark[0], mark[1]) && (mark[0] != PruneKey || !heldBy(o, "metadata", "annotations", PruneKey)) {
			return "it has " + mark[0] + ": " + mark[1]
		}
	}
	return ""
}

// RunsProgram reports whether an object is the Deployment of the named program.
func RunsProgram(o *object.Object, program string) bool {
	return o.GetKind() == "Deployment" && (strings.HasSuffix(o.GetName(), program) || o.GetLabels()["app.kubernetes.io/name"] == program)
}

// IsFluxOperator reports whether an object is the Flux Operator's Deployment.
func IsFluxOperator(o *object.Object) bool { return RunsProgram(o, "flux-operator") }
