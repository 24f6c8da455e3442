package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/ssa"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// Manager is the field manager for what is no part of a release: requests to reconcile, holds and Leases.
const Manager = client.FieldOwner("bundle")

// Owner is the field manager for a release's objects, under the name that package ssa
// gives such a manager. It has nothing to do with [OwnerOf]. Its field is Flux's own,
// because under any other, old fields would survive an adoption or a move to a channel.
var Owner = ssa.Owner{Field: "kustomize-controller", Group: object.KustomizeGroup}

// takenOver are the field managers whose fields [Client.Put] always takes over: those of
// an earlier `emit | kubectl apply`. Those of their fields that the new object lacks are removed.
var takenOver = []ssa.FieldManager{
	{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply},
	{Name: "flux", OperationType: metav1.ManagedFieldsOperationApply},
	{Name: "kubectl-client-side-apply", OperationType: metav1.ManagedFieldsOperationUpdate},
	{Name: "before-first-apply", OperationType: metav1.ManagedFieldsOperationUpdate},
}

// takenOverToAdopt are the managers of changes made by hand, such as `flux suspend`.
// These changes last until the object is adopted.
var takenOverToAdopt = []ssa.FieldManager{
	{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate},
	{Name: "flux", OperationType: metav1.ManagedFieldsOperationUpdate},
}

// Put applies an object server-side, as Flux would, and reports whether that changed
// it. With adopt, it also undoes what kubectl and flux have changed in the object.
func (c *Client) Put(ctx context.Context, o *unstructured.Unstructured, adopt bool) (bool, error) {
	opts := ssa.DefaultApplyOptions()
	opts.IfNotPresentSelector = map[string]string{object.SSAKey: "IfNotPresent"}
	opts.Cleanup = ssa.ApplyCleanupOptions{Annotations: []string{corev1.LastAppliedConfigAnnotation}, FieldManagers: takenOver}
	if adopt {
		opts.Cleanup.FieldManagers = slices.Concat(takenOver, takenOverToAdopt)
	}
	change, err := ssa.NewResourceManager(c, nil, Owner).Apply(ctx, o, opts)
	if err != nil {
		return false, fmt.Errorf("apply %w", err)
	}
	return change.Action == ssa.CreatedAction || change.Action == ssa.ConfiguredAction, nil
}

// Annotate sets annotations. A nil value removes one.
func (c *Client) Annotate(ctx context.Context, ref object.ID, annotations map[string]any) error {
	return c.patchMetadata(ctx, ref, "annotations", annotations)
}

// patchMetadata merges values into an object's labels or annotations.
func (c *Client) patchMetadata(ctx context.Context, ref object.ID, field string, values map[string]any) error {
	content, err := c.blank(ref)
	if err == nil {
		patch := object.Key(map[string]any{"metadata": map[string]any{field: values}})
		err = c.Patch(ctx, content, client.RawPatch(types.MergePatchType, []byte(patch)), Manager)
	}
	if err != nil {
		return fmt.Errorf("set the %s of %s: %w", field, ref, err)
	}
	return nil
}

// RequestReconcile asks Flux to reconcile an object now, as `flux reconcile` does. It
// sets any further annotations, such as forceAt, to the same token, or Flux would ignore them.
func (c *Client) RequestReconcile(ctx context.Context, ref object.ID, moreAnnotations ...string) error {
	token := newToken()
	annotations := map[string]any{fluxmeta.ReconcileRequestAnnotation: token}
	for _, name := range moreAnnotations {
		annotations[name] = token
	}
	return c.Annotate(ctx, ref, annotations)
}

// Suspend does what `flux suspend` does: unlike a hold, it lasts until a user resumes
// the node. Flux has stopped once [Node.Stopped] is true.
func (c *Client) Suspend(ctx context.Context, n *Node) error {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":true}}`))
	if err := c.Patch(ctx, n.DeepCopy(), patch, Manager); err != nil {
		return fmt.Errorf("suspend %s: %w", n.ID, err)
	}
	return c.RequestReconcile(ctx, n.ID)
}

// newToken makes a value for a request to reconcile. It only has to differ from the last one.
func newToken() string { return time.Now().Format(time.RFC3339Nano) }

// Remove deletes an object. It is no error if the object is gone. If another object
// has taken its name since it was read, that one stays and Remove fails.
func (c *Client) Remove(ctx context.Context, o *object.Object) error {
	if err := c.restoreDeletionPolicy(ctx, o); err != nil {
		return err
	}
	uid := o.GetUID()
	err := c.Delete(ctx, o.DeepCopy(), client.Preconditions{UID: &uid}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if err != nil && !absent(err) {
		return fmt.Errorf("delete %s: %w", o.Address(), err)
	}
	return nil
}

// restoreDeletionPolicy undoes the Orphan that shields a Kustomization's objects from Pulumi and Terraform.
func (c *Client) restoreDeletionPolicy(ctx context.Context, o *object.Object) error {
	policy := emit.DeletionPolicyOf(o)
	if policy == o.Text("spec", "deletionPolicy") {
		return nil
	}
	patch := object.Key(map[string]any{"metadata": map[string]any{"uid": o.GetUID()}, "spec": map[string]any{"deletionPolicy": policy}})
	err := c.Patch(ctx, o.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(patch)), Manager)
	if err != nil && !absent(err) {
		return fmt.Errorf("set the deletionPolicy of %s: %w", o.Address(), err)
	}
	return nil
}

// Disown removes the labels that name an object's Kustomization or ResourceSet. That
// deletes only objects that have them, so the object then outlives it.
func (c *Client) Disown(ctx context.Context, ref, owner object.ID) error {
	removed := map[string]any{}
	for key := range OwnerLabels(owner) {
		removed[key] = nil
	}
	return c.patchMetadata(ctx, ref, "labels", removed)
}

// PatchManager owns the keys that apply writes into an [emit.PatchedSecret]. Flux
// and Helm leave alone a key that another manager owns and that they don't set.
const PatchManager = "bundle-site-patch"
