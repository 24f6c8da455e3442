package serve

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// issue makes a self-signed certificate that ends after so many days.
func issue(days int) (certPEM, keyPEM []byte, certificate *x509.Certificate) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(0, 0, days)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	certPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	keyPEM = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
	return certPEM, keyPEM, must(x509.ParseCertificate(der))
}

func TestACertificateNearItsEndIsNamedAndRenewedWithNoRestart(t *testing.T) {
	folder, logged := t.TempDir(), &logBuffer{}
	opts := Options{TLSCert: filepath.Join(folder, "tls.crt"), TLSKey: filepath.Join(folder, "tls.key"), ErrorLog: logged.logger()}
	oldCert, oldKey, old := issue(10)
	newCert, newKey, renewed := issue(365)
	must(0, os.WriteFile(opts.TLSCert, oldCert, 0o600))
	must(0, os.WriteFile(opts.TLSKey, oldKey, 0o600))
	host, _ := start(t, t.TempDir(), opts)
	wantServed := func(want *x509.Certificate, when string) {
		t.Helper()
		roots := x509.NewCertPool()
		roots.AddCert(want)
		conn, err := tls.Dial("tcp", host, &tls.Config{RootCAs: roots, ServerName: "localhost"})
		if err != nil {
			t.Fatalf("%s: %v", when, err)
		}
		_ = conn.Close()
	}
	eventually(t, "the end was named", func() bool {
		return strings.Contains(logged.String(), "tls.crt expires on "+old.NotAfter.UTC().Format(time.DateOnly))
	})

	// A client that leaves before its handshake is not worth a warning.
	_ = must(net.Dial("tcp", host)).Close()

	must(0, os.WriteFile(opts.TLSCert, newCert, 0o600))
	wantServed(old, "with only the certificate renewed")
	wantServed(old, "a second time")
	must(0, os.WriteFile(opts.TLSKey, newKey, 0o600))
	wantServed(renewed, "with both files renewed")
	if text := logged.String(); strings.Count(text, "\n") != 2 || !strings.Contains(text, "previous certificate stays") {
		t.Errorf("want one warning of each kind, got:\n%s", text)
	}
}
