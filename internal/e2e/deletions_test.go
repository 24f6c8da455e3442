package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// TestPlanListsWhatApplyDeletes takes generated blueprints through random upgrades, and then
// destroys them. At each step the deletions that were listed beforehand must be exactly the
// objects that the API server no longer has, and nobody else's object may be among them.
func TestPlanListsWhatApplyDeletes(t *testing.T) {
	parallel(t)
	s := &planSite{user: newUser(t), registry: lab.NewRegistry(t, lab.RegistryOptions{}), upstream: lab.NewRegistry(t, lab.RegistryOptions{})}
	s.Cluster = cluster.Start(t, cluster.Options{Kubelet: true})
	s.env = append(s.env, s.Env()...)
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			parallel(t)
			g := &generated{Rand: rand.New(rand.NewPCG(seed, 11)), name: fmt.Sprint("gen", seed), parts: map[string]*part{}}
			deletions := 0
			for version := range 4 {
				g.change(s.observe(t, g.name))
				blueprint, files := g.files()
				ref := s.push(t, g.name, fmt.Sprintf("1.%d.0", version), blueprint, files)
				listed := s.plan(t, 0, ref)
				deletions += s.assertDeletes(t, g.name, listed, func() { s.settle(t, g.name, ref) })
				g.addOthersObjects(t, s)
			}
			if deletions < 10 {
				t.Errorf("the upgrades deleted only %d objects, which shows too little", deletions)
			}

			var listed planned
			if err := json.Unmarshal([]byte(s.run(t, "destroy", g.name, "--dry-run", "--json")), &listed); err != nil {
				t.Fatal(err)
			}
			listed.Direct = slices.DeleteFunc(listed.Direct, func(c plannedChange) bool { return strings.Contains(c.Address, "/bundle-site-") })
			s.assertDeletes(t, g.name, listed, func() { s.run(t, "destroy", g.name, "--yes") })
		})
	}
}

// assertDeletes compares a list with what an action deletes of a blueprint, and returns how many objects that is.
func (s *planSite) assertDeletes(t *testing.T, name string, listed planned, act func()) int {
	t.Helper()
	onlyDeletes := func(actions []string) []string {
		return slices.DeleteFunc(actions, func(action string) bool { return !strings.HasPrefix(action, "delete ") })
	}
	before := s.observe(t, name)
	act()
	deleted := onlyDeletes(before.until(s.observe(t, name)))
	t.Logf("%s", strings.Join(deleted, "\n"))
	assertEqual(t, "what was deleted, against the list", deleted, onlyDeletes(listed.all().actions()))
	omits(t, strings.Join(deleted, "\n"), "/theirs")
	if t.Failed() {
		t.FailNow()
	}
	return len(deleted)
}

// generated is a blueprint that changes at random. The names of all its parts begin with its own.
type generated struct {
	*rand.Rand
	name   string
	parts  map[string]*part
	serial int
}

type part struct {
	kind, namespace string
	// owner is empty for a top-level Kustomization.
	owner string
	// keeps makes a Kustomization not prune, and marks any other object against pruning.
	keeps bool
}

// pick returns the name of a random part of which a condition is true, or "".
func (g *generated) pick(is func(name string, p *part) bool) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(g.parts)), func(name string) bool { return !is(name, g.parts[name]) })
	if len(names) == 0 {
		return ""
	}
	return names[g.IntN(len(names))]
}

func (g *generated) isAtOrBelow(name, top string) bool {
	return name != "" && (name == top || g.isAtOrBelow(g.parts[name].owner, top))
}

// ownerFor picks an owner for a part. A node gets a Kustomization that prunes, since
// otherwise it would leave the blueprint with its objects, and claim them against it.
func (g *generated) ownerFor(name string, p *part) string {
	isNode := p.kind == "Kustomization" || p.kind == "HelmRelease"
	if p.kind == "Kustomization" && g.IntN(3) == 0 {
		return ""
	}
	return g.pick(func(other string, owner *part) bool {
		if isNode {
			return owner.kind == "Kustomization" && !owner.keeps && !g.isAtOrBelow(other, name)
		}
		return owner.kind == "Kustomization" || owner.kind == "HelmRelease"
	})
}

