package render

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
)

// selfFolder gives the folder of the repository's own tree at which a source begins. It gives ""
// if the source does not mean that tree. find looks for the object of a source.
//
// A source means the tree if [Input.Self] lists it, or one with the same URL and branch. Where the
// tree defines no GitRepository of that list, [Input.Upstream] tells the URL and branch.
// Otherwise a release would mix the files on disk with those of another commit.
func (in Input) selfFolder(id object.ID, find func(object.ID) definition) string {
	if slices.Contains(in.External, id) {
		return ""
	}
	if slices.Contains(in.Self, id) {
		return cmp.Or(in.SelfFolders[id], ".")
	}
	definesOwn := false
	for _, self := range in.Self {
		if self.Kind != id.Kind {
			continue
		}
		own := find(self).object
		if sameUpstream(own, find(id).object) {
			return in.selfFolder(self, find)
		}
		definesOwn = definesOwn || own != nil
	}
	if id.Kind == object.GitRepository && !definesOwn && in.Upstream != nil && follows(find(id).object, *in.Upstream) {
		return "."
	}
	return ""
}

// follows reports whether a GitRepository, which may be nil, is known to have the URL and branch of a spec.
func follows(repository *object.Object, upstream sourcev1.GitRepositorySpec) bool {
	if repository == nil || !source.SameRepository(repository.Text("spec", "url"), upstream.URL) {
		return false
	}
	spec, isKnown := gitSpecOf(repository)
	return isKnown && source.SameGit(spec, upstream)
}

// gitSpecOf reports false if it can't tell the branch. decode drops a field with a variable
// that is not filled in, and that would leave the default branch.
func gitSpecOf(repository *object.Object) (spec sourcev1.GitRepositorySpec, isKnown bool) {
	err := decode(repository.Field("spec"), &spec)
	return spec, err == nil && !placeholder.MatchString(object.Key(repository.Field("spec", "ref")))
}

// sameUpstream compares two sources of one kind, either of which may be nil.
func sameUpstream(a, b *object.Object) bool {
	if a == nil || b == nil || a.Text("spec", "url") == "" {
		return false
	}
	if a.GetKind() != object.GitRepository {
		upstreamOf := func(o *object.Object) string {
			return object.Key(o.Field("spec", "url"), o.Field("spec", "ref"), o.Field("spec", "layerSelector"))
		}
		return upstreamOf(a) == upstreamOf(b)
	}
	// Equal text is the same upstream, whatever the site's variables make of it.
	sameURL := a.Text("spec", "url") == b.Text("spec", "url") || source.SameRepository(a.Text("spec", "url"), b.Text("spec", "url"))
	if !sameURL || object.Key(a.Field("spec", "ref")) == object.Key(b.Field("spec", "ref")) {
		return sameURL
	}
	first, isFirstKnown := gitSpecOf(a)
	second, isSecondKnown := gitSpecOf(b)
	return isFirstKnown && isSecondKnown && source.FullReference(first.Reference) == source.FullReference(second.Reference)
}

// selfFolder is [Input.selfFolder] for a node of this pass.
func (p *pass) selfFolder(id object.ID) string {
	folder := p.in.selfFolder(id, p.peek)
	p.recordLookup("the URL of "+id.String(), func() bool { return folder == p.in.selfFolder(id, p.final) })
	return folder
}

// IsSelf reports whether a source means the repository's own tree.
func (r *Result) IsSelf(id object.ID) bool {
	for r.Upgraded != nil {
		r = r.Upgraded
	}
	return r.in.selfFolder(id, r.definitionOf) != ""
}

// sourceOfRoot gives the first source of [Input.Self] that holds a path of the tree, and the
// path from where that source begins. With no such source, it gives the zero ID and the same path.
func (in Input) sourceOfRoot(specPath string) (object.ID, string) {
	for _, id := range in.Self {
		folder := cmp.Or(in.SelfFolders[id], ".")
		if folder == "." {
			return id, specPath
		}
		if rest, inside := strings.CutPrefix(source.Clean(specPath)+"/", folder+"/"); inside {
			return id, "./" + strings.TrimSuffix(rest, "/")
		}
	}
	return object.ID{}, specPath
}

// selfTree gives the repository's own files, from a folder down. If the repository defines the
// GitRepository that stands for it, that object's options apply, such as ignore and include.
func (p *pass) selfTree(ctx context.Context, id object.ID, folder string, via []object.ID) (*source.Tree, error) {
	tree, err := p.trees.Get(fmt.Sprintf("%p below %s", p.in.Tree, folder), func() (*source.Tree, error) { return p.in.Tree.Sub(folder) })
	if err != nil {
		return nil, fmt.Errorf("%s: %w: correct its folder under `self` in the blueprint", id, err)
	}
	if id.Kind != object.GitRepository {
		return tree, nil
	}
	found := p.lookUp(id)
	if found.object == nil {
		return tree, nil
	}
	var spec sourcev1.GitRepositorySpec
	if err := decodeSpec(p, found.object, &spec); err != nil {
		return nil, about(id, err)
	}
	dropsSubmodules := !spec.RecurseSubmodules && tree.HasSubmodules()
	if spec.Ignore == nil && len(spec.Include)+len(spec.SparseCheckout) == 0 && !dropsSubmodules {
		return tree, nil
	}
	return p.applyGitOptions(ctx, id, spec, via, fmt.Sprintf("%p", tree), tree.With)
}
