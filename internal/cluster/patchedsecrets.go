package cluster

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
)

// PatchedKeys lists the keys of a live Secret that apply wrote for a site patch, sorted.
func PatchedKeys(secret *object.Object) []string {
	var keys []string
	for _, entry := range secret.GetManagedFields() {
		var owned struct {
			Data map[string]any `json:"f:data"`
		}
		if entry.Manager != kube.PatchManager || entry.FieldsV1 == nil {
			continue
		}
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) // the API server wrote it
		for field := range owned.Data {
			if key, isKey := strings.CutPrefix(field, "f:"); isKey {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return keys
}

// SecretValue returns one key of a live Secret, decoded, or nil if it has none.
func SecretValue(secret *object.Object, key string) []byte {
	encoded, exists := secret.Field("data", key).(string)
	if !exists {
		return nil
	}
	value, _ := base64.StdEncoding.DecodeString(encoded) // the API server has checked it
	return value
}

// WritePatchedSecret makes sure that a Secret holds a site patch's values, and
// reports whether that took a write. If Flux has not created the Secret yet, it
// is created here, so that no Pod starts without the values.
func (c *Cluster) WritePatchedSecret(ctx context.Context, want emit.PatchedSecret) (bool, error) {
	live, err := c.Kube.Read(ctx, want.ID)
	if err != nil {
		return false, err
	}
	if live != nil && holdsPatchedValues(live, want.Values) {
		return false, nil
	}
	if live == nil {
		// kustomize-controller takes over the fields that were created under its name.
		err = client.IgnoreAlreadyExists(c.Kube.Create(ctx, initialSecret(want), client.FieldOwner(kube.Owner.Field)))
	}
	if err == nil {
		keys := corev1apply.Secret(want.ID.Name, want.ID.Namespace).WithData(want.Values)
		err = c.Kube.Apply(ctx, keys, client.FieldOwner(kube.PatchManager), client.ForceOwnership)
	}
	if err == nil && live == nil && want.Owner.Kind == object.HelmRelease {
		err = c.leaveInitialKeysToHelm(ctx, want.ID)
	}
	if err != nil {
		return false, fmt.Errorf("write the site patch's values into %s: %w", want.ID, err)
	}
	return true, nil
}

// leaveInitialKeysToHelm gives up the fields of a Secret that was just created. Helm takes
// over no manager's fields, and so could never remove a key that a later chart drops.
func (c *Cluster) leaveInitialKeysToHelm(ctx context.Context, id object.ID) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.Kube.Read(ctx, id)
		if live == nil {
			return err
		}
		updated := live.DeepCopy()
		removeFieldManager(updated, kube.Owner.Field)
		patch := client.MergeFromWithOptions(live.Unstructured, client.MergeFromWithOptimisticLock{})
		return c.Kube.Patch(ctx, updated, patch, kube.Manager)
	})
}

// removeFieldManager makes a manager own none of an object's fields, which keep their values.
func removeFieldManager(o *unstructured.Unstructured, manager string) {
	others := slices.DeleteFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
	if len(others) == 0 {
		others = []metav1.ManagedFieldsEntry{{}} // to the API server, an empty list means no change
	}
	o.SetManagedFields(others)
}

func holdsPatchedValues(live *object.Object, values map[string][]byte) bool {
	for key, value := range values {
		if !slices.Equal(SecretValue(live, key), value) {
			return false
		}
	}
	return slices.Equal(PatchedKeys(live), slices.Sorted(maps.Keys(values)))
}

// initialSecret has the release's keys too. A Secret's type may demand them, and so
// may a chart that looks its own Secret up. Encrypted keys stay empty until Flux runs.
func initialSecret(want emit.PatchedSecret) *corev1.Secret {
	merged := object.New(want.Merged)
	plain := redact.PlainData(want.Merged)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: want.ID.Namespace, Name: want.ID.Name},
		Type:       corev1.SecretType(merged.Text("type")),
		Data:       maps.Clone(want.Values),
	}
	for _, key := range secretKeys(merged) {
		if secret.Data[key] == nil && !strings.HasPrefix(key, "sops_") {
			secret.Data[key] = []byte(plain[key])
		}
	}
	return secret
}

func secretKeys(secret *object.Object) []string {
	data, _ := secret.Field("data").(map[string]any)
	stringData, _ := secret.Field("stringData").(map[string]any)
	return slices.AppendSeq(slices.Collect(maps.Keys(data)), maps.Keys(stringData))
}

// DroppedKeys sorts the [PatchedKeys] of a live Secret that no site patch sets any
// more. next is the render of want.
//
// The keys in handedBack keep their value for now: Flux will overwrite them with the
// release's, or delete the whole Secret. The release has no use for those in deleted.
func DroppedKeys(live *object.Object, want *emit.Desired, next *render.Result) (handedBack, deleted []string) {
	id := object.IDOf(live.Unstructured)
	var stillPatched map[string][]byte
	for _, secret := range want.PatchedSecrets {
		if secret.ID == id {
			stillPatched = secret.Values
		}
	}
	rendered := findRendered(next, id)
	for _, key := range PatchedKeys(live) {
		switch {
		case stillPatched[key] != nil:
		case rendered == nil || slices.Contains(secretKeys(rendered), key):
			handedBack = append(handedBack, key)
		default:
			deleted = append(deleted, key)
		}
	}
	return handedBack, deleted
}

func findRendered(result *render.Result, id object.ID) *object.Object {
	for n := range result.All() {
		for _, o := range n.Objects {
			if found, _ := o.ID(n.DefaultNamespace()); found == id {
				return o
			}
		}
	}
	return nil
}

// GiveUpDroppedKeys gives up the [DroppedKeys] of a Secret, and reports whether
// it had any. Call [Cluster.WritePatchedSecret] afterwards for the keys that remain.
//
// It edits the Secret's managedFields. An apply without the keys would delete them
// at once, and Pods would lack them until Flux has run.
func (c *Cluster) GiveUpDroppedKeys(ctx context.Context, id object.ID, want *emit.Desired, next *render.Result) (hadAny bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.Kube.Read(ctx, id)
		if live == nil {
			return err
		}
		handedBack, deleted := DroppedKeys(live, want, next)
		hadAny = len(handedBack) > 0 || len(deleted) > 0
		if !hadAny {
			return nil
		}
		updated := live.DeepCopy()
		for _, key := range deleted {
			unstructured.RemoveNestedField(updated.Object, "data", key)
		}
		removeFieldManager(updated, kube.PatchManager)
		return c.Kube.Update(ctx, updated, kube.Manager)
	})
	if err != nil {
		return false, fmt.Errorf("take a dropped site patch's values out of %s: %w", id, err)
	}
	return hadAny, nil
}
