package channel

import (
	"cmp"
	"context"
	"sync"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// pinImages gives the promoted images their digests, where their tags have meant two things.
func (p *promoter) pinImages(ctx context.Context) (err error) {
	opts := cluster.PinOptions{Existing: p.opts.Joining.SiteValues(), MoveTags: p.opts.MoveTags}
	if p.opts.Previous != nil {
		opts.Existing = p.previousObjects(ctx)
	}
	p.pins, err = p.images.Pin(ctx, p.want, opts)
	if err != nil {
		return err
	}
	p.PinnedImages = p.pins.Images
	p.MovedTags = p.pins.TagsToMove
	p.Warnings = append(p.Warnings, p.pins.Warnings...)
	return p.pins.Refusal
}

// previousObjects lets the previous promotion's render stand for what the clusters have.
// If that can't be rendered it finds nothing, and [promoter.hold] deals with the cause.
func (p *promoter) previousObjects(ctx context.Context) emit.ObjectReader {
	byID := sync.OnceValue(func() map[object.ID]*object.Object {
		previous, err := p.renderPrevious(ctx, p.want.Renderer)
		if err != nil {
			return nil
		}
		objects := map[object.ID]*object.Object{}
		for n := range previous.All() {
			for _, o := range n.Objects {
				id := object.IDOf(o.Unstructured)
				id.Namespace = cmp.Or(id.Namespace, n.DefaultNamespace())
				objects[id] = o
			}
		}
		return objects
	})
	return func(_ context.Context, id object.ID) (*object.Object, error) { return byID()[id], nil }
}
