package pack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// Image is a container image that a blueprint calls for.
type Image struct {
	Ref oci.Reference `json:"ref"`
	// Guess says that every mention only looks like an image.
	Guess bool `json:"guess"`
	// Why has the chain from a Kustomization to the field, for each mention.
	Why []string `json:"why"`
}

// ImagesOptions adjust [Images].
type ImagesOptions struct {
	Options
	// Cluster is empty for all of them.
	Cluster string
}

// Images lists a blueprint's images, sorted. It fetches charts, sources and OLM
// catalogs, and asks for no other image; a guess that the lock has as skipped is left out.
func Images(ctx context.Context, bp *blueprint.Blueprint, opts ImagesOptions) ([]Image, Report, error) {
	j, err := newJob(bp, opts.Options, upstream.Options{Frozen: opts.Locked})
	if err != nil {
		return nil, Report{}, err
	}
	wanted := bp.Clusters
	if opts.Cluster != "" {
		c, err := bp.Cluster(opts.Cluster)
		if err != nil {
			return nil, Report{}, err
		}
		wanted = []blueprint.Cluster{c}
	}
	j.faults.clusters = len(wanted)
	clusters, err := j.render(ctx, wanted, render.AsWritten)
	if err != nil {
		return nil, Report{}, err
	}
	for _, c := range clusters {
		j.faults.add(c, c.Faults()...)
	}
	list := []Image{}
	for _, image := range j.findImages(ctx, clusters) {
		if !image.Guess || !j.lockSkips(image) {
			list = append(list, image.Image)
		}
	}
	return list, j.report.done(), j.faults.err(ctx)
}

func (j *job) lockSkips(image *foundImage) bool {
	return j.lock != nil && slices.ContainsFunc(j.lock.Pins, func(pin lock.Pin) bool { return pin.Skipped && pin.From == image.shown.String() }) &&
		!slices.ContainsFunc(j.lock.Pins, func(pin lock.Pin) bool { return !pin.Skipped && pin.From == image.Ref.String() })
}

// foundImage is an image with the way to blame the first object that is sure of it.
type foundImage struct {
	Image
	blame func(error)
	// shown is the name less secret values, since a guess may as well be a login.
	shown oci.Reference
}

// imageSet gathers the mentions of all clusters.
type imageSet struct {
	*job
	byRef    map[oci.Reference]*foundImage
	mentions map[*object.Object][]images.Mention
	said     map[string]bool
}

func (j *job) findImages(ctx context.Context, clusters []*cluster) []*foundImage {
	set := imageSet{j, map[oci.Reference]*foundImage{}, map[*object.Object][]images.Mention{}, map[string]bool{}}
	for _, ref := range j.bp.Images.Include {
		where := j.bp.File + ": images.include"
		set.add(ref, false, where, func(err error) { j.faults.add(nil, render.Fault{Where: where, Text: err.Error(), Cause: err}) })
	}
	for _, c := range clusters {
		for n := range c.All() {
			for _, o := range slices.Concat(n.Objects, n.OnUpgrade) {
				set.object(c, n, o)
			}
			if n.Distribution != nil {
				for _, text := range n.Distribution.Images {
					set.mention(c, n.Parent, n.Object, images.Mention{Text: text, Field: "spec.distribution"})
				}
			}
		}
		set.operators(ctx, c)
	}
	return slices.SortedFunc(maps.Values(set.byRef), func(a, b *foundImage) int { return strings.Compare(a.Ref.String(), b.Ref.String()) })
}

func (s imageSet) object(c *cluster, n *render.Node, o *object.Object) {
	mentions, known := s.mentions[o]
	if !known {
		mentions = images.Find(o.Unstructured)
		s.mentions[o] = mentions
	}
	for _, m := range mentions {
		s.mention(c, n, o, m)
	}
}

