package release

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/bundle/bundle/pkg/oci"
)

// verifyTags checks each tag that the release needs. An image's tag that leads to
// other content is a mere conflict if another trusted release pins that content,
// and else a fault.
func (r *Release) verifyTags(ctx context.Context, client *oci.Client, layout Layout) (conflicts []TagConflict, faults []oci.Fault) {
	tags := slices.DeleteFunc(r.wantedTags(layout), func(t *wantedTag) bool { return t.kind == optionalTag })
	tags = append(tags, &wantedTag{ref: layout.Release(r.record.Version), part: r.root(), kind: ownedTag})
	for _, p := range r.parts {
		tags = append(tags, &wantedTag{ref: p.repository(layout).WithTag(keepTag(p.Descriptor.Digest)), part: p, kind: ownedTag})
	}
	errs := tryAll(tags, func(t *wantedTag) error { return t.read(ctx, client) })
	otherReleases := sync.OnceValues(func() (storedReleases, error) { return readPrefix(ctx, client, layout.Prefix, layout.Name) })

	check := func(t *wantedTag) error {
		switch {
		case t.isInPlace():
			return nil
		case t.current == "":
			return verificationError(fmt.Sprintf("its tag %s is missing; import the release again", t.ref))
		case t.kind != pulledTag:
			return verificationError(fmt.Sprintf("its tag %s leads to %.19s; import the release again", t.ref, t.current))
		}
		others, err := otherReleases()
		if err != nil {
			return err
		}
		if err := r.checkTrustedReleasePins(ctx, client, others.releases, t); err != nil {
			return err
		}
		conflicts = append(conflicts, t.conflict())
		return nil
	}
	for i, t := range tags {
		// This tag only keeps the evidence from a clean-up. Whether that can be read is checked with the content.
		if t.withheld && t.part.attachment != nil {
			continue
		}
		err := errs[i]
		if err == nil {
			err = check(t)
		}
		if err != nil {
			faults = append(faults, oci.Fault{Item: t.part.name, Err: err})
		}
	}
	return conflicts, faults
}

// checkTrustedReleasePins fails unless one of the other releases pins what an image's
// tag leads to. That release must be signed by one of r's keys, because whoever can
// move a tag can push a release too.
func (r *Release) checkTrustedReleasePins(ctx context.Context, client *oci.Client, others []*storedRelease, t *wantedTag) error {
	hint := ""
	for _, other := range others {
		pinsIt := func(image Image) bool {
			return image.Digest == t.current && other.layout.Image(image).WithTag(image.Ref.Tag) == t.ref
		}
		if !slices.ContainsFunc(other.record.Images, pinsIt) {
			continue
		}
		_, err := Open(ctx, client, other.root().ref(other.layout), r.keys)
		if !failsVerification(err) {
			return err
		}
		hint = fmt.Sprintf(" (%s does, and no given key signed that)", other.id())
	}
	return verificationError(fmt.Sprintf("its tag leads to %.19s, which no trusted release here pins%s; `bundle import --move-tags` points it back", t.current, hint))
}
