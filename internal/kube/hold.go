package kube

import (
	"context"
	"fmt"
	"slices"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
)

// A hold suspends a Flux object and shields it from its parent's pruning, while
// what it applied changes hands. The object itself says for which blueprint and
// to what end, so any later run can finish the job. Holds are applied server-side
// under a manager of their own: lifting one leaves whatever others have set.
const (
	heldLabel          = "bundle/held-for"
	decisionAnnotation = "bundle/fate"
	// noSource names a source that does not exist.
	noSource = "detached-by-bundle"
)

// Decision is what becomes of a held object.
type Decision string

// The decisions.
const (
	// Resume lets it go on, as a part of the release.
	Resume Decision = "resume"
	// Drop deletes it, with what it still owns.
	Drop Decision = "drop"
	// Retire deletes it while it is suspended, which leaves all that it owns.
	Retire Decision = "retire"
)

// Decision is empty for a node that is not held for the blueprint.
func (t *Tree) Decision(n *Node) Decision {
	if n.GetLabels()[heldLabel] != t.Blueprint {
		return ""
	}
	return Decision(n.GetAnnotations()[decisionAnnotation])
}

// Suspended reports whether anything but a hold has suspended the node.
func (n *Node) SuspendedByUser() bool {
	return n.SuspendedOrHeld() && !heldBy(n.Object, "spec", "suspend")
}

// Paused reports whether Flux ignores the node, be it suspended or held.
func (n *Node) SuspendedOrHeld() bool { return n.Field("spec", "suspend") == true }

// heldBy reports whether a hold alone has set a field.
func heldBy(o *object.Object, path ...string) (held bool) {
	path = slices.Clone(path)
	for i := range path {
		path[i] = "f:" + path[i]
	}
	for _, entry := range o.GetManagedFields() {
		var fields map[string]any
		if entry.FieldsV1 == nil || utiljson.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		if _, owns, _ := unstructured.NestedFieldNoCopy(fields, path...); owns {
			if held = entry.Manager == string(Manager) && entry.Operation == metav1.ManagedFieldsOperationApply; !held {
				return false
			}
		}
	}
	return held
}

// Hold suspends a node. Flux has stopped once [Node.Stopped] is true of it.
func (c *Client) Hold(ctx context.Context, n *Node, blueprint string, decision Decision) error {
	if n.SourceID().Name == noSource || n.GetDeletionTimestamp() != nil {
		return nil // it applies nothing any more
	}
	return c.hold(ctx, n, blueprint, decision, map[string]any{"suspend": true})
}

// Wake lets a held node run, and keeps it shielded.
func (c *Client) ResumeHeld(ctx context.Context, n *Node, blueprint string) error {
	return c.hold(ctx, n, blueprint, Resume, nil)
}

// Detach readies a held Kustomization to be deleted with what it owns, which Flux does
// only if it is not suspended. It loses its source in the same
// write, or it could take back the objects that have moved, and delete them.
func (c *Client) Detach(ctx context.Context, n *Node, blueprint string) error {
	return c.hold(ctx, n, blueprint, Drop, map[string]any{"sourceRef": map[string]any{"name": noSource}})
}

// Lift ends a hold.
func (c *Client) EndHold(ctx context.Context, n *Node) error { return c.hold(ctx, n, "", "", nil) }

func (c *Client) hold(ctx context.Context, n *Node, blueprint string, decision Decision, spec map[string]any) error {
	held := &unstructured.Unstructured{Object: map[string]any{}}
	if spec != nil {
		held.Object["spec"] = spec
	}
	held.SetGroupVersionKind(n.GroupVersionKind())
	held.SetNamespace(n.ID.Namespace)
	held.SetName(n.ID.Name)
	held.SetUID(n.GetUID()) // so that one that is gone is not made anew
	annotations := map[string]string{fluxmeta.ReconcileRequestAnnotation: newToken()}
	if decision != "" {
		held.SetLabels(map[string]string{heldLabel: blueprint})
		annotations[decisionAnnotation], annotations[PruneKey] = string(decision), "disabled"
	}
	held.SetAnnotations(annotations)
	if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(held), Manager, client.ForceOwnership); err != nil {
		return fmt.Errorf("suspend or resume %s: %w", n.ID, err)
	}
	return nil
}
