// Package transport sends HTTP requests to registries over links that may be
// slow or unreliable. It finds logins and fetches tokens, chooses between TLS
// and plain HTTP, repeats requests that fail for a passing reason, drops
// connections that stall, and holds transfers to a rate limit. It knows
// nothing of manifests or blobs: package oci builds those requests.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
)

// Options say how to reach registries. The zero value works.
type Options struct {
	// CA holds PEM certificates to trust besides the system's.
	CA []byte
	// PlainHTTP allows plain HTTP to every registry that speaks no TLS. On
	// loopback it is always allowed.
	PlainHTTP bool
	// Username and Password are sent only to LoginHost. Every other registry
	// gets the login that Docker, Podman or Helm has stored for it.
	Username, Password string
	// LoginHost is a registry's host, with its port if it has one.
	LoginHost string
	// OtherLogin, if set, is asked about a registry for which no login is stored, or that refuses those.
	OtherLogin LoginFunc
	// RateLimit caps the bytes a second in each direction, over all connections.
	RateLimit int64
	// StallTimeout is how long a connection may move nothing before it is
	// dropped. The default is a minute.
	StallTimeout time.Duration
}

// LoginFunc finds the login for a registry's host. It returns empty strings if it has none.
type LoginFunc func(ctx context.Context, host string) (username, password string)

// Client sends requests to registries. It is safe for concurrent use.
type Client struct {
	anonymous     *http.Client
	authenticated *logins
	pools         *pools

	plainHTTPEverywhere bool
	plainHTTPHosts      sync.Map // the hosts given to AllowPlainHTTP
	schemes             sync.Map // host → the scheme in which it has answered
	scopes              challengeScopes
}

// New makes a client. Proxies come from the environment.
func New(opts Options) (*Client, error) {
	hasLogin := opts.Username != "" || opts.Password != ""
	if hasLogin && opts.LoginHost == "" {
		return nil, errors.New("a user name and password were given without the registry that they are for; name it with --login-host")
	}
	stallTimeout := cmp.Or(opts.StallTimeout, time.Minute)
	pool, err := newConnectionPool(opts.CA, stallTimeout)
	if err != nil {
		return nil, err
	}
	// From the inside out: connections, stall detection, the rate limit, retries.
	connections := &pools{base: pool}
	var next http.RoundTripper = &stallDetector{next: connections, timeout: stallTimeout}
	if opts.RateLimit > 0 {
		next = newRateLimiter(next, opts.RateLimit)
	}
	anonymous := &http.Client{Transport: &retrier{next: next}}
	return &Client{
		anonymous:           anonymous,
		plainHTTPEverywhere: opts.PlainHTTP,
		pools:               connections,
		authenticated: newLogins(opts, auth.Client{
			Client:   anonymous,
			Header:   http.Header{"User-Agent": {"bundle"}},
			ClientID: "bundle",
		}),
	}, nil
}

// HTTP is a client with the same CA, proxies and retries that sends no login.
func (c *Client) HTTP() *http.Client { return c.anonymous }

// AnsweredPlain reports whether a registry has answered this client without TLS.
func (c *Client) AnsweredPlain(host string) bool {
	scheme, _ := c.schemes.Load(host)
	return scheme == "http"
}

// AllowPlainHTTP does for one registry what [Options.PlainHTTP] does for all.
func (c *Client) AllowPlainHTTP(host string) {
	c.plainHTTPHosts.Store(DialHost(strings.ToLower(host)), true)
}

// HasGivenLogin reports whether a host gets [Options.Username], and so no stored login.
func (c *Client) HasGivenLogin(host string) bool { return c.authenticated.isGiven(host) }

const dockerHub = "registry-1.docker.io"

// DialHost is the host that serves a registry. It differs from the registry's
// name only for Docker Hub.
func DialHost(registry string) string {
	if registry == "docker.io" || registry == "index.docker.io" {
		return dockerHub
	}
	return registry
}

// DoAnonymously sends a request without a login. Its errors read as those of [Client.Do].
func (c *Client) DoAnonymously(req *http.Request) (*http.Response, error) {
	resp, err := c.anonymous.Do(req)
	if err != nil {
		return nil, explain(req.URL.Host, err)
	}
	return resp, nil
}

// Do sends a request with the login for its host. If the URL has no scheme, Do
// tries TLS first. It falls back to plain HTTP only where that is allowed and
// the host speaks nothing else.
func (c *Client) Do(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "" {
		return c.send(req, req.URL.Scheme)
	}
	if scheme, known := c.schemes.Load(req.URL.Host); known {
		return c.send(req, fmt.Sprint(scheme))
	}
	scheme := "https"
	resp, err := c.send(req, scheme)
	// Without a port in the address, a plain registry listens on 80 and not on 443.
	defaultPortClosed := req.URL.Port() == "" && unreachable(err)
	if c.allowsPlainHTTP(req.URL) && (spokePlainHTTP(err) || defaultPortClosed) {
		scheme = "http"
		resp, err = c.send(req, scheme)
	}
	if spokePlainHTTP(err) {
		return nil, fmt.Errorf("%s speaks plain HTTP; allow that with --plain-http", req.URL.Host)
	}
	if err != nil {
		return nil, err
	}
	c.schemes.Store(req.URL.Host, scheme)
	return resp, nil
}

// send repeats a request once if its token is refused, since a token may expire
// between its issue and its first use.
func (c *Client) send(req *http.Request, scheme string) (*http.Response, error) {
	resp, err := c.sendOnce(req, scheme)
	if err != nil {
		return nil, err
	}
	sentToken := strings.HasPrefix(resp.Request.Header.Get("Authorization"), "Bearer ")
	tokenRefused := sentToken && resp.StatusCode == http.StatusUnauthorized
	if tokenRefused && req.Body == nil {
		Discard(resp)
		return c.sendOnce(req, scheme)
	}
	return resp, nil
}

func (c *Client) sendOnce(req *http.Request, scheme string) (*http.Response, error) {
	req, err := rewind(req)
	if err != nil {
		return nil, err
	}
	req = req.WithContext(c.scopes.addTo(req.Context(), req.URL.Host))
	req.URL.Scheme = scheme
	// As for Docker, a registry's certificates serve for its token server too.
	req = c.pools.stored(req.URL.Host).attachTo(req)
	resp, err := c.authenticated.Do(req)
	if err != nil {
		return nil, explain(req.URL.Host, err)
	}
	return resp, nil
}

// spokePlainHTTP reports whether a TLS handshake failed because the host answered in plain HTTP.
func spokePlainHTTP(err error) bool {
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return notTLS || errors.Is(err, http.ErrSchemeMismatch)
}

func (c *Client) allowsPlainHTTP(address *url.URL) bool {
	_, allowed := c.plainHTTPHosts.Load(address.Host)
	return c.plainHTTPEverywhere || allowed || isLoopback(address.Hostname())
}

func isLoopback(host string) bool {
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || net.ParseIP(host).IsLoopback()
}
