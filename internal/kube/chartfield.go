package kube

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/ssa"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
)

// NeedsChartTakenOver reports whether Flux would fail to give a live HelmRelease, which may be
// nil, the chartRef that is wanted. It can't remove a spec.chart that another field manager has
// set, as `flux create` does, and the API server refuses to have both.
func NeedsChartTakenOver(live, wanted *object.Object) bool {
	getsChartRef := wanted.GetKind() == object.HelmRelease && wanted.Field("spec", "chartRef") != nil
	return getsChartRef && live != nil && live.Field("spec", "chart") != nil && len(chartManagers(live)) > 0
}

// chartManagers lists the field managers of spec.chart, other than Flux's own.
func chartManagers(release *object.Object) (managers []ssa.FieldManager) {
	for _, entry := range release.GetManagedFields() {
		if entry.Manager != Owner.Field && setsField(entry, "spec", "chart") {
			managers = append(managers, ssa.FieldManager{Name: entry.Manager, ExactMatch: true, OperationType: entry.Operation})
		}
	}
	return managers
}

// suspensionManager keeps a user's suspension of a HelmRelease whose other fields Flux takes over.
const suspensionManager = client.FieldOwner("bundle-user-suspension")

// TakeOverChart gives Flux all fields of those who have set a HelmRelease's spec.chart. It
// changes no value, and what `flux suspend` has done stays in effect.
func (c *Client) TakeOverChart(ctx context.Context, release *Node) error {
	bySuspend := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "flux" && setsField(entry, "spec", "suspend")
	}
	if release.SuspendedOrHeld() && slices.ContainsFunc(release.GetManagedFields(), bySuspend) {
		if err := c.shareSuspension(ctx, release); err != nil {
			return fmt.Errorf("take over %s: %w", release.ID, err)
		}
	}
	live, err := c.Read(ctx, release.ID)
	if live == nil {
		return err
	}
	patch, err := ssa.PatchReplaceFieldsManagers(live.DeepCopy(), chartManagers(live), Owner.Field)
	if err == nil && len(patch) > 0 {
		err = c.Patch(ctx, live.DeepCopy(), client.RawPatch(types.JSONPatchType, []byte(object.Key(patch))), client.FieldOwner(Owner.Field))
	}
	if err != nil {
		return fmt.Errorf("take over %s: %w", release.ID, err)
	}
	return nil
}

// shareSuspension makes [suspensionManager] one of the owners of spec.suspend, so that Flux leaves the field.
func (c *Client) shareSuspension(ctx context.Context, release *Node) error {
	suspension := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"suspend": true}}}
	suspension.SetGroupVersionKind(release.GroupVersionKind())
	suspension.SetNamespace(release.GetNamespace())
	suspension.SetName(release.GetName())
	return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(suspension), suspensionManager)
}
