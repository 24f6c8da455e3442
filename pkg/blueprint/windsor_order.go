package blueprint

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bundle/bundle/internal/yamlfile"
)

const crdLayer = "crds"

// entries flattens the CRD layers, kustomize and flux into the enabled
// Kustomizations, each with all that it depends on. Composing has added most of
// these dependencies already, and adding them again changes nothing.
func (w *windsor) entries() []windsorEntry {
	layers := w.crdLayers()
	afterLayers := func(dependsOn []string) []string {
		if len(dependsOn) == 0 {
			return entryNames(layers)
		}
		return dependsOn
	}
	entries := slices.Clone(layers)
	for i, e := range w.doc.Kustomize {
		e.node = w.root.Item("kustomize", i)
		e.DependsOn = afterLayers(e.DependsOn)
		entries = append(entries, e)
	}
	var global [][]windsorEntry
	for i, system := range w.doc.Flux {
		system.DependsOn = afterLayers(system.DependsOn)
		tiers := system.tiers(w.root.Item("flux", i))
		entries = append(entries, tiers...)
		if system.GlobalDependency {
			global = append(global, tiers)
		}
	}
	resolveSystemNames(entries)
	for _, tiers := range global {
		waitForSystem(entries[len(layers):], tiers)
	}
	return w.enabled(entries)
}

func entryNames(entries []windsorEntry) (names []string) {
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}

// crdLayers returns a Kustomization for each list of `crds`. All others wait for these.
func (w *windsor) crdLayers() (layers []windsorEntry) {
	add := func(owner *yamlfile.Node, name, source string, crds []string) {
		if len(crds) > 0 {
			layers = append(layers, windsorEntry{
				node: owner.At("crds"), Name: name, Source: source, Path: crdLayer, Components: crds, Prune: new(false),
			})
		}
	}
	add(w.root, crdLayer, "", w.doc.CRDs)
	for i, source := range w.doc.Sources {
		if source.installs() {
			add(w.root.Item("sources", i), crdLayer+"-"+source.Name, source.Name, source.CRDs)
		}
	}
	return layers
}

// tiers returns the system's install tier, if it has components, then its resources.
func (s windsorSystem) tiers(n *yamlfile.Node) (tiers []windsorEntry) {
	add := func(e windsorEntry, n *yamlfile.Node, tier, variant string) {
		e.node = n
		e.system = s.Name
		e.Name = strings.TrimSuffix(s.Name+"-"+tier+"-"+variant, "-")
		e.Path = path.Join(cmp.Or(s.Path, s.Name), tier)
		e.Source = cmp.Or(e.Source, s.Source)
		e.Enabled = cmp.Or(e.Enabled, s.Enabled)
		e.Destroy = cmp.Or(e.Destroy, s.Destroy)
		tiers = append(tiers, e)
	}
	before := s.DependsOn
	if install := s.Install; len(install.Components) > 0 {
		install.DependsOn = before
		install.Timeout.Duration = cmp.Or(install.Timeout.Duration, 10*time.Minute)
		add(install, n.At("install"), "install", "")
		before = entryNames(tiers)
	}
	for i, variant := range s.Resources {
		variant.DependsOn = slices.Concat(before, variant.DependsOn)
		add(variant, n.Item("resources", i), "resources", variant.Name)
	}
	return tiers
}

// resolveSystemNames lets a system's bare name stand for its install tier.
func resolveSystemNames(entries []windsorEntry) {
	names := entryNames(entries)
	for _, e := range entries {
		for i, name := range e.DependsOn {
			if !slices.Contains(names, name) && slices.Contains(names, name+"-install") {
				e.DependsOn[i] = name + "-install"
			}
		}
	}
}

// waitForSystem handles a system with globalDependency. Every entry waits for the system's
// last tiers, apart from the entries that the system itself depends on.
func waitForSystem(entries, tiers []windsorEntry) {
	last := entryNames(tiers)
	if len(tiers) > 1 && path.Base(tiers[0].Path) == "install" {
		last = last[1:]
	}
	needed := reachable(entries, entryNames(tiers))
	for i, e := range entries {
		if slices.Contains(needed, e.Name) || inSystemWith(e, entries, needed) {
			continue
		}
		for _, name := range last {
			if !slices.Contains(reachable(entries, e.DependsOn), name) {
				entries[i].DependsOn = slices.Concat(entries[i].DependsOn, []string{name})
			}
		}
	}
}

// inSystemWith reports whether e is a tier of the same system as one of names.
func inSystemWith(e windsorEntry, entries []windsorEntry, names []string) bool {
	return e.system != "" && slices.ContainsFunc(entries, func(other windsorEntry) bool {
		return other.system == e.system && slices.Contains(names, other.Name)
	})
}

// reachable returns names, and all that they depend on.
func reachable(entries []windsorEntry, names []string) []string {
	found := slices.Clone(names)
	for i := 0; i < len(found); i++ {
		if j := slices.IndexFunc(entries, func(e windsorEntry) bool { return e.Name == found[i] }); j >= 0 {
			for _, name := range entries[j].DependsOn {
				if !slices.Contains(found, name) {
					found = append(found, name)
				}
			}
		}
	}
	return found
}

// enabled returns the enabled entries. It drops their dependencies on disabled ones, for
// which Flux would wait for ever.
func (w *windsor) enabled(entries []windsorEntry) (kept []windsorEntry) {
	disabled := map[string]bool{}
	for _, e := range entries {
		if !trueByDefault(e.Enabled) {
			disabled[e.Name] = true
			w.notef(e.node, "%s is not enabled, so it is left out and nothing waits for it.", e.Name)
		}
	}
	for _, e := range entries {
		if trueByDefault(e.Enabled) {
			e.DependsOn = slices.DeleteFunc(slices.Clone(e.DependsOn), func(name string) bool { return disabled[name] })
			kept = append(kept, e)
		}
	}
	return kept
}
