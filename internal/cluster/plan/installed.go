package plan

import (
	"context"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/release"
)

// readInstalled returns the installed release, or nil if it can't be read. It needs no
// key: the cluster names it by digest, and nothing of it is applied.
func (p *planner) readInstalled(ctx context.Context, running cluster.Installed) *release.Unverified {
	if running.Digest == p.release.Digest() {
		return new(p.release.Claims())
	}
	if p.Client == nil || running.Digest.Validate() != nil {
		return nil
	}
	ref := p.release.Layout(p.Prefix).Release("")
	ref.Digest = running.Digest
	installed, err := release.InRegistry(p.Client, ref).Inspect(ctx)
	if err != nil {
		return nil
	}
	return &installed
}

// desiredOf is the installed release at this site, without the site's patches. It is nil
// if that release does not have the site's cluster.
func (p *planner) desiredOf(installed release.Unverified) *emit.Desired {
	target, err := emit.ClusterOf(installed.Record, p.site.Cluster)
	if err != nil {
		return nil
	}
	content := emit.ReleaseOf(installed)
	site := emit.Site{Namespace: p.site.Namespace, Registry: p.site.Registry, ServiceAccount: p.site.ServiceAccount}
	return &emit.Desired{
		Set:      emit.NewSet(content, target, site, nil),
		Values:   p.want.Values,
		Flux:     p.want.Flux,
		Renderer: p.want.Renderer.From(emit.NewFetcher(content, p.site.Registry)),
	}
}
