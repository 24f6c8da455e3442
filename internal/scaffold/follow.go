package scaffold

import (
	"cmp"
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/source"
)

// reach is all that Flux would apply from this tree, if it started at one root.
type reach struct {
	// files has every file that is read.
	files map[string]bool
	// appliedBy has the name of the Kustomization for each folder that is applied, the root's aside.
	appliedBy map[string]string
	// objects has the cluster's Flux objects and ConfigMaps.
	objects map[object.ID]*object.Object
	// self lists the sources that mean this tree.
	self []selfSource

	// pending has the Kustomizations that were not followed, since their source is not known to be this tree.
	pending []*object.Object
}

// selfSource is a source that means this tree, with the base at which its paths begin.
type selfSource struct {
	id   object.ID
	base string
	// implied means that pack sees this for itself, since the cluster's root has a source with the same URL and branch.
	implied bool
}

// String spells the source as a blueprint does.
func (s selfSource) String() string {
	if s.base == "." {
		return s.id.String()
	}
	return s.id.String() + "//" + s.base
}

// idOf identifies a Flux object. One with no namespace is taken to lie in Flux's.
func idOf(o *object.Object) object.ID {
	return object.NewID(o.GetKind(), cmp.Or(o.GetNamespace(), fluxFolder), o.GetName())
}

// sourceOf is the source that a Kustomization builds from.
func sourceOf(k *object.Object) object.ID {
	ref := func(field string) string { return k.Text("spec", "sourceRef", field) }
	return object.NewID(ref("kind"), cmp.Or(ref("namespace"), idOf(k).Namespace), ref("name"))
}

func pathOf(k *object.Object) string { return source.Clean(k.Text("spec", "path")) }

// isRemote reports whether a Kustomization applies to another cluster than its own.
func isRemote(k *object.Object) bool { return k.Field("spec", "kubeConfig") != nil }

// follow walks down from a root, and sets its reach unless that is known. On the way it
// finds out which sources mean this tree.
func (t *tree) follow(ctx context.Context, c *candidate) {
	if c.reach != nil {
		return
	}
	r := &reach{files: map[string]bool{}, appliedBy: map[string]string{}, objects: map[object.ID]*object.Object{}}
	if c.kustomization != nil {
		r.objects[idOf(c.kustomization)] = c.kustomization
		r.self = []selfSource{{id: sourceOf(c.kustomization), base: c.base}}
	}
	t.apply(ctx, r, c.folder, c.kustomization)
	for more := true; more && ctx.Err() == nil; {
		more = t.followPending(ctx, r, c.base) || t.findSelf(r, c)
	}
	c.reach = r
}

// apply adds what a Kustomization applies from a folder. k is nil for a root that the tree does not hold.
func (t *tree) apply(ctx context.Context, r *reach, folder string, k *object.Object) {
	maps.Copy(r.files, t.contentsOf(folder).files)
	if k != nil && isRemote(k) {
		return
	}
	objects := t.build(ctx, folder, k).objects
	for _, o := range objects {
		o = substituted(ctx, o, k, r.objects)
		if r.objects[idOf(o)] != nil {
			continue
		}
		r.objects[idOf(o)] = o
		if isKustomization(o) {
			r.pending = append(r.pending, o)
		}
	}
}

// substituted fills in the variables in a Kustomization's path, as far as the tree has
// their values. by is the Kustomization that applies it, and may be nil.
func substituted(ctx context.Context, o, by *object.Object, known map[object.ID]*object.Object) *object.Object {
	if by == nil || !variable.MatchString(o.Text("spec", "path")) {
		return o
	}
	used, _ := kustomize.VariablesOf(o) // Substitute fails in the same way
	values := map[string]string{}
	for name, required := range used {
		if required {
			values[name] = "${" + name + "}"
		}
	}
	add := func(data any) {
		entries, _ := data.(map[string]any)
		for name, value := range entries {
			values[name], _ = value.(string)
		}
	}
	refs, _ := by.Field("spec", "postBuild", "substituteFrom").([]any)
	for _, entry := range refs {
		ref, _ := entry.(map[string]any)
		name, _ := ref["name"].(string)
		if configMap := known[object.NewID(object.ConfigMap, idOf(by).Namespace, name)]; configMap != nil {
			add(configMap.Field("data"))
		}
	}
	add(by.Field("spec", "postBuild", "substitute"))
	filled, err := kustomize.Substitute(ctx, o, values)
	if err != nil {
		return o
	}
	return filled
}

// followPending applies the Kustomizations that build from this tree, and reports whether there was one.
func (t *tree) followPending(ctx context.Context, r *reach, rootBase string) (followed bool) {
	waiting := r.pending
	r.pending = nil
	var found []*object.Object
	folders := map[*object.Object]string{}
	for _, k := range waiting {
		base, isSelf := r.baseOf(sourceOf(k))
		if sourceOf(k).Kind == object.ExternalArtifact { // most generators copy a folder to the same path
			base, isSelf = rootBase, pathOf(k) != "."
		}
		if !isSelf {
			r.pending = append(r.pending, k)
			continue
		}
		followed = true
		folder, exists := t.folderAt(base, pathOf(k))
		if !exists {
			continue
		}
		found = append(found, k)
		folders[k] = folder
		if !isRemote(k) {
			t.startBuild(ctx, folder, k) // apply waits for it
		}
	}
	for _, k := range found {
		r.appliedBy[folders[k]] = cmp.Or(r.appliedBy[folders[k]], k.GetName())
		t.apply(ctx, r, folders[k], k)
	}
	return followed
}

