package render

import (
	"context"
	"slices"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/helm"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/source"
)

// NewComparing is [NewSharing] for renders of two versions of a repository, each made with
// [Renderer.From]. The second builds only what has changed, and no random value differs
// between them. Its random values repeat, so nothing that it renders may be applied.
func NewComparing() *Renderer {
	shared := &comparison{builds: map[digest.Digest][]*kustomize.Output{}}
	return &Renderer{cache: &cache{pool: &object.Pool{}, comparison: shared}}
}

// comparison is what the renders of different trees share.
type comparison struct {
	randoms memo.Map[time.Duration, *helm.Random]

	mu sync.Mutex
	// builds has the outputs of each spec, on whichever tree.
	builds map[digest.Digest][]*kustomize.Output
}

// randomAt gives the random values of all renders whose clock is that far ahead.
func (c *comparison) randomAt(later time.Duration) *helm.Random {
	random, _ := c.randoms.Get(later, func() (*helm.Random, error) { return &helm.Random{Constant: true}, nil })
	return random
}

// laterRender makes a [Node.RenderLater].
func (p *pass) laterRender(chart *source.Chart, release *helmv2.HelmRelease, req helm.Request) func(context.Context, time.Duration) ([]*object.Object, error) {
	return func(ctx context.Context, later time.Duration) ([]*object.Object, error) {
		again := req
		again.Later = later
		return p.release(ctx, chart, release, again)
	}
}

// reuseOrBuild gives an earlier output of a spec if the tree has the same input for it.
func (c *comparison) reuseOrBuild(spec digest.Digest, tree *source.Tree, build func() (*kustomize.Output, error)) (*kustomize.Output, error) {
	c.mu.Lock()
	earlier := c.builds[spec]
	c.mu.Unlock()
	if i := slices.IndexFunc(earlier, func(out *kustomize.Output) bool { return out.HoldsFor(tree) }); i >= 0 {
		return earlier[i], nil
	}
	built, err := build()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.builds[spec] = append(c.builds[spec], built)
	return built, nil
}
