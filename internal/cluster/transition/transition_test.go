package transition

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

const fluxController = "Deployment/flux/source-controller {metadata: {labels: {app.kubernetes.io/part-of: flux}}}"

type scenario struct {
	name string
	// before runs, beside others. After is the next release.
	before, others, after string
	adjust                func(*Snapshot, *Wanted)
	want                  string
}

func run(t *testing.T, command Command, scenarios []scenario) {
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			s := running(t, c.before, c.others)
			wanted := parseRelease(t, c.after)
			wanted.Command = command
			if command == Destroy {
				wanted = Nothing(s.Tree.Roots, true)
			}
			if c.adjust != nil {
				c.adjust(s, wanted)
			}
			assertOutcome(t, s, wanted, c.want)
		})
	}
}

func TestUpgrade(t *testing.T) {
	run(t, Apply, []scenario{{
		name:   "nothing changes",
		before: "Kustomization/apps\n Namespace/shop\n HelmRelease/web\n  Deployment/shop/web",
		after:  "Kustomization/apps\n Namespace/shop\n HelmRelease/web\n  Deployment/shop/web",
	}, {
		name: "Flux prunes what is dropped, unless it is marked",
		before: `
			Kustomization/apps
			 ConfigMap/a/plain
			 ConfigMap/a/marked {metadata: {labels: {kustomize.toolkit.fluxcd.io/prune: Disabled}}}
			 HelmRelease/web
			  ConfigMap/a/of-chart
			  ConfigMap/a/kept {metadata: {annotations: {helm.sh/resource-policy: keep}}}
			  ConfigMap/a/labelled {metadata: {labels: {helm.sh/resource-policy: keep}}}
			Kustomization/timid
			 ConfigMap/a/unpruned`,
		after: "Kustomization/apps\n HelmRelease/web\nKustomization/timid {spec: {prune: false}}",
		want: `
			delete ConfigMap/a/plain
			delete ConfigMap/a/of-chart
			delete ConfigMap/a/labelled
			leave ConfigMap/a/marked: it has kustomize.toolkit.fluxcd.io/prune: disabled
			leave ConfigMap/a/kept: it has helm.sh/resource-policy: keep
			leave ConfigMap/a/unpruned: Kustomization/timid has prune: false`,
	}, {
		name: "dropped Kustomizations are held at any depth",
		before: `
			Kustomization/apps
			 Kustomization/child
			  Kustomization/grandchild {spec: {deletionPolicy: Orphan}}
			   Kustomization/orphan
			  HelmRelease/web
			   Deployment/a/web
			Kustomization/forceful {spec: {prune: false, deletionPolicy: Delete}}
			 ConfigMap/a/one
			Kustomization/asleep {spec: {suspend: true}}
			 ConfigMap/a/two`,
		after: "Kustomization/apps",
		want: `
			drop Kustomization/child
			drop Kustomization/grandchild
			drop Kustomization/forceful
			drop Kustomization/asleep
			delete HelmRelease/web
			delete Deployment/a/web
			delete ConfigMap/a/one
			leave ConfigMap/a/two: Kustomization/asleep is suspended
			leave Kustomization/orphan: Kustomization/grandchild has deletionPolicy: Orphan`,
	}, {
		name:   "objects move between all kinds of owner",
		before: "Kustomization/a\n ConfigMap/x/one\n HelmRelease/old\n  ConfigMap/x/two\n  ConfigMap/x/gone\n HelmRelease/web\n  ConfigMap/x/three",
		after:  "Kustomization/a\n HelmRelease/web\n  ConfigMap/x/two\nKustomization/b\n ConfigMap/x/one\n ConfigMap/x/three",
		want:   "move ConfigMap/x/one\nmove ConfigMap/x/two\nmove ConfigMap/x/three\ndrop HelmRelease/old\ndelete ConfigMap/x/gone",
	}, {
		name:   "a top-level Kustomization becomes a child",
		before: "Kustomization/a\nKustomization/b\n ConfigMap/x/one",
		after:  "Kustomization/a\n Kustomization/b\n  ConfigMap/x/one",
		want:   "resume Kustomization/b",
	}, {
		name:   "a renamed HelmRelease keeps its Helm release",
		before: "Kustomization/a\n HelmRelease/old {spec: {releaseName: web}}\n  ConfigMap/x/one",
		after:  "Kustomization/a\n HelmRelease/web\n  ConfigMap/x/one",
		want:   "retire HelmRelease/old",
	}, {
		name:   "a reinstall makes all anew but what holds data",
		before: "Kustomization/a\n HelmRelease/web\n  ConfigMap/x/one\n  PersistentVolumeClaim/x/data\n  " + widgetCRD,
		after:  "Kustomization/a\n HelmRelease/web {spec: {releaseName: new}}\n  ConfigMap/x/one\n  PersistentVolumeClaim/x/data\n  " + widgetCRD,
		adjust: func(_ *Snapshot, w *Wanted) { w.Owners[1].Reinstall = true },
		want:   "resume HelmRelease/web\ndelete ConfigMap/x/one\nmove PersistentVolumeClaim/x/data\nmove CustomResourceDefinition/widgets.example.test",
	}, {
		name:   "a CRD moves to its chart's crds folder",
		before: "Kustomization/a\n HelmRelease/web\n  " + widgetCRD,
		after:  "Kustomization/a\n HelmRelease/web\n  " + widgetCRD,
		adjust: func(_ *Snapshot, w *Wanted) { clear(w.Owners[1].objects) },
		want:   "move CustomResourceDefinition/widgets.example.test",
	}, {
		name:   "Flux is dropped, as manifests and as a nested chart",
		before: "Kustomization/a\n " + fluxController + "\n HelmRelease/umbrella\n  ConfigMap/x/one\n  HelmRelease/inner\n   Namespace/flux-system",
		after:  "Kustomization/a",
		want: "protect Deployment/source-controller: " + partOfFlux + "\nprotect HelmRelease/inner: " + partOfFlux +
			"\ndrop HelmRelease/umbrella\ndelete ConfigMap/x/one",
	}, {
		name:   "a chart that stays drops a Kustomization",
		before: "Kustomization/a\n HelmRelease/umbrella\n  Kustomization/inner",
		after:  "Kustomization/a\n HelmRelease/umbrella",
		want:   "drop Kustomization/inner\ndelete later Kustomization/inner",
	}, {
		name:   "what can't be rendered may drop anything",
		before: "Kustomization/a\n ConfigMap/x/one\n Kustomization/child\n  Namespace/x\n  HelmRelease/web\n   " + widgetCRD,
		after:  "Kustomization/a {broken: true}",
		want: `
			protect Namespace/x: Kustomization/a could not be rendered in full here
			protect HelmRelease/web: Kustomization/a could not be rendered in full here
			protect CustomResourceDefinition/widgets.example.test: Kustomization/a could not be rendered in full here`,
	}, {
		name:   "a suspended Kustomization prunes when someone resumes it",
		before: "Kustomization/a\n ConfigMap/x/one\n Namespace/x\n Kustomization/child",
		after:  "Kustomization/a {spec: {suspend: true}}",
		want:   "protect Namespace/x: Kustomization/a is suspended",
	}})
}

