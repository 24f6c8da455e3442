package sign

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"runtime/debug"

	"github.com/opencontainers/go-digest"
	"github.com/secure-systems-lab/go-securesystemslib/encrypted"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/cosign/v2/pkg/cosign/bundle"
	"github.com/sigstore/cosign/v2/pkg/types"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"
	"github.com/sigstore/sigstore/pkg/signature/payload"
)

// Signer signs the digests of manifests. With a key from a file, the same digest
// always gives the same signature. It is safe for concurrent use.
type Signer struct {
	key         signature.Signer
	public      PublicKey
	annotations map[string]string
}

// LoadSigner decrypts a private key in cosign's format. That keeps one core busy
// for some tenths of a second, so callers may want to run it beside other work.
func LoadSigner(data, password []byte) (*Signer, error) {
	block, err := decodePEM(data)
	if err != nil {
		return nil, err
	}
	switch block.Type {
	case cosign.SigstorePrivateKeyPemType, cosign.CosignPrivateKeyPemType:
	case publicKeyType:
		return nil, fmt.Errorf("%w: this is a public key; signing takes the private one (NAME.key)", ErrInvalidKey)
	default:
		return nil, fmt.Errorf("%w: found %q, not a key in cosign's format; convert it with `cosign import-key-pair`", ErrInvalidKey, block.Type)
	}
	der, err := encrypted.Decrypt(block.Bytes, password)
	// Decrypting leaves 64 MiB of garbage. Return it to the system now, or the
	// buffers of the transfer that follows would come on top of it.
	debug.FreeOSMemory()
	if err != nil {
		return nil, fmt.Errorf("%w: the password is wrong, or the key is damaged", ErrInvalidKey)
	}
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	private, ok := parsed.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("%w: this kind of key can't sign; make one with `bundle keygen`", ErrInvalidKey)
	}
	public, err := newPublicKey(private.Public())
	if err != nil {
		return nil, err
	}
	return &Signer{key: deterministicSigner{private}, public: public}, nil
}

// Public is the key that verifies what s signs.
func (s *Signer) Public() PublicKey { return s.public }

// WithAnnotations returns a signer whose signatures also cover the annotations,
// as those of `cosign sign -a` do.
func (s *Signer) WithAnnotations(annotations map[string]string) *Signer {
	return &Signer{key: s.key, public: s.public, annotations: maps.Clone(annotations)}
}

// SignTag signs a manifest's digest in the tag format. The payload names no
// repository, because the manifest will be copied to many.
func (s *Signer) SignTag(subject digest.Digest) (TagSignature, error) {
	var optional map[string]any
	if len(s.annotations) > 0 {
		optional = map[string]any{}
		for key, value := range s.annotations {
			optional[key] = value
		}
	}
	claim, err := json.Marshal(payload.SimpleContainerImage{Optional: optional, Critical: payload.Critical{
		Type:  payload.CosignSignatureType,
		Image: payload.Image{DockerManifestDigest: subject.String()},
	}})
	if err != nil {
		return TagSignature{}, fmt.Errorf("sign %s: %w", subject, err)
	}
	signed, err := s.key.SignMessage(bytes.NewReader(claim))
	if err != nil {
		return TagSignature{}, fmt.Errorf("sign %s: %w", subject, err)
	}
	return TagSignature{Payload: claim, Signature: base64.StdEncoding.EncodeToString(signed)}, nil
}

// SignBundle signs a manifest's digest in the Sigstore bundle format.
func (s *Signer) SignBundle(subject digest.Digest) ([]byte, error) {
	signed, err := s.attest(subject, PredicateType)
	if err != nil {
		return nil, fmt.Errorf("sign %s: %w", subject, err)
	}
	return signed, nil
}

const statementFormat = `{"_type":"https://in-toto.io/Statement/v1","subject":[%s],"predicateType":%q,"predicate":{}}`

// attest signs an in-toto statement about subject, and wraps it in a Sigstore bundle.
func (s *Signer) attest(subject digest.Digest, predicateType string) ([]byte, error) {
	if err := subject.Validate(); err != nil {
		return nil, err
	}
	subjectJSON, err := json.Marshal(struct {
		Digest      map[digest.Algorithm]string `json:"digest"`
		Annotations map[string]string           `json:"annotations,omitempty"`
	}{map[digest.Algorithm]string{subject.Algorithm(): subject.Encoded()}, s.annotations})
	if err != nil {
		return nil, err
	}
	statement := fmt.Appendf(nil, statementFormat, subjectJSON, predicateType)
	envelope, err := dsse.WrapSigner(s.key, types.IntotoPayloadType).SignMessage(bytes.NewReader(statement))
	if err != nil {
		return nil, err
	}
	public, err := s.key.PublicKey()
	if err != nil {
		return nil, err
	}
	signed, err := bundle.MakeNewBundle(public, nil, statement, envelope, nil, nil)
	if err != nil {
		return nil, err
	}
	// protojson varies its white space from build to build.
	var compact bytes.Buffer
	err = json.Compact(&compact, signed)
	return compact.Bytes(), err
}

// deterministicSigner signs as RFC 6979 describes, so that packing a release twice
// gives the same archive. cosign's own signer draws a random number each time.
type deterministicSigner struct{ key crypto.Signer }

func (d deterministicSigner) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return d.key.Public(), nil
}

func (d deterministicSigner) SignMessage(message io.Reader, _ ...signature.SignOption) ([]byte, error) {
	hash := sha256.New()
	if _, err := io.Copy(hash, message); err != nil {
		return nil, err
	}
	return d.key.Sign(nil, hash.Sum(nil), crypto.SHA256)
}
