package pack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Compared is one of the two things that `bundle diff` compares: a blueprint, or else a release.
type Compared struct {
	Blueprint *blueprint.Blueprint
	Release   release.Unverified
}

// Sides are two [Compared] in one form. Two blueprints are rendered as their repositories
// have them. If one is a release, both are rendered as a site gets them, with redirects.
type Sides struct {
	// Report is about the blueprints.
	Report
	From, To *Side
}

// Side is one of [Sides].
type Side struct {
	// Contents lists what is carried. Between two blueprints, it leaves out the downloads that
	// are the same in both, and such images if they could not be looked up.
	Contents emit.Release
	Clusters []SideCluster
	// IsRedirected says that the renders' Flux objects read from the release.
	IsRedirected bool
	// Unweighed counts the images that could not be looked up, and that [Sides.DeltaSize] leaves out.
	Unweighed int

	// artifacts has the manifest of each thing in Contents, by its digest.
	artifacts map[digest.Digest]oci.Artifact
	// unlisted is the most that an archive needs for what artifacts lacks, such as a blueprint's record.
	unlisted int64
}

// SideCluster is one cluster of a [Side].
type SideCluster struct {
	Name string
	// DestroyOnly names the top-level Kustomizations that only destroy runs.
	DestroyOnly []string
	// StandIns are those that Render uses.
	StandIns []*object.Object
	Render   func(context.Context, render.ScrambleMode) (*render.Result, error)
}

// OpenSides prepares a comparison. It needs no key, and writes only to the cache. A blueprint
// that is compared with a release is packed in memory, and so fails on what would stop [Build].
func OpenSides(ctx context.Context, from, to Compared, opts Options) (*Sides, error) {
	renderer := render.NewComparing()
	switch {
	case from.Blueprint != nil && to.Blueprint != nil:
		return openFolders(ctx, renderer, from.Blueprint, to.Blueprint, opts)
	case to.Blueprint != nil:
		packed, released, report, err := openMixed(ctx, renderer, to.Blueprint, from.Release, opts)
		return &Sides{Report: report, From: released, To: packed}, err
	case from.Blueprint != nil:
		packed, released, report, err := openMixed(ctx, renderer, from.Blueprint, to.Release, opts)
		return &Sides{Report: report, From: packed, To: released}, err
	}
	sides := &Sides{From: sideOf(from.Release), To: sideOf(to.Release)}
	fillGaps(sides.From, sides.To)
	sides.From.addClustersAtSite(renderer, nil)
	sides.To.addClustersAtSite(renderer, nil)
	return sides, nil
}

func sideOf(r release.Unverified) *Side {
	s := &Side{Contents: emit.ReleaseOf(r), artifacts: map[digest.Digest]oci.Artifact{}}
	s.Contents.Layout = nil // where a release is stored is no change to it
	for _, item := range r.Items() {
		s.artifacts[item.Descriptor.Digest] = item.Artifact
	}
	return s
}

// fillGaps lets each side read from the other what a delta archive leaves out.
func fillGaps(a, b *Side) {
	withFallback := func(own, other emit.Release) func(context.Context, digest.Digest) ([]byte, error) {
		return func(ctx context.Context, artifact digest.Digest) ([]byte, error) {
			layer, err := own.Layer(ctx, artifact)
			isSameInOther := artifact != "" || own.Tree == other.Tree
			if !errors.Is(err, release.ErrOmitted) || !isSameInOther {
				return layer, err
			}
			if found, _ := other.Layer(ctx, artifact); found != nil {
				return found, nil
			}
			return nil, err
		}
	}
	a.Contents.Layer, b.Contents.Layer = withFallback(a.Contents, b.Contents), withFallback(b.Contents, a.Contents)
}

// addClustersAtSite renders the record's clusters from the side's own content. Each gets the
// stand-ins of its namesake among ofFolder.
func (s *Side) addClustersAtSite(renderer *render.Renderer, ofFolder []*cluster) {
	s.IsRedirected = true
	renderer = renderer.From(emit.NewFetcher(s.Contents, placeholderRegistry))
	for _, recorded := range s.Contents.Record.Clusters {
		var local render.Input
		if i := slices.IndexFunc(ofFolder, func(c *cluster) bool { return c.Name == recorded.Name }); i >= 0 {
			local = ofFolder[i].input
		}
		s.Clusters = append(s.Clusters, SideCluster{
			Name: recorded.Name, DestroyOnly: destroyOnlyOf(recorded), StandIns: local.StandIns,
			Render: func(ctx context.Context, scramble render.ScrambleMode) (*render.Result, error) {
				input := emit.NewSet(s.Contents, recorded, emit.Site{Registry: placeholderRegistry}, nil).Input()
				input.Site, input.StandIns, input.Scramble = local.Site, local.StandIns, scramble
				return renderer.Render(ctx, input)
			},
		})
	}
}

func destroyOnlyOf(c release.Cluster) (names []string) {
	for _, k := range c.Kustomizations {
		if k.DestroyOnly {
			names = append(names, k.Name)
		}
	}
	return names
}

// openMixed packs a blueprint as far as its record, to compare it with a release.
func openMixed(ctx context.Context, renderer *render.Renderer, bp *blueprint.Blueprint, r release.Unverified, opts Options) (packed, released *Side, _ Report, _ error) {
	ctx, cancel := context.WithCancel(ctx) // ends the search for evidence
	defer cancel()
	f, err := newFolderSide(bp, renderer, opts)
	if err != nil {
		return nil, nil, Report{}, err
	}
	f.found, err = f.resolve(ctx)
	if err != nil {
		return nil, nil, Report{}, inFolder(bp, err)
	}
	released = sideOf(r)
	for i, image := range f.found.images {
		isPublic := slices.ContainsFunc(r.Record.Images, func(carried release.Image) bool { return carried.Ref == image.ref })
		f.found.images[i].fromSecret = image.fromSecret && !isPublic
	}
	if err := f.finish(ctx); err != nil {
		return nil, nil, Report{}, inFolder(bp, err)
	}
	if err := f.takeFaults(ctx); err != nil {
		return nil, nil, Report{}, inFolder(bp, err)
	}
	f.loadEvidence(ctx)
	fillGaps(f.side, released)
	f.side.addClustersAtSite(renderer, f.found.clusters)
	released.addClustersAtSite(renderer, f.found.clusters)
	return f.side, released, f.report.finish(), nil
}

// inFolder says which of two folders an error is about.
func inFolder(bp *blueprint.Blueprint, err error) error { return fmt.Errorf("in %s: %w", bp.Dir, err) }
