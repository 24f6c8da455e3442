package ui

import (
	"strings"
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

func TestADifferenceInMarkdownKeepsNamesAsText(t *testing.T) {
	got := Difference("shop 1.0.0", "shop 2.0.0", &inspect.Difference{
		Files:  []inspect.Change{{Name: "a\n```\n![x](y).yaml", Action: "create"}},
		Images: []inspect.Change{{Name: "redis", Action: "update", From: "8@sha256:" + strings.Repeat("a", 64), To: "9@sha256:" + strings.Repeat("b", 64)}},
	}, true)
	want := "## `shop 1.0.0` → `shop 2.0.0`\n\n### Files\n\n````diff\n+ a\\n```\\n![x](y).yaml\n````\n" +
		"\n### Images\n\n```diff\n~ redis  8@sha256:aaaaaaaaaaaa → 9@sha256:bbbbbbbbbbbb\n```\n"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