func (r *reach) baseOf(id object.ID) (string, bool) {
	i := slices.IndexFunc(r.self, func(self selfSource) bool { return self.id == id })
	if i < 0 {
		return "", false
	}
	return r.self[i].base, true
}

// findSelf looks among the pending Kustomizations' sources for one more that means this
// tree, and reports whether it found one.
func (t *tree) findSelf(r *reach, c *candidate) bool {
	paths := map[object.ID][]string{}
	for _, k := range r.pending {
		if holdsRepository(sourceOf(k)) && !slices.Contains(paths[sourceOf(k)], pathOf(k)) {
			paths[sourceOf(k)] = append(paths[sourceOf(k)], pathOf(k))
		}
	}
	// Flux's own source is the likeliest. Any other that nothing defines comes last, since a
	// folder that is yet to be followed may define it.
	rank := func(id object.ID) int {
		return slices.Index([]bool{id.Name == fluxFolder, r.objects[id] != nil, true}, true)
	}
	likeliestFirst := func(a, b object.ID) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Compare(b)) }
	for _, id := range slices.SortedFunc(maps.Keys(paths), likeliestFirst) {
		if self, ok := t.asSelf(r, c, id, paths[id]); ok {
			r.self = append(r.self, self)
			return true
		}
	}
	return false
}

// holdsRepository reports whether a source is of a kind that can stand for a repository.
func holdsRepository(id object.ID) bool {
	return id.Kind == object.GitRepository || id.Kind == object.OCIRepository || id.Kind == object.Bucket
}

// rootSource is the definition of the source that a root builds from, or nil if the tree has none.
func (r *reach) rootSource(c *candidate) *object.Object {
	if len(r.self) == 0 {
		return c.source
	}
	return cmp.Or(r.objects[r.self[0].id], c.source)
}

// baseOfPaths finds the base from which most of some paths lead to a folder, and counts
// those. A path that leads back to where it starts, or to the cluster's own folder, says nothing.
func (t *tree) baseOfPaths(c *candidate, paths []string) (base string, found int) {
	for _, tried := range slices.Concat([]string{c.base}, t.basesFor(c.folder+"/")) {
		count := 0
		for _, specPath := range paths {
			saysNothing := specPath == "." || tried != c.base && t.resolve(tried, specPath) == c.folder
			if !saysNothing && len(t.foldersMatching(tried, specPath)) > 0 {
				count++
			}
		}
		if count > found {
			base, found = tried, count
		}
	}
	return cmp.Or(base, c.base), found
}

// asSelf reports whether a source means this tree. paths are those that the cluster builds from it.
func (t *tree) asSelf(r *reach, c *candidate, id object.ID, paths []string) (selfSource, bool) {
	definition, ofRoot := r.objects[id], r.rootSource(c)
	if definition != nil && ofRoot != nil && id.Kind == object.GitRepository && ofRoot.GetKind() == object.GitRepository {
		packSeesBoth := r.objects[idOf(ofRoot)] != nil || r.files[c.file]
		return selfSource{id, c.base, packSeesBoth}, source.SameGit(gitSpecOf(definition), gitSpecOf(ofRoot))
	}
	if definition != nil && id.Kind == object.GitRepository && t.upstream != nil && source.SameGit(gitSpecOf(definition), *t.upstream) {
		return selfSource{id: id, base: "."}, true
	}
	base, found := t.baseOfPaths(c, paths)
	self := selfSource{id: id, base: base}
	isGit := id.Kind == object.GitRepository
	switch {
	case base != c.base && (isGit || isAbove(base)):
		return self, false
	case definition == nil:
		return self, found > 0
	case isGit && len(r.self) > 0 && r.self[0].id.Kind == object.GitRepository:
		return self, false // with the root's branch unknown, this may be another branch
	}
	// An artifact that a pipeline pushes from this repository has another URL, and mostly the same name.
	sameName := t.isNamedLike(definition) || ofRoot != nil && repositoryName(definition) == repositoryName(ofRoot)
	return self, !isPinned(definition) && found == len(paths) && (sameName || found > 1)
}

// isNamedLike reports whether a source, which may be nil, has a repository with the name of the tree's folder.
func (t *tree) isNamedLike(definition *object.Object) bool {
	return definition != nil && repositoryName(definition) == strings.ToLower(filepath.Base(t.dir))
}

// repositoryName is the last part of a source's URL.
func repositoryName(definition *object.Object) string {
	return strings.TrimSuffix(path.Base(strings.ToLower(definition.Text("spec", "url"))), ".git")
}

// gitSpecOf reads the URL and the reference of a GitRepository.
func gitSpecOf(definition *object.Object) sourcev1.GitRepositorySpec {
	spec := sourcev1.GitRepositorySpec{URL: definition.Text("spec", "url"), Reference: &sourcev1.GitRepositoryRef{}}
	ref, _ := definition.Field("spec", "ref").(map[string]any)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(ref, spec.Reference) // pack reports a malformed one
	return spec
}

// isPinned reports whether a source names a release or a commit, which need not be what the tree holds now.
func isPinned(definition *object.Object) bool {
	ref := func(field string) string { return definition.Text("spec", "ref", field) }
	gitTag := definition.GetKind() == object.GitRepository && ref("tag") != ""
	return gitTag || ref("commit")+ref("digest")+ref("semver") != ""
}
