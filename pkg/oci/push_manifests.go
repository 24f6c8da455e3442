package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/shortlist"
)

// manifestPush is the work of getting one manifest into one repository.
type manifestPush struct {
	Manifest
	// item is the first that has the manifest.
	item *graphItem
	repo repository
	// lookups has a lookup for each tag that the manifest goes under, or for "" if it goes by its digest.
	lookups map[string]lookup
	// blobs are those that it names. after are its children and its subject, without which a registry may refuse it.
	blobs []ocispec.Descriptor
	after []*manifestPush

	// done is closed once the manifest is written, or is known not to be taken.
	done chan struct{}
	// skipped says that the registry has refused the manifest's content, or that of one
	// that comes before it. In the first case, refusal is the error.
	skipped bool
	refusal error
}

// planManifests starts looking for each manifest that is to be written, and lists them in the order of the items.
func (p *pusher) planManifests(ctx context.Context, graph *Graph) []*manifestPush {
	var planned []*manifestPush
	for _, item := range graph.items {
		for depth, manifests := range item.levels {
			at := item.To.WithTag("")
			if depth == 0 {
				if item.To.Tag == "" {
					continue // the caller writes this root later
				}
				at.Tag = item.To.Tag
			}
			for _, manifest := range manifests {
				key := item.place(manifest.Descriptor)
				if p.manifests[key] == nil {
					p.manifests[key] = &manifestPush{
						Manifest: manifest, item: item, repo: p.client.repository(key),
						lookups: map[string]lookup{}, done: make(chan struct{}),
					}
					planned = append(planned, p.manifests[key])
				}
				p.planLookup(ctx, p.manifests[key], at.Tag)
			}
		}
	}
	for _, manifest := range planned {
		p.findPredecessors(manifest)
	}
	return planned
}

// place names a manifest in the item's target repository.
func (item *graphItem) place(manifest ocispec.Descriptor) Reference {
	ref := item.To.WithTag("")
	ref.Digest = manifest.Digest
	return ref
}

func (p *pusher) planLookup(ctx context.Context, m *manifestPush, tag string) {
	if m.lookups[tag] != nil {
		return
	}
	m.lookups[tag] = p.startLookup(func() (presence, error) {
		if tag == "" {
			return p.lookUp(ctx, m.repo, m.Descriptor)
		}
		return p.lookUpTag(ctx, m.repo, tag, m.Descriptor)
	})
}

// findPredecessors fills in what a manifest has to wait for, among all that this push writes.
func (p *pusher) findPredecessors(m *manifestPush) {
	named, _ := successors(m.Descriptor, m.Data) // the walk has checked the manifest
	var before []ocispec.Descriptor
	for _, desc := range named {
		if IsIndex(m.Descriptor) && IsManifest(desc) {
			before = append(before, desc)
		} else if blob := p.blobs[desc.Digest]; blob != nil {
			m.blobs = append(m.blobs, blob.desc)
		}
	}
	if subject := m.subject(); subject != nil {
		before = append(before, *subject)
	}
	for _, desc := range before {
		if other := p.manifests[m.item.place(desc)]; other != nil {
			m.after = append(m.after, other)
		}
	}
}

// lookUpTag compares what is under a tag with a manifest. Other content counts
// as damaged, since a garbled copy of the same manifest looks no different.
func (p *pusher) lookUpTag(ctx context.Context, repo repository, tag string, want ocispec.Descriptor) (presence, error) {
	tagged, err := repo.fetchManifest(ctx, Reference{Tag: tag})
	switch {
	case errors.Is(err, ErrNotFound):
		return absent, nil
	case errors.Is(err, ErrWithheld): // the tag is there, and the registry won't say where it leads
		return repo.stat(ctx, want)
	case errors.Is(err, ErrCorrupt), p.Repair && looksLost(err):
		return damaged, nil
	case err != nil:
		return absent, err
	case tagged.Descriptor.Digest != want.Digest:
		return damaged, nil
	}
	return present, nil
}

// pushManifest waits for all that a manifest needs, and writes it wherever it is missing.
func (p *pusher) pushManifest(ctx context.Context, m *manifestPush) error {
	if p.BeforeManifests != nil {
		if err := p.BeforeManifests(); err != nil {
			return err
		}
	}
	if err := p.awaitBlobs(ctx, m.blobs); err != nil {
		return err
	}
	for _, other := range m.after {
		select {
		case <-other.done:
			m.skipped = m.skipped || other.skipped
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	// Some registries fail when one manifest is written twice at once, so its tags go one after the other.
	for tag := range m.lookups {
		if m.skipped {
			break
		}
		err := p.writeManifest(ctx, m, tag)
		if refusesContent(err) {
			m.skipped = true
			m.refusal = err
		} else if err != nil {
			return Fault{Item: m.item.Name, Err: err}
		}
	}
	close(m.done)
	return nil
}

func (p *pusher) writeManifest(ctx context.Context, m *manifestPush, tag string) error {
	found, err := m.lookups[tag]()
	if err != nil || found == present {
		return err
	}
	p.writes.Add(1)
	restore := func() (bool, error) { return p.restoreBlobs(ctx, m.repo, m.blobs) }
	if err := m.repo.putManifest(ctx, cmp.Or(tag, m.Descriptor.Digest.String()), m.Manifest, restore); err != nil {
		return err
	}
	if found == absent && !p.Repair {
		return nil
	}
	return p.checkWritten(ctx, m.repo, m.Descriptor)
}

// refusesContent reports whether a registry objects to one manifest, and may well take others.
func refusesContent(err error) bool {
	return mayLackBlob(err) || statusOf(err) == http.StatusUnsupportedMediaType
}

// joinRefusals gives the error of each refused item. Items whose manifests are of
// the same types, and got the same status and code, share the error of the first.
func joinRefusals(manifests []*manifestPush) error {
	const shown = 20
	var kinds []string
	first := map[string]error{}
	names := map[string][]string{}
	for _, m := range manifests {
		refusal, ok := errors.AsType[*statusError](m.refusal)
		if !ok {
			continue
		}
		entry, _ := referrerEntry(m.Manifest)
		kind := fmt.Sprint(refusal.status, refusal.code, entry.MediaType, entry.ArtifactType, hasForeignLayer(m.Manifest))
		if first[kind] == nil {
			first[kind] = m.refusal
			kinds = append(kinds, kind)
		}
		if !slices.Contains(names[kind], m.item.Name) {
			names[kind] = append(names[kind], m.item.Name)
		}
	}
	var errs []error
	for _, kind := range kinds {
		errs = append(errs, Fault{Item: shortlist.Join(names[kind], shown), Err: first[kind]})
	}
	return errors.Join(errs...)
}
