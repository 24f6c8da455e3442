// Package render works out all that Flux would build from some top-level
// Kustomizations: the Kustomizations, HelmReleases and ResourceSets that they
// make, and those that these make, until nothing new appears. It uses no
// network: sources come through a [source.Fetcher].
package render

import (
	"context"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/helm"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/source"
)

const (
	// MaxDepth is how deep objects may make objects.
	MaxDepth = 16
	// maxNodes stops a tree that multiplies at every level.
	maxNodes = 50_000
	// maxPasses bounds the passes in which objects find what later ones make.
	maxPasses = 12
)

// Input is one cluster.
type Input struct {
	Roots []Root
	// Given objects exist beside the roots, as if something had applied them.
	Given []*object.Object
	// Tree is what the Self sources stand for.
	Tree *source.Tree
	Self []object.ID
	// External sources are the site's own. What builds from them is not followed.
	External []object.ID
	// Site gives a ConfigMap or Secret that the tree lacks or holds encrypted,
	// or nil. It must answer the same each time.
	Site func(ctx context.Context, id object.ID) (*object.Object, error)
	// StandIns says that Site also adds keys to the tree's own objects, which
	// may be empty ones that something at the site fills.
	StandIns    bool
	KubeVersion string
	APIVersions []string
	Charts      ChartMode
	// Live is set for a plan. Site, if set too, then answers from a real
	// cluster, so that what it lacks does not exist.
	Live Live
	// Scramble is set for the second render that shows what comes from Secrets.
	Scramble ScrambleMode
}

func (in Input) real() bool { return in.Live != nil && in.Site != nil }

// Live is the part of a render that only a real cluster can decide.
type Live interface {
	// Secret is shown the data of each Secret or encrypted ConfigMap that is
	// read, and gives what to use.
	Secret(data map[string]string, madeByChart bool) map[string]string
	// Release gives a HelmRelease's objects. The request is that of an install.
	Release(ctx context.Context, n *Node, release *helmv2.HelmRelease, req helm.Request, render func(helm.Request) ([]*object.Object, error)) ([]*object.Object, error)
}

// Root is a top-level Kustomization.
type Root struct {
	Namespace, Name string
	// Spec with no sourceRef builds from [Input.Tree].
	Spec kustomizev1.KustomizationSpec
	// Over, if set, gives the spec to use where the tree holds a copy of the
	// root, from that copy's spec.
	Over func(kustomizev1.KustomizationSpec) (kustomizev1.KustomizationSpec, error)
}

// ChartMode says whether charts are rendered, and under which version.
type ChartMode int

// The chart modes.
const (
	// NoCharts leaves HelmReleases closed, and fetches only what is built from.
	NoCharts ChartMode = iota
	// AsWritten renders each chart as its HelmRelease asks.
	AsWritten
	// AsCarried renders each chart as the site will, once it is redirected.
	AsCarried
)

// Renderer does equal work once, across passes and clusters. It is safe for
// concurrent use.
type Renderer struct {
	fetcher source.Fetcher
	*work
}

// work is keyed by content, or by the address of something that it holds.
type work struct {
	trees         memo.Map[string, *source.Tree]
	generated     memo.Map[string, map[string]*source.Tree]
	builds        memo.Map[string, *kustomize.Output]
	variables     memo.Map[*object.Object, kustomize.Variables]
	substitutions memo.Map[string, *object.Object]
	charts        memo.Map[string, *source.Chart]
	loaded        memo.Map[digest.Digest, *helm.Chart]
	releases      memo.Map[string, []*object.Object]
	harms         memo.Map[string, string]
	specs         memo.Map[specKey, any]
	buildKeys     memo.Map[*object.Object, digest.Digest]
	// derived holds what post-renderers, commonMetadata and ResourceSets make.
	derived memo.Map[string, []*object.Object]
}

// New makes a renderer that takes its sources from a fetcher.
func New(fetcher source.Fetcher) *Renderer { return &Renderer{fetcher, &work{}} }

// From is a renderer with other sources, which shares this one's work. A chart
// that both render with the same values gives both the same random strings.
func (r *Renderer) From(fetcher source.Fetcher) *Renderer { return &Renderer{fetcher, r.work} }

// Render follows a cluster's roots. A fault stays on its node and stops only
// what lies below it; [Result.Faults] gathers them.
//
// An object may read what a later one makes: a source, a ConfigMap, a CRD. So
// each pass may use what the one before found, and the last pass is one in
// which every answer was already the final one.
func (r *Renderer) Render(ctx context.Context, in Input) (*Result, error) {
	var previous *pass
	for count := 1; ; count++ {
		p := newPass(r, in, previous)
		if err := errors.Join(p.run(ctx), ctx.Err()); err != nil {
			return nil, err
		}
		unsettled := p.unsettled()
		if unsettled == "" {
			return p.result(), nil
		}
		if count == maxPasses {
			return neverSettled(unsettled, p, previous)
		}
		previous, p.previous = p, nil
	}
}

// neverSettled prefers a fault as the cause: a node that fails on something that
// it made itself no longer makes it, and so works in every other pass.
func neverSettled(unsettled string, last ...*pass) (*Result, error) {
	for _, p := range last {
		if result := p.result(); len(result.Faults()) > 0 {
			return result, nil
		}
	}
	return nil, fmt.Errorf("%w: %s changes each time that it is rendered, because it feeds into itself", ErrFault, unsettled)
}
