package ui

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/inspect"
)

func TestACommentKeepsTextAsText(t *testing.T) {
	const hostile = "a\n```\n</code></details>@all ![x](y)"
	got := DifferenceMarkdown("shop 1.0.0", "shop 2.0.0 (`x`)", Difference{
		Difference: &inspect.Difference{
			Files:  []inspect.Change{{Name: hostile, Action: "create"}},
			Images: []inspect.Change{{Name: "redis", Action: "update", From: "8@sha256:" + strings.Repeat("a", 64), To: "9@sha256:" + strings.Repeat("b", 64)}},
		},
		Fleet: &plan.Fleet{Groups: []plan.Group{{Kustomizations: []plan.KustomizationPlan{{
			Namespace: "ns", Name: hostile, Changes: []plan.Change{{Address: "ConfigMap/a", Action: plan.Update, Diff: "  data.a\n+   ```` @all\n"}},
		}}}}},
		DeltaSize: 2 << 30,
	})
	want := "## `shop 1.0.0` → `` shop 2.0.0 (`x`) ``\n\n0 to create, 1 to update, 0 to delete. A delta would weigh at most 2.0 GiB.\n" +
		"\n### Images\n\n```diff\n~ redis  8@sha256:aaaaaaaaaaaa → 9@sha256:bbbbbbbbbbbb\n```\n" +
		"\n<details><summary><code>Kustomization ns/a\\n```\\n&lt;/code&gt;&lt;/details&gt;@all ![x](y)</code></summary>\n\n" +
		"`````diff\n~ ConfigMap/a\n  data.a\n+   ```` @all\n`````\n\n</details>\n" +
		"\n<details><summary><code>Files</code></summary>\n\n````diff\n+ a\\n```\\n</code></details>@all ![x](y)\n````\n\n</details>\n"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestACommentIsCutCleanly(t *testing.T) {
	row := func(name, diff string) plan.KustomizationPlan {
		return plan.KustomizationPlan{Namespace: "ns", Name: name, Changes: []plan.Change{{Address: "ConfigMap/" + name, Action: plan.Update, Diff: diff}}}
	}
	var many []plan.KustomizationPlan
	var deleted []plan.Deleted
	for i := range 3000 {
		many = append(many, row(fmt.Sprint("app", i), strings.Repeat("+   a value\n", 5)))
		deleted = append(deleted, plan.Deleted{Address: fmt.Sprint("Namespace/", i, strings.Repeat("ä", 200))})
	}
	for name, rows := range map[string][]plan.KustomizationPlan{
		"a long diff":         {row("large", strings.Repeat("+   größer\n", 50_000))},
		"a long line":         {row("wide", "+   "+strings.Repeat("`ü", 500_000)+"\n")},
		"many Kustomizations": many,
	} {
		t.Run(name, func(t *testing.T) {
			fleet := &plan.Fleet{Deleted: deleted, Groups: []plan.Group{{Kustomizations: append(rows, row("small", "+   last\n"))}}}
			got := DifferenceMarkdown("a", "b", Difference{Difference: &inspect.Difference{}, Fleet: fleet})
			if len(got) > maxComment || len(got) < maxComment-2*minSection || !utf8.ValidString(got) {
				t.Errorf("it has %d bytes; valid UTF-8: %v", len(got), utf8.ValidString(got))
			}
			opened, closed := strings.Count(got, "<details>"), strings.Count(got, "\n```\n\n</details>\n")
			if opened != closed || strings.Count(got, "\n```diff\n") != strings.Count(got, "\n```\n") {
				t.Errorf("%d sections are opened and %d closed, or a fence is left open", opened, closed)
			}
			for _, want := range []string{"- Namespace/0ä", "… and 2,985 more lines", "+   last\n", cutNotice} {
				if !strings.Contains(got, want) {
					t.Errorf("it lacks %q", want)
				}
			}
		})
	}
}

func TestACommentCountsWhatALongListOfClustersGets(t *testing.T) {
	group := plan.Group{Direct: []plan.Change{{Address: "Kustomization/ns/apps", Action: plan.Create}}}
	for i := range 200 {
		group.Clusters = append(group.Clusters, fmt.Sprint("store-", i))
	}
	got := DifferenceMarkdown("a", "b", Difference{Difference: &inspect.Difference{}, Fleet: &plan.Fleet{Groups: []plan.Group{group}}})
	if want := "### Clusters\n\n```diff\n  1 to create, 0 to update, 0 to delete, in 200 clusters: store-0, store-1,"; !strings.Contains(got, want) {
		t.Errorf("it lacks %q:\n%s", want, got)
	}
}
