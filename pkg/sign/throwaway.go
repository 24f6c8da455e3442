package sign

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
)

// NewThrowawaySigner signs with a new key that is stored nowhere. Its signatures are as
// large as those of a key from [GenerateKeyPair], and so serve to measure a release.
func NewThrowawaySigner() (*Signer, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	public, err := newPublicKey(private.Public())
	return &Signer{key: deterministicSigner{private}, public: public}, err
}
