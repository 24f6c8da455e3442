package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
)

// sharedBase matches the usual names of a folder that exists only for overlays to build on.
var sharedBase = regexp.MustCompile(`(?i)(^|/)[._]*(bases?|common|shared|defaults?|templates?)(/|$)`)

// layout is what init makes of a tree.
type layout struct {
	clusters []*candidate
	// isGuess means that the clusters are mere candidates, of which the user must pick.
	isGuess bool
	// leftOut has the reason for each folder that looks like a cluster's, and is none.
	leftOut map[string]string
}

const fixtureReason = "it lies among tests or examples"

// findLayout takes the clusters from the best evidence that the tree has: its roots,
// or else its folders under clusters/, or else the Kustomizations that nothing applies.
// Evidence whose paths begin at the top of the tree comes before that in a subfolder.
func (t *tree) findLayout(ctx context.Context, declarations []declaration) layout {
	l := layout{leftOut: map[string]string{}}
	folders := l.withoutFixtures(t.clusterFolders(ctx))
	roots := t.withoutTenants(ctx, l.withoutFixtures(t.declaredRoots(ctx, declarations)), folders)
	hasManifests := func(c *candidate) bool { return len(t.contentsOf(c.folder).files) > 0 }
	someHaveManifests := slices.ContainsFunc(folders, hasManifests)
	folders = slices.DeleteFunc(folders, func(c *candidate) bool {
		if overlapsAny(roots, c) {
			return true
		}
		if someHaveManifests && !hasManifests(c) {
			return l.leaveOut(c, "it holds no manifests")
		}
		return l.leaveOut(c, t.syncsElsewhere(ctx, c))
	})

	leadsIntoTree := func(c *candidate) bool { return t.leadsIntoTree(ctx, c) }
	switch {
	case len(atTop(roots)) > 0:
		l.clusters = atTop(roots)
	case slices.ContainsFunc(atTop(folders), leadsIntoTree):
		l.clusters = atTop(folders)
	case len(roots) > 0:
		l.clusters = slices.Clone(roots)
	default:
		l.clusters = slices.Clone(folders)
	}
	// Beside a cluster that is bootstrapped, there may be one that is about to be.
	for _, c := range folders {
		if c.isBootstrapped() && l.hasBase(c.base) && !slices.Contains(l.clusters, c) && len(t.pathsIn(ctx, c.folder)) > 0 {
			l.clusters = append(l.clusters, c)
		}
	}
	t.dropApplied(ctx, &l)
	if len(l.clusters) == 0 {
		t.takeEntryFolders(ctx, &l, declarations)
	}
	for _, c := range l.clusters {
		t.nameRoot(ctx, c, declarations)
	}
	t.explainTheRest(&l, slices.Concat(roots, folders))
	slices.SortFunc(l.clusters, func(a, b *candidate) int { return cmp.Compare(a.folder, b.folder) })
	return l
}

// takeEntryFolders starts from the Kustomizations that nothing applies. That is certain only if they are in one place.
func (t *tree) takeEntryFolders(ctx context.Context, l *layout, declarations []declaration) {
	hasFixtures := len(l.leftOut) > 0
	l.clusters = slices.DeleteFunc(t.entryFolders(ctx, declarations), func(c *candidate) bool {
		return l.leftOut[c.folder] != "" || hasFixtures && isFixture(c.folder, nil) // those have been named by their roots
	})
	l.clusters = l.withoutFixtures(l.clusters)
	t.dropApplied(ctx, l)
	if len(atTop(l.clusters)) > 0 {
		l.clusters = atTop(l.clusters)
	}
	l.isGuess = len(l.clusters) > 1
}

// leaveOut records why a candidate is no cluster. It does nothing, and reports false, if there is no reason.
func (l *layout) leaveOut(c *candidate, reason string) bool {
	if reason != "" {
		l.leftOut[c.folder] = reason
	}
	return reason != ""
}

func (l *layout) hasBase(base string) bool {
	return slices.ContainsFunc(l.clusters, func(c *candidate) bool { return c.base == base })
}

