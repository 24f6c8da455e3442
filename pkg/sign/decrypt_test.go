package sign

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/secure-systems-lab/go-securesystemslib/encrypted"
	"github.com/sigstore/cosign/v2/pkg/cosign"
)

// encryptedKey makes a key as cosign stores it, with the password "right".
func encryptedKey(t *testing.T, strength encrypted.KDFParameterStrength) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	sealed, err := encrypted.EncryptWithCustomKDFParameters(der, []byte("right"), strength)
	if err != nil {
		t.Fatal(err)
	}
	return string(sealed)
}

func load(sealed, password string) error {
	_, err := LoadSigner(pem.EncodeToMemory(&pem.Block{Type: cosign.SigstorePrivateKeyPemType, Bytes: []byte(sealed)}), []byte(password))
	return err
}

func TestKeysOfEveryStrengthLoadAndGiveTheirMemoryBack(t *testing.T) {
	for _, strength := range []encrypted.KDFParameterStrength{encrypted.Legacy, encrypted.Standard, encrypted.OWASP} {
		if err := load(encryptedKey(t, strength), "right"); err != nil {
			t.Errorf("strength %d: %v", strength, err)
		}
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		if held := (stats.HeapSys - stats.HeapReleased) >> 20; held >= 32 {
			t.Errorf("strength %d: the heap still holds %d MiB", strength, held)
		}
	}
}

func TestAKeyWithOtherParametersIsRefused(t *testing.T) {
	sealed := encryptedKey(t, encrypted.Legacy)
	if err := load(sealed, "wrong"); !errors.Is(err, ErrInvalidKey) {
		t.Errorf("a wrong password gave %v", err)
	}
	for old, bad := range map[string]string{`"N":32768`: `"N":1073741824`, `"r":8`: `"r":9`, `"nonce":"`: `"nonce":"AAAA`} {
		if err := load(strings.Replace(sealed, old, bad, 1), "right"); !errors.Is(err, ErrInvalidKey) {
			t.Errorf("%s gave %v", bad, err)
		}
	}
}
