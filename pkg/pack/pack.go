// Package pack turns a blueprint into a release. It renders the repository as
// Flux would, pins and carries all that the render names, and proves on a second
// render that the release runs the same objects from its own content alone.
package pack

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Options say how to reach the upstreams. The zero value works.
type Options struct {
	Client *oci.Client
	// CacheDir defaults to $BUNDLE_CACHE, or else to the user's cache folder.
	CacheDir string
	// Locked fails without a lock. A lock that exists is always obeyed.
	Locked bool
	// TrustedRoot is the content of Sigstore's trusted_root.json, for keyless checks.
	TrustedRoot []byte
}

// Report is what a user should know of a run that succeeded.
type Report struct {
	// Warnings are about what may not work at the site. Notes only inform.
	Warnings []string `json:"warnings,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	// Skipped lists the guesses that turned out to be no image.
	Skipped []Image `json:"skipped,omitempty"`
}

// Result is a release that only lacks its signature.
type Result struct {
	Report
	Draft release.Draft `json:"-"`
	// HasFlux says that the release installs Flux itself.
	HasFlux bool `json:"hasFlux"`
}

// Build makes the draft of a release, for [release.Seal]. It reads no image
// layer but an OLM catalog's. The error lists every independent fault, and wraps
// [blueprint.ErrInvalid] unless an upstream failed to answer. Where an upstream's
// signature fails a check, it wraps [release.ErrUnverified].
func Build(ctx context.Context, bp *blueprint.Blueprint, opts Options) (*Result, error) {
	j, err := newJob(bp, opts, upstream.Options{Frozen: true})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	policy, err := j.policy(opts.TrustedRoot)
	if err != nil {
		return nil, err
	}
	found, err := j.gather(ctx)
	if err != nil {
		return nil, err
	}
	if j.lock != nil {
		if err := j.upstream.CheckUnused(); err != nil {
			return nil, invalid{err}
		}
	}
	// The proof needs the CPU, and the evidence the network.
	subjects := policy.subjects(ctx, found)
	var looking sync.WaitGroup
	looking.Go(func() { each(subjects, func(i int) { subjects[i].examine(ctx) }) })
	preloaded := make([]oci.Artifact, len(found.images))
	looking.Go(func() { each(preloaded, func(i int) { preloaded[i] = found.images[i].Preloaded(ctx) }) })
	draft, err := j.draft(ctx, found)
	if err != nil {
		stop()
	}
	if looking.Wait(); err != nil {
		return nil, err
	}
	for _, image := range preloaded {
		draft.Content[image.Descriptor.Digest] = image
	}
	if err := j.addEvidence(ctx, &draft, subjects); err != nil {
		return nil, err
	}
	draft.Revision = j.revision()
	return &Result{Report: j.report.done(), Draft: draft, HasFlux: hasFlux(found.clusters)}, nil
}

// gathered is all that a blueprint names, pinned.
type gathered struct {
	clusters []*cluster
	images   []pinnedImage
	charts   []*source.Chart
}

// gather goes on past a fault, so that one run reports them all.
func (j *job) gather(ctx context.Context) (found gathered, err error) {
	if found.clusters, err = j.render(ctx, j.bp.Clusters, render.AsCarried); err != nil {
		return found, err
	}
	found.charts = j.extraCharts(ctx)
	for _, c := range found.clusters {
		j.faults.add(c, c.Faults()...)
		j.check(c)
	}
	images := j.findImages(ctx, found.clusters)
	j.expectEvidence(ctx, found, images)
	found.images = j.pinImages(ctx, images)
	return found, j.faults.err(ctx)
}

func (j *job) extraCharts(ctx context.Context) []*source.Chart {
	charts := make([]*source.Chart, len(j.bp.Charts))
	each(charts, func(i int) {
		wanted := j.bp.Charts[i]
		url, name := wanted.URL, wanted.Name
		if name == "" {
			cut := strings.LastIndex(url, "/")
			url, name = url[:cut], url[cut+1:]
		}
		var err error
		if charts[i], err = j.fetcher.Chart(ctx, name, render.RepositoryAt(url), name, wanted.Version); err != nil {
			j.faults.add(nil, render.Fault{Where: fmt.Sprintf("%s: charts[%d]", j.bp.File, i), Text: err.Error(), Cause: err})
		}
	})
	return charts
}

// sideBySide is how many requests for small things are under way at once.
const sideBySide = 32

// each calls do for every index of items, side by side.
func each[T any](items []T, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for i := range items {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait() // no call fails
}
