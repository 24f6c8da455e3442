package upstream

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/olm"
	"github.com/bundle/bundle/pkg/oci"
)

// catalogs is the cache's folder. Its number changes with the shape of [olm.Catalog].
const catalogs = "catalogs-2"

// Catalog pins an OLM catalog as [Fetcher.Image] does, and reads it as [olm.Read]
// does. What it read is cached, so a pinned catalog is fetched once.
func (f *Fetcher) Catalog(ctx context.Context, ref oci.Reference, dir string) (olm.Catalog, error) {
	key := func(image digest.Digest) string { return digest.FromString(image.String() + " " + dir).Encoded() }
	request := lock.Request{Kind: lock.Image, From: ref.String()}
	pin, locked := f.lockedPin("", request)
	if !locked {
		pin = lock.Pin{Request: request}
	}
	// With the digest known, from the lock or from the name, a cached catalog needs no registry.
	pin.Digest = cmp.Or(pin.Digest, ref.Digest)
	allowed := locked || !f.opts.Frozen
	if allowed && !pin.Skipped {
		if catalog, ok := f.cache.catalog(key(pin.Digest)); ok {
			f.recordPin("", pin)
			return catalog, nil
		}
	}
	image, err := f.Image(ctx, ref, false)
	if err != nil {
		return nil, err
	}
	if catalog, ok := f.cache.catalog(key(image.Descriptor.Digest)); ok {
		return catalog, nil
	}
	catalog, err := withSlot(ctx, f, func() (olm.Catalog, error) { return olm.Read(ctx, image, dir) })
	if err != nil {
		return nil, err
	}
	if data, err := json.Marshal(catalog); err == nil {
		f.cache.Write(catalogs, key(image.Descriptor.Digest), bytes.NewReader(append([]byte(digest.FromBytes(data)+"\n"), data...)))
	}
	return catalog, nil
}

// catalog reads a cached catalog. The file is named after the image and not after
// its own content, so its first line holds the digest of the rest.
func (c cache) catalog(key string) (catalog olm.Catalog, ok bool) {
	file, _ := c.Read(catalogs, key)
	sum, data, _ := bytes.Cut(file, []byte("\n"))
	ok = string(sum) == digest.FromBytes(data).String() && json.Unmarshal(data, &catalog) == nil
	return catalog, ok
}
