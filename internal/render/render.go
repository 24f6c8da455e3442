// Package render works out all that Flux would build from some top-level
// Kustomizations: the Kustomizations, HelmReleases and ResourceSets that they make,
// and those that these make, until nothing new appears. The result is a tree with a
// [Node] for each Flux object. It uses no network and no cluster: sources come through
// a [source.Fetcher].
//
// Start at [Renderer.Render]. pass.go walks the tree, and each kind of node has a file:
// kustomization.go, helmrelease.go, fluxoperator.go and sources.go. The sub-packages
// run kustomize, Helm, the Flux Operator's templates and ArtifactGenerators.
package render

import (
	"context"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/helm"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/source"
)

const (
	// MaxDepth is how many levels of Flux objects may lie below each other.
	MaxDepth = 16
	// maxNodes stops a tree that multiplies at every level.
	maxNodes = 50_000
	// maxPasses stops a tree in which objects keep changing each other's inputs.
	maxPasses = 12
)

// Input describes one cluster.
type Input struct {
	Roots []Root
	// Given objects exist beside the roots, as if something had applied them.
	Given []*object.Object
	// Tree holds the repository's own files, and Self lists the sources that mean it.
	Tree *source.Tree
	Self []object.ID
	// SelfFolders has the folder of the tree at which one of those begins, unless that is the top.
	SelfFolders map[object.ID]string
	// Upstream is the URL and branch that Tree was checked out from, or nil.
	Upstream *sourcev1.GitRepositorySpec
	// External lists the sources that the site serves. What builds from them is not followed.
	External []object.ID
	// Site gives a ConfigMap or Secret that the tree lacks or holds encrypted. It returns
	// nil if it has none, and must answer the same each time. Asked for the input providers of
	// a namespace, by an ID with no name, it gives a List.
	Site func(ctx context.Context, id object.ID) (*object.Object, error)
	// StandIns lists the ConfigMaps and Secrets that Site gives, where that is no real cluster. A chart's lookup finds
	// these. Site is then asked about every ConfigMap and Secret, and may add keys, since the
	// tree's copy may be an empty one that something fills at the site.
	StandIns []*object.Object
	// KubeVersion and APIVersions are what charts see of the cluster.
	KubeVersion string
	APIVersions []string
	// Flux is the Flux to render as. If it is nil, that is the one which the tree installs,
	// and FluxVersion, such as 2.8, counts where the tree does not tell a version.
	Flux        *Flux
	FluxVersion string
	Charts      ChartMode
	// Upgrades also renders what charts make when they are upgraded. See
	// [Node.OnUpgrade] and [Result.Upgraded].
	Upgrades bool
	// IsForeign is [chart.PathOptions.IsForeign], for every chart that lies in a tree.
	IsForeign func(name string) bool
	// Live is set for a plan. Site, if set too, then answers from a real
	// cluster, so that what it lacks does not exist.
	Live Live
	// Scramble is set for the second render that shows what comes from Secrets.
	Scramble ScrambleMode
}

// againstCluster reports whether Site answers from a real cluster.
func (in Input) againstCluster() bool { return in.Live != nil && in.Site != nil }

// Live is the part of a render that only a real cluster can decide.
type Live interface {
	// Secret gets the data of each Secret or encrypted ConfigMap that is read, and
	// returns the data to render with.
	Secret(data map[string]string, madeByChart bool) map[string]string
	// DecryptedNames maps the names of a Kustomization's generated Secrets to those that they
	// get once Flux has decrypted their files.
	DecryptedNames(n *Node) map[string]string
	// Release gives a HelmRelease's objects. req is the request for an install, which
	// Release may adjust before it calls render.
	Release(ctx context.Context, n *Node, release *helmv2.HelmRelease, req helm.Request, render func(helm.Request) ([]*object.Object, error)) ([]*object.Object, error)
}

// Root is a top-level Kustomization.
type Root struct {
	Namespace, Name string
	// Spec with no sourceRef builds from [Input.Tree].
	Spec kustomizev1.KustomizationSpec
	// Over is for a tree that holds a copy of the root, as gotk-sync.yaml is. It gets
	// that copy's spec, and returns the spec to use. It may be nil.
	Over func(kustomizev1.KustomizationSpec) (kustomizev1.KustomizationSpec, error)
}

