package sign

import "github.com/sigstore/cosign/v2/pkg/types"

// A signature in the tag format is one layer of the manifest at "sha256-<hex>.sig".
const (
	// TagMediaType is the type of the layer, which holds [TagSignature.Payload].
	TagMediaType = types.SimpleSigningMediaType
	// TagSignatureAnnotation, on the layer, holds [TagSignature.Signature].
	TagSignatureAnnotation = "dev.cosignproject.cosign/signature"
)

// A signature in the bundle format is the only layer of a referrer.
const (
	// BundleMediaType is the type of the layer, and the referrer's artifact type.
	BundleMediaType = "application/vnd.dev.sigstore.bundle.v0.3+json"
	// BundleContentAnnotation, on the referrer, holds [BundleContent].
	BundleContentAnnotation = "dev.sigstore.bundle.content"
	// BundleContent says that the bundle signs a statement.
	BundleContent = "dsse-envelope"
	// BundlePredicateAnnotation, on the referrer, holds [PredicateType].
	BundlePredicateAnnotation = "dev.sigstore.bundle.predicateType"
	// PredicateType tells a signature from an attestation by the same key.
	PredicateType = types.CosignSignPredicateType
)

// TagSignature is a signature in cosign's tag format.
type TagSignature struct {
	// Payload is the JSON that was signed. It names the subject's digest.
	Payload []byte
	// Signature is in base64.
	Signature string
}
