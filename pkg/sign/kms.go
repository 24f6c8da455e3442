package sign

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"
	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin"
	"github.com/sigstore/sigstore/pkg/signature/options"
)

// InKMS reports whether a key's name is of the form SCHEME://ID, and so is for [KMSSigner].
func InKMS(name string) bool {
	return strings.Contains(name, "://") && !strings.HasPrefix(name, "env://")
}

// KMSSigner signs with a key in a KMS or in hardware, named as SCHEME://ID, until ctx ends.
// A program gets the schemes awskms, gcpkms, azurekms and hashivault by importing their packages
// under github.com/sigstore/sigstore/pkg/signature/kms. For any other scheme, the signer
// runs the plugin sigstore-kms-SCHEME from the PATH.
//
// It reads the public key and signs nothing yet, so [Signer.Public] needs no right to sign.
func KMSSigner(ctx context.Context, key string) (*Signer, error) {
	remote, err := kms.Get(ctx, key, crypto.SHA256)
	if _, ok := errors.AsType[*kms.ProviderNotFoundError](err); ok {
		scheme, _, _ := strings.Cut(key, "://")
		return nil, fmt.Errorf("%w: a %s:// key needs the plugin %s%[2]s on the PATH", ErrInvalidKey, scheme, cliplugin.PluginBinaryPrefix)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrInvalidKey, key, err)
	}
	remoteKey, err := remote.PublicKey(options.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("read the key %s: %w", key, err)
	}
	public, err := newPublicKey(remoteKey)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return &Signer{key: verifyingSigner{remote: remote, remoteKey: remoteKey, public: public, until: options.WithContext(ctx)}, public: public}, nil
}

// verifyingSigner signs with a KMS, and verifies each signature as Flux will.
// Otherwise a key that is set to another hash or padding would only fail at the site.
type verifyingSigner struct {
	remote    signature.Signer
	remoteKey crypto.PublicKey
	public    PublicKey
	// until ends a request with the context of [KMSSigner].
	until signature.SignOption
}

func (v verifyingSigner) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return v.remoteKey, nil
}

func (v verifyingSigner) SignMessage(message io.Reader, opts ...signature.SignOption) ([]byte, error) {
	data, err := io.ReadAll(message)
	if err != nil {
		return nil, err
	}
	signed, err := v.remote.SignMessage(bytes.NewReader(data), append(opts, v.until)...)
	if err != nil {
		return nil, err
	}
	if v.public.verifier.VerifySignature(bytes.NewReader(signed), bytes.NewReader(data)) != nil {
		return nil, fmt.Errorf("%w: Flux could not verify what the KMS signs; set the key to ECDSA P-256, or RSA PKCS #1 v1.5, with SHA-256", ErrInvalidKey)
	}
	return signed, nil
}
