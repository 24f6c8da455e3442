package evidence

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
)

// VerifyProvenance checks a chart's archive as `helm verify` does.
func (k Keyring) VerifyProvenance(signed, archive []byte, name, version string) (signer string, err error) {
	verified, err := k.signatory.Verify(archive, signed, name+"-"+version+".tgz")
	if err != nil {
		return "", unverifiedf("its provenance does not hold: %v", err)
	}
	return fingerprint(verified.SignedBy), nil
}

// VerifyGit checks the PGP signature of a commit or a tag against each keyring in
// turn. For verify, pass the Verify method of go-git's commit or tag.
func VerifyGit(keyrings []string, signature string, verify func(armoredKeyring string) (*openpgp.Entity, error)) (signer string, err error) {
	switch {
	case signature == "":
		return "", unverifiedf("it is not signed")
	case strings.HasPrefix(signature, "-----BEGIN SSH"):
		return "", errors.New("its signature can't be checked: it was made with an SSH key, and only PGP signatures are checked")
	}
	var blocks []string
	for _, keyring := range keyrings {
		blocks = append(blocks, armouredBlocks(keyring)...)
	}
	for _, block := range blocks {
		if entity, err := verify(block); err == nil {
			return fingerprint(entity), nil
		}
	}
	return "", unverifiedf("it is signed, but by none of the PGP keys in the Secret")
}

func fingerprint(entity *openpgp.Entity) string {
	return fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint)
}