func TestNamespacesAndCRDsInUse(t *testing.T) {
	const (
		before = "Kustomization/a\n Namespace/x\n Deployment/x/web"
		after  = "Kustomization/a"
		goes   = "delete Namespace/x\ndelete Deployment/x/web"
		stays  = "delete Deployment/x/web\nprotect Namespace/x: "
	)
	ownedBy := func(uids string) string { return " {metadata: {ownerReferences: [{uid: " + uids + "}]}}" }
	run(t, Apply, []scenario{{
		name: "empty", before: before, after: after, want: goes,
	}, {
		name: "what the cluster adds by itself", before: before, after: after, want: goes,
		others: `
			ServiceAccount/x/default
			ConfigMap/x/kube-root-ca.crt
			Endpoints/x/endpoints
			Lease/x/leader
			Secret/x/token {metadata: {annotations: {kubernetes.io/service-account.name: default}}}
			Pod/x/hook {metadata: {annotations: {helm.sh/hook: test}}}
			ConfigMap/x/terminating {metadata: {deletionTimestamp: "2020-01-01T00:00:00Z"}}`,
	}, {
		name: "what goes with its owner", before: before, after: after, want: goes,
		others: "ReplicaSet/x/set" + ownedBy("web") + "\nPod/x/pod" + ownedBy("set") + "\nPod/x/stray" + ownedBy("gone"),
	}, {
		name: "one of two owners stays", before: before, after: after, want: stays + "it holds Pod/x/pod",
		others: "Widget/y/other\nPod/x/pod" + ownedBy("web}, {uid: other"),
	}, {
		name: "owners in a circle", before: before, after: after, want: stays + "it holds Pod/x/one, Pod/x/two",
		others: "Pod/x/one" + ownedBy("two") + "\nPod/x/two" + ownedBy("one"),
	}, {
		name: "many objects", before: before, after: after, want: stays + "it holds Pod/x/a, Pod/x/b, Pod/x/c and 2 more",
		others: "Pod/x/a\nPod/x/b\nPod/x/c\nPod/x/d\nPod/x/e",
	}, {
		name: "the record of another Helm release", before: before, after: after, want: stays + "it holds Secret/x/record",
		others: "Secret/x/record {metadata: {labels: {owner: helm, name: other}}}",
	}, {
		name: "it could not be read", before: before, after: after, want: stays + "it may be in use, and that could not be checked: forbidden",
		adjust: func(s *Snapshot, _ *Wanted) {
			s.Occupants[object.NamespaceID("x")] = Occupants{Err: errors.New("forbidden")}
		},
	}, {
		name: "the release still uses it", before: before, after: after + "\n Pod/x/new", want: stays + "it holds Pod/x/new, which is in the release",
	}, {
		name: "another Kustomization applies it too", before: before, after: after, want: stays + "Kustomization/other applies it too",
		adjust: func(s *Snapshot, _ *Wanted) {
			withNodes(s, parseObject(t, "Kustomization/other {status: {inventory: {entries: [{id: _x__Namespace}]}}}"))
		},
	}, {
		name:   "the blueprint's own object stays",
		before: "Kustomization/a\n Namespace/x\nKustomization/b {spec: {prune: false}}\n Pod/x/left",
		after:  after,
		want:   "drop Kustomization/b\nleave Pod/x/left: Kustomization/b has prune: false\nprotect Namespace/x: it holds Pod/x/left of Kustomization/b",
	}, {
		name:   "a CRD of a chart that is uninstalled",
		before: "Kustomization/a\n Kustomization/child\n  HelmRelease/web\n   " + widgetCRD + "\n   Widget/x/own",
		others: "Widget/y/theirs",
		after:  after,
		want:   "drop Kustomization/child\ndrop HelmRelease/web\ndelete Widget/x/own\nprotect CustomResourceDefinition/widgets.example.test: it holds Widget/y/theirs",
	}, {
		name:   "a held node lives in it",
		before: "Kustomization/a\n Namespace/x\n HelmRelease/x/web\n  " + widgetCRD,
		others: "Secret/x/record {metadata: {labels: {owner: helm, name: web}}}",
		after:  after,
		want:   "drop HelmRelease/x/web\ndelete CustomResourceDefinition/widgets.example.test\ndelete later Namespace/x",
	}})
}