// withoutTenants drops each root that only seems to apply itself. A cluster applies it from
// another repository, and it happens to lie in a folder with the name of its path there.
func (t *tree) withoutTenants(ctx context.Context, roots, folders []*candidate) []*candidate {
	all := slices.Concat(roots, folders)
	return slices.DeleteFunc(roots, func(c *candidate) bool {
		return !c.isBootstrapped() && slices.ContainsFunc(all, func(cluster *candidate) bool {
			if within(cluster.folder, c.folder) && cluster.kustomization == nil || cluster == c {
				return false
			}
			t.follow(ctx, cluster)
			return slices.ContainsFunc(cluster.pending, func(k *object.Object) bool {
				return k.GetName() == c.kustomization.GetName() && pathOf(k) == pathOf(c.kustomization) && !within(c.folder, cluster.folder)
			})
		})
	})
}

// pickedLayout makes a cluster of each folder that the user named.
func (t *tree) pickedLayout(ctx context.Context, declarations []declaration, folders []string) (l layout) {
	roots := t.declaredRoots(ctx, declarations)
	for _, folder := range folders {
		c := t.candidateAt(ctx, folder)
		c.reason = "--path names it"
		if i := slices.IndexFunc(roots, func(root *candidate) bool { return root.folder == folder }); i >= 0 {
			c = roots[i]
		}
		t.follow(ctx, c)
		t.nameRoot(ctx, c, declarations)
		l.clusters = append(l.clusters, c)
	}
	return l
}

func (l *layout) withoutFixtures(all []*candidate) []*candidate {
	var folders []string
	for _, c := range all {
		folders = append(folders, c.folder)
	}
	return slices.DeleteFunc(all, func(c *candidate) bool { return isFixture(c.folder, folders) && l.leaveOut(c, fixtureReason) })
}

// atTop picks the candidates whose paths begin where init runs.
func atTop(all []*candidate) []*candidate {
	return slices.DeleteFunc(slices.Clone(all), func(c *candidate) bool { return c.base != "." })
}

// overlapsAny reports whether a candidate's folder is a root's, or holds one or a part of one.
func overlapsAny(roots []*candidate, c *candidate) bool {
	return slices.ContainsFunc(roots, func(root *candidate) bool {
		return within(c.folder, root.folder) || within(root.folder, c.folder)
	})
}

// syncsElsewhere finds a folder whose own root names another one, as in a template or a
// copy of a cluster. It gives the reason to leave that folder out, or "".
func (t *tree) syncsElsewhere(ctx context.Context, c *candidate) string {
	for _, o := range t.build(ctx, c.folder, nil).objects {
		isRoot := isKustomization(o) && idOf(o) == defaultRoot && sourceOf(o).Name != ""
		if isRoot && !slices.Contains(t.foldersMatching(c.base, pathOf(o)), c.folder) {
			return fmt.Sprintf("its Kustomization %s syncs %s instead", o.GetName(), fluxPath(pathOf(o)))
		}
	}
	return ""
}

// dropApplied follows each of the layout's clusters, and leaves out those that are part of another.
func (t *tree) dropApplied(ctx context.Context, l *layout) {
	all := l.clusters
	for _, c := range all {
		t.follow(ctx, c)
	}
	// Where two are part of each other, the first stays.
	slices.SortStableFunc(all, func(a, b *candidate) int { return cmp.Compare(len(b.files), len(a.files)) })
	l.clusters = nil
	for i, c := range all {
		reason := t.asSharedBase(c, all)
		for j, other := range all {
			if reason != "" || i == j {
				continue
			}
			reason = t.asPartOf(c, other)
			if reason != "" && i < j && t.asPartOf(other, c) != "" {
				reason = ""
			}
		}
		if !l.leaveOut(c, reason) {
			l.clusters = append(l.clusters, c)
		}
	}
}

// asSharedBase finds a root that is there only for overlays to patch, and gives the
// reason to leave it out, or "". A cluster that one other copies is a cluster all the same.
func (t *tree) asSharedBase(c *candidate, all []*candidate) string {
	overlays := slices.DeleteFunc(slices.Clone(all), func(other *candidate) bool {
		return within(other.folder, c.folder) || !t.contentsOf(other.folder).folders[c.folder]
	})
	if len(overlays) > 1 || len(overlays) == 1 && sharedBase.MatchString(c.folder) {
		return "it is a base of " + fluxPath(overlays[0].folder)
	}
	return ""
}

