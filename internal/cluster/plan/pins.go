package plan

import (
	"context"

	"github.com/bundle/bundle/internal/cluster"
)

// pinImages adds the digests that apply would, and renders again if there are any.
// images is nil if the plan has no registry to ask.
func (p *planner) pinImages(ctx context.Context, c *cluster.Cluster, images *cluster.SiteImages) error {
	if images == nil {
		return nil
	}
	pins, err := images.Pin(ctx, p.want, c.PinOptions(ctx))
	if err != nil {
		return err
	}
	p.plan.PinnedImages = pins.Images
	p.plan.Warnings = append(p.plan.Warnings, pins.Warnings...)
	if pins.Refusal != nil {
		p.warnf("apply will refuse: %s", pins.Refusal)
	}
	if len(pins.Images) > 0 {
		p.result, err = p.live.render(ctx, p.want)
	}
	return err
}
