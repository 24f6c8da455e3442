// Package evidence checks the signatures that an upstream put on its own work:
// cosign's signatures of images and charts, Helm's provenance files, and the PGP
// signatures of Git commits and tags. It works on bytes that were downloaded
// already, and asks no transparency log and no key server. Each check gives the
// signer, or an error that is [sign.ErrUnverified].
package evidence

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	cosignbundle "github.com/sigstore/cosign/v2/pkg/cosign/bundle"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// maxSignatureSize is far above a signature with its certificates and proofs.
const maxSignatureSize = 1 << 20

// Signature is one cosign signature. cosign has two formats: the older one is a
// layer under the tag sha256-<hex>.sig, and the newer one is a Sigstore bundle.
type Signature struct {
	layer ocispec.Descriptor
	data  []byte
}

func isBundle(layer ocispec.Descriptor) bool {
	return strings.HasPrefix(layer.MediaType, "application/vnd.dev.sigstore.bundle")
}

// Signatures reads those layers of an attachment that have a signature's media
// type. An attachment that is no OCI manifest has none.
func Signatures(ctx context.Context, attachment oci.Artifact) ([]Signature, error) {
	data, err := oci.ReadAll(ctx, attachment.Store, attachment.Descriptor)
	if err != nil {
		return nil, err
	}
	var manifest ocispec.Manifest
	if json.Unmarshal(data, &manifest) != nil {
		return nil, nil
	}
	var found []Signature
	for _, layer := range manifest.Layers {
		isSignature := isBundle(layer) || layer.MediaType == sign.TagMediaType
		if !isSignature || layer.Size > maxSignatureSize {
			continue
		}
		data, err := oci.ReadAll(ctx, attachment.Store, layer)
		if err != nil {
			return nil, err
		}
		found = append(found, Signature{layer: layer, data: data})
	}
	return found, nil
}

// VerifyWithKeys looks for a signature of subject by any of the keys, and gives
// that key's fingerprint.
func VerifyWithKeys(ctx context.Context, keys sign.PublicKeys, subject digest.Digest, signatures []Signature) (signer string, err error) {
	var wanted []string
	for _, key := range keys {
		if slices.ContainsFunc(signatures, func(s Signature) bool { return s.isBy(ctx, key, subject) }) {
			return key.Fingerprint(), nil
		}
		wanted = append(wanted, fmt.Sprintf("%.19s", key.Fingerprint()))
	}
	return "", unverifiedf("it has no signature by the key %s", strings.Join(wanted, " or "))
}

func (s Signature) isBy(ctx context.Context, key sign.PublicKey, subject digest.Digest) bool {
	keys := sign.PublicKeys{key}
	if isBundle(s.layer) {
		return keys.VerifyBundle(ctx, subject, s.data) == nil
	}
	return keys.VerifyTag(ctx, subject, sign.TagSignature{Payload: s.data, Signature: s.layer.Annotations[sign.TagSignatureAnnotation]}) == nil
}

func unverifiedf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", sign.ErrUnverified, fmt.Sprintf(format, args...))
}

// Root is a Sigstore trusted root: the certificate authorities and the logs that
// a keyless signature is checked against.
type Root struct{ material root.TrustedMaterial }

// ParseRoot reads a trusted_root.json.
func ParseRoot(data []byte) (*Root, error) {
	material, err := root.NewTrustedRootFromJSON(data)
	if err != nil {
		return nil, fmt.Errorf("it is not a Sigstore trusted root (%w); give a trusted_root.json", err)
	}
	return &Root{material}, nil
}

// VerifyKeyless looks for a signature of subject that meets three conditions: one of
// the root's authorities issued its certificate, a transparency log recorded it
// while that certificate was valid, and accept takes the certificate's holder. The
// error says, for each distinct failure, what is wrong with "one" signature.
func (r *Root) VerifyKeyless(ctx context.Context, accept func(issuer, subject string) bool, subject digest.Digest, signatures []Signature) (signer string, err error) {
	var reasons []string
	for _, s := range signatures {
		check := r.verifyTagFormat
		if isBundle(s.layer) {
			check = r.verifyBundle
		}
		holder, err := check(ctx, subject, s)
		signer := holder.SubjectAlternativeName + " (" + holder.Issuer + ")"
		if err == nil && accept(holder.Issuer, holder.SubjectAlternativeName) {
			return signer, nil
		}
		reason := "one is by " + signer
		if err != nil {
			reason = err.Error()
		}
		if !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	return "", unverifiedf("it has no keyless signature by the wanted identity: %s", strings.Join(reasons, "; "))
}

// hasCertificateLog is false for a private Sigstore that runs no certificate log.
func (r *Root) hasCertificateLog() bool { return len(r.material.CTLogs()) > 0 }

func (r *Root) verifyTagFormat(ctx context.Context, subject digest.Digest, s Signature) (holder certificate.Summary, err error) {
	annotations := s.layer.Annotations
	var entry cosignbundle.RekorBundle
	if annotations[static.CertificateAnnotationKey] == "" {
		return holder, errors.New("one has no certificate")
	}
	// cosign would panic on a body that is no string.
	err = json.Unmarshal([]byte(annotations[static.BundleAnnotationKey]), &entry)
	if _, ok := entry.Payload.Body.(string); err != nil || !ok {
		return holder, errors.New("one holds no proof from a transparency log")
	}
	layer, err := static.NewSignature(s.data, annotations[sign.TagSignatureAnnotation],
		static.WithCertChain([]byte(annotations[static.CertificateAnnotationKey]), []byte(annotations[static.ChainAnnotationKey])), static.WithBundle(&entry))
	if err != nil {
		return holder, err
	}
	hash := v1.Hash{Algorithm: subject.Algorithm().String(), Hex: subject.Encoded()}
	// Without a ClaimVerifier, a signature of any other digest would pass.
	options := &cosign.CheckOpts{TrustedMaterial: r.material, Offline: true, IgnoreSCT: !r.hasCertificateLog(), ClaimVerifier: cosign.SimpleClaimVerifier}
	if _, err := cosign.VerifyImageSignature(ctx, layer, hash, options); err != nil {
		return holder, err
	}
	leaf, err := layer.Cert()
	if err != nil {
		return holder, err
	}
	return certificate.SummarizeCertificate(leaf)
}

func (r *Root) verifyBundle(_ context.Context, subject digest.Digest, s Signature) (holder certificate.Summary, err error) {
	var parsed bundle.Bundle
	if err := parsed.UnmarshalJSON(s.data); err != nil {
		return holder, err
	}
	required := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	if r.hasCertificateLog() {
		required = append(required, verify.WithSignedCertificateTimestamps(1))
	}
	verifier, err := verify.NewVerifier(r.material, required...)
	if err != nil {
		return holder, err
	}
	hash, _ := hex.DecodeString(subject.Encoded())
	// The caller judges the identity, in the same way for both formats.
	result, err := verifier.Verify(&parsed, verify.NewPolicy(verify.WithArtifactDigest(subject.Algorithm().String(), hash), verify.WithoutIdentitiesUnsafe()))
	switch {
	case err != nil:
		return holder, err
	case result.Signature == nil || result.Signature.Certificate == nil:
		return holder, errors.New("one has no certificate")
	case result.Statement.GetPredicateType() != sign.PredicateType:
		return holder, errors.New("one is an attestation")
	}
	return *result.Signature.Certificate, nil
}
