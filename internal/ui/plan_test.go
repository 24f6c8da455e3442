package ui

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/cluster/plan"
)

func hostilePlan() *plan.Plan {
	const text = "a|b`c\n```\n# @all <img src=x> \x1b[2J"
	return &plan.Plan{Name: "shop", Version: "1.0.0", Warnings: []string{text}, Kustomizations: []plan.KustomizationPlan{{
		Name: text, Namespace: "ns", Error: text,
		Changes: []plan.Change{{Address: text, Action: plan.Update, Diff: "  a\n+   ````\n"}},
	}}}
}

func TestMarkdownKeepsAReleasesTextInCode(t *testing.T) {
	open, blocks := "", 0
	for line := range strings.SplitSeq(PlanMarkdown(hostilePlan(), false), "\n") {
		switch {
		case open != "" && strings.HasPrefix(strings.TrimSpace(line), open):
			open, blocks = "", blocks+1
		case open != "":
		case strings.HasPrefix(line, "```"):
			open = strings.TrimRight(line, "diftex")
		case strings.Contains(line, "@all"):
			if spans := strings.Split(line, "````"); len(spans) != 3 || !strings.Contains(spans[1], "@all <img") {
				t.Errorf("the text has left its code span: %s", line)
			}
			if cells := strings.Count(strings.ReplaceAll(line, `\|`, ""), "|"); line[0] == '|' && cells != 6 {
				t.Errorf("the text has left its cell: %s", line)
			}
		}
	}
	if open != "" || blocks != 2 {
		t.Errorf("%d blocks, and %q left open", blocks, open)
	}
}

func TestAPlanCannotControlTheTerminal(t *testing.T) {
	for _, summary := range []bool{false, true} {
		var out strings.Builder
		if err := New(&out, &out).Plan(hostilePlan(), summary); err != nil {
			t.Fatal(err)
		}
		if text := out.String(); strings.Contains(text, "\x1b") || strings.Contains(text, "\n# ") || !strings.HasSuffix(text, "0 to create, 1 to update, 0 to delete. 1 Kustomization failed.\n") {
			t.Errorf("printed:\n%s", text)
		}
	}
}