// These are the states that an interrupted apply leaves.
func TestEarlierHolds(t *testing.T) {
	held := func(line, decision, rest string) *object.Object {
		return parseObject(t, line+" {metadata: {labels: {bundle/held-for: shop}, annotations: {bundle/fate: "+decision+"}}, "+rest+"}")
	}
	holdChild := func(s *Snapshot, _ *Wanted) { withNodes(s, held("Kustomization/child", "drop", "")) }
	protect := func(line string) func(*Snapshot, *Wanted) {
		return func(s *Snapshot, _ *Wanted) {
			o := parseObject(t, line+" {metadata: {annotations: {bundle/protected-for: shop}}}")
			id := object.IDOf(o.Unstructured)
			s.Objects[id] = o
			s.Occupants[id] = Occupants{}
			s.Protected = []Protection{{ID: id, Owner: s.Tree.Roots[0].ID}}
		}
	}
	const alone, withChild = "Kustomization/a", "Kustomization/a\n Kustomization/child"
	run(t, Apply, []scenario{
		{name: "its parent has forgotten a dropped child", before: alone, after: alone, adjust: holdChild, want: "drop Kustomization/child"},
		{name: "a rollback wants it again", before: withChild, after: withChild, adjust: holdChild, want: "resume Kustomization/child"},
		{name: "its parent no longer prunes", before: withChild, after: alone + " {spec: {prune: false}}", adjust: holdChild, want: "resume Kustomization/child\n"},
		{name: "a protected Namespace is no longer in use", before: alone, after: alone, adjust: protect("Namespace/x"), want: "delete Namespace/x"},
		{name: "a protected object is wanted again", before: alone, after: alone + "\n Namespace/x", adjust: protect("Namespace/x")},
		{name: "any other protected object stays", before: alone, after: alone, adjust: protect("Pod/x/a"), want: "leave Pod/x/a: it may still be needed, and nothing manages it now"},
	})
}

