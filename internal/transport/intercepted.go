package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

var (
	// ErrSignIn marks a request that was redirected to a page for people.
	ErrSignIn = errors.New("redirects to a sign-in page")
	// ErrBlocked marks a host that a proxy does not allow, which says nothing about what the host has.
	ErrBlocked = errors.New("blocked by a proxy")
	// ErrSetup marks a failure that lies in this machine's certificates or in its
	// login for a proxy, and so says nothing about the server.
	ErrSetup = errors.New("this machine is not set up for the server")
)

// setupError is an [ErrSetup] that prints as its cause.
type setupError struct{ error }

func (e setupError) Unwrap() []error { return []error{e.error, ErrSetup} }

// blockedError is an [ErrBlocked] that prints as its cause.
type blockedError struct{ error }

func (e blockedError) Unwrap() []error { return []error{e.error, ErrBlocked} }

// checkIntercepted fails if a proxy or a sign-in page has answered in the server's place.
func checkIntercepted(req *http.Request, resp *http.Response) error {
	deniedBySquid := resp.StatusCode == http.StatusForbidden && resp.Header.Get("X-Squid-Error") != ""
	if resp.StatusCode == http.StatusProxyAuthRequired || deniedBySquid {
		proxy, _ := http.ProxyFromEnvironment(req)
		return proxyRefusal(proxy, req.URL.Host, resp.StatusCode)
	}
	if isSignInPage(req, resp) {
		// The query is left out, since it may hold a token.
		return fmt.Errorf("it %w, %s://%s%s, which only a browser can use; ask its administrator to let programs pass with a password or a token",
			ErrSignIn, req.URL.Scheme, req.URL.Host, req.URL.EscapedPath())
	}
	return nil
}

// isSignInPage recognises a redirect that ends at a web page. Storage may serve a file as
// HTML too, but it keeps the file's name or digest in the path.
func isSignInPage(req *http.Request, resp *http.Response) bool {
	isPage := strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/html")
	isShown := resp.StatusCode < http.StatusMultipleChoices || refusalStatus(resp, nil) != 0
	if req.Response == nil || !isPage || !isShown {
		return false
	}
	asked := pathWords(beforeRedirects(req).URL)
	return len(asked) > 0 && !slices.Contains(pathWords(req.URL), asked[len(asked)-1])
}

func pathWords(address *url.URL) []string {
	return strings.FieldsFunc(address.Path, func(r rune) bool { return r == '/' || r == ':' })
}

// beforeRedirects is the first request of the chain that has led to req.
func beforeRedirects(req *http.Request) *http.Request {
	for req.Response != nil && req.Response.Request != nil {
		req = req.Response.Request
	}
	return req
}

// checkTunnel is for [http.Transport.OnProxyConnectResponse]. Left to itself, net/http
// reports a proxy's refusal as a bare "Forbidden", which reads as the server's.
func checkTunnel(_ context.Context, proxy *url.URL, req *http.Request, resp *http.Response) error {
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	return proxyRefusal(proxy, req.Host, resp.StatusCode)
}

// proxyRefusal takes a nil proxy for one that no variable names.
func proxyRefusal(proxy *url.URL, host string, status int) error {
	who := "a proxy"
	if proxy != nil {
		who = "the proxy " + proxy.Host
	}
	refusal := fmt.Sprintf("%s refuses to connect to %s (%d %s)", who, host, status, http.StatusText(status))
	if status == http.StatusProxyAuthRequired {
		return setupError{fmt.Errorf("%s; put a login that it takes in HTTPS_PROXY and HTTP_PROXY, as http://USER:PASSWORD@PROXY", refusal)}
	}
	err := fmt.Errorf("%s; check the address, and have the proxy allow it, or list it in NO_PROXY", refusal)
	if status >= http.StatusInternalServerError { // the proxy has tried, and got no connection
		return err
	}
	return blockedError{err}
}

// explainFailure adds what only the single request knows: that it followed a
// redirect, or that its server wanted a client certificate.
func explainFailure(req *http.Request, err error) error {
	if wantsClientCertificate(err) {
		err = setupError{fmt.Errorf("%w; put a client certificate that it takes in %s, as client.cert and client.key", err, certificateFolders(req.URL.Host)[0])}
	}
	if !strings.EqualFold(beforeRedirects(req).URL.Host, req.URL.Host) {
		return fmt.Errorf("it redirects to %s, which may be its storage or a sign-in page: %w", req.URL.Host, err)
	}
	return err
}

// wantsClientCertificate goes by the text of a TLS alert, since crypto/tls exports no type for one.
func wantsClientCertificate(err error) bool {
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate")
}
