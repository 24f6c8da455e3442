package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
)

// The labels that the Flux Operator puts on what it makes for a FluxInstance.
const (
	instanceNameLabel      = object.OperatorGroup + "/name"
	instanceNamespaceLabel = object.OperatorGroup + "/namespace"
)

// InstanceOf returns the FluxInstance whose labels an object bears, or the zero ID.
// Unlike [OwnerOf], it does so even if something else has applied the object since.
func InstanceOf(o *object.Object) object.ID {
	labels := o.GetLabels()
	if labels[instanceNameLabel] == "" {
		return object.ID{}
	}
	return object.NewID(object.FluxInstance, labels[instanceNamespaceLabel], labels[instanceNameLabel])
}

// SyncManagers lists the field managers that have set a FluxInstance's spec.sync.
func SyncManagers(instance *object.Object) (managers []string) {
	for _, entry := range instance.GetManagedFields() {
		if setsField(entry, "spec", "sync") && !slices.Contains(managers, entry.Manager) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

// KeepFromOperator stops the Flux Operator from ever deleting an object. The mark has a
// field manager that the operator does not take over, so it outlasts the operator's applies.
func (c *Client) KeepFromOperator(ctx context.Context, id object.ID) error {
	key, value := KeepMark(object.FluxInstance)
	return c.Annotate(ctx, id, map[string]any{key: value})
}

// KeptFromOperator reports whether an object has the mark of [Client.KeepFromOperator], and
// whether that lasts. The operator's next apply removes what Flux, Helm and kubectl have set.
func KeptFromOperator(o *object.Object) (isMarked, lasts bool) {
	key, value := KeepMark(object.FluxInstance)
	isMarked = Marked(o, key, value)
	for _, entry := range o.GetManagedFields() {
		isTakenOver := strings.HasPrefix(entry.Manager, "kubectl") || slices.Contains([]string{Owner.Field, "flux", "helm", "before-first-apply"}, entry.Manager)
		if !isTakenOver && setsField(entry, "metadata", "annotations", key) {
			return isMarked, isMarked
		}
	}
	return isMarked, false
}

// RemoveSync takes spec.sync off a FluxInstance, whoever has set it, and returns the instance's new generation.
func (c *Client) RemoveSync(ctx context.Context, instance *object.Object) (int64, error) {
	changed := instance.DeepCopy()
	if err := c.Patch(ctx, changed, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"sync":null}}`)), Manager); err != nil {
		return 0, fmt.Errorf("remove the sync of %s: %w", instance.Address(), err)
	}
	return changed.GetGeneration(), nil
}

// HasLeftBehind reports whether the Flux Operator is done with the specs that a
// FluxInstance had before a generation: it has begun on that one, or is paused.
func HasLeftBehind(instance *object.Object, generation int64) bool {
	hasBegun := func(condition map[string]any) bool {
		observed, _ := condition["observedGeneration"].(int64)
		return observed >= generation
	}
	isPaused := Marked(instance, object.OperatorGroup+"/reconcile", "disabled")
	return isPaused || slices.ContainsFunc(entries(instance, "status", "conditions"), hasBegun)
}

// DisownFromInstance removes the labels that name an object's FluxInstance. The
// operator deletes only objects that have them.
func (c *Client) DisownFromInstance(ctx context.Context, id object.ID) error {
	return c.patchMetadata(ctx, id, "labels", map[string]any{instanceNameLabel: nil, instanceNamespaceLabel: nil})
}
