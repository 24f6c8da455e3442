package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// sign adds signatures to all that Flux pulls, where the key's are not there.
// Only the release's own name the revision, so a chart's serve every release.
func (r *Release) sign(ctx context.Context, signer *sign.Signer, revision string) error {
	key := sign.PublicKeys{signer.Public()}
	for i, p := range r.signed() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		annotating := signer
		if i == 0 && revision != "" {
			annotating = signer.WithAnnotations(map[string]string{ocispec.AnnotationRevision: revision})
		}
		made, err := signBoth(annotating, p.Descriptor.Digest)
		if err != nil {
			return err
		}
		p.signatures = slices.Concat(p.signatures, slices.DeleteFunc(made, func(s signature) bool {
			return slices.ContainsFunc(p.signatures, func(old signature) bool {
				return old.isBundle() == s.isBundle() && old.by(ctx, key, p.Descriptor.Digest)
			})
		}))
	}
	return nil
}

// Revision is the Git commit that a trusted signature names. It is "" if there
// is none, or if the release was read with no key.
func (u Unverified) Revision(ctx context.Context) string {
	r := u.content
	for _, s := range r.parts[0].signatures {
		var claim struct {
			Optional map[string]any `json:"optional"`
		}
		if !s.isBundle() && json.Unmarshal(s.data, &claim) == nil {
			if revision, _ := claim.Optional[ocispec.AnnotationRevision].(string); revision != "" && s.by(ctx, r.keys, r.Digest()) {
				return revision
			}
		}
	}
	return ""
}

// Countersigned is the release with another key's signatures beside those that it has.
func (r *Release) Countersigned(ctx context.Context, signer *sign.Signer) (*Release, error) {
	signed := *r
	signed.keys, signed.parts = append(r.Keys(), signer.Public()), make([]*part, len(r.parts))
	for i, p := range r.parts {
		signed.parts[i] = new(*p)
	}
	if err := signed.sign(ctx, signer, r.Claims().Revision(ctx)); err != nil {
		return nil, err
	}
	return &signed, nil
}

// Signed is a release that [Countersign] has signed.
type Signed struct {
	ID
	// Changed is false if the key had signed it all before.
	Changed bool `json:"changed"`
}

// Countersign adds signatures in a registry, to the release at ref if one of the
// trusted keys vouches for it. A ref with no version or digest means every
// release of that blueprint. It goes on past one that fails, and writes nothing
// but signatures.
func Countersign(ctx context.Context, client *oci.Client, ref oci.Reference, trusted sign.PublicKeys, signer *sign.Signer) ([]Signed, error) {
	client = client.ForWriting()
	refs, errs := []oci.Reference{ref}, []error(nil)
	if ref.Tag == "" && ref.Digest == "" {
		var found site
		if err := found.add(ctx, client, ref); err != nil {
			return nil, err
		}
		if refs, errs = nil, found.damaged; len(found.releases)+len(errs) == 0 {
			return nil, fmt.Errorf("%s holds no release: %w", ref, oci.ErrNotFound)
		}
		for _, s := range found.releases {
			refs = append(refs, s.parts[0].pinned(s.layout))
		}
	}
	done := []Signed{}
	for _, ref := range refs {
		signed, err := countersign(ctx, client, ref, trusted, signer)
		if errs = append(errs, unverified(err)); err == nil {
			done = append(done, signed)
		}
	}
	return done, errors.Join(errs...)
}

func countersign(ctx context.Context, client *oci.Client, ref oci.Reference, trusted sign.PublicKeys, signer *sign.Signer) (Signed, error) {
	r, err := Open(ctx, client, ref, trusted)
	if err == nil {
		r, err = r.Countersigned(ctx, signer)
	}
	if err != nil {
		return Signed{}, err
	}
	// It is this key that Flux must find afterwards, whatever else stands there.
	r.keys = sign.PublicKeys{signer.Public()}
	p := &publisher{Release: r, client: client, layout: r.Layout(LayoutOf(ref).Prefix)}
	// The release comes last, so that it opens under the new key only once all of it does.
	for _, m := range slices.Backward(p.merges()) {
		set, err := layOut(m.part.Descriptor, m.part.signatures, nil)
		if err == nil {
			err = p.pushBlobs(ctx, set.items(m.part, m.subject.WithTag("")))
		}
		if err == nil {
			err = m.look(ctx)
		}
		if err == nil {
			err = m.run(ctx)
		}
		if err != nil {
			return Signed{}, m.part.fault(err)
		}
	}
	return Signed{r.held(), p.changed.Load()}, nil
}
