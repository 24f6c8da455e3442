package ui

import (
	"testing"

	"github.com/bundle/bundle/internal/inspect"
)

func TestMermaidKeepsNamesAsText(t *testing.T) {
	got := Mermaid([]inspect.GraphNode{
		{Address: "Kustomization/flux-system/root"},
		{Address: "HelmRelease/a/x\"]\nclick n0 <b>", MadeBy: "Kustomization/flux-system/root", DependsOn: []string{"HelmRelease/a/db"}},
	})
	want := `flowchart LR
  n0["Kustomization<br>flux-system/root"]
  n1["HelmRelease<br>a/x#34;#93;#10;click#32;n0#32;#60;b#62;"]
  n2["HelmRelease<br>a/db"]
  n0 -.-> n1
  n2 --> n1
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
