package plan

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/fluxcd/pkg/ssa"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/object"
)

// helmDryRun sends the request that Helm will send, as a dry run. Helm applies server-side,
// or else creates, replaces or patches, and each leaves other fields in the object.
func helmDryRun(ctx context.Context, c client.Client, w write) (ssa.Action, diff.Pair, error) {
	c = client.WithFieldOwner(client.NewDryRunClient(c), fieldOwners[object.HelmRelease].Field)
	action, result := w.owner.helm, w.asApplied(w.wanted)
	current := &unstructured.Unstructured{}
	current.SetGroupVersionKind(result.GroupVersionKind())
	err := c.Get(ctx, client.ObjectKeyFromObject(result), current)
	if err != nil {
		return "", diff.Pair{}, err
	}

	// In its first server-side upgrade, Helm still removes the fields that it had patched in, as a patch does.
	wasPatched := w.stored != nil && action.latest.UpgradeBase().ApplyMethod != serverSideApply && slices.ContainsFunc(current.GetManagedFields(), isHelmsPatch)
	replaces := w.wanted.Static || action.isUpgrade() && action.release.GetUpgrade().Force
	switch {
	case w.wanted.Hook:
		err = w.dryRunCreate(ctx, c, result)
	case action.serverSide && !wasPatched:
		err = c.Apply(ctx, client.ApplyConfigurationFromUnstructured(result), client.ForceOwnership)
	case w.live == nil:
		err = c.Create(ctx, result)
	case replaces && !action.serverSide:
		err = c.Patch(ctx, result, replacementOf(current))
	default:
		err = c.Patch(ctx, result, helmPatch{stored: w.stored, live: current, undoesDrift: action.serverSide})
	}

	pair := diff.Pair{Old: current, New: result}
	switch {
	case w.live == nil:
		return ssa.CreatedAction, pair, err
	case pair.Differs():
		return ssa.ConfiguredAction, pair, err
	}
	return ssa.UnchangedAction, pair, err
}

func isHelmsPatch(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == fieldOwners[object.HelmRelease].Field && entry.Operation == metav1.ManagedFieldsOperationUpdate
}

// dryRunCreate asks whether the API server would take an object as a new one, even if one of that name exists.
func (w write) dryRunCreate(ctx context.Context, c client.Client, applied *unstructured.Unstructured) error {
	unknownFields := client.FieldValidation(metav1.FieldValidationStrict) // as in a server-side apply
	if w.owner.helm != nil && !w.owner.helm.serverSide {
		unknownFields = metav1.FieldValidationIgnore
	}
	return client.IgnoreAlreadyExists(c.Create(ctx, applied, client.DryRunAll, unknownFields))
}

// replacementOf is a patch that drops all that the new object lacks, as a PUT does. Unlike
// a PUT it needs no resourceVersion, which a controller may have raised by now.
func replacementOf(live *unstructured.Unstructured) client.Patch {
	replaced := &unstructured.Unstructured{Object: maps.Clone(live.Object)}
	delete(replaced.Object, "status")
	delete(replaced.Object, "metadata")
	replaced.SetLabels(live.GetLabels())
	replaced.SetAnnotations(live.GetAnnotations())
	return client.MergeFrom(replaced)
}

// helmPatch is the patch of Helm's client-side apply. For a built-in kind it is a three-way
// merge, which undoes changes by hand. For any other it has only what the manifests differ in.
type helmPatch struct {
	// stored is nil for an object that the Helm release takes over.
	stored *object.Object
	live   *unstructured.Unstructured
	// undoesDrift makes it a three-way merge for any kind.
	undoesDrift bool
}

// Type implements [client.Patch].
func (p helmPatch) Type() types.PatchType {
	if scheme.Scheme.Recognizes(p.live.GroupVersionKind()) {
		return types.StrategicMergePatchType
	}
	return types.MergePatchType
}

// Data implements [client.Patch].
func (p helmPatch) Data(wanted client.Object) ([]byte, error) {
	before := []byte("{}")
	if p.stored != nil {
		before = []byte(p.stored.JSON())
	}
	after, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	live := []byte(object.Key(p.live.Object))
	switch isCustom := p.Type() == types.MergePatchType; {
	case isCustom && p.undoesDrift:
		return jsonmergepatch.CreateThreeWayJSONMergePatch(before, after, live)
	case isCustom:
		return jsonpatch.CreateMergePatch(before, after)
	}
	typed, err := scheme.Scheme.New(p.live.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	strategy, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateThreeWayMergePatch(before, after, live, strategy, true)
}
