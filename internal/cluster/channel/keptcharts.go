package channel

import (
	"context"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// keptCharts gives [emit.Site.KeptCharts] for the channel's clusters, and for one that is joining them.
func (p *promoter) keptCharts(ctx context.Context, record release.Record) (map[string]digest.Digest, error) {
	kept := map[string]digest.Digest{}
	if p.opts.Joining != nil {
		joining, err := p.opts.Joining.ReadKeptCharts(ctx, record)
		if err != nil {
			return nil, err
		}
		maps.Copy(kept, joining)
	}
	if p.opts.Previous != nil {
		maps.Copy(kept, p.keptByFollowers(ctx, record))
	}
	return kept, nil
}

// keptByFollowers has no cluster to read, so the previous release's render stands for what runs.
func (p *promoter) keptByFollowers(ctx context.Context, record release.Record) map[string]digest.Digest {
	keepable := emit.KeepableCharts(record)
	isKeepable := func(o *unstructured.Unstructured) bool {
		return keepable[redirect.Reference{Kind: o.GetKind(), Name: o.GetName()}] != ""
	}
	if !slices.ContainsFunc(p.opts.Previous.objects, isKeepable) {
		return nil
	}
	before, err := p.renderPrevious(ctx, render.New(nil))
	if err != nil { // hold reports it
		return p.opts.Previous.Site().KeptCharts
	}
	var helmReleases []*object.Object
	for n := range before.All() {
		if n.ID.Kind == object.HelmRelease {
			helmReleases = append(helmReleases, object.New(n.InNamespace(n.Object)))
		}
	}
	return cluster.KeptCharts(kube.NewTree(p.Name, helmReleases), record)
}