// asPartOf gives the reason why a candidate belongs to another one's cluster, or "".
func (t *tree) asPartOf(c, other *candidate) string {
	var rootID object.ID
	if c.kustomization != nil {
		rootID = idOf(c.kustomization)
	}
	if other.kustomization != nil && idOf(other.kustomization) == rootID {
		return "" // one cluster can't have both
	}
	if applied := other.objects[rootID]; applied != nil && pathOf(applied) == pathOf(c.kustomization) {
		return fmt.Sprintf("%s applies its Kustomization %s", fluxPath(other.folder), rootID.Name)
	}
	if c.kustomization != nil && c.isBootstrapped() { // a hub may apply a spoke's folder, to install Flux there
		return ""
	}
	if name := other.appliedBy[c.folder]; name != "" {
		return fmt.Sprintf("the Kustomization %s of %s applies it", name, fluxPath(other.folder))
	}
	if c.kustomization == nil && t.readsAllOf(other, c) {
		return fmt.Sprintf("%s applies what is in it", fluxPath(other.folder))
	}
	if t.contentsOf(other.folder).folders[c.folder] {
		return ""
	}
	for _, folder := range slices.Sorted(maps.Keys(other.appliedBy)) {
		if folder != other.base && folder != other.folder && within(folder, c.folder) && !within(folder, other.folder) {
			return fmt.Sprintf("it is switched off: the Kustomization %s applies %s, which does not list it", other.appliedBy[folder], fluxPath(folder))
		}
	}
	// An app can apply its own folder too. It starts nothing else, and relies on a cluster for its source.
	isApp := c.kustomization != nil && c.source == nil && c.objects[sourceOf(c.kustomization)] == nil && len(c.appliedBy) == 0
	hasSource := other.kustomization != nil && (other.source != nil || other.isBootstrapped())
	if isApp && hasSource && sourceOf(other.kustomization) == sourceOf(c.kustomization) {
		return fmt.Sprintf("it is switched off: it needs the source of %s, which does not apply it", fluxPath(other.folder))
	}
	return ""
}

// readsAllOf reports whether a cluster reads each file that a candidate would read from its own folder.
func (t *tree) readsAllOf(cluster, c *candidate) bool {
	own := 0
	for name := range t.contentsOf(c.folder).files {
		if !within(c.folder, name) {
			continue
		}
		if !cluster.files[name] {
			return false
		}
		own++
	}
	return own > 0
}

// explainTheRest gives a reason for each candidate that lost to better evidence.
func (t *tree) explainTheRest(l *layout, all []*candidate) {
	for _, c := range all {
		if l.leftOut[c.folder] != "" || overlapsAny(l.clusters, c) {
			continue
		}
		reason := "no Kustomization or FluxInstance syncs it"
		if c.kustomization != nil || !l.hasBase(c.base) {
			reason = fmt.Sprintf("its paths begin at %s, so it belongs to another repository", c.base)
		}
		if c.reach == nil {
			c.reach = &reach{}
		}
		for _, other := range l.clusters {
			reason = cmp.Or(t.asPartOf(c, other), reason)
		}
		l.leftOut[c.folder] = reason
	}
}

// isMultiTenant reports whether a cluster runs Flux with --no-cross-namespace-refs.
func (t *tree) isMultiTenant(c *candidate) bool {
	if c.instance != nil && isMultiTenantInstance(c.instance) {
		return true
	}
	for name := range c.files {
		f := t.file(name)
		// Other controllers have a flag of this name too.
		configuresFlux := t.contentsOf(c.folder).files[name] || slices.Contains(strings.Split(name, "/"), fluxFolder)
		if f.hasLockdownFlag && configuresFlux || slices.ContainsFunc(f.objects, isMultiTenantInstance) {
			return true
		}
	}
	return false
}
