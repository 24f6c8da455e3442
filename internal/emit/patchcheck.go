package emit

import (
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// checkEntry compares the renders before and after an entry of a site patch. It
// refuses an entry that changes where content comes from, breaks the render, or
// does nothing. changedSet says that it changed one of the set's own objects.
func checkEntry(entry *patchEntry, after *render.Result, changedSet bool) error {
	before := entry.before
	for n := range after.All() {
		if changesOrigin(before.Find(n.ID), n) {
			return errChangesSource(n.ID)
		}
	}

	patchedOwners := map[*render.Node]bool{}
	for _, m := range entry.matches {
		patchedOwners[m.owner] = true
	}
	for n := range after.All() {
		// A node may fail here for want of a value that only the cluster has. That is
		// not the entry's fault, unless the entry patches the node's objects.
		was := before.Find(n.ID)
		failedAnyway := was != nil && was.Err != nil && !patchedOwners[was]
		if n.Err != nil && !failedAnyway {
			return patchErrorf("with it, %w", after.FaultsOf(n)[0])
		}
	}
	for n := range before.All() {
		if n.ID.IsSource() && after.Find(n.ID) == nil {
			return errChangesSource(n.ID)
		}
	}

	if err := checkSetsKeepTheRest(entry, after); err != nil {
		return err
	}

	if changedSet || slices.ContainsFunc(entry.matches, func(m match) bool { return m.changedIn(after) }) {
		return nil
	}
	if len(entry.matches) > 0 {
		return patchErrorf("it changes nothing in the objects that it matches")
	}
	if faults := before.Faults(); len(faults) > 0 {
		return patchErrorf("it matches nothing in what could be rendered; %w", faults[0])
	}
	return patchErrorf("it matches nothing; `bundle render REF --helm` shows the objects that it could match")
}

// checkSetsKeepTheRest refuses an entry that changes objects of a ResourceSet which it does not
// concern. To take a patch a set is written out, and a variable may then be read as another type.
func checkSetsKeepTheRest(entry *patchEntry, after *render.Result) error {
	matched, concerned := map[*object.Object]bool{}, map[*object.Object]bool{}
	var sets []*render.Node
	for _, m := range entry.matches {
		matched[m.object], concerned[m.object] = true, true
		for n := m.owner; n != nil; n = n.Parent {
			if n.ID.Kind == object.ResourceSet && !slices.Contains(sets, n) {
				sets = append(sets, n)
			}
			concerned[n.Object] = true
		}
	}
	for _, set := range sets {
		if matched[set.Object] {
			continue
		}
		for _, o := range set.Objects {
			if !concerned[o] && (match{owner: set, object: o}).changedIn(after) {
				return patchErrorf("to reach into %s, it would also change %s: patch %[1]s itself", set.ID, o.Address())
			}
		}
	}
	return nil
}

// changedIn reports whether a later render no longer has the matched object as it was.
func (m match) changedIn(after *render.Result) bool {
	if m.owner == nil {
		return false
	}
	owner := after.Find(m.owner.ID)
	return owner == nil || !slices.ContainsFunc(owner.Objects, m.object.Equal)
}

func errChangesSource(id object.ID) error {
	return patchErrorf("it changes a source or a source reference, in %s; only a signed release may say where content comes from", id)
}

// changesOrigin reports whether a node gets its content from somewhere new. was is
// nil for a node that the patch brought about, as by enabling part of a chart.
// Such a node may read the release's sources, but may bring none of its own.
func changesOrigin(was, now *render.Node) bool {
	if was == nil {
		return now.ID.IsSource() || now.External || now.ID.Kind == object.FluxInstance
	}
	return originOf(was) != originOf(now)
}

// originOf joins all the fields that say where a node's content comes from.
func originOf(n *render.Node) string {
	if n.ID.IsSource() {
		return object.Key(n.Object.Field("spec"))
	}
	return object.Key(n.Source, n.Object.Field("spec", "chart"), n.Object.Field("spec", "sync"), n.Object.Field("spec", "distribution"))
}