func (g *generated) add(kind, namespace string) {
	g.serial++
	name := fmt.Sprintf("%s-%d", g.name, g.serial)
	p := &part{kind: kind, namespace: namespace, keeps: kind != "HelmRelease" && g.serial > 1 && g.IntN(8) == 0}
	if g.serial > 1 {
		p.owner = g.ownerFor(name, p)
	}
	g.parts[name] = p
}

// change moves and drops some parts, and adds new ones. The first Kustomization always stays.
func (g *generated) change(live observed) {
	isMovable := func(name string, _ *part) bool { return name != g.name+"-1" }
	for range 5 {
		if name := g.pick(isMovable); name != "" {
			g.parts[name].owner = g.ownerFor(name, g.parts[name])
		}
	}
	for _, kind := range []string{"Namespace", "Namespace", "ConfigMap", []string{"Kustomization", "HelmRelease"}[g.IntN(2)]} {
		g.drop(g.pick(func(name string, p *part) bool { return p.kind == kind && isMovable(name, p) }))
	}

	for _, kind := range []string{"Kustomization", "Kustomization", "HelmRelease", "Namespace", "Namespace", "Namespace"} {
		g.add(kind, "")
	}
	// An object can be applied only into a Namespace that exists already, and stays.
	for range 5 {
		namespace := g.pick(func(name string, p *part) bool { return p.kind == "Namespace" && live["Namespace/"+name][0] != "" })
		if namespace == "" || g.IntN(2) == 0 {
			namespace = "default"
		}
		g.add("ConfigMap", namespace)
	}
}

// drop removes a part. Each part that it owns moves to another owner, or goes too.
func (g *generated) drop(name string) {
	for _, other := range slices.Sorted(maps.Keys(g.parts)) {
		if p := g.parts[other]; name == "" || p == nil || p.owner != name {
			continue
		}
		if g.IntN(3) == 0 {
			g.parts[other].owner = g.name + "-1"
		} else {
			g.drop(other)
		}
	}
	delete(g.parts, name)
}

func (g *generated) addOthersObjects(t *testing.T, s *planSite) {
	if namespace := g.pick(func(_ string, p *part) bool { return p.kind == "Namespace" }); namespace != "" {
		s.Kubectl(t, configDoc(namespace+"/theirs", ""), "apply", "-f", "-")
	}
}

func (g *generated) files() (blueprint string, files map[string]string) {
	blueprint = carryNoImages + "kustomize:\n"
	files = map[string]string{}
	var document func(name string) string
	contentOf := func(owner string) string {
		content := configDoc("default/"+owner+"-own", "")
		for _, name := range slices.Sorted(maps.Keys(g.parts)) {
			if g.parts[name].owner == owner {
				content += document(name)
			}
		}
		return content
	}
	document = func(name string) string {
		p := g.parts[name]
		switch p.kind {
		case "HelmRelease":
			return chartOf(files, name, "", contentOf(name))
		case "Kustomization":
			files[name+"/all.yaml"] = contentOf(name)
			return strings.Replace(aChild(name, ""), "prune: true", fmt.Sprint("prune: ", !p.keeps), 1)
		}
		marks := ""
		if p.keeps {
			marks = "annotations: {kustomize.toolkit.fluxcd.io/prune: disabled, helm.sh/resource-policy: keep}"
		}
		return doc("v1", p.kind+"/"+p.namespace+"/"+name, marks, "")
	}
	for _, name := range slices.Sorted(maps.Keys(g.parts)) {
		if p := g.parts[name]; p.owner == "" {
			document(name)
			blueprint += fmt.Sprintf("- {name: %s, path: ./%[1]s, wait: false, prune: %t}\n", name, !p.keeps)
		}
	}
	return blueprint, files
}
