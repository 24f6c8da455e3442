package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/bundle/bundle/internal/object"
)

// This file finds the candidates of a tree that holds no root, because Terraform or a
// command makes it, or because the cluster is yet to be bootstrapped.

// clusterFolders lists the folders under each clusters/, and those that have an empty
// gotk-sync.yaml for `flux bootstrap` to fill.
func (t *tree) clusterFolders(ctx context.Context) (found []*candidate) {
	parents := map[string]bool{clustersFolder: true}
	for _, f := range t.files {
		if path.Base(f.path) == syncFile && f.isEmpty && !isHidden(f.path) {
			c := t.candidateAt(ctx, path.Dir(path.Dir(f.path)))
			c.file, c.reason = f.path, fmt.Sprintf("%s waits for `flux bootstrap`", f.path)
			found = append(found, c)
		}
		for dir := path.Dir(f.path); dir != "."; dir = path.Dir(dir) {
			if path.Base(dir) == clustersFolder {
				parents[dir] = true
			}
		}
	}
	for _, parent := range slices.Sorted(maps.Keys(parents)) {
		var here []*candidate
		for _, folder := range t.foldersOfClusters(parent) {
			c := t.candidateAt(ctx, folder)
			c.reason = fmt.Sprintf("it lies under %s/, and no Kustomization applies it", parent)
			here = append(here, c)
		}
		// Deeper in a tree, clusters/ may as well hold databases or Cluster API's manifests.
		usesFlux := slices.ContainsFunc(here, func(c *candidate) bool { return len(t.pathsIn(ctx, c.folder)) > 0 })
		if !usesFlux && parent != clustersFolder {
			continue
		}
		i := slices.IndexFunc(here, func(c *candidate) bool { return t.leadsIntoTree(ctx, c) })
		for _, c := range here {
			if i >= 0 && !t.leadsIntoTree(ctx, c) {
				c.base = here[i].base
			}
			if !slices.ContainsFunc(found, func(other *candidate) bool { return other.folder == c.folder }) {
				found = append(found, c)
			}
		}
	}
	return found
}

// foldersOfClusters returns the folders in dir. One that only groups clusters, as
// clusters/prod does for eu and us, gives the folders in it.
func (t *tree) foldersOfClusters(dir string) (found []string) {
	_, folders := t.list(dir)
	for _, folder := range slices.DeleteFunc(folders, isHidden) {
		if t.groupsClusters(folder) {
			found = append(found, t.foldersOfClusters(folder)...)
		} else {
			found = append(found, folder)
		}
	}
	return found
}

// groupsClusters reports whether a folder's subfolders are bootstrapped one by one, or
// can't be in one cluster because they repeat a Kustomization.
func (t *tree) groupsClusters(folder string) bool {
	_, inner := t.list(folder)
	if t.hasKustomization(folder) || t.isDir(path.Join(folder, fluxFolder)) {
		return false
	}
	folderOf := map[object.ID]string{}
	for _, name := range inner {
		if t.isDir(path.Join(name, fluxFolder)) || t.groupsClusters(name) {
			return true
		}
		for _, o := range t.contentsOf(name).written() {
			folderOf[idOf(o)] = cmp.Or(folderOf[idOf(o)], name)
			if isKustomization(o) && o.GetNamespace() != "" && folderOf[idOf(o)] != name {
				return true
			}
		}
	}
	return false
}

// candidateAt makes a candidate of a folder, with the base from which its Kustomizations' paths lead somewhere.
func (t *tree) candidateAt(ctx context.Context, folder string) *candidate {
	c := &candidate{folder: folder, base: "."}
	c.base, _ = t.baseOfPaths(c, t.pathsIn(ctx, folder))
	return c
}

// leadsIntoTree reports whether a candidate applies a Kustomization whose path the tree has.
func (t *tree) leadsIntoTree(ctx context.Context, c *candidate) bool {
	_, found := t.baseOfPaths(c, t.pathsIn(ctx, c.folder))
	return found > 0
}

// pathsIn lists the paths of the Kustomizations that a folder applies.
func (t *tree) pathsIn(ctx context.Context, folder string) (paths []string) {
	for _, o := range t.build(ctx, folder, nil).objects {
		if isKustomization(o) {
			paths = append(paths, pathOf(o))
		}
	}
	return paths
}

