package status

import (
	"maps"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// treeWithRoots has a top-level Kustomization for each name, at the release of a digest.
func treeWithRoots(digests map[string]string) *kube.Tree {
	var objects []*object.Object
	for name, digest := range digests {
		root := &unstructured.Unstructured{}
		root.SetAPIVersion(object.KustomizeGroup + "/v1")
		root.SetKind(object.Kustomization)
		root.SetName(name)
		root.SetLabels(map[string]string{emit.BlueprintLabel: "shop"})
		root.SetAnnotations(map[string]string{emit.DigestAnnotation: digest})
		objects = append(objects, object.New(root))
	}
	return kube.NewTree("shop", objects)
}

func TestWhichRootsAnApplyHasNotReached(t *testing.T) {
	const a, b = "Kustomization/a", "Kustomization/b"
	upgrade := &cluster.PendingSwitch{From: "old", To: "new", Roots: []string{a, b}}
	newSettings := &cluster.PendingSwitch{From: "new", To: "new", Roots: []string{a, b}}
	for name, test := range map[string]struct {
		live    map[string]string
		outcome string
		pending *cluster.PendingSwitch
		want    []string
	}{
		"it succeeded":                        {map[string]string{"a": "new", "b": "new"}, cluster.OutcomeReady, nil, nil},
		"it timed out, and Flux finished":     {map[string]string{"a": "new", "b": "new"}, cluster.OutcomeFailed, nil, nil},
		"it failed at the sources":            {map[string]string{"a": "old"}, cluster.OutcomeFailed, nil, nil},
		"killed before the first root":        {map[string]string{"a": "old"}, cluster.OutcomeUnfinished, upgrade, []string{a, b}},
		"killed before a new root":            {map[string]string{"a": "new"}, cluster.OutcomeUnfinished, upgrade, []string{b}},
		"killed between two roots":            {map[string]string{"a": "new", "b": "old"}, cluster.OutcomeUnfinished, upgrade, []string{b}},
		"killed amid new settings":            {map[string]string{"a": "new", "b": "new"}, cluster.OutcomeUnfinished, newSettings, []string{a, b}},
		"kubectl has installed another since": {map[string]string{"a": "third"}, cluster.OutcomeUnfinished, upgrade, nil},
		"an earlier bundle left two releases": {map[string]string{"a": "new", "b": "old"}, cluster.OutcomeUnfinished, nil, []string{b}},
	} {
		history := []cluster.Attempt{{Digest: "new", Outcome: test.outcome, Pending: test.pending}}
		got := slices.Sorted(maps.Keys(unfinishedApplyOverrides(treeWithRoots(test.live), history)))
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
