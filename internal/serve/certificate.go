package serve

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"
	"time"
)

const (
	// expiryNotice is how long before a certificate's end the daily warning starts.
	expiryNotice   = 30 * 24 * time.Hour
	expiryInterval = 24 * time.Hour
)

// certificate is the server's TLS certificate. It follows its two files, so
// that a renewed one is used with no restart.
type certificate struct {
	certFile, keyFile string
	log               *log.Logger

	mu      sync.Mutex
	current *tls.Certificate
	// certPEM and keyPEM are the files as they were last read, valid or not.
	certPEM, keyPEM []byte
}

// loadCertificate returns nil if neither file is named.
func loadCertificate(certFile, keyFile string, logger *log.Logger) (*certificate, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	c := &certificate{certFile: certFile, keyFile: keyFile, log: logger}
	if _, err := c.reload(); err != nil {
		return nil, err
	}
	return c, nil
}

// reload reads the files, and parses them if they have changed. That costs far
// less than a handshake. It reports the same bad content only once.
func (c *certificate) reload() (renewed bool, err error) {
	certPEM, certErr := os.ReadFile(c.certFile)
	keyPEM, keyErr := os.ReadFile(c.keyFile)
	unchanged := bytes.Equal(certPEM, c.certPEM) && bytes.Equal(keyPEM, c.keyPEM)
	if unchanged && c.current != nil {
		return false, nil
	}
	c.certPEM = certPEM
	c.keyPEM = keyPEM
	if err := errors.Join(certErr, keyErr); err != nil {
		return false, fmt.Errorf("load the certificate: %w", err)
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return false, fmt.Errorf("load %s and %s: %w", c.certFile, c.keyFile, err)
	}
	c.current = &pair
	return true, nil
}

// latest returns the newest certificate that could be loaded. While one file
// has been renewed and the other has not, that is the old one.
func (c *certificate) latest() (current *tls.Certificate, renewed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	renewed, err := c.reload()
	if err != nil {
		c.log.Printf("%v; the previous certificate stays in use until both files are valid", err)
	}
	return c.current, renewed
}

func (c *certificate) forHandshake(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	current, renewed := c.latest()
	if renewed {
		c.warnOfExpiry(current)
	}
	return current, nil
}

// watchExpiry checks the certificate now, and then once a day.
func (c *certificate) watchExpiry(ctx context.Context) {
	for {
		current, _ := c.latest()
		c.warnOfExpiry(current)
		select {
		case <-ctx.Done():
			return
		case <-time.After(expiryInterval):
		}
	}
}

func (c *certificate) warnOfExpiry(chain *tls.Certificate) {
	end := endOfChain(chain)
	left := time.Until(end)
	if left > expiryNotice {
		return
	}
	state := "expires"
	if left <= 0 {
		state = "expired"
	}
	c.log.Printf("the certificate in %s %s on %s, and clients refuse it from then on; write a renewed one to that file, and it is used with no restart",
		c.certFile, state, end.UTC().Format("2006-01-02 15:04 MST"))
}

// endOfChain is when the first certificate of a chain expires, which may be an intermediate one.
func endOfChain(chain *tls.Certificate) time.Time {
	var end time.Time
	for _, der := range chain.Certificate {
		parsed, err := x509.ParseCertificate(der)
		if err != nil {
			continue
		}
		if end.IsZero() || parsed.NotAfter.Before(end) {
			end = parsed.NotAfter
		}
	}
	return end
}
