package plan

import (
	"context"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/pkg/release"
)

// installed sets the plan's installed version, and returns that release, or nil if it can't
// be read. It needs no key: the cluster names it by digest, and nothing of it is applied.
func (p *planner) installed(ctx context.Context) *release.Unverified {
	running := cluster.InstalledIn(p.tree)
	p.plan.Installed = running.Version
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
