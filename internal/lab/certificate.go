package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// Certificate is for a server on loopback, or a client. One private CA signs all
// those of a test process, so one CA file trusts all its servers.
type Certificate struct {
	CAFile, CertFile, KeyFile string
	CAPEM                     []byte
}

// NewCertificate issues a certificate for 127.0.0.1, ::1, localhost and any
// further addresses.
func NewCertificate(t testing.TB, addresses ...net.IP) Certificate {
	t.Helper()
	ca, err := authority()
	check(t, err)
	server, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "lab server"},
		DNSNames:    []string{"localhost"},
		IPAddresses: append([]net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}, addresses...),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca)
	check(t, err)
	key, err := x509.MarshalECPrivateKey(server.key)
	check(t, err)

	caPEM := encodePEM("CERTIFICATE", ca.cert.Raw)
	// The CA has a folder to itself because skopeo trusts a folder, not a file.
	dir := WriteFiles(t, map[string]string{
		"ca/ca.crt": caPEM,
		"tls.crt":   encodePEM("CERTIFICATE", server.cert.Raw),
		"tls.key":   encodePEM("EC PRIVATE KEY", key),
	})
	return Certificate{
		CAFile:   filepath.Join(dir, "ca", "ca.crt"),
		CertFile: filepath.Join(dir, "tls.crt"),
		KeyFile:  filepath.Join(dir, "tls.key"),
		CAPEM:    []byte(caPEM),
	}
}

// Client returns an HTTP client that trusts only the CA, and uses no proxy.
func (c Certificate) Client() *http.Client {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(c.CAPEM)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}}}
}

type keyPair struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

var authority = sync.OnceValues(func() (*keyPair, error) {
	return issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "lab CA"},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}, nil)
})

// issue signs template with issuer, or with its own new key if issuer is nil.
func issue(template *x509.Certificate, issuer *keyPair) (*keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &keyPair{template, key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, &key.PublicKey, issuer.key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return &keyPair{cert, key}, err
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
