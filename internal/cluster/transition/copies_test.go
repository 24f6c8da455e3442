package transition

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

const (
	rootOfCopy = "Kustomization/a {metadata: {annotations: {bundle/copy-of-blueprint: store}}}"
	// This is another copy, whose chart is stored as the Helm release flux/web.
	otherCopy = "Kustomization/other {metadata: {annotations: {bundle/copy-of-blueprint: store}}, status: {inventory: {entries: [{id: flux_theirs_helm.toolkit.fluxcd.io_HelmRelease}]}}}\n" +
		"HelmRelease/theirs {spec: {releaseName: web}}"
	sameHelmRelease = "\n HelmRelease/ours {spec: {releaseName: web}}"
)

func installedAs(copyOf string) string {
	return "Kustomization/a {metadata: {labels: {bundle/blueprint: shop}, annotations: {bundle/copy-of-blueprint: '" + copyOf + "'}}}"
}

func TestWhatACopyMayTake(t *testing.T) {
	labelled := func(owner string) string {
		return " {metadata: {labels: {kustomize.toolkit.fluxcd.io/name: " + owner + ", kustomize.toolkit.fluxcd.io/namespace: flux}}}"
	}
	for name, test := range map[string]struct {
		nodes, unowned, release string
		takesOver, adopt        bool
		// refusal is a part of the message, or empty if there is none.
		refusal string
	}{
		"an object made by hand":     {unowned: "Pod/x/one", release: rootOfCopy + "\n Pod/x/one", adopt: true, refusal: "Pod/x/one, which was not made"},
		"what another has left":      {unowned: "Pod/x/one" + labelled("gone"), release: rootOfCopy + "\n Pod/x/one", refusal: "Pod/x/one"},
		"what it has left itself":    {unowned: "Pod/x/one" + labelled("a"), release: rootOfCopy + "\n Pod/x/one"},
		"a Namespace made by hand":   {unowned: "Namespace/x\nServiceAccount/x/default", release: rootOfCopy + "\n Namespace/x\n ServiceAccount/x/default"},
		"the Secret of a site patch": {unowned: "Secret/x/one {metadata: {managedFields: [{manager: bundle-site-patch}]}}", release: rootOfCopy + "\n Secret/x/one"},

		"another's Helm release":       {nodes: otherCopy, release: rootOfCopy + sameHelmRelease, adopt: true, refusal: "the Helm release flux/web, which belongs to HelmRelease/flux/theirs"},
		"a release of the Helm CLI":    {release: rootOfCopy + sameHelmRelease, takesOver: true, refusal: "the Helm release flux/web"},
		"a Helm release of its own":    {nodes: otherCopy, release: rootOfCopy + "\n HelmRelease/ours"},
		"the original, after the copy": {nodes: otherCopy, release: "Kustomization/a" + sameHelmRelease, refusal: "Add --adopt"},

		"an upgrade":                   {nodes: installedAs("store"), release: rootOfCopy},
		"another blueprint's name":     {nodes: installedAs(""), release: rootOfCopy, adopt: true, refusal: "shop is a blueprint of its own, and this release is a copy of store"},
		"the name of another's copy":   {nodes: installedAs("blog"), release: rootOfCopy, refusal: "shop is a copy of blog"},
		"a blueprint with its name":    {nodes: installedAs("store"), release: "Kustomization/a", refusal: "bundle destroy shop"},
		"a blueprint that replaces it": {nodes: installedAs("store"), release: "Kustomization/a", adopt: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, "", "")
			withNodes(s, parseObjects(t, test.nodes)...)
			s.Unowned = parseObjects(t, test.unowned)
			wanted := parseRelease(t, test.release)
			wanted.Owners[len(wanted.Owners)-1].TakesOver = test.takesOver
			err := Decide(s, wanted).Refusal(test.adopt)
			if errors.Is(err, ErrOwned) != (test.refusal != "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("got %v, want %q", err, test.refusal)
			}
		})
	}
}

func TestTheInstalledChartOfACopyIsCheckedAgain(t *testing.T) {
	const chart = "\n HelmRelease/web\n  Pod/x/one"
	s := running(t, rootOfCopy+chart, "")
	ids := s.MayBeClaimed(parseRelease(t, rootOfCopy+chart+"\n  Pod/x/new"))
	if !slices.Contains(ids, object.NewID("Pod", "x", "new")) {
		t.Errorf("only %v are checked", ids)
	}
}

func TestCheckApart(t *testing.T) {
	const shareable = "\n Pod/${site}/one\n Pod/x/once {metadata: {annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}}"
	other := parseRelease(t, "Kustomization/b"+shareable+"\n HelmRelease/theirs {spec: {releaseName: web}}\n  ClusterRole/web")
	if err := CheckApart(parseRelease(t, rootOfCopy+shareable), other, "other"); err != nil {
		t.Error(err)
	}
	err := CheckApart(parseRelease(t, rootOfCopy+sameHelmRelease+"\n  ClusterRole/web"), other, "other")
	for _, want := range []string{"ClusterRole/web, which belongs to other", "the Helm release flux/web"} {
		if !errors.Is(err, ErrOwned) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestACopyTakesItsImpliedNamespacesAlong(t *testing.T) {
	const (
		byHelm = "Namespace/x {metadata: {labels: {name: x}, creationTimestamp: '2026-01-02T00:00:00Z'}}"
		chart  = "\n HelmRelease/web {metadata: {creationTimestamp: '2026-01-01T00:00:00Z'}, spec: {targetNamespace: x, install: {createNamespace: true}}}"
	)
	for name, test := range map[string]struct {
		release, namespace, occupants string
		goes                          bool
	}{
		"made by Helm":          {rootOfCopy + chart, byHelm, "", true},
		"in use":                {rootOfCopy + chart, byHelm, "Secret/x/theirs", false},
		"older than the chart":  {rootOfCopy + chart, strings.Replace(byHelm, "2026", "2025", 1), "", false},
		"made by hand":          {rootOfCopy + chart, strings.Replace(byHelm, "name: x", "", 1), "", false},
		"no copy's":             {"Kustomization/a" + chart, byHelm, "", false},
		"made by emit":          {rootOfCopy, "Namespace/flux {metadata: {annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}}", "", true},
		"there before the copy": {rootOfCopy, "Namespace/flux", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, test.release, "")
			namespace := parseObject(t, test.namespace)
			id := object.IDOf(namespace.Unstructured)
			s.Objects[id], s.Occupants[id] = namespace, Occupants{Objects: parseObjects(t, test.occupants)}
			deletions := Deletions(s, Decide(s, Nothing(s.Tree.Roots, true)))
			if goes := slices.ContainsFunc(deletions, func(d Deletion) bool { return d.ID == id && d.IsDeleted() }); goes != test.goes {
				t.Errorf("it goes: %v, want %v", goes, test.goes)
			}
		})
	}
}
