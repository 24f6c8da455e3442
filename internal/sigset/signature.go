// Package sigset stores and finds the cosign signatures of one manifest, which
// is called their subject. cosign has two layouts, both in the subject's repository:
//
//   - The tag format. Each signature is a layer of the one manifest under the tag
//     "sha256-<hex>.sig".
//   - The bundle format. Each signature is the only layer of a manifest of its
//     own, which is a referrer of the subject.
//
// Flux ignores the tag format as soon as the subject has any bundle, whoever
// signed that. So everything is signed in both.
package sigset

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// Signature is one signature in either format. Its layer's media type tells which.
type Signature struct {
	layer ocispec.Descriptor
	data  []byte
}

// Sign signs subject once in each format.
func Sign(signer *sign.Signer, subject digest.Digest) ([]Signature, error) {
	tagged, err := signer.SignTag(subject)
	if err != nil {
		return nil, err
	}
	tagLayer := oci.Blob{MediaType: sign.TagMediaType, Data: tagged.Payload}.Descriptor()
	tagLayer.Annotations = map[string]string{sign.TagSignatureAnnotation: tagged.Signature}

	bundle, err := signer.SignBundle(subject)
	if err != nil {
		return nil, err
	}
	bundleLayer := oci.Blob{MediaType: sign.BundleMediaType, Data: bundle}.Descriptor()
	return []Signature{{layer: tagLayer, data: tagged.Payload}, {layer: bundleLayer, data: bundle}}, nil
}

// IsBundle reports whether the signature is in the bundle format.
func (s Signature) IsBundle() bool { return s.layer.MediaType == sign.BundleMediaType }

// VerifiedBy reports whether one of the keys made the signature, and made it for subject.
func (s Signature) VerifiedBy(ctx context.Context, keys sign.PublicKeys, subject digest.Digest) bool {
	if s.IsBundle() {
		return keys.VerifyBundle(ctx, subject, s.data) == nil
	}
	return keys.VerifyTag(ctx, subject, sign.TagSignature{Payload: s.data, Signature: s.layer.Annotations[sign.TagSignatureAnnotation]}) == nil
}

// Annotation returns an annotation that a signature in the tag format covers, or "".
func (s Signature) Annotation(key string) string {
	var payload struct {
		Optional map[string]any `json:"optional"`
	}
	if s.IsBundle() || json.Unmarshal(s.data, &payload) != nil {
		return ""
	}
	value, _ := payload.Optional[key].(string)
	return value
}

// AnyVerified reports whether one of the keys made one of the signatures, in either format.
func AnyVerified(ctx context.Context, signatures []Signature, keys sign.PublicKeys, subject digest.Digest) bool {
	return slices.ContainsFunc(signatures, func(s Signature) bool { return s.VerifiedBy(ctx, keys, subject) })
}

func (s Signature) equal(other Signature) bool { return s.isLayer(other.layer) }

// isLayer compares the annotation too: in the tag format, that is where the signature itself is.
func (s Signature) isLayer(layer ocispec.Descriptor) bool {
	return s.layer.Digest == layer.Digest &&
		s.layer.Annotations[sign.TagSignatureAnnotation] == layer.Annotations[sign.TagSignatureAnnotation]
}

// isWellFormed reports whether s has the form of a signature of subject. Without
// the signer's key, no more can be checked. Such signatures are carried all the
// same, because the site may trust another key than whoever copies the release.
func (s Signature) isWellFormed(subject digest.Digest) bool {
	if s.IsBundle() {
		return bundleNames(s.data, subject)
	}
	var payload struct {
		Critical struct {
			Image struct {
				Digest digest.Digest `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	if json.Unmarshal(s.data, &payload) != nil {
		return false
	}
	return payload.Critical.Image.Digest == subject && s.layer.Annotations[sign.TagSignatureAnnotation] != ""
}

// bundleNames reports whether a bundle says that it is a signature of subject, and not an attestation.
func bundleNames(data []byte, subject digest.Digest) bool {
	var bundle struct {
		Envelope struct {
			Payload []byte `json:"payload"`
		} `json:"dsseEnvelope"`
	}
	var statement struct {
		PredicateType string `json:"predicateType"`
		Subject       []struct {
			Digest map[digest.Algorithm]string `json:"digest"`
		} `json:"subject"`
	}
	if json.Unmarshal(data, &bundle) != nil || json.Unmarshal(bundle.Envelope.Payload, &statement) != nil {
		return false
	}
	if statement.PredicateType != sign.PredicateType || len(statement.Subject) != 1 {
		return false
	}
	return statement.Subject[0].Digest[subject.Algorithm()] == subject.Encoded()
}
