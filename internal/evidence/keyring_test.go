package evidence

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"golang.org/x/text/encoding/unicode"
	"helm.sh/helm/v4/pkg/provenance"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func newPGPKey() *openpgp.Entity {
	return must(openpgp.NewEntity("Shop", "", "shop@example.test", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))
}

func export(t *testing.T, key *openpgp.Entity) (binary, armoured string) {
	var raw, text bytes.Buffer
	block := must(armor.Encode(&text, openpgp.PublicKeyType, nil))
	if err := errors.Join(key.Serialize(&raw), key.Serialize(block), block.Close()); err != nil {
		t.Fatal(err)
	}
	return raw.String(), text.String()
}

func TestKeyringsAsVendorsPublishThem(t *testing.T) {
	signer, archive := newPGPKey(), []byte("a chart")
	signed := must((&provenance.Signatory{Entity: signer}).ClearSign(archive, "app-1.0.0.tgz", []byte("name: app\n")))
	binary, current := export(t, signer)
	_, retired := export(t, newPGPKey())
	if err := signer.RevokeKey(packet.KeyCompromised, "", nil); err != nil {
		t.Fatal(err)
	}
	_, revoked := export(t, signer)
	withText := "Import these with gpg.\n\npub ed25519\n" + retired + "\n\npub ed25519\n" + current + "\nThe end.\n"

	for name, tt := range map[string]struct{ keyring, want string }{
		"binary":                   {binary, ""},
		"blocks with no gap":       {retired + current, ""},
		"text around them":         {withText, ""},
		"CRLF and a BOM":           {"\ufeff" + strings.ReplaceAll(withText, "\n", "\r\n"), ""},
		"UTF-16":                   {must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(withText)), ""},
		"another's key":            {retired, "does not hold"},
		"revoked in a later block": {current + "\n" + revoked, "does not hold"},
		"a block that is cut":      {retired + "\n" + current[:100], "block 2 of"},
		"no key":                   {"some text", "read the keyring"},
	} {
		file := filepath.Join(t.TempDir(), "KEYS")
		if err := os.WriteFile(file, []byte(tt.keyring), 0o600); err != nil {
			t.Fatal(err)
		}
		keyring, err := ReadKeyring(file)
		if err == nil {
			_, err = keyring.VerifyProvenance([]byte(signed), archive, "app", "1.0.0")
		}
		if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %v, want %q", name, err, tt.want)
		}
	}
}

func TestEveryBlockOfAGitKeyringCounts(t *testing.T) {
	signer := newPGPKey()
	var signature bytes.Buffer
	if err := openpgp.ArmoredDetachSign(&signature, signer, strings.NewReader("a commit"), nil); err != nil {
		t.Fatal(err)
	}
	_, retired := export(t, newPGPKey())
	_, current := export(t, signer)
	got, err := VerifyGit([]string{retired + "\n" + current}, signature.String(), func(keyring string) (*openpgp.Entity, error) {
		keys := must(openpgp.ReadArmoredKeyRing(strings.NewReader(keyring)))
		return openpgp.CheckArmoredDetachedSignature(keys, strings.NewReader("a commit"), bytes.NewReader(signature.Bytes()), nil)
	})
	if got != fingerprint(signer) {
		t.Errorf("got %q, %v", got, err)
	}
}
