package release

import (
	"context"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
)

// preexistingTag marks an image or chart that was in the registry, under the tag
// that a release wants for it, before any import wrote it. Someone else has put it
// there, so prune leaves it.
func preexistingTag(sum digest.Digest) string { return "preexisting-" + sum.Encoded() }

// markPreexisting gives [preexistingTag] to each part that has its tag but no
// [keepTag]. An import always writes the keepTag first, so this must end before it writes any manifest.
func (p *publisher) markPreexisting(ctx context.Context) error {
	checks, ctx := errgroup.WithContext(ctx)
	for _, t := range p.wantedTags(p.layout) {
		if t.kind != ownedTag && t.part.attachment == nil {
			checks.Go(func() error { return t.part.wrap(p.markIfPreexisting(ctx, t)) })
		}
	}
	return checks.Wait()
}

func (p *publisher) markIfPreexisting(ctx context.Context, t *wantedTag) error {
	// A tag that can't be read is reported, or repaired, by the steps that follow.
	if t.read(ctx, p.client) != nil || !t.isInPlace() {
		return nil
	}
	kept, err := digestAt(ctx, p.client, t.ref.WithTag(keepTag(t.current)))
	if err != nil || kept != "" {
		return err
	}
	// A prune may have deleted both tags between the two reads.
	if err := t.read(ctx, p.client); err != nil || !t.isInPlace() {
		return err
	}
	return p.put(ctx, t.ref.WithTag(preexistingTag(t.current)), t.part.Artifact)
}
