package sign

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
)

// ErrUnverified marks content that none of the trusted keys has signed.
var ErrUnverified = errors.New("verification failed")

// PublicKeys are the trusted keys. A signature by any one of them is enough.
type PublicKeys []PublicKey

// VerifyTag checks that one of the keys made the signature, and made it for subject.
func (keys PublicKeys) VerifyTag(ctx context.Context, subject digest.Digest, signed TagSignature) error {
	if err := subject.Validate(); err != nil {
		return fmt.Errorf("%w: %q: %w", ErrUnverified, subject, err)
	}
	hash := v1.Hash{Algorithm: subject.Algorithm().String(), Hex: subject.Encoded()}
	layer, err := static.NewSignature(signed.Payload, signed.Signature)
	if err != nil {
		return fmt.Errorf("%w: malformed signature of %s: %w", ErrUnverified, subject, err)
	}
	return keys.tryEach(subject, func(opts *cosign.CheckOpts) error {
		// Without this, cosign passes a signature of any other digest.
		opts.ClaimVerifier = cosign.SimpleClaimVerifier
		_, err := cosign.VerifyImageSignature(ctx, layer, hash, opts)
		return err
	})
}

// VerifyBundle checks that one of the keys made the bundle, that it made it
// for subject, and that it is a signature and not an attestation.
func (keys PublicKeys) VerifyBundle(ctx context.Context, subject digest.Digest, signed []byte) error {
	if err := subject.Validate(); err != nil {
		return fmt.Errorf("%w: %q: %w", ErrUnverified, subject, err)
	}
	hash, err := hex.DecodeString(subject.Encoded())
	if err != nil {
		return fmt.Errorf("%w: %q: %w", ErrUnverified, subject, err)
	}
	var parsed bundle.Bundle
	if err := parsed.UnmarshalJSON(signed); err != nil {
		return fmt.Errorf("%w: malformed signature of %s: %w", ErrUnverified, subject, err)
	}
	return keys.tryEach(subject, func(opts *cosign.CheckOpts) error {
		opts.TrustedMaterial = &root.BaseTrustedMaterial{}
		result, err := cosign.VerifyNewBundle(ctx, opts, verify.WithArtifactDigest(subject.Algorithm().String(), hash), &parsed)
		if err != nil {
			return err
		}
		if found := result.Statement.GetPredicateType(); found != PredicateType {
			return fmt.Errorf("it is an attestation of type %q", found)
		}
		return nil
	})
}

// IsBundle reports whether cosign, and so Flux, takes data for a Sigstore bundle.
// It does not say who signed it, or what.
func IsBundle(data []byte) bool {
	var parsed bundle.Bundle
	return parsed.UnmarshalJSON(data) == nil && parsed.MinVersion("v0.3")
}

// tryEach runs check with each key, until one passes.
func (keys PublicKeys) tryEach(subject digest.Digest, check func(*cosign.CheckOpts) error) error {
	if len(keys) == 0 {
		return fmt.Errorf("%w: no public key was given", ErrUnverified)
	}
	reasons := make([]string, len(keys))
	for i, key := range keys {
		// Given no verifier, cosign would look for a certificate in the signature instead.
		if key.verifier == nil {
			return fmt.Errorf("%w: a public key is empty", ErrInvalidKey)
		}
		err := check(&cosign.CheckOpts{SigVerifier: key.verifier, IgnoreTlog: true, Offline: true})
		if err == nil {
			return nil
		}
		reasons[i] = fmt.Sprintf("key %.19s: %v", key.Fingerprint(), err)
	}
	return fmt.Errorf("%w: not a signature of %s by a trusted key (%s)", ErrUnverified, subject, strings.Join(reasons, "; "))
}