func TestSources(t *testing.T) {
	const own = "metadata: {labels: {bundle/blueprint: shop}}"
	reads := func(source string) string { return " {spec: {sourceRef: {kind: OCIRepository, name: " + source + "}}}" }
	withSources := func(more ...string) func(*Snapshot, *Wanted) {
		return func(s *Snapshot, _ *Wanted) {
			withNodes(s, parseObjects(t, strings.Join(append(more, "OCIRepository/old {"+own+", spec: {secretRef: {name: login}}}"), "\n"))...)
			s.Setup = parseObjects(t, "Secret/flux/login\nServiceAccount/flux/tenant")
		}
	}
	before, after := "Kustomization/a"+reads("old"), "Kustomization/a"+reads("new")
	const account = "\nleave ServiceAccount/tenant: the release no longer has it: delete it by hand if nothing needs it"
	run(t, Apply, []scenario{
		{name: "unread", before: before, after: after, adjust: withSources(), want: "delete OCIRepository/old\ndelete Secret/login" + account},
		{name: "read by another", before: before, after: after, adjust: withSources("Kustomization/other" + reads("old")), want: "leave OCIRepository/old: Kustomization/other still reads it" + account},
		{name: "the login is still named", before: before, after: after + "\nOCIRepository/new {spec: {secretRef: {name: login}}}", adjust: withSources(), want: "delete OCIRepository/old" + account},
	})
}

func TestAdoption(t *testing.T) {
	const ownedByOld = "{metadata: {labels: {kustomize.toolkit.fluxcd.io/name: old, kustomize.toolkit.fluxcd.io/namespace: flux}}}"
	s := running(t, "", "")
	withNodes(s, parseObject(t, "Kustomization/old {status: {inventory: {entries: [{id: x_one__Pod}, {id: x_two__Pod}, {id: flux_git_source.toolkit.fluxcd.io_GitRepository}]}}}"))
	for _, address := range []string{"Pod/x/one", "Pod/x/two", "GitRepository/git"} {
		o := parseObject(t, address+" "+ownedByOld)
		s.Objects[object.IDOf(o.Unstructured)] = o
	}
	s.Unowned = parseObjects(t, "Pod/x/one "+ownedByOld+"\nPod/x/by-hand")
	wanted := parseRelease(t, "Kustomization/a\n Pod/x/one\n Pod/x/by-hand")
	assertOutcome(t, s, wanted, `
		adopt Pod/x/one, which belongs to Kustomization/old
		retire Kustomization/old
		delete GitRepository/git
		leave Pod/x/two: it is not in the release, and nothing manages it now`)
	if decisions := Decide(s, wanted); !errors.Is(decisions.Refusal(false), ErrOwned) || decisions.Refusal(true) != nil {
		t.Error("the claim must need --adopt, and no more")
	}
}

