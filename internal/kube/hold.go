package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
)

// A hold suspends a Flux object and protects it from its parent's pruning, while the
// objects that it applied change hands. A label on the held object names the blueprint,
// and an annotation the [Decision], so any later run can finish the job. A hold is
// applied server-side under its own field manager, so ending it leaves in place whatever
// others have set, such as a user's own suspension.
const (
	heldLabel          = "bundle/held-for"
	decisionAnnotation = "bundle/fate"
	// noSource names a source, or a ResourceSet's dependency, that does not exist.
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

// Decision returns what a hold says will become of a node, or "" if it is not held for the blueprint.
func (t *Tree) Decision(n *Node) Decision {
	if n.GetLabels()[heldLabel] != t.Blueprint {
		return ""
	}
	return Decision(n.GetAnnotations()[decisionAnnotation])
}

// IsHeld reports whether a node is under a hold for the blueprint. One that [Client.ResumeHeld] has resumed still is.
func (t *Tree) IsHeld(n *Node) bool { return t.Decision(n) != "" }

// SuspendedByUser reports whether anything but a hold has suspended the node.
func (n *Node) SuspendedByUser() bool {
	return n.SuspendedOrHeld() && !setOnlyByBundle(n.Object, n.suspension()...)
}

// SuspendedOrHeld reports whether the node is suspended, by whomever. Flux ignores such a node.
func (n *Node) SuspendedOrHeld() bool {
	if n.IsOperators() {
		return strings.EqualFold(n.Text(n.suspension()...), "disabled")
	}
	return n.Field(n.suspension()...) == true
}

// suspension is the path of the field that suspends the node.
func (n *Node) suspension() []string {
	if n.IsOperators() {
		return []string{"metadata", "annotations", OperatorReconcileKey}
	}
	return []string{"spec", "suspend"}
}

// SetsSuspension reports whether the node has the field that suspends it, with any value.
func (n *Node) SetsSuspension() bool { return n.Field(n.suspension()...) != nil }

// Suspender names the first field manager that has set that field, if any has.
func (n *Node) Suspender() string {
	for _, entry := range n.GetManagedFields() {
		if setsField(entry, n.suspension()...) {
			return entry.Manager
		}
	}
	return ""
}

// setOnlyByBundle reports whether a hold or a protection has set a field, and no other field manager has.
func setOnlyByBundle(o *object.Object, path ...string) bool {
	held := false
	for _, entry := range o.GetManagedFields() {
		if !setsField(entry, path...) {
			continue
		}
		isOurs := entry.Manager == string(Manager) || entry.Manager == string(protectManager)
		if !isOurs || entry.Operation != metav1.ManagedFieldsOperationApply {
			return false
		}
		held = true
	}
	return held
}

// setsField reports whether a field manager is one of a field's owners.
func setsField(entry metav1.ManagedFieldsEntry, path ...string) bool {
	managedPath := make([]string, len(path))
	for i, name := range path {
		managedPath[i] = "f:" + name
	}
	var fields map[string]any
	if entry.FieldsV1 == nil || utiljson.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
		return false
	}
	_, owns, _ := unstructured.NestedFieldNoCopy(fields, managedPath...)
	return owns
}

// Hold suspends a node. Flux has stopped once [Node.Stopped] is true of it.
func (c *Client) Hold(ctx context.Context, n *Node, blueprint string, decision Decision) error {
	if n.isDetached() || n.GetDeletionTimestamp() != nil {
		return nil // it applies nothing any more
	}
	if n.IsOperators() {
		annotations := map[string]any{OperatorReconcileKey: "disabled"}
		return c.hold(ctx, n, blueprint, decision, map[string]any{"metadata": map[string]any{"annotations": annotations}})
	}
	return c.hold(ctx, n, blueprint, decision, map[string]any{"spec": map[string]any{"suspend": true}})
}

func (n *Node) isDetached() bool {
	return slices.ContainsFunc(append(n.DependsOn(), n.SourceID()), func(id object.ID) bool { return id.Name == noSource })
}

// ResumeHeld lets a held node run again, and still protects it from its old parent's pruning.
func (c *Client) ResumeHeld(ctx context.Context, n *Node, blueprint string) error {
	return c.hold(ctx, n, blueprint, Resume, nil)
}

// Detach prepares a held node to be deleted with its objects. Flux deletes these
// only for a node that is not suspended, so Detach resumes it. In the same write
// it points it at a source that does not exist, or has a ResourceSet depend on such an
// object. Otherwise it could run once more, take back the objects that have moved to a
// new owner, and then delete them too.
func (c *Client) Detach(ctx context.Context, n *Node, blueprint string) error {
	reference := map[string]any{"name": noSource}
	spec := map[string]any{"sourceRef": reference}
	switch {
	case n.ID.Kind == object.ResourceSet:
		dependency := map[string]any{"apiVersion": n.GetAPIVersion(), "kind": n.ID.Kind, "namespace": n.ID.Namespace, "name": noSource}
		spec = map[string]any{"dependsOn": []any{dependency}}
	case n.Field("spec", "chartRef") != nil:
		spec = map[string]any{"chartRef": reference}
	case n.ID.Kind == object.HelmRelease:
		spec = map[string]any{"chart": map[string]any{"spec": spec}}
	}
	return c.hold(ctx, n, blueprint, Drop, map[string]any{"spec": spec})
}

// EndHold removes all that a hold has set on a node.
func (c *Client) EndHold(ctx context.Context, n *Node) error { return c.hold(ctx, n, "", "", nil) }

// hold applies the fields that the hold is to own from now on. The API server removes those that it owned before.
func (c *Client) hold(ctx context.Context, n *Node, blueprint string, decision Decision, fields map[string]any) error {
	held := &unstructured.Unstructured{Object: fields}
	held.SetGroupVersionKind(n.GroupVersionKind())
	held.SetNamespace(n.ID.Namespace)
	held.SetName(n.ID.Name)
	held.SetUID(n.GetUID()) // so that one that is gone is not made anew
	annotations := map[string]string{fluxmeta.ReconcileRequestAnnotation: newToken()}
	maps.Copy(annotations, held.GetAnnotations())
	if decision != "" {
		held.SetLabels(map[string]string{heldLabel: blueprint})
		annotations[decisionAnnotation] = string(decision)
		annotations[PruneKey] = "disabled"
	}
	held.SetAnnotations(annotations)
	if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(held), Manager, client.ForceOwnership); err != nil {
		return fmt.Errorf("suspend or resume %s: %w", n.ID, err)
	}
	return nil
}
