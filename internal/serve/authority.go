package serve

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
)

const (
	caKeyFile = "ca.key"
	certFile  = "tls.crt"
	keyFile   = "tls.key"

	caName = "bundle serve CA"
	day    = 24 * time.Hour
	// Apple's systems refuse a certificate that lasts more than 825 days in all.
	certificateLifetime = 730 * day
	// clockSkew is how far a client's clock may be behind. A site with no network has no time server either.
	clockSkew = 30 * day
	// renewalTime is how long before its end a certificate is renewed, well before [expiryNotice].
	renewalTime = 90 * day
)

// The CA does not expire, since nobody would be there to give every node a new one.
// RFC 5280 sets this last second aside for that.
var (
	caStart = time.Unix(0, 0)
	caEnd   = time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)
)

// ensureCertificate leaves a certificate for all hosts that is not near its end. If it can't
// renew one that still works, it only warns.
func (in *initializer) ensureCertificate(logger *log.Logger) error {
	current, err := in.readCertificate(certFile)
	if err != nil {
		return err
	}
	ca, err := in.ensureCA(current)
	if err != nil {
		return err
	}
	works := in.works(current, ca)
	if works && time.Until(current.NotAfter) > renewalTime {
		return nil
	}
	err = in.issue(ca, current)
	if err != nil && works {
		logger.Printf("can't renew %s: %v", in.path(certFile), err)
		return nil
	}
	return err
}

// renewDaily keeps the certificate of a server that runs for years. The next connection gets the new one.
func (in *initializer) renewDaily(ctx context.Context, logger *log.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(expiryInterval):
		}
		if err := in.ensureCertificate(logger); err != nil {
			logger.Print(err)
		}
	}
}

// works reports whether a client that trusts ca accepts the certificate today, for every host. It may be nil.
func (in *initializer) works(certificate, ca *x509.Certificate) bool {
	if _, err := tls.LoadX509KeyPair(in.path(certFile), in.path(keyFile)); err != nil || certificate == nil {
		return false
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	return !slices.ContainsFunc(in.hosts, func(h host) bool {
		_, err := certificate.Verify(x509.VerifyOptions{Roots: roots, DNSName: h.name})
		return err != nil
	})
}

// ensureCA makes the CA if there is none. Its name comes from its key, so one that is made
// again from that key is as good as the copies that nodes have. current is the server's certificate, or nil.
func (in *initializer) ensureCA(current *x509.Certificate) (*x509.Certificate, error) {
	ca, err := in.readCertificate(CAFile)
	if err != nil {
		return nil, err
	}
	isSignedByCA := current != nil && ca != nil && current.CheckSignatureFrom(ca) == nil
	if current != nil && !isSignedByCA && !strings.HasPrefix(current.Issuer.CommonName, caName) {
		return nil, fmt.Errorf("%s was not made by --init, and is left as it is: move it away, or serve with --tls-cert and --tls-key", in.path(certFile))
	}
	if ca != nil {
		return ca, nil
	}
	key, err := in.ensureKey(caKeyFile)
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: caName + " " + digest.FromBytes(public).Encoded()[:12]},
		NotBefore: caStart, NotAfter: caEnd,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if err := in.writeCertificate(CAFile, template, template, key.Public(), key); err != nil {
		return nil, err
	}
	return in.readCertificate(CAFile)
}

// issue keeps the server's key, so that only one file changes and the pair always matches.
// It also keeps the names of the current certificate, which may be nil.
func (in *initializer) issue(ca, current *x509.Certificate) error {
	caKey, err := in.readKey(caKeyFile)
	if err != nil {
		return err
	}
	if caKey == nil {
		return fmt.Errorf("%s is missing, and a new certificate needs it: put it back, or delete %s for a new CA, which every node must then be given", in.path(caKeyFile), CAFile)
	}
	key, err := in.ensureKey(keyFile)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "bundle serve"},
		NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().Add(certificateLifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if current != nil {
		template.DNSNames, template.IPAddresses = current.DNSNames, current.IPAddresses
	}
	for _, h := range in.hosts {
		if template.VerifyHostname(h.name) == nil {
			continue
		}
		if ip := net.ParseIP(h.name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, h.name)
		}
	}
	return in.writeCertificate(certFile, template, ca, key.Public(), caKey)
}

func (in *initializer) writeCertificate(name string, template, issuer *x509.Certificate, key crypto.PublicKey, issuerKey crypto.Signer) error {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key, issuerKey)
	if err != nil {
		return fmt.Errorf("sign %s with %s: %w", in.path(name), caKeyFile, err)
	}
	return in.update(name, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), publicMode)
}

func (in *initializer) ensureKey(name string) (crypto.Signer, error) {
	if key, err := in.readKey(name); key != nil || err != nil {
		return key, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, in.update(name, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), privateMode)
}

// readKey and readCertificate give nil for a file that is missing.
func (in *initializer) readKey(name string) (crypto.Signer, error) {
	der, err := in.readPEM(name)
	if der == nil {
		return nil, err
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(der)
	key, isKey := parsed.(crypto.Signer)
	if !isKey {
		return nil, in.damaged(name)
	}
	return key, nil
}

func (in *initializer) readCertificate(name string) (*x509.Certificate, error) {
	der, err := in.readPEM(name)
	if der == nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, in.damaged(name)
	}
	return certificate, nil
}

func (in *initializer) readPEM(name string) ([]byte, error) {
	data, err := in.read(name)
	if data == nil || err != nil {
		return nil, err
	}
	block, _ := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff")))
	if block == nil {
		return nil, in.damaged(name)
	}
	return block.Bytes, nil
}

func (in *initializer) damaged(name string) error {
	return fmt.Errorf("%s is damaged, or was not made by --init: restore it, or move it away to have a new one made", in.path(name))
}
