package kube

import (
	"context"
	"fmt"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/ssa"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
)

// Manager owns the fields that are no part of a release: requests and holds.
const Manager = client.FieldOwner("bundle")

// Owner applies a release's objects. Under any other name than Flux's own, old
// fields would survive an adoption or a move to a channel.
var Owner = ssa.Owner{Field: "kustomize-controller", Group: object.KustomizeGroup}

// Put applies an object server-side, and reports whether that changed it. It
// takes over the fields of an earlier `kubectl apply`, and to adopt the object
// also those that flux and kubectl set in any other way.
func (c *Client) Put(ctx context.Context, o *unstructured.Unstructured, adopt bool) (bool, error) {
	const applied, updated = metav1.ManagedFieldsOperationApply, metav1.ManagedFieldsOperationUpdate
	opts := ssa.DefaultApplyOptions()
	opts.IfNotPresentSelector = map[string]string{object.SSAKey: "IfNotPresent"}
	opts.Cleanup = ssa.ApplyCleanupOptions{Annotations: []string{corev1.LastAppliedConfigAnnotation}}
	for name, operations := range map[string][]metav1.ManagedFieldsOperationType{
		"kubectl": {applied, updated}, "flux": {applied, updated}, "kubectl-client-side-apply": {updated}, "before-first-apply": {updated},
	} {
		if !adopt {
			operations = operations[:1]
		}
		for _, operation := range operations {
			opts.Cleanup.FieldManagers = append(opts.Cleanup.FieldManagers, ssa.FieldManager{Name: name, OperationType: operation})
		}
	}
	change, err := ssa.NewResourceManager(c, nil, Owner).Apply(ctx, o, opts)
	if err != nil {
		return false, fmt.Errorf("apply %w", err)
	}
	return change.Action == ssa.CreatedAction || change.Action == ssa.ConfiguredAction, nil
}

// Annotate sets annotations. A nil value removes one.
func (c *Client) Annotate(ctx context.Context, ref object.ID, annotations map[string]any) error {
	return c.mark(ctx, ref, "annotations", annotations)
}

func (c *Client) mark(ctx context.Context, ref object.ID, field string, marks map[string]any) error {
	content, err := c.blank(ref)
	if err == nil {
		patch := object.Key(map[string]any{"metadata": map[string]any{field: marks}})
		err = c.Patch(ctx, content, client.RawPatch(types.MergePatchType, []byte(patch)), Manager)
	}
	if err != nil {
		return fmt.Errorf("set the %s of %s: %w", field, ref, err)
	}
	return nil
}

// Request asks Flux to reconcile an object now, and to set the other given
// annotations, such as forceAt, to the same token.
func (c *Client) RequestReconcile(ctx context.Context, ref object.ID, also ...string) error {
	token, annotations := newToken(), map[string]any{}
	for _, name := range append(also, fluxmeta.ReconcileRequestAnnotation) {
		annotations[name] = token
	}
	return c.Annotate(ctx, ref, annotations)
}

// Suspend is `flux suspend`, and no hold. Flux has stopped once [Node.Stopped] is true.
func (c *Client) Suspend(ctx context.Context, n *Node) error {
	if err := c.Patch(ctx, n.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":true}}`)), Manager); err != nil {
		return fmt.Errorf("suspend %s: %w", n.ID, err)
	}
	return c.RequestReconcile(ctx, n.ID)
}

func newToken() string { return time.Now().Format(time.RFC3339Nano) }

// Remove deletes an object, unless it is gone or another has taken its name.
func (c *Client) Remove(ctx context.Context, o *object.Object) error {
	uid := o.GetUID()
	err := c.Delete(ctx, o.DeepCopy(), client.Preconditions{UID: &uid}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if err != nil && !absent(err) {
		return fmt.Errorf("delete %s: %w", o.Address(), err)
	}
	return nil
}

// Disown takes a Kustomization's labels off an object, without which Flux won't
// delete it.
func (c *Client) Disown(ctx context.Context, ref object.ID) error {
	return c.mark(ctx, ref, "labels", map[string]any{object.KustomizeGroup + "/name": nil, object.KustomizeGroup + "/namespace": nil})
}
