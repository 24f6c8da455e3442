package upstream

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
)

// openLocal opens a clone or a bare repository, whose folder may end in ".git" whether or not its URL does.
func openLocal(folder string) (*git.Repository, error) {
	bare := strings.TrimSuffix(folder, ".git")
	for _, path := range []string{folder, bare, bare + ".git"} {
		repository, err := git.PlainOpenWithOptions(path, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
		if err == nil {
			return repository, nil
		}
		if !errors.Is(err, git.ErrRepositoryNotExists) {
			return nil, fmt.Errorf("open %s: %w", path, err)
		}
	}
	return nil, fmt.Errorf("%s is not a Git repository; point --via at the top of a clone", folder)
}

func localRefs(folder string) (gitRefs, error) {
	repository, err := openLocal(folder)
	if err != nil {
		return nil, err
	}
	all, err := repository.References()
	if err != nil {
		return nil, err
	}
	refs := gitRefs{}
	err = all.ForEach(func(ref *plumbing.Reference) error {
		resolved, err := repository.Reference(ref.Name(), true)
		if errors.Is(err, plumbing.ErrReferenceNotFound) { // HEAD, before the first commit
			return nil
		}
		if err != nil {
			return err
		}
		found := gitRef{resolved.Hash(), resolved.Hash()}
		for { // an annotated tag may lead to another
			tag, err := repository.TagObject(found.commit)
			if err != nil {
				break
			}
			found.commit = tag.Target
		}
		refs[ref.Name().String()] = found
		return nil
	})
	// In a clone, a branch that was never checked out exists only as origin/BRANCH.
	const origin = "refs/remotes/origin/"
	for _, branch := range refs.withPrefix(origin) {
		if _, ok := refs[branchPrefix+branch]; !ok && branch != "HEAD" {
			refs[branchPrefix+branch] = refs[origin+branch]
		}
	}
	return refs, err
}
