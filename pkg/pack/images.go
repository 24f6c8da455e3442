package pack

import (
	"context"

	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// Image is a container image that a blueprint calls for.
type Image struct {
	// Ref has *** in place of any part that a Secret supplied.
	Ref oci.Reference `json:"ref"`
	// Guess says that every mention only looks like an image, as an argument or an
	// environment variable may. A guess is carried if its registry has it.
	Guess bool `json:"guess"`
	// Why has, for each mention, the chain from a top-level Kustomization to the field.
	Why []string `json:"why"`
	// Masked says that a Secret supplied a part of the name, which Ref hides.
	Masked bool `json:"masked,omitempty"`
	// Refused marks a skipped guess whose registry answered 401 or 403, and so may have it.
	Refused bool `json:"refused,omitempty"`
}

// ImagesOptions adjust [Images].
type ImagesOptions struct {
	Options
	// Cluster is empty for all of them.
	Cluster string
	// Unmasked writes out the names that a Secret supplied. It is for a caller that
	// compares the names, and does not print them.
	Unmasked bool
}

// ImageList is what [Images] found.
type ImageList struct {
	Report
	// Images and Kinds are sorted.
	Images []Image
	Kinds  []CustomKind
	// Unanswered says which operators start images that the list may lack. It is nil if there are none.
	Unanswered error

	resources []customResource
}

// Images lists a blueprint's images. It fetches charts, sources, OLM catalogs and what it
// needs to know of operators, and asks no registry for any other image. So the list may hold
// guesses that are no image, unless the lock says so already.
func Images(ctx context.Context, bp *blueprint.Blueprint, opts ImagesOptions) (*ImageList, error) {
	p, err := newPacker(bp, opts.Options, upstream.Options{Frozen: opts.Locked})
	if err != nil {
		return nil, err
	}
	wanted := bp.Clusters
	if opts.Cluster != "" {
		only, err := bp.Cluster(opts.Cluster)
		if err != nil {
			return nil, err
		}
		wanted = []blueprint.Cluster{only}
	}
	p.faults.clusterCount = len(wanted)
	clusters, err := p.renderClusters(ctx, wanted, render.AsWritten)
	if err != nil {
		return nil, err
	}
	for _, c := range clusters {
		p.faults.add(c, c.Faults()...)
	}
	found := p.findImages(ctx, clusters)
	if err := p.faults.err(ctx); err != nil {
		return nil, err
	}
	p.askAboutOperators()
	list := &ImageList{Images: []Image{}, Kinds: p.customKinds(found), Unanswered: p.faults.err(ctx), resources: p.resources}
	for _, image := range found {
		pin, locked := p.lockedImage(image.ref)
		isNoImage := image.guess && locked && pin.Skipped
		if isNoImage || image.secondReading && !locked {
			continue
		}
		listed := image.forDisplay()
		if opts.Unmasked {
			listed.Ref, listed.Masked = image.ref, false
		}
		list.Images = append(list.Images, listed)
	}
	list.Report = p.report.finish()
	return list, nil
}
