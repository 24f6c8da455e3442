// Package sign makes and checks cosign signatures with keys alone: it asks no
// transparency log and no trust root, so it works with no network. It takes and
// returns bytes; storing signatures in a registry is its callers' job.
package sign

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/sigstore/pkg/signature"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrInvalidKey marks a key that can't be read, decrypted or used.
var ErrInvalidKey = errors.New("invalid key")

const (
	publicKeyType = "PUBLIC KEY"
	minRSABits    = 2048
)

// KeyPair is the content of two key files, in cosign's format.
type KeyPair struct {
	Private []byte
	Public  []byte
}

// GenerateKeyPair makes an ECDSA P-256 key, encrypted with a password that may be empty.
func GenerateKeyPair(password []byte) (KeyPair, error) {
	keys, err := cosign.GenerateKeyPair(func(bool) ([]byte, error) { return password, nil })
	if err != nil {
		return KeyPair{}, fmt.Errorf("generate a key: %w", err)
	}
	return KeyPair{Private: keys.PrivateBytes, Public: keys.PublicBytes}, nil
}

// PublicKey is a key with which Flux can verify. It comes from
// [ParsePublicKey] or [Signer.Public].
type PublicKey struct {
	der      []byte
	verifier signature.Verifier
}

// ParsePublicKey reads one key in PEM form.
func ParsePublicKey(data []byte) (PublicKey, error) {
	block, err := decodePEM(data)
	if err != nil {
		return PublicKey{}, err
	}
	if strings.HasSuffix(block.Type, "PRIVATE KEY") {
		return PublicKey{}, fmt.Errorf("%w: this is a private key; verifying takes the public one (NAME.pub)", ErrInvalidKey)
	}
	if block.Type != publicKeyType {
		return PublicKey{}, fmt.Errorf("%w: found %q, not a public key", ErrInvalidKey, block.Type)
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return PublicKey{}, fmt.Errorf("%w: the public key is damaged: %w", ErrInvalidKey, err)
	}
	return newPublicKey(key)
}

func newPublicKey(key crypto.PublicKey) (PublicKey, error) {
	if !fluxVerifies(key) {
		return PublicKey{}, fmt.Errorf("%w: Flux verifies with SHA-256, which takes ECDSA P-256 or RSA of at least %d bits; make a key with `bundle keygen`", ErrInvalidKey, minRSABits)
	}
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return PublicKey{}, fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	verifier, err := signature.LoadVerifier(key, crypto.SHA256)
	if err != nil {
		return PublicKey{}, fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	return PublicKey{der: der, verifier: verifier}, nil
}

// fluxVerifies reports whether source-controller, which always hashes with SHA-256, can use the key.
func fluxVerifies(key crypto.PublicKey) bool {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return key.Curve == elliptic.P256()
	case *rsa.PublicKey:
		return key.N.BitLen() >= minRSABits
	default:
		return false
	}
}

// PEM returns the key as cosign writes it, whatever the encoding of the file it came from.
func (k PublicKey) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: publicKeyType, Bytes: k.der})
}

// Fingerprint is "sha256:" and the hash of the key's DER encoding.
func (k PublicKey) Fingerprint() string { return digest.FromBytes(k.der).String() }

// decodePEM reads the one PEM block of a key file. The file may start with a byte
// order mark and be in UTF-16, as Windows tools write it.
func decodePEM(data []byte) (*pem.Block, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	block, rest := pem.Decode(bytes.TrimSpace(text))
	if block == nil {
		return nil, fmt.Errorf("%w: no whole PEM block (-----BEGIN to -----END) found", ErrInvalidKey)
	}
	if extra, _ := pem.Decode(rest); extra != nil {
		return nil, fmt.Errorf("%w: found several keys; give each in a file of its own", ErrInvalidKey)
	}
	return block, nil
}