func TestPromotion(t *testing.T) {
	const (
		suspended = ": it is not in the release, and nothing manages it now"
		keeps     = "Kustomization/a\n"
	)
	stillInChannel := func(s *Snapshot, _ *Wanted) {
		s.inChannel = []object.ID{object.NewID(object.Kustomization, "flux", "b")}
	}
	noCluster := func(s *Snapshot, _ *Wanted) { clear(s.Occupants) }
	run(t, Promote, []scenario{
		{name: "all of a dropped one goes", before: keeps + "Kustomization/b\n Pod/x/one", after: keeps, want: "drop Kustomization/b\ndelete Pod/x/one"},
		{
			name: "objects of its child move", before: keeps + "Kustomization/b\n Pod/x/one\n Kustomization/c\n  Pod/x/two", after: keeps + " Pod/x/two",
			want: "retire Kustomization/b\nretire Kustomization/c\nleave Pod/x/one" + suspended,
		},
		{name: "it has a Namespace", before: keeps + "Kustomization/b\n Namespace/x", after: keeps, want: "retire Kustomization/b\nleave Namespace/x" + suspended},
		{name: "another can't be rendered", before: keeps + "Kustomization/b", after: "Kustomization/a {broken: true}", want: "retire Kustomization/b"},
		{name: "it could not be rendered", before: keeps + "Kustomization/b {broken: true}", after: keeps, want: "retire Kustomization/b"},
		{
			name: "a former top-level one is dropped as a child", before: keeps + " Kustomization/b\n  Pod/x/one\n  Pod/x/two", after: keeps + " Pod/x/two",
			adjust: stillInChannel, want: "retire Kustomization/b\nleave Pod/x/one" + suspended,
		},
		{
			name: "a chart drops a CRD", before: keeps + " HelmRelease/web\n  " + widgetCRD, after: keeps + " HelmRelease/web", adjust: noCluster,
			want: "refuse CustomResourceDefinition/widgets.example.test: it may be in use in a cluster",
		},
		{name: "Flux is dropped", before: keeps + " " + fluxController, after: keeps, want: "refuse Deployment/source-controller: " + partOfFlux},
		{
			name: "objects move to a dependent", before: keeps + " Pod/x/one\n Namespace/y\nKustomization/b", after: keeps + "Kustomization/b {spec: {dependsOn: [{name: a}]}}\n Pod/x/one\n Namespace/y",
			want: "delete Pod/x/one\nrefuse Namespace/y: it would be deleted and made anew",
		},
		{name: "objects move to a dependency", before: keeps + " Namespace/y\nKustomization/b", after: "Kustomization/a {spec: {dependsOn: [{name: b}]}}\nKustomization/b\n Namespace/y"},
	})
}

func TestDestroy(t *testing.T) {
	run(t, Destroy, []scenario{{
		name:   "Flux stays at any depth",
		before: "Kustomization/a\n HelmRelease/outer\n  HelmRelease/middle\n   HelmRelease/inner\n    " + fluxController + "\n ResourceSet/set\n  FluxInstance/flux",
		want: "drop Kustomization/a\ndrop HelmRelease/outer\ndrop HelmRelease/middle\ndrop ResourceSet/set\n" +
			"protect HelmRelease/inner: " + partOfFlux + "\nprotect FluxInstance/flux: " + partOfFlux,
	}, {
		name:   "a chart of mere sources is not Flux",
		before: "Kustomization/a\n HelmRelease/sync\n  Secret/x/key {metadata: {labels: {app.kubernetes.io/part-of: flux}}}",
		want:   "drop Kustomization/a\ndelete HelmRelease/sync\ndelete Secret/x/key",
	}, {
		name:   "a named child has the Namespace of its sibling",
		before: "Kustomization/a\n Kustomization/b\n  Namespace/x\n Kustomization/c\n  Pod/x/one",
		adjust: func(s *Snapshot, w *Wanted) { *w = *Nothing(s.Tree.Roots[0].Children[:1], false) },
		want:   "drop Kustomization/b\nprotect Namespace/x: it holds Pod/x/one of Kustomization/c",
	}})
}

func TestTeardownOrder(t *testing.T) {
	for name, c := range map[string]struct{ release, pairs string }{
		"children and dependents go first": {`
			Kustomization/a
			 Kustomization/db {spec: {dependsOn: [{name: a}]}}
			 Kustomization/web {spec: {dependsOn: [{name: a}, {name: db}, {name: lib}]}}
			  HelmRelease/chart
			Kustomization/b {spec: {dependsOn: [{name: a}]}}
			Kustomization/c
			 Kustomization/lib`,
			"b<web chart<web web<db db<a web<lib lib<c",
		},
		"a Namespace or CRD goes after what is in it": {
			"Kustomization/a\n Namespace/x\nKustomization/b\n " + widgetCRD + "\nKustomization/x/c\nKustomization/d\n Pod/x/one\nKustomization/e\n Widget/y/one",
			"c<a d<a e<b",
		},
		"a parent lives in its child's Namespace": {"Kustomization/x/a\n Kustomization/b\n  Namespace/x", "a<b"},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, c.release, "")
			decisions := Decide(s, Nothing(s.Tree.Roots, true))
			order := TeardownOrder(s, decisions, Deletions(s, decisions))
			index := func(name string) int {
				return slices.IndexFunc(order, func(n *kube.Node) bool { return n.ID.Name == name })
			}
			for pair := range strings.FieldsSeq(c.pairs) {
				first, then, _ := strings.Cut(pair, "<")
				if index(first) < 0 || index(first) > index(then) {
					t.Errorf("%s is at %d, and %s at %d", first, index(first), then, index(then))
				}
			}
		})
	}
}
