package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/oci"
)

// TagConflict is an image tag under which a site's nodes would not get what a release pins.
type TagConflict struct {
	// Image is the name by which workloads pull it.
	Image oci.Reference `json:"image"`
	// Tag is where that name leads at the site.
	Tag  oci.Reference `json:"tag"`
	Want digest.Digest `json:"want"`
	// Found is empty if the site has no such tag.
	Found digest.Digest `json:"found,omitempty"`
}

func (c TagConflict) String() string {
	if c.Found == "" {
		return fmt.Sprintf("%s is not tagged at the site, and this release pins it to %.19s", c.Image, c.Want)
	}
	return fmt.Sprintf("%s is %.19s at the site, and this release pins it to %.19s", c.Image, c.Found, c.Want)
}

// TagConflicts lists the images that are pulled by tag, and whose tag under
// the prefix is missing or points at other content.
func (r *Release) TagConflicts(ctx context.Context, client *oci.Client, prefix oci.Prefix) ([]TagConflict, error) {
	layout, err := FindLayout(ctx, client, prefix, r.record.Name)
	if err != nil {
		return nil, err
	}
	tags := slices.DeleteFunc(r.wantedTags(layout), func(t *wantedTag) bool { return t.kind != pulledTag })
	errs := make([]error, len(tags))
	var lookups sync.WaitGroup
	for i, t := range tags {
		lookups.Go(func() { errs[i] = t.read(ctx, client) })
	}
	lookups.Wait()

	var conflicts []TagConflict
	var unread []oci.Fault
	for i, t := range tags {
		if errs[i] != nil {
			unread = append(unread, oci.Fault{Item: t.part.name, Err: errs[i]})
		} else if !t.isInPlace() {
			conflicts = append(conflicts, t.conflict())
		}
	}
	return conflicts, joinFaults(nil, unread)
}

// wantedTag is a tag that a release wants to point at one of its parts.
type wantedTag struct {
	ref  oci.Reference
	part *part
	kind tagKind
	// current is what the tag pointed at when it was last read, or "" if it did not exist.
	current digest.Digest
	// withheld says that the tag existed, and that the registry's policy hid what it pointed at.
	withheld bool
}

// tagKind says how much a release needs a tag. A later kind outranks an earlier one.
type tagKind int

const (
	// optionalTag is one by which nothing is pulled, such as a chart's version.
	// If it has other content, it is left alone.
	optionalTag tagKind = iota
	// pulledTag is an image's tag by which nodes pull. If it has other content,
	// that is a [TagConflict], and the tag is only moved on request.
	pulledTag
	// ownedTag can only be meant for this content, since it is made from its digest.
	// If it has other content, it is moved.
	ownedTag
)

func (t *wantedTag) read(ctx context.Context, client *oci.Client) (err error) {
	t.current, err = digestHoldingTag(ctx, client, t.ref, t.part.Descriptor.Digest)
	t.withheld = errors.Is(err, oci.ErrWithheld)
	return err
}

// unlessWithheld drops the error of a read that the registry's policy has refused.
func unlessWithheld(err error) error {
	if errors.Is(err, oci.ErrWithheld) {
		return nil
	}
	return err
}

func (t *wantedTag) isFree() bool    { return t.current == "" && !t.withheld }
func (t *wantedTag) isInPlace() bool { return t.current == t.part.Descriptor.Digest }

func (t *wantedTag) conflict() TagConflict {
	return TagConflict{Image: t.part.image.Ref, Tag: t.ref, Want: t.part.Descriptor.Digest, Found: t.current}
}

// wantedTags lists the tags of the release's charts, images and SBOMs, each once. Where
// two parts want one tag, the higher [tagKind] gets it, or else the first part.
func (r *Release) wantedTags(layout Layout) []*wantedTag {
	var tags []*wantedTag
	byRef := map[oci.Reference]*wantedTag{}
	want := func(p *part, name string, kind tagKind) {
		tag := &wantedTag{ref: p.repository(layout).WithTag(name), part: p, kind: kind}
		earlier := byRef[tag.ref]
		if earlier == nil {
			byRef[tag.ref] = tag
			tags = append(tags, tag)
		} else if kind > earlier.kind {
			*earlier = *tag
		}
	}
	for i, chart := range r.record.Charts {
		want(r.chartPart(i), versionTag(chart.Version), optionalTag)
		if chart.ByVersion {
			want(r.chartPart(i), chart.ExactVersion(), ownedTag)
		}
	}
	for i, image := range r.record.Images {
		switch {
		case image.Ref.Tag == "":
		case image.Ref.Digest == "":
			want(r.imagePart(i), image.Ref.Tag, pulledTag)
		default: // name:tag@digest is pulled by its digest
			want(r.imagePart(i), image.Ref.Tag, optionalTag)
		}
	}
	for _, p := range r.parts {
		if p.attachment != nil && p.attachment.Suffix == SBOMSuffix {
			want(p, p.attachment.tag(), optionalTag)
		}
	}
	return tags
}

// digestAt returns the digest of the manifest at ref, or "" if there is none.
func digestAt(ctx context.Context, client *oci.Client, ref oci.Reference) (digest.Digest, error) {
	artifact, err := client.Resolve(ctx, ref)
	if errors.Is(err, oci.ErrNotFound) {
		return "", nil
	}
	return artifact.Descriptor.Digest, err
}
