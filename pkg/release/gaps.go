package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

var (
	// ErrOmitted marks a blob that a delta leaves out.
	ErrOmitted = errors.New("this archive is a delta, and leaves it out")
	// ErrNoBase marks a delta that leaves out what the site does not have.
	ErrNoBase = errors.New("the site lacks what this delta leaves out")
)

// Gaps are the blobs that an [ImageLayout] can't give on demand. Nothing in
// them is signed, and so they say only where to look.
type Gaps struct {
	// Omitted are left out, because a site that holds Since has them.
	Omitted map[digest.Digest]bool
	Since   []ID
	// Next gives the blobs of a stream that are still to come, and then [io.EOF].
	// Each must be read before the next is asked for. It is nil for a file.
	Next func() (digest.Digest, io.Reader, error)
}

// Omitted counts the blobs that the release's archive leaves out, if it is a delta.
func (r *Release) Omitted() int { return len(r.gaps.Omitted) }

// Base is what the site must hold for the release's archive to be enough.
func (r *Release) Base() RegistryContents {
	var omitted PartBlobs
	for sum := range r.gaps.Omitted {
		omitted.Blobs = append(omitted.Blobs, ocispec.Descriptor{Digest: sum})
	}
	return RegistryContents{Releases: r.gaps.Since, Parts: []PartBlobs{omitted}}
}

// spareOmitted takes what a delta leaves out off the result of a check.
func spareOmitted(faults []oci.Fault) []oci.Fault {
	return slices.DeleteFunc(faults, func(fault oci.Fault) bool { return errors.Is(fault, ErrOmitted) })
}

// discount takes what a delta leaves out off the counts of a report.
func (r *Release) discount(ctx context.Context, report *Report) error {
	if len(r.gaps.Omitted) == 0 {
		return nil
	}
	graph, err := oci.Walk(ctx, r.items())
	if err != nil {
		return unverified(err)
	}
	for _, desc := range graph.Blobs() {
		if r.gaps.Omitted[desc.Digest] {
			report.Omitted, report.Blobs, report.Bytes = report.Omitted+1, report.Blobs-1, report.Bytes-desc.Size
		}
	}
	return nil
}

// fillGaps puts the blobs of [Gaps] in place, and returns what is left to push.
// Its first write comes after a delta's base was found whole.
func (p *publisher) fillGaps(ctx context.Context, graph *oci.Graph) (rest *oci.Graph, uploaded int64, err error) {
	streamed := p.gaps.Next != nil
	if !streamed && len(p.gaps.Omitted) == 0 {
		return graph, 0, nil
	}
	// A repair must have each blob of a stream at hand when it finds the site's copy damaged.
	at, err := p.client.Locate(ctx, graph.Only(func(desc ocispec.Descriptor) bool { return streamed && !p.opts.Repair || p.gaps.Omitted[desc.Digest] }))
	if err != nil {
		return nil, 0, err
	}
	unplaced := func(desc ocispec.Descriptor) bool { _, placed := at[desc.Digest]; return !placed }
	if err := p.findBase(ctx, graph, at); err != nil {
		return nil, 0, err
	}
	if streamed {
		if uploaded, err = p.feed(ctx, graph.Only(unplaced), at); err != nil {
			return nil, 0, err
		}
	}
	shared, err := p.client.Share(ctx, graph, at, oci.PushOptions{Repair: p.opts.Repair})
	if shared.Writes > 0 {
		p.changed.Store(true)
	}
	return graph.Only(unplaced), uploaded + shared.Bytes, err
}

// findBase looks under the site's other images for what the delta leaves out, and adds that to at.
func (p *publisher) findBase(ctx context.Context, graph *oci.Graph, at map[digest.Digest]oci.Reference) error {
	sought := func(sum digest.Digest) bool { _, placed := at[sum]; return p.gaps.Omitted[sum] && !placed }
	lacking := func() []error {
		return graph.Only(func(desc ocispec.Descriptor) bool { return sought(desc.Digest) }).Faults(oci.ErrNotFound)
	}
	if len(lacking()) == 0 {
		return nil
	}
	found, err := survey(ctx, p.client, p.layout.Prefix)
	if err != nil {
		return err
	}
	stocks, err := found.stocks(ctx, p.client, sought)
	if err != nil {
		return err
	}
	for _, s := range stocks {
		for _, desc := range s.held {
			at[desc.Digest] = s.at
		}
	}
	const listed = 10
	missing := lacking()
	if len(missing) == 0 {
		return nil
	} else if len(missing) > listed {
		missing = append(missing[:listed], fmt.Errorf("and %d more", len(missing)-listed))
	}
	base := "its base"
	for i, r := range p.gaps.Since[:min(len(p.gaps.Since), listed)] {
		if i == 0 {
			base = r.String()
		} else {
			base += ", " + r.String()
		}
	}
	return fmt.Errorf("%w, so nothing was written:\n%w\nImport %s first. Or carry back the file from `bundle receipt oci://%s -o site.receipt`, for a new archive with --since site.receipt",
		ErrNoBase, errors.Join(missing...), base, p.layout.Prefix)
}
