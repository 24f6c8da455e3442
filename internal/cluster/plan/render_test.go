package plan

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/bundle/bundle/internal/kube"
)

func TestStoredTestHooksCountOnlyIfTestsRun(t *testing.T) {
	var record kube.HelmRecord
	err := json.Unmarshal([]byte(`{
		"manifest": "{apiVersion: v1, kind: Pod, metadata: {name: app}}",
		"hooks": [
			{"events": ["test"], "manifest": "{apiVersion: v1, kind: Pod, metadata: {name: test}}"},
			{"events": ["test", "post-upgrade"], "manifest": "{apiVersion: v1, kind: Pod, metadata: {name: both}}"}
		]}`), &record)
	if err != nil {
		t.Fatal(err)
	}
	for withTests, want := range map[bool][]string{false: {"app", "both"}, true: {"app", "test", "both"}} {
		objects, err := new(view).storedObjects(&record, withTests)
		var names []string
		for _, o := range objects {
			names = append(names, o.GetName())
		}
		if err != nil || !slices.Equal(names, want) {
			t.Errorf("with tests %v: got %v, %v, want %v", withTests, names, err, want)
		}
	}
}
