package plan

import (
	"context"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/pkg/release"
)

// installed gives the release that runs now, or nil if it can't be had. The
// cluster names it by digest, and nothing of it is applied, so it needs no key.
func (p *planner) installed(ctx context.Context) *release.Unverified {
	now, ref := cluster.InstalledIn(p.tree), p.release.Layout(p.Prefix).Release("")
	if p.plan.Installed, ref.Digest = now.Version, now.Digest; ref.Digest == p.release.Digest() {
		return new(p.release.Claims())
	}
	if p.Client == nil || ref.Digest.Validate() != nil {
		return nil
	}
	installed, err := release.InRegistry(p.Client, ref).Inspect(ctx)
	if err != nil {
		return nil
	}
	return &installed
}
