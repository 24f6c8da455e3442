package sign

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin"
)

// PluginSigner signs with a key in a KMS or in hardware, named as SCHEME://ID.
// It runs the program sigstore-kms-SCHEME from the PATH, which speaks sigstore's
// plugin protocol. The signer runs it for each signature, until ctx ends.
func PluginSigner(ctx context.Context, key string) (*Signer, error) {
	plugin, err := cliplugin.LoadSignerVerifier(ctx, key, crypto.SHA256)
	if errors.Is(err, exec.ErrNotFound) {
		scheme, _, _ := strings.Cut(key, "://")
		return nil, fmt.Errorf("%w: a %s:// key needs the plugin %s%[2]s on the PATH", ErrInvalidKey, scheme, cliplugin.PluginBinaryPrefix)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	pluginKey, err := plugin.PublicKey()
	if err != nil {
		return nil, fmt.Errorf("ask the plugin for the public key: %w", err)
	}
	public, err := newPublicKey(pluginKey)
	if err != nil {
		return nil, err
	}
	return &Signer{key: verifyingSigner{plugin: plugin, pluginKey: pluginKey, public: public}, public: public}, nil
}

// verifyingSigner signs with a plugin, and verifies each signature as Flux will.
// Otherwise a key that is set to another hash or padding would only fail at the site.
type verifyingSigner struct {
	plugin    signature.Signer
	pluginKey crypto.PublicKey
	public    PublicKey
}

func (v verifyingSigner) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return v.pluginKey, nil
}

func (v verifyingSigner) SignMessage(message io.Reader, opts ...signature.SignOption) ([]byte, error) {
	data, err := io.ReadAll(message)
	if err != nil {
		return nil, err
	}
	signed, err := v.plugin.SignMessage(bytes.NewReader(data), opts...)
	if err != nil {
		return nil, err
	}
	if v.public.verifier.VerifySignature(bytes.NewReader(signed), bytes.NewReader(data)) != nil {
		return nil, fmt.Errorf("%w: Flux could not verify what the plugin signs; set the key to ECDSA P-256, or RSA PKCS #1 v1.5, with SHA-256", ErrInvalidKey)
	}
	return signed, nil
}
