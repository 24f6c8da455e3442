package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/bundle/bundle/internal/object"
)

// candidate is a folder from which a cluster may sync.
type candidate struct {
	folder string
	// base is where the paths of its Kustomizations begin.
	base string
	// kustomization is the root, and source is what that builds from. Each is nil if the tree does not hold it.
	kustomization, source *object.Object
	// instance is the FluxInstance that makes the root, or nil.
	instance *object.Object
	// file is the one that defines the root, or its instance.
	file string
	// reason says why the folder is taken for a cluster.
	reason string

	*reach
}

// declaration is a Kustomization or a FluxInstance that could be a root.
type declaration struct {
	*object.Object
	file *file
	// isFinal is false where an overlay takes the object in, and so may change its path.
	isFinal bool
}

// declarations lists the tree's Kustomizations and FluxInstances as each overlay makes
// them, and then as they are written.
func (t *tree) declarations(ctx context.Context) (all []declaration) {
	inOverlay := map[*file]bool{}
	for _, folder := range t.outermostFolders() {
		// An object's file is the first that has its kind and name, or else its kind.
		fileOf := map[[2]string]*file{}
		for _, f := range slices.Backward(t.contentsOf(folder).manifests) {
			inOverlay[f] = true
			for _, o := range f.objects {
				fileOf[[2]string{o.GetKind(), o.GetName()}] = f
				fileOf[[2]string{o.GetKind()}] = f
			}
		}
		for _, o := range t.build(ctx, folder, nil).objects {
			f := cmp.Or(fileOf[[2]string{o.GetKind(), o.GetName()}], fileOf[[2]string{o.GetKind()}])
			if f != nil && leadsOn(o) {
				all = append(all, declaration{o, f, true})
			}
		}
	}
	for _, f := range t.files {
		for _, o := range f.objects {
			if leadsOn(o) {
				all = append(all, declaration{o, f, !inOverlay[f]})
			}
		}
	}
	// A root builds from a repository. A patch names no source, and a Kustomization for
	// another cluster is not that cluster's root.
	return slices.DeleteFunc(all, func(d declaration) bool {
		return isKustomization(d.Object) && (!holdsRepository(sourceOf(d.Object)) || isRemote(d.Object))
	})
}

// declaredRoots finds the Kustomizations that apply themselves or that `flux bootstrap`
// wrote, and what each FluxInstance syncs. It gives one for each folder.
func (t *tree) declaredRoots(ctx context.Context, declarations []declaration) (roots []*candidate) {
	for _, d := range declarations {
		roots = append(roots, t.rootsOf(ctx, d)...)
	}
	// Of two for one folder, keep the one that Flux's own tools made.
	rank := func(c *candidate) int {
		if c.isBootstrapped() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(roots, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.folder, b.folder), cmp.Compare(rank(a), rank(b)))
	})
	return slices.CompactFunc(roots, func(a, b *candidate) bool { return a.folder == b.folder })
}

// rootsOf gives the root that an object declares, if any. A path with a variable may give several.
func (t *tree) rootsOf(ctx context.Context, d declaration) []*candidate {
	declared := candidate{kustomization: d.Object, file: d.file.path}
	if !isKustomization(d.Object) {
		declared.instance = d.Object
		declared.kustomization, declared.source = syncOf(d.Object)
		if declared.kustomization == nil {
			return nil
		}
	}
	specPath := pathOf(declared.kustomization)
	for _, base := range t.basesFor(d.file.path) {
		var roots []*candidate
		for _, folder := range t.foldersMatching(base, specPath) {
			c := declared
			c.base, c.folder = base, folder
			if t.confirm(ctx, &c, d) {
				roots = append(roots, &c)
			}
		}
		if len(roots) > 0 {
			return roots
		}
	}
	return nil
}

// confirm reports whether the folder that a declaration names is a cluster's, and fills in the rest of c.
func (t *tree) confirm(ctx context.Context, c *candidate, d declaration) bool {
	specPath := pathOf(c.kustomization)
	appliesItself := false
	if t.contentsOf(c.folder).files[d.file.path] {
		built := t.build(ctx, c.folder, nil)
		appliesItself = (d.isFinal || !built.failed) && t.takeRootFrom(c, built.objects)
	}
	if specPath == "." && !t.mayBeTop(ctx, c) {
		return false
	}
	isStated := d.isFinal && !variable.MatchString(specPath) && (specPath != "." || c.base == ".")
	switch {
	case c.instance != nil:
		c.reason = fmt.Sprintf("the FluxInstance in %s syncs it", c.file)
		return appliesItself || isStated
	case appliesItself:
		c.reason = fmt.Sprintf("the Kustomization %s in %s applies itself", c.kustomization.GetName(), c.file)
		return true
	default:
		c.reason = fmt.Sprintf("%s syncs it", c.file)
		c.source = find(d.file.objects, sourceOf(c.kustomization))
		return isStated && path.Base(c.file) == syncFile
	}
}

// mayBeTop judges a root with the path ./, which leads to a folder from any base. Many a
// Kustomization builds the top of another repository, and many an artifact is pushed from a subfolder.
func (t *tree) mayBeTop(ctx context.Context, c *candidate) bool {
	if !c.isBootstrapped() && !t.isNamedLike(c.source) {
		return false
	}
	isNearTop := path.Dir(c.file) == c.folder || path.Dir(path.Dir(c.file)) == c.folder
	return isNearTop || t.hasKustomization(c.folder) || t.holdsOnlyObjects(c.folder) && !t.build(ctx, c.folder, nil).failed
}

// takeRootFrom looks among the objects that a folder applies for the root that names that
// folder. It reports whether there is one, and sets it on c as the folder's patches leave it.
func (t *tree) takeRootFrom(c *candidate, objects []*object.Object) bool {
	for _, o := range objects {
		if o.GetKind() != cmp.Or(c.instance, c.kustomization).GetKind() {
			continue
		}
		k, source := o, find(objects, sourceOf(o))
		if c.instance != nil {
			k, source = syncOf(o)
		}
		isSame := k != nil && k.GetName() == c.kustomization.GetName()
		if isSame && slices.Contains(t.foldersMatching(c.base, pathOf(k)), c.folder) {
			c.kustomization, c.source = k, source
			return true
		}
	}
	return false
}

// isBootstrapped reports whether the root is, or has the names of, one that Flux's own tools make.
func (c *candidate) isBootstrapped() bool {
	usualNames := c.kustomization != nil && c.kustomization.GetName() == fluxFolder && sourceOf(c.kustomization).Name == fluxFolder
	return c.instance != nil || path.Base(c.file) == syncFile || usualNames
}

func find(objects []*object.Object, id object.ID) *object.Object {
	i := slices.IndexFunc(objects, func(o *object.Object) bool { return idOf(o) == id })
	if i < 0 {
		return nil
	}
	return objects[i]
}
