package upstream

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/blueprint"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
)

// Git reads the commit that a GitRepository names. Besides Flux's full names,
// the reference's Name may be "HEAD", or the short name of a tag or else a branch.
func (f *Fetcher) Git(ctx context.Context, name string, spec sourcev1.GitRepositorySpec) (*source.Snapshot, error) {
	address := strings.TrimRight(spec.URL, "/")
	kind, wanted := gitReference(*cmp.Or(spec.Reference, &sourcev1.GitRepositoryRef{}))
	request := lock.Request{Kind: lock.Git, From: withoutCredentials(address), Ref: kind + " " + wanted}
	f.addresses.LoadOrStore(request, address)
	return fetchPinned(ctx, f, name, request,
		func() (lock.Pin, error) { return f.resolveGit(ctx, address, kind, wanted) },
		func(pin lock.Pin) (*source.Snapshot, error) {
			shared, err := f.snapshot(ctx, snapshotKey{commitKey{address, plumbing.NewHash(pin.Commit)}, spec.RecurseSubmodules})
			if err != nil {
				return nil, err
			}
			return &source.Snapshot{Commit: shared.Commit, Files: shared.Files, Pin: request}, nil
		})
}

// gitReference picks the field that source-controller goes by. It puts a tag
// before a semver range, though Flux's manual says otherwise.
func gitReference(ref sourcev1.GitRepositoryRef) (kind, wanted string) {
	switch {
	case ref.Commit != "":
		return "commit", ref.Commit
	case ref.Name != "":
		return "name", ref.Name
	case ref.Tag != "":
		return "tag", ref.Tag
	case ref.SemVer != "":
		return "semver", ref.SemVer
	}
	return "branch", cmp.Or(ref.Branch, "master")
}

func (f *Fetcher) resolveGit(ctx context.Context, address, kind, wanted string) (lock.Pin, error) {
	if kind == "commit" {
		if !plumbing.IsHash(wanted) {
			return lock.Pin{}, fmt.Errorf("%w: a commit must be given as all of its 40 hex digits", blueprint.ErrInvalid)
		}
		return lock.Pin{Commit: strings.ToLower(wanted)}, nil
	}
	refs, err := f.listRefs(ctx, address)
	if err != nil {
		return lock.Pin{}, err
	}
	var prefixes []string
	switch {
	case kind == "semver":
		return f.resolveGitRange(ctx, address, refs, wanted)
	case kind == "branch":
		prefixes = []string{branchPrefix}
	case kind == "tag":
		prefixes = []string{tagPrefix}
	case wanted == "HEAD" || strings.HasPrefix(wanted, "refs/"):
		kind, prefixes = "reference", []string{""}
	default:
		kind, prefixes = "tag or branch", []string{tagPrefix, branchPrefix}
	}
	var available []string
	for _, prefix := range prefixes {
		if ref, ok := refs[prefix+strings.TrimSuffix(wanted, "^{}")]; ok {
			return lock.Pin{Commit: ref.commit.String()}, nil
		}
		available = append(available, refs.withPrefix(prefix)...)
	}
	return lock.Pin{}, noMatch(kind, wanted, available)
}

// resolveGitRange settles a tie between equal versions by the time of their commits.
func (f *Fetcher) resolveGitRange(ctx context.Context, address string, refs gitRefs, versions string) (lock.Pin, error) {
	best, err := highestInRange(versions, refs.withPrefix(tagPrefix))
	if err != nil {
		return lock.Pin{}, err
	}
	var (
		pin    lock.Pin
		latest time.Time
	)
	for _, tag := range best {
		hash := refs[tagPrefix+tag].commit
		commit, err := f.commit(ctx, commitKey{address, hash})
		if err != nil {
			return lock.Pin{}, err
		}
		if !commit.time.Before(latest) {
			pin, latest = lock.Pin{Version: tag, Commit: hash.String()}, commit.time
		}
	}
	return pin, nil
}

// gitRefs are a repository's references by full name.
type gitRefs map[string]gitRef

type gitRef struct {
	// object is what the reference names: the commit, or an annotated tag of it.
	object, commit plumbing.Hash
}

func (refs gitRefs) withPrefix(prefix string) []string {
	var names []string
	for name := range refs {
		if short, ok := strings.CutPrefix(name, prefix); ok {
			names = append(names, short)
		}
	}
	return names
}

func (f *Fetcher) listRefs(ctx context.Context, address string) (gitRefs, error) {
	return f.gitRefs.GetContext(ctx, address, func() (gitRefs, error) {
		return withSlot(ctx, f, func() (gitRefs, error) {
			mapped, local, err := f.gitAddress(ctx, address)
			if err != nil {
				return nil, err
			}
			if local {
				return localRefs(mapped)
			}
			return f.remoteRefs(ctx, mapped)
		})
	})
}
