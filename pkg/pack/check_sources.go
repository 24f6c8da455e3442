package pack

import (
	"errors"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
)

var omissionHeadings = map[source.OmissionKind]string{
	source.DroppedLink: "these links are left out, since Flux leaves every link out of a source; " +
		"to ship one, copy its target in, or name the target in a kustomization.yaml",
	source.FollowedLink: "the release has what these links lead to, though Flux leaves every link out of a source; " +
		"to run the same from Git, name the target instead",
	source.DroppedSubmodule: "these submodules are left out, as Flux leaves them out; " +
		"to ship them, set recurseSubmodules on the GitRepository",
}

var errEmptySubmodule = errors.New("this submodule is not checked out, so the release would lack its objects, and the site would delete them.\n" +
	"Run `git submodule update --init --recursive` in a clone, and pack from there")

// checkOmissions reports what builds came across, and that Flux's artifact or the checkout lacks.
func (p *packer) checkOmissions(c *cluster) {
	for id, omission := range c.Omissions() {
		name := omission.Name
		if !c.IsSelf(id) && id.Name != "" {
			name += " in " + id.String()
		}
		name = c.Secrets().Hide(name)
		if omission.Kind == source.EmptySubmodule {
			p.faults.inBlueprint(name)(errEmptySubmodule)
		} else {
			p.report.warnInList(omissionHeadings[omission.Kind], name)
		}
	}
}

const ownRemoteHeading = "these sources are fetched from the server, though they have the URL of this checkout, so the release may mix two commits; " +
	"list each under `self` in the blueprint if it means this tree"

// warnOfOwnRemote is for a repository that does not define the source which stands for it.
// A source with the checkout's URL is then this tree if it follows the branch that is checked
// out. On another branch, or on none, only the blueprint can tell.
func (p *packer) warnOfOwnRemote(c *cluster) {
	var fetched []*render.Node
	for n := range c.All() {
		switch {
		case n.ID.Kind != object.GitRepository || n.External:
		case slices.Contains(p.blueprint.Self, n.ID):
			return
		case c.IsSelf(n.ID):
			p.report.notef("%s has the URL and branch of this checkout, and so reads this tree; list it under `self`, so that it does on any branch", c.Secrets().Hide(n.ID.String()))
		case followsBranch(n.Object):
			fetched = append(fetched, n)
		}
	}
	for _, n := range fetched {
		hasURL := func(remote string) bool { return source.SameRepository(remote, n.Object.Text("spec", "url")) }
		if slices.ContainsFunc(p.folder.Remotes(), hasURL) {
			p.report.warnInList(ownRemoteHeading, c.Secrets().Hide(n.ID.String()))
		}
	}
}

func followsBranch(repository *object.Object) bool {
	field := func(name string) string { return repository.Text("spec", "ref", name) }
	return field("commit")+field("tag")+field("semver") == "" && !strings.HasPrefix(field("name"), "refs/tags/")
}