// entryFolders lists where the tree's Kustomizations could be started from. One that is
// alone in a file with its source is a root to apply by hand. Any other makes a candidate of its folder.
func (t *tree) entryFolders(ctx context.Context, declarations []declaration) (found []*candidate) {
	overlays := t.outermostFolders()
	seen := map[string]bool{}
	add := func(c *candidate) {
		if !seen[c.folder] {
			seen[c.folder] = true
			found = append(found, c)
		}
	}
	for _, d := range declarations {
		if !d.isFinal || !isKustomization(d.Object) || isHidden(d.file.path) {
			continue
		}
		folders := slices.DeleteFunc(slices.Clone(overlays), func(folder string) bool { return !t.contentsOf(folder).files[d.file.path] })
		if c := t.appliedByHand(d); c != nil && (len(folders) == 0 || c.folder == ".") {
			add(c)
			continue
		}
		if len(folders) == 0 && t.contentsOf(path.Dir(d.file.path)).files[d.file.path] {
			folders = []string{path.Dir(d.file.path)}
		}
		for _, folder := range folders {
			if seen[folder] {
				continue
			}
			if c := t.candidateAt(ctx, folder); t.leadsIntoTree(ctx, c) {
				t.widen(ctx, c)
				c.reason = "its Kustomizations lead into this tree, and none applies it"
				add(c)
			}
		}
	}
	return found
}

// widen moves a candidate up to the folder that also holds what its Kustomizations need,
// as flux/ does for flux/kustomizations/ and flux/sources/.
func (t *tree) widen(ctx context.Context, c *candidate) {
	parent := path.Dir(c.folder)
	if within(parent, c.base) || t.hasKustomization(parent) || !t.holdsOnlyObjects(parent) {
		return
	}
	paths := t.pathsIn(ctx, c.folder)
	appliesSibling := slices.ContainsFunc(paths, func(specPath string) bool { return within(parent, t.resolve(c.base, specPath)) })
	_, siblings := t.list(parent)
	// Overlays of one base that don't build would pass the count below, with the base's paths.
	hasTwin := slices.ContainsFunc(siblings, func(folder string) bool { return folder != c.folder && len(t.pathsIn(ctx, folder)) > 0 })
	if !appliesSibling && !hasTwin && len(t.pathsIn(ctx, parent)) == len(paths) {
		c.folder = parent
	}
}

// appliedByHand gives the root that a Kustomization is, or nil. It must be the only one in its
// file. That file must also define its source, or lie in a folder that Flux can't apply.
func (t *tree) appliedByHand(d declaration) *candidate {
	source := find(d.file.objects, sourceOf(d.Object))
	folder := path.Dir(d.file.path)
	isLoose := !t.holdsOnlyObjects(folder) || !t.contentsOf(folder).files[d.file.path]
	hasOthers := slices.ContainsFunc(d.file.objects, func(o *object.Object) bool { return isKustomization(o) && o != d.Object })
	if hasOthers || source == nil && !isLoose {
		return nil
	}
	c := &candidate{folder: folder, base: ".", kustomization: d.Object, source: source, file: d.file.path}
	base, found := t.baseOfPaths(c, []string{pathOf(d.Object)})
	isNearTop := path.Dir(folder) == "." && (t.hasKustomization(".") || t.holdsOnlyObjects("."))
	buildsTop := pathOf(d.Object) == "." && (t.isNamedLike(source) || isNearTop && t.contentsOf(".").files[d.file.path])
	if found == 0 && !buildsTop || variable.MatchString(pathOf(d.Object)) {
		return nil
	}
	c.base = base
	c.folder, _ = t.folderAt(base, pathOf(d.Object))
	c.reason = fmt.Sprintf("the Kustomization %s in %s applies it, and nothing applies that", d.GetName(), c.file)
	return c
}

// nameRoot gives a candidate the Kustomization that applies its folder, if the tree has
// just one, which the cluster does not apply in turn. That one is applied by hand.
func (t *tree) nameRoot(ctx context.Context, c *candidate, declarations []declaration) {
	if c.kustomization != nil {
		return
	}
	roots := slices.DeleteFunc(slices.Clone(declarations), func(d declaration) bool {
		namesFolder := isKustomization(d.Object) && c.folder != c.base && t.resolve(c.base, pathOf(d.Object)) == c.folder
		return !d.isFinal || !namesFolder || c.files[d.file.path]
	})
	if len(roots) == 1 {
		c.kustomization, c.file = roots[0].Object, roots[0].file.path
		c.source = find(roots[0].file.objects, sourceOf(c.kustomization))
		c.reason = fmt.Sprintf("the Kustomization %s in %s applies it", c.kustomization.GetName(), c.file)
		c.reach = nil
		t.follow(ctx, c)
	}
}