// ChartMode says whether charts are rendered, and under which version.
type ChartMode int

// The chart modes.
const (
	// NoCharts renders no HelmRelease, and fetches no chart.
	NoCharts ChartMode = iota
	// AsWritten renders each chart as its HelmRelease asks.
	AsWritten
	// AsCarried also prepares each chart for the site, where it comes from an
	// OCIRepository and so has a suffix on its version. See [Node.PlainCopy].
	AsCarried
)

// Renderer renders clusters. It caches each build and each chart's output by its inputs,
// so further passes and further clusters are cheap. It is safe for concurrent use.
type Renderer struct {
	fetcher source.Fetcher
	*cache
}

// cache holds finished work. A key is made of the inputs' content, or of the address of
// a tree or an object that the cache itself keeps alive.
type cache struct {
	trees         memo.Map[string, *source.Tree]
	generated     memo.Map[string, map[string]*source.Tree]
	builds        memo.Map[string, *kustomize.Output]
	variables     memo.Map[*object.Object, kustomize.Variables]
	substitutions memo.Map[string, *object.Object]
	charts        memo.Map[string, *source.Chart]
	loaded        memo.Map[digest.Digest, *helm.Chart]
	chartOutputs  memo.Map[string, []*object.Object]
	randoms       memo.Map[digest.Digest, *helm.Random]
	specs         memo.Map[specKey, any]
	buildKeys     memo.Map[*object.Object, digest.Digest]
	// derived holds what post-renderers, commonMetadata and ResourceSets make.
	derived memo.Map[string, []*object.Object]
	// pool has the content of all those objects, and of the files that builds have read. It may be nil.
	pool *object.Pool
	// comparison is nil unless [NewComparing] made the renderer.
	comparison *comparison
}

// New makes a renderer that takes its sources from a fetcher.
func New(fetcher source.Fetcher) *Renderer { return &Renderer{fetcher, &cache{}} }

// NewSharing is [New] for a caller that renders many clusters, or many large charts. Equal
// parts of its objects are one and the same, so nothing may write to any of them.
func NewSharing(fetcher source.Fetcher) *Renderer {
	return &Renderer{fetcher, &cache{pool: &object.Pool{}}}
}

// From is a renderer with other sources, which shares this one's work. A chart
// that both render with the same values gives both the same random strings.
func (r *Renderer) From(fetcher source.Fetcher) *Renderer { return &Renderer{fetcher, r.cache} }

// Render renders one cluster. A fault stays on its node and stops only what lies below
// that; [Result.Faults] gathers them all.
func (r *Renderer) Render(ctx context.Context, in Input) (*Result, error) {
	result, err := r.renderUntilSettled(ctx, in, nil)
	if err == nil && result.needsFluxFromCharts() {
		result, err = r.renderWithFluxFromCharts(ctx, result)
	}
	if err != nil || !in.Upgrades {
		return result, err
	}
	return result, r.followUpgrades(ctx, result)
}

// renderUntilSettled walks the tree as often as it takes.
//
// A node may need what a later node makes, such as a source, a ConfigMap or a CRD. So
// each pass can also see what the pass before it found, and records every lookup. The
// last pass is one in which every lookup already got its final answer.
func (r *Renderer) renderUntilSettled(ctx context.Context, in Input, beforeUpgrade *Result) (*Result, error) {
	var previous *pass
	for count := 1; ; count++ {
		p := newPass(r, in, previous, beforeUpgrade)
		if err := errors.Join(p.run(ctx), ctx.Err()); err != nil {
			return nil, err
		}
		stale := p.staleLookup()
		if stale == "" {
			return p.result(), nil
		}
		if count == maxPasses {
			return explainUnsettled(stale, p, previous)
		}
		p.previous = nil // frees the older passes
		previous = p
	}
}

// explainUnsettled returns a fault of one of the last passes, if there is one, because
// that is the likelier cause. A node that fails on an object that it makes itself does
// not make it in that pass, and so succeeds in the next.
func explainUnsettled(stale string, last ...*pass) (*Result, error) {
	for _, p := range last {
		if result := p.result(); len(result.Faults()) > 0 {
			return result, nil
		}
	}
	return nil, fmt.Errorf("%w: %s changes each time that it is rendered: look for a Kustomization or a HelmRelease that makes its own input", ErrFault, stale)
}
