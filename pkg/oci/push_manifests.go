package oci

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// planManifests returns the functions that write an item's manifests, level by
// level from the root.
func (p *pusher) planManifests(ctx context.Context, item *graphItem) [][]func() error {
	levels := make([][]func() error, len(item.levels))
	for depth, manifests := range item.levels {
		at := item.To.WithTag("")
		if depth == 0 {
			if item.To.Tag == "" {
				continue // the caller writes this root later
			}
			at.Tag = item.To.Tag
		}
		for _, manifest := range manifests {
			at.Digest = manifest.Descriptor.Digest
			if p.manifestWrites[at] == nil {
				p.manifestWrites[at] = p.planManifest(ctx, at, manifest)
			}
			levels[depth] = append(levels[depth], p.manifestWrites[at])
		}
	}
	return levels
}

// planManifest starts looking for a manifest, and returns the function that
// writes it if it is not there.
func (p *pusher) planManifest(ctx context.Context, at Reference, manifest Manifest) func() error {
	repo := p.client.repository(at)
	look := p.startLookup(func() (presence, error) {
		if at.Tag == "" {
			return p.lookUp(ctx, repo, manifest.Descriptor)
		}
		return p.lookUpTag(ctx, repo, at)
	})
	return sync.OnceValue(func() error {
		found, err := look()
		if err != nil || found == present {
			return err
		}
		p.writes.Add(1)
		if err := repo.putManifest(ctx, cmp.Or(at.Tag, at.Digest.String()), manifest); err != nil {
			return err
		}
		if found == absent && !p.Repair {
			return nil
		}
		return p.checkWritten(ctx, repo, manifest.Descriptor)
	})
}

// lookUpTag compares what is under at's tag with at's digest. Other content
// counts as damaged, since a garbled copy of the same manifest looks no different.
func (p *pusher) lookUpTag(ctx context.Context, repo repository, at Reference) (presence, error) {
	tagged, err := repo.fetchManifest(ctx, at.WithTag(at.Tag))
	switch {
	case errors.Is(err, ErrNotFound):
		return absent, nil
	case errors.Is(err, ErrCorrupt), p.Repair && looksLost(err):
		return damaged, nil
	case err != nil:
		return absent, err
	case tagged.Descriptor.Digest != at.Digest:
		return damaged, nil
	}
	return present, nil
}

// writeManifests waits for an item's blobs, and then writes its manifests from
// the leaves up, since a registry refuses an index whose children it lacks.
func (p *pusher) writeManifests(ctx context.Context, item *graphItem, levels [][]func() error) error {
	if err := p.awaitBlobs(ctx, item.blobs); err != nil {
		return err
	}
	for _, level := range slices.Backward(levels) {
		var writes errgroup.Group
		for _, write := range level {
			writes.Go(write)
		}
		if err := writes.Wait(); err != nil {
			return Fault{Item: item.Name, Err: err}
		}
	}
	return nil
}
