package blueprint

import (
	"cmp"
	"slices"
	"strings"
)

// resolveDependencies adds the namespace to each dependsOn entry that names a top-level
// Kustomization in another namespace, and refuses an order that can never finish. It
// leaves other names alone, since the tree may make those Kustomizations.
func (r *reader) resolveDependencies(drafts []draft) []Kustomization {
	index := make(map[string]int, len(drafts))
	for i, d := range drafts {
		index[d.Name] = i
	}
	needs := make([][]int, len(drafts))
	kustomizations := make([]Kustomization, len(drafts))
	for i, d := range drafts {
		for j, dependency := range d.Spec.DependsOn {
			k, known := index[dependency.Name]
			isTopLevel := known && mayLiveIn(drafts[k], dependency.Namespace)
			if !isTopLevel || dependency.Name == "" {
				continue
			}
			needs[i] = append(needs[i], k)
			if dependency.Namespace == "" && drafts[k].Namespace != d.Namespace {
				d.Spec.DependsOn[j].Namespace = drafts[k].Namespace
			}
			if drafts[k].DestroyOnly && !d.DestroyOnly {
				r.Faultf(d.at("dependsOn"), "%q is destroyOnly, so %q would wait for ever. Remove the dependency.", dependency.Name, d.Name)
			}
		}
		kustomizations[i] = d.Kustomization
	}
	r.checkCycles(drafts, needs)
	return kustomizations
}

// mayLiveIn reports whether a dependency's namespace can mean d. The namespace that the
// site will choose is not known yet, and is taken to be flux-system.
func mayLiveIn(d draft, namespace string) bool {
	return namespace == "" || namespace == cmp.Or(d.Namespace, defaultSelf.Namespace)
}

// checkCycles reports each cycle. needs lists, by index, what each draft depends on.
func (r *reader) checkCycles(drafts []draft, needs [][]int) {
	visited := make([]bool, len(drafts))
	var visit func(i int, chain []int)
	visit = func(i int, chain []int) {
		if start := slices.Index(chain, i); start >= 0 {
			var cycle []string
			for _, member := range chain[start:] {
				cycle = append(cycle, drafts[member].Name)
			}
			r.Faultf(drafts[chain[len(chain)-1]].at("dependsOn"), "a cycle: %s → %s. Remove one of these dependencies.",
				strings.Join(cycle, " → "), drafts[i].Name)
		}
		if visited[i] {
			return
		}
		visited[i] = true
		for _, next := range needs[i] {
			visit(next, append(chain, i))
		}
	}
	for i := range drafts {
		visit(i, nil)
	}
}
