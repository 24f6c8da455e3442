package sign_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"
	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin/handler"

	"github.com/bundle/bundle/pkg/sign"
)

const pluginName = "sigstore-kms-file"

// TestMain lets the test program serve as a plugin, whose keys are files.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != pluginName {
		os.Exit(m.Run())
	}
	if err := servePlugin(); err != nil {
		_ = handler.WriteErrorResponse(os.Stdout, err)
		os.Exit(1)
	}
}

type fileKey struct {
	kms.SignerVerifier
	own signature.Signer
}

func (k fileKey) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return k.own.PublicKey()
}

func (k fileKey) SignMessage(message io.Reader, _ ...signature.SignOption) ([]byte, error) {
	return k.own.SignMessage(message)
}

func servePlugin() error {
	args, err := handler.GetPluginArgs(os.Args)
	if err != nil {
		return err
	}
	file, otherHash := strings.CutSuffix(args.InitOptions.KeyResourceID, "?sha512")
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	key, err := x509.ParsePKCS8PrivateKey(data)
	if err != nil {
		return err
	}
	hash := crypto.SHA256
	if otherHash {
		hash = crypto.SHA512
	}
	signer, err := signature.LoadSigner(key, hash)
	if err == nil {
		_, err = handler.Dispatch(os.Stdout, os.Stdin, args, fileKey{own: signer})
	}
	return err
}

func TestAKeyBehindAPlugin(t *testing.T) {
	dir := t.TempDir()
	self, err := os.Executable()
	if err := errors.Join(err, os.Symlink(self, filepath.Join(dir, pluginName))); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	keyOn := func(curve elliptic.Curve) string {
		key, err := ecdsa.GenerateKey(curve, rand.Reader)
		der, derErr := x509.MarshalPKCS8PrivateKey(key)
		file := filepath.Join(dir, curve.Params().Name)
		if err := errors.Join(err, derErr, os.WriteFile(file, der, 0o600)); err != nil {
			t.Fatal(err)
		}
		return "file://" + file
	}
	good, subject := keyOn(elliptic.P256()), digest.FromString("a release")

	for key, want := range map[string]string{
		good:                   "",
		good + "?sha512":       "Flux could not verify",
		keyOn(elliptic.P384()): "Flux verifies with SHA-256",
		"vault://shop":         "needs the plugin sigstore-kms-vault on the PATH",
	} {
		var bundle []byte
		signer, err := sign.KMSSigner(t.Context(), key)
		if err == nil {
			bundle, err = signer.SignBundle(subject)
		}
		switch {
		case want == "" && err == nil:
			tagged, err := signer.SignTag(subject)
			keys := sign.PublicKeys{signer.Public()}
			if err := errors.Join(err, keys.VerifyTag(t.Context(), subject, tagged), keys.VerifyBundle(t.Context(), subject, bundle)); err != nil {
				t.Error(err)
			}
		case want == "" || !errors.Is(err, sign.ErrInvalidKey) || !strings.Contains(err.Error(), want):
			t.Errorf("%s gave %v, want %q", key, err, want)
		}
	}
}
