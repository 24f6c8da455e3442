package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// ErrImages says that the site's registry would give nodes other images than the release's, or none.
var ErrImages = errors.New("the nodes would not pull this release's images")

// SiteImages is what the site's registry has of a release's images, and under their tags.
// It is read in the background, while the caller renders the release.
type SiteImages struct {
	release *release.Release
	client  *oci.Client
	prefix  oci.Prefix

	// The fields below are complete once reads has ended.
	reads     errgroup.Group
	lost      []string
	conflicts []release.TagConflict
	others    release.OtherBuilds
}

// ReadSiteImages starts the reading, and returns at once.
func ReadSiteImages(ctx context.Context, r *release.Release, client *oci.Client, prefix oci.Prefix, opts oci.MissingOptions) *SiteImages {
	s := &SiteImages{release: r, client: client, prefix: prefix}
	s.reads.Go(func() (err error) {
		s.lost, err = r.LostImages(ctx, client, prefix, opts)
		return err
	})
	s.reads.Go(func() (err error) {
		s.conflicts, err = r.TagConflicts(ctx, client, prefix)
		return err
	})
	s.reads.Go(func() (err error) {
		s.others, err = r.OtherBuilds(ctx, client, prefix)
		return err
	})
	return s
}

// PinOptions adjust [SiteImages.Pin].
type PinOptions struct {
	// Existing reads the Jobs that the site has. It may be nil.
	Existing emit.ObjectReader
	// PinsHooks reports whether the cluster's Flux lets a pin reach a Helm hook. It is nil
	// if there is no cluster to ask.
	PinsHooks func() (bool, error)
	// MoveTags allows tags to be pointed at the release's images.
	MoveTags bool
}

// Pins is how a site comes to run a release's own images.
type Pins struct {
	// Images are those that have gained their digests, as name:tag@digest.
	Images []oci.Reference
	// TagsToMove are for [SiteImages.MoveTags].
	TagsToMove []release.TagConflict
	Warnings   []string
	// Refusal says why the release must not be rolled out, if there is a reason.
	Refusal error
}

// Pin gives an image its digest in d if its tag has meant two things: if it leads to other
// content at the site, if another release gives it another digest, or if d's settings
// say that either was once so. It adds the name to those settings, and writes nothing.
func (s *SiteImages) Pin(ctx context.Context, d *emit.Desired, opts PinOptions) (*Pins, error) {
	if err := s.reads.Wait(); err != nil {
		return nil, err
	}
	for name := range s.others.Releases {
		d.Site.PinImage(name)
	}
	for _, conflict := range s.conflicts {
		if conflict.Found != "" {
			d.Site.PinImage(conflict.Image)
		}
	}
	if err := d.PinImages(ctx, opts.Existing); err != nil {
		return nil, err
	}

	pins := &Pins{}
	for _, image := range d.Pinned() {
		image.Ref.Digest = image.Digest
		pins.Images = append(pins.Images, image.Ref)
	}
	if unread := s.others.Unread; len(unread) > 0 {
		cause, _, _ := strings.Cut(unread[0].Error(), "\n")
		pins.warnf("not every release under %s could be read, so a tag that one of them gives another digest may go unnoticed: %s", s.prefix, cause)
	}
	needed, err := s.neededTags(ctx, d, pins, opts)
	if err != nil {
		return nil, err
	}
	pins.Refusal = cmp.Or(s.refuseLost(), d.CheckPatchedImages(ctx, s.client, s.prefix), s.chooseTags(pins, needed, opts.MoveTags))
	return pins, nil
}

func (p *Pins) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (s *SiteImages) refuseLost() error {
	if len(s.lost) == 0 {
		return nil
	}
	return fmt.Errorf("%w, because %s has lost all or part of these:\n  %s\nTo restore them, run `bundle import --repair` with the release's archive",
		ErrImages, s.prefix, strings.Join(s.lost, "\n  "))
}

