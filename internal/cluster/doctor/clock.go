package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// maxSkew is how far two clocks may differ. Tokens and new certificates allow for a few minutes.
	maxSkew = 5 * time.Minute
	// expiryNotice leaves a site the time to get a new certificate.
	expiryNotice = 30 * 24 * time.Hour

	setTheClock = "Set the clock that is wrong, as with `sudo date -u -s 'YYYY-MM-DD HH:MM'` and the true time in UTC. " +
		"If it is wrong again after each start, replace that machine's clock battery, or give the site a time server."
)

// greeting is what a server shows to anyone: its clock and its certificate.
type greeting struct {
	// skew is how far the server's clock is ahead. hasClock is false if it told no time.
	skew     time.Duration
	hasClock bool
	// certificate is nil without TLS.
	certificate *x509.Certificate
	err         error
}

// greet asks a host once. It verifies no certificate, since one that is refused is what it
// is to explain. So it sends no login, follows no redirect, and reads nothing of the body.
func (e *examination) greet(ctx context.Context, host string) greeting {
	g, _ := e.greetings.Get(host, func() (greeting, error) {
		ctx, cancel := context.WithTimeout(ctx, answerLimit)
		defer cancel()
		g := greetAt(ctx, "https://"+host)
		if _, speaksNoTLS := errors.AsType[tls.RecordHeaderError](g.err); speaksNoTLS {
			g = greetAt(ctx, "http://"+host)
		}
		return g, nil
	})
	return g
}

func greetAt(ctx context.Context, url string) greeting {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/v2/", nil)
	if err != nil {
		return greeting{err: err}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return greeting{err: err}
	}
	defer response.Body.Close()
	var g greeting
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		g.skew, g.hasClock = time.Until(date), true
	}
	if response.TLS != nil {
		g.certificate = response.TLS.PeerCertificates[0]
	}
	return g
}

// checkClock compares a clock that is ahead by skew with this machine's. whose is such as "the node a".
func (e *examination) checkClock(whose string, skew time.Duration) (agrees bool) {
	if skew.Abs() <= maxSkew {
		return true
	}
	now := time.Now()
	e.add(Finding{
		Problem: Clock,
		Cause:   "The site's clocks disagree, so certificates and logins can look expired or not yet valid.",
		Cure:    setTheClock,
	}, "this machine says "+spellTime(now),
		fmt.Sprintf("%s is %s", whose, humanize.RelTime(now.Add(skew), now, "behind", "ahead")))
	return false
}

// checkGreeting checks a server's clock, and warns of a certificate that is near its end.
func (e *examination) checkGreeting(whose string, g greeting) {
	if g.hasClock && e.checkClock(whose, g.skew) {
		e.passf("the clock of %s agrees with this machine's", whose)
	}
	if g.certificate == nil {
		return
	}
	left := time.Until(g.certificate.NotAfter)
	// A certificate that is issued for days is renewed by some program, shortly before its end.
	notice := min(expiryNotice, g.certificate.NotAfter.Sub(g.certificate.NotBefore)/4)
	if left > 0 && left < notice {
		e.warnf("the certificate of %s expires on %s: renew it before then", whose, spellTime(g.certificate.NotAfter))
	}
}

func spellTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// certificateCures say how to mend each fault of one server's certificate.
type certificateCures struct{ renew, rename, trust string }

// certificateFinding explains an error if it is a refused certificate.
func certificateFinding(whose string, err error, cures certificateCures) (f Finding, isCertificate bool) {
	refusal, isCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	if !isCertificate {
		return f, false
	}
	certificate := refusal.UnverifiedCertificates[0]
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		certificate = invalid.Cert // it may be the authority's
	}
	_, isMisnamed := errors.AsType[x509.HostnameError](err)
	f = Finding{Problem: Certificate, Details: []string{refusal.Err.Error()}}
	switch now := time.Now(); {
	case now.Before(certificate.NotBefore):
		f.Problem = Clock
		f.Cause = fmt.Sprintf("The certificate of %s is not valid before %s, and this machine's clock says %s.", whose, spellTime(certificate.NotBefore), spellTime(now))
		f.Cure = setTheClock + " If the clock is right, the certificate was made under a wrong one. " + cures.renew
	case now.After(certificate.NotAfter):
		f.Cause = fmt.Sprintf("The certificate of %s expired on %s.", whose, spellTime(certificate.NotAfter))
		f.Cure = cures.renew
	case isMisnamed:
		names := certificate.DNSNames
		for _, address := range certificate.IPAddresses {
			names = append(names, address.String())
		}
		f.Cause = fmt.Sprintf("The certificate of %s is for another name: %s.", whose, strings.Join(names, ", "))
		f.Cure = cures.rename
	default:
		f.Cause = fmt.Sprintf("The certificate of %s is from a certificate authority (CA) that is not trusted here: %q.", whose, certificate.Issuer)
		f.Cure = cures.trust
	}
	return f, true
}
