package plan

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/object"
)

func TestTheKindOfSourceThatAReleaseGivesAChartIsNoChange(t *testing.T) {
	differs := func(side *renderedCluster) bool {
		readingFrom := func(kind string) *unstructured.Unstructured {
			return side.comparable(object.New(&unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": object.HelmRelease,
				"spec": map[string]any{"chartRef": map[string]any{"kind": kind, "name": "web"}},
			}}))
		}
		return diff.Pair{Old: readingFrom(object.HelmChart), New: readingFrom(object.OCIRepository)}.Differs()
	}
	if differs(&renderedCluster{sourceEndings: strings.NewReplacer()}) {
		t.Error("a release of format 1 differs from a later one in its redirect")
	}
	if !differs(&renderedCluster{}) {
		t.Error("an edit to chartRef in a folder is hidden")
	}
}
