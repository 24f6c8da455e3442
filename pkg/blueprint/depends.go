package blueprint

import (
	"slices"
	"strings"
)

// link completes the dependsOn entries that name another of drafts, and refuses
// an order that can never finish. Other names may be those of child Kustomizations.
func (r *reader) link(drafts []draft) []Kustomization {
	index := make(map[string]int, len(drafts))
	for i, d := range drafts {
		index[d.Name] = i
	}
	needs := make([][]int, len(drafts))
	kustomizations := make([]Kustomization, len(drafts))
	for i, d := range drafts {
		for j, dependency := range d.Spec.DependsOn {
			k, known := index[dependency.Name]
			if !known || dependency.Name == "" || !mayLiveIn(drafts[k], dependency.Namespace) {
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

// mayLiveIn takes the site's namespace for the usual one, as it is not known yet.
func mayLiveIn(d draft, namespace string) bool {
	return namespace == "" || namespace == d.Namespace || d.Namespace == "" && namespace == defaultSelf.Namespace
}

func (r *reader) checkCycles(drafts []draft, needs [][]int) {
	visited := make([]bool, len(drafts))
	var visit func(i int, trail []int)
	visit = func(i int, trail []int) {
		if start := slices.Index(trail, i); start >= 0 {
			var ring []string
			for _, member := range trail[start:] {
				ring = append(ring, drafts[member].Name)
			}
			r.Faultf(drafts[trail[len(trail)-1]].at("dependsOn"), "a cycle: %s → %s. Remove one of these dependencies.",
				strings.Join(ring, " → "), drafts[i].Name)
		}
		if visited[i] {
			return
		}
		visited[i] = true
		for _, next := range needs[i] {
			visit(next, append(trail, i))
		}
	}
	for i := range drafts {
		visit(i, nil)
	}
}
