package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bundle/bundle/internal/registrylock"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// Countersigned returns a copy of the release that has the signer's signatures too.
func (r *Release) Countersigned(ctx context.Context, signer *sign.Signer) (*Release, error) {
	signed := *r
	signed.keys = append(r.Keys(), signer.Public())
	signed.parts = make([]*part, len(r.parts))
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

// Countersign adds the signer's signatures to the release at ref in a registry,
// if one of the trusted keys has signed it. A ref with no version or digest means
// every release of that blueprint. It goes on past a release that fails.
func Countersign(ctx context.Context, client *oci.Client, ref oci.Reference, trusted sign.PublicKeys, signer *sign.Signer) ([]Signed, error) {
	client = client.ForWriting()
	var refs []oci.Reference
	var errs []error
	if ref.Tag != "" || ref.Digest != "" {
		refs = append(refs, ref)
	} else {
		found, err := readBlueprint(ctx, client, ref)
		if err != nil {
			return nil, err
		}
		if len(found.releases) == 0 && len(found.damaged) == 0 {
			return nil, fmt.Errorf("%s holds no release: %w", ref, oci.ErrNotFound)
		}
		errs = found.damaged
		for _, r := range found.releases {
			refs = append(refs, r.root().ref(r.layout))
		}
	}
	done := []Signed{}
	for _, ref := range refs {
		signed, err := countersign(ctx, client, ref, trusted, signer)
		if err != nil {
			errs = append(errs, markUnverified(err))
			continue
		}
		done = append(done, signed)
	}
	return done, errors.Join(errs...)
}

func countersign(ctx context.Context, client *oci.Client, ref oci.Reference, trusted sign.PublicKeys, signer *sign.Signer) (Signed, error) {
	original, err := Open(ctx, client, ref, trusted)
	if err != nil {
		return Signed{}, err
	}
	r, err := original.Countersigned(ctx, signer)
	if err != nil {
		return Signed{}, err
	}
	result := Signed{ID: r.id()}
	if r.countSignatures() == original.countSignatures() {
		return result, nil
	}

	layout := r.Layout(LayoutOf(ref).Prefix)
	request := registrylock.Request{Command: signCommand, Group: lockGroup(r, layout)}
	err = newLocker(client, layout.Prefix).Do(ctx, request, func(ctx context.Context, _ registrylock.Snapshot) error {
		// A prune may have deleted the release since it was opened.
		if _, err := Open(ctx, client, r.root().ref(layout), trusted); err != nil {
			return err
		}
		// The root comes last, so that the release opens under the new key only once all its parts do.
		for _, p := range slices.Backward(r.signedParts()) {
			changed, err := p.publishSignatures(ctx, client, layout, sign.PublicKeys{signer.Public()})
			if err != nil {
				return err
			}
			result.Changed = result.Changed || changed
		}
		return nil
	})
	return result, err
}

func (r *Release) countSignatures() (count int) {
	for _, p := range r.signedParts() {
		count += len(p.signatures)
	}
	return count
}
