package release

import (
	"context"
	"fmt"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// signatureFaults is what is wrong with the signatures of some parts.
type signatureFaults struct {
	// unsigned are the parts that no trusted key signed, or whose signatures could not be looked up.
	unsigned []oci.Fault
	// damaged are the signatures that are listed, but lost or corrupt.
	damaged []oci.Fault
}

// check finds the parts' signatures side by side, stores them in the parts, and adds what is wrong to f.
func (f *signatureFaults) check(ctx context.Context, parts []*part, repositoryOf func(*part) sigset.Repository, keys sign.PublicKeys) {
	found := make([]sigset.Existing, len(parts))
	errs := make([]error, len(parts))
	var lookups sync.WaitGroup
	for i, p := range parts {
		lookups.Go(func() {
			found[i], errs[i] = sigset.Find(ctx, repositoryOf(p), p.Descriptor.Digest, nil)
			if errs[i] != nil {
				return
			}
			p.signatures = found[i].Signatures
			p.hasBundle = found[i].HasBundle
			errs[i] = p.checkSigned(ctx, keys)
		})
	}
	lookups.Wait()
	for i, p := range parts {
		for _, err := range found[i].Damage {
			f.damaged = append(f.damaged, oci.Fault{Item: p.name, Err: err})
		}
		if errs[i] != nil {
			f.unsigned = append(f.unsigned, oci.Fault{Item: p.name, Err: errs[i]})
		}
	}
}

// checkSigned fails unless one of the keys made one of the part's signatures, in either format.
func (p *part) checkSigned(ctx context.Context, keys sign.PublicKeys) error {
	switch {
	case sigset.AnyVerified(ctx, p.signatures, keys, p.Descriptor.Digest):
		return nil
	case len(keys) == 0:
		return verificationError("no public key was given")
	case len(p.signatures) == 0:
		return verificationError("it is not signed")
	}
	return verificationError("it is signed, but not by a key that was given; check that --key is the publisher's public key")
}

// CheckFluxVerifies fails if Flux would refuse the release, or one of its charts
// or sources, with the keys that it was opened with. That happens when those keys
// have signed only in cosign's tag format, and someone has attached a Sigstore
// bundle, because Flux then reads only bundles.
func (r *Release) CheckFluxVerifies(ctx context.Context) error {
	return joinFaults(nil, r.signaturesFluxIgnores(ctx))
}

// signaturesFluxIgnores has a fault for each part that a trusted key has signed, but not in the format that Flux would read.
func (r *Release) signaturesFluxIgnores(ctx context.Context) []oci.Fault {
	var faults []oci.Fault
	for _, p := range r.signedParts() {
		existing := sigset.Existing{Signatures: p.signatures, HasBundle: p.hasBundle}
		if !p.hasBundle || existing.FluxVerifies(ctx, r.keys, p.Descriptor.Digest) {
			continue
		}
		if p.checkSigned(ctx, r.keys) == nil {
			faults = append(faults, oci.Fault{Item: p.name, Err: errTagFormatIgnored})
		}
	}
	return faults
}

const errTagFormatIgnored verificationError = "the given keys have signed it only in cosign's tag format, which Flux ignores " +
	"because a Sigstore bundle is attached too; sign it in both formats with `bundle sign REF --key KEY --trust PUB`"

// sign adds the signer's signatures to all that Flux pulls, except where that key's are there already.
// Only the root's signatures name the Git revision, so that a chart's are the same in every release.
func (r *Release) sign(ctx context.Context, signer *sign.Signer, revision string) error {
	key := sign.PublicKeys{signer.Public()}
	for _, p := range r.signedParts() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		partSigner := signer
		if p == r.root() && revision != "" {
			partSigner = signer.WithAnnotations(map[string]string{ocispec.AnnotationRevision: revision})
		}
		made, err := sigset.Sign(partSigner, p.Descriptor.Digest)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		alreadyThere := func(s sigset.Signature) bool {
			return slices.ContainsFunc(p.signatures, func(old sigset.Signature) bool {
				return old.IsBundle() == s.IsBundle() && old.VerifiedBy(ctx, key, p.Descriptor.Digest)
			})
		}
		p.signatures = slices.Concat(p.signatures, slices.DeleteFunc(made, alreadyThere))
	}
	return nil
}

// Signers are those of [Release.Keys] that signed the release.
func (r *Release) Signers(ctx context.Context) sign.PublicKeys {
	return slices.DeleteFunc(r.Keys(), func(key sign.PublicKey) bool {
		return !sigset.AnyVerified(ctx, r.root().signatures, sign.PublicKeys{key}, r.Digest())
	})
}

// Revision is the Git commit that a trusted signature names. It is "" if there
// is none, or if the release was read with no key.
func (u Unverified) Revision(ctx context.Context) string {
	r := u.content
	for _, s := range r.root().signatures {
		revision := s.Annotation(ocispec.AnnotationRevision)
		if revision != "" && s.VerifiedBy(ctx, r.keys, r.Digest()) {
			return revision
		}
	}
	return ""
}

// signatureItems lists the manifests of the part's signatures, for a transfer to a repository.
func (p *part) signatureItems(repository oci.Reference) ([]oci.Item, error) {
	manifests, err := sigset.Build(p.Descriptor, p.signatures, nil)
	return manifests.Items(p.name, repository), err
}

// newMerge prepares to add the part's signatures to those in its repository.
func (p *part) newMerge(client *oci.Client, layout Layout, keys sign.PublicKeys) *sigset.Merge {
	return &sigset.Merge{Client: client, Repository: p.repository(layout), Subject: p.Descriptor, Signatures: p.signatures, Keys: keys}
}

// publishSignatures uploads the part's signatures, and adds them to those in its repository.
func (p *part) publishSignatures(ctx context.Context, client *oci.Client, layout Layout, keys sign.PublicKeys) (changed bool, err error) {
	items, err := p.signatureItems(p.repository(layout))
	if err != nil {
		return false, err
	}
	if err := push(ctx, client, items, oci.PushOptions{}); err != nil {
		return false, err
	}
	merge := p.newMerge(client, layout, keys)
	if err := merge.Read(ctx); err != nil {
		return false, p.wrap(err)
	}
	err = merge.Write(ctx)
	return merge.Changed(), p.wrap(err)
}

// push is [oci.Client.Push] for a few small items.
func push(ctx context.Context, client *oci.Client, items []oci.Item, opts oci.PushOptions) error {
	graph, err := oci.Walk(ctx, items)
	if err != nil {
		return err
	}
	_, err = client.Push(ctx, graph, opts)
	return err
}
