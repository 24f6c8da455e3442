package evidence

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"helm.sh/helm/v4/pkg/provenance"
)

// Keyring holds the PGP keys that may sign a chart.
type Keyring struct{ signatory *provenance.Signatory }

// ReadKeyring reads a PGP keyring: one of gpg's binary forms, or text with any number
// of armoured blocks in it, such as the KEYS file of an Apache project.
func ReadKeyring(file string) (Keyring, error) {
	signatory, err := readKeyring(file)
	if err != nil {
		return Keyring{}, fmt.Errorf("read the keyring: %w; export one with `gpg --export`", err)
	}
	return Keyring{signatory}, nil
}

func readKeyring(file string) (*provenance.Signatory, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	blocks := armouredBlocks(string(data))
	if len(blocks) == 0 {
		return provenance.NewFromKeyring(file, "")
	}
	var keys openpgp.EntityList
	for i, block := range blocks {
		found, err := openpgp.ReadArmoredKeyRing(strings.NewReader(block))
		_, isOfUnknownKind := errors.AsType[pgperrors.UnsupportedError](err)
		if err != nil && !isOfUnknownKind {
			return nil, fmt.Errorf("block %d of %s: %w", i+1, file, err)
		}
		keys = append(keys, found...)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s has no key of a kind that is supported", file)
	}
	return &provenance.Signatory{KeyRing: withoutRevokedCopies(keys)}, nil
}

// withoutRevokedCopies drops the earlier copy of a key that was appended again with its revocation.
func withoutRevokedCopies(keys openpgp.EntityList) openpgp.EntityList {
	revoked := map[string]bool{}
	for _, key := range keys {
		if len(key.Revocations) > 0 {
			revoked[fingerprint(key)] = true
		}
	}
	return slices.DeleteFunc(keys, func(key *openpgp.Entity) bool { return revoked[fingerprint(key)] && len(key.Revocations) == 0 })
}

// A block may begin in the last line of the one before, if that file had no final line break.
var keyBlock = regexp.MustCompile(`(?s)-----BEGIN PGP (?:PUBLIC|PRIVATE) KEY BLOCK-----[ \t\r]*\n.*?(?:-----END PGP [A-Z ]+-----|$)`)

// armouredBlocks cuts the blocks of keys out of a text. The PGP library reads only a text's first.
func armouredBlocks(text string) []string {
	decoded, _, _ := transform.String(unicode.BOMOverride(transform.Nop), text) // what can't be decoded has no block
	return keyBlock.FindAllString(decoded, -1)
}