// neededTags says, for each tag that does not lead to the release's image, why nodes still
// pull by it. A tag that pins have made needless has no entry.
func (s *SiteImages) neededTags(ctx context.Context, d *emit.Desired, pins *Pins, opts PinOptions) (map[oci.Reference]string, error) {
	needed := map[oci.Reference]string{}
	var pinned []oci.Reference
	for _, conflict := range s.conflicts {
		if slices.Contains(d.Site.PinnedImages, conflict.Image) {
			pinned = append(pinned, conflict.Image)
		} else {
			needed[conflict.Image] = "nodes pull it by that tag"
		}
	}
	if len(pinned) == 0 {
		return needed, nil
	}
	uses, err := d.TagUses(ctx, pinned, opts.Existing)
	if err != nil {
		return nil, err
	}
	var hooks []string
	for _, use := range uses {
		switch {
		case needed[use.Image] != "":
		case !use.InHook:
			needed[use.Image] = use.Why
		case opts.PinsHooks == nil:
			hooks = append(hooks, use.Image.String()+": "+use.Why)
		default:
			isPinned, err := opts.PinsHooks()
			if err != nil {
				return nil, err
			}
			if !isPinned {
				needed[use.Image] = use.Why + ", and this cluster's Flux does not patch Helm hooks"
			}
		}
	}
	if len(hooks) > 0 {
		slices.Sort(hooks)
		pins.warnf("these Helm hooks get the signed image only from Flux 2.9 on. If a cluster's is older, add --move-tags:\n  %s", strings.Join(slices.Compact(hooks), "\n  "))
	}
	return needed, nil
}

// sharedTagAdvice goes before a list of moved tags that other blueprints have too.
const sharedTagAdvice = "changes what the Pods of other blueprints pull, until `bundle apply` or `bundle promote` has given those their own digests:"

// chooseTags fills in pins.TagsToMove, or refuses if a tag is needed and may not move.
// A tag that another blueprint has too is moved only if this release can't do without it.
func (s *SiteImages) chooseTags(pins *Pins, needed map[oci.Reference]string, allowed bool) error {
	var unreachable, shared, spared []string
	for _, conflict := range s.conflicts {
		others := s.others.OfOtherBlueprints(conflict.Image)
		why := needed[conflict.Image]
		if why == "" && others != "" {
			spared = append(spared, others)
			continue
		}
		if allowed {
			pins.TagsToMove = append(pins.TagsToMove, conflict)
		}
		if why != "" {
			unreachable = append(unreachable, fmt.Sprintf("%s: %s", conflict, why))
		}
		if others != "" {
			shared = append(shared, others)
		}
	}
	if !allowed && len(unreachable) > 0 {
		advice := "Add --move-tags to point the tags at this release"
		if len(shared) > 0 {
			advice += ". That " + sharedTagAdvice + "\n  " + strings.Join(shared, "\n  ")
		}
		return fmt.Errorf("%w, where no digest can be added to their names:\n  %s\n%s", ErrImages, strings.Join(unreachable, "\n  "), advice)
	}
	if len(unreachable) > 0 {
		pins.warnf("these are still pulled by tag, so a node that has an earlier build goes on with it; `bundle status` names such Pods:\n  %s", strings.Join(unreachable, "\n  "))
	}
	if len(shared) > 0 {
		pins.warnf("--move-tags %s\n  %s", sharedTagAdvice, strings.Join(shared, "\n  "))
	}
	if allowed && len(spared) > 0 {
		pins.warnf("--move-tags leaves these tags to the other blueprints that have them, since this release names its own builds by digest:\n  %s", strings.Join(spared, "\n  "))
	}
	return nil
}

// MoveTags points [Pins.TagsToMove] at the release's images.
func (s *SiteImages) MoveTags(ctx context.Context, pins *Pins) error {
	if len(pins.TagsToMove) == 0 {
		return nil
	}
	opts := release.PublishOptions{MoveTags: true, MayMove: func(image oci.Reference) bool {
		return slices.ContainsFunc(pins.TagsToMove, func(conflict release.TagConflict) bool { return conflict.Image == image })
	}}
	if _, err := release.Publish(ctx, s.release, s.client, s.prefix, opts); err != nil {
		return fmt.Errorf("move the image tags: %w", err)
	}
	return nil
}