func (s imageSet) mention(c *cluster, n *render.Node, o *object.Object, m images.Mention) {
	if s.bp.Images.Ignores(m.Text) {
		return
	}
	blame := func(err error) { s.faults.add(c, c.Fault(n.WhereIs(o), err)) }
	if err := n.Undecided("image", m.Text); err != nil {
		blame(err)
		return
	}
	ref, err := oci.ParseImage(m.Text)
	switch {
	case err == nil && m.Text != "auto":
		s.add(ref, m.Guess, c.Redact(n.Chain()+" → "+o.Address()+" "+m.Field), blame)
		if hidden := c.Redact(ref.String()); hidden != ref.String() {
			registry, rest, _ := strings.Cut(hidden, "/")
			s.byRef[ref].shown = oci.Reference{Registry: registry, Repository: rest}
		}
	case m.Guess:
	case object.IsCiphertext(m.Text):
		blame(fmt.Errorf("%s is encrypted, so its image can't be told.\nList the image under images.include and \"ENC*\" under images.ignore", m.Field))
	default:
		blame(fmt.Errorf("%s is %q, which names no image.\nCorrect it; or, if something fills it in at run time, list it under images.ignore and the real image under images.include", m.Field, m.Text))
	}
}

func (s imageSet) add(ref oci.Reference, guess bool, why string, blame func(error)) {
	image := s.byRef[ref]
	if image == nil {
		image = &foundImage{Image{Ref: ref, Guess: guess}, blame, ref}
		s.byRef[ref] = image
	}
	if image.Guess && !guess {
		image.Guess, image.blame = false, blame
	}
	if key := ref.String() + " " + why; !s.said[key] {
		image.Why, s.said[key] = append(image.Why, why), true
	}
}

type pinnedImage struct {
	ref oci.Reference
	oci.Artifact
	blame func(error)
}

// pinImages asks the registries side by side, and reports in order.
func (j *job) pinImages(ctx context.Context, found []*foundImage) (pinned []pinnedImage) {
	upstreams, carried, errs := make([]oci.Artifact, len(found)), make([]oci.Artifact, len(found)), make([]error, len(found))
	each(found, func(i int) {
		upstreams[i], errs[i] = marked(j.upstream.ImageShownAs(ctx, found[i].Ref, found[i].shown, found[i].Guess))
		// An index that is named by digest must keep it.
		if carried[i] = upstreams[i]; errs[i] == nil && found[i].Ref.Digest == "" {
			carried[i], errs[i] = oci.Narrow(ctx, upstreams[i], j.bp.Platforms)
		}
	})
	var narrowed []string
	for i, image := range found {
		switch err := errs[i]; {
		case errors.Is(err, upstream.ErrSkipped):
			j.report.Skipped = append(j.report.Skipped, Image{Ref: image.shown, Guess: true, Why: image.Why})
		case errors.Is(err, oci.ErrNotFound):
			image.blame(fmt.Errorf("%w.\nCorrect the name, or list it under images.ignore if the site gets it another way", aboutImage(image.Ref, err)))
		case err != nil:
			image.blame(aboutImage(image.Ref, err))
		default:
			pinned = append(pinned, pinnedImage{image.Ref, carried[i], image.blame})
			if carried[i].Descriptor.Digest != upstreams[i].Descriptor.Digest {
				narrowed = append(narrowed, image.Ref.String())
			}
		}
	}
	if len(narrowed) > 0 {
		j.report.notef("`platforms` changed the digest of %s, so an upstream's signature no longer covers the index", few(narrowed))
	}
	return pinned
}

// ignoredImages keeps out of the record a guess that a Secret or a stand-in gave.
func (j *job) ignoredImages(clusters []*cluster) []string {
	ignored := slices.Clone(j.bp.Images.Ignore)
	for _, image := range j.report.Skipped {
		if name := image.Ref.String(); !strings.Contains(name, "*") && !slices.ContainsFunc(clusters, func(c *cluster) bool { return c.HoldsPrivate(name) }) {
			ignored = append(ignored, name)
		}
	}
	return ignored
}

func aboutImage(ref oci.Reference, err error) error {
	if strings.Contains(err.Error(), ref.String()) {
		return err
	}
	return fmt.Errorf("image %s: %w", ref, err)
}
