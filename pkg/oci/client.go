package oci

import (
	"net/http"
	"sync"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/transport"
)

// ClientOptions say how to reach registries. The zero value works.
type ClientOptions struct {
	// Via sends reads of some upstreams to mirrors.
	Via []Via
	// CA holds PEM certificates to trust besides the system's.
	CA []byte
	// PlainHTTP allows plain HTTP to registries that speak no TLS. On loopback
	// it is always allowed.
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
	// CacheDir is a folder below which large uploads record how far they got, so
	// that a later process can finish them.
	CacheDir string
}

// LoginFunc finds the login for a registry's host. It returns empty strings if it has none.
type LoginFunc = transport.LoginFunc

// Client talks to registries. It is safe for concurrent use.
type Client struct {
	transport *transport.Client
	via       []Via
	// writing is set by ForWriting, and repairing by ForRepair.
	writing, repairing bool
	// manifests is set by WithManifestCache.
	manifests ManifestCache

	cache outfile.Cache
	// chunkPolicies maps each host to its *chunkPolicy.
	chunkPolicies *sync.Map
	// firstChunkSize is defaultChunkSize, except in tests.
	firstChunkSize int64
}

// NewClient makes a client. Proxies come from the environment.
func NewClient(opts ClientOptions) (*Client, error) {
	connections, err := transport.New(transport.Options{
		CA:         opts.CA,
		PlainHTTP:  opts.PlainHTTP,
		Username:   opts.Username,
		Password:   opts.Password,
		LoginHost:  opts.LoginHost,
		OtherLogin: opts.OtherLogin,
		RateLimit:  opts.RateLimit,
	})
	if err != nil {
		return nil, err
	}
	return &Client{
		transport:      connections,
		via:            opts.Via,
		cache:          outfile.Cache{Dir: opts.CacheDir},
		chunkPolicies:  &sync.Map{},
		firstChunkSize: defaultChunkSize,
	}, nil
}

// HTTP is a client for other downloads, with the same CA, proxies and retries.
// It sends no credentials and applies no [Via]: see [Client.MapURL].
func (c *Client) HTTP() *http.Client { return c.transport.HTTP() }

// AnsweredPlain reports whether a registry has answered this client without TLS.
func (c *Client) AnsweredPlain(host string) bool { return c.transport.AnsweredPlain(host) }

// LoginAdvice says how to give a registry another login than the one that it has refused.
func (c *Client) LoginAdvice(registry string) string {
	host := transport.DialHost(registry)
	if c.transport.HasGivenLogin(host) {
		return "give --username or --authfile a login that has this right, with its current password"
	}
	if host == transport.DialHost("docker.io") {
		registry = "docker.io" // Docker takes its own host for another registry
	}
	return "log in with `docker login " + registry + "`, or with --username and --password-stdin, or with --authfile"
}

// AllowPlainHTTP does for one registry what [ClientOptions.PlainHTTP] does for all.
func (c *Client) AllowPlainHTTP(host string) { c.transport.AllowPlainHTTP(host) }

// ForWriting returns a client for the reads that prepare a write. It shares its
// connections with c. It ignores every [Via], since a mirror is not the
// registry that will be written to. It also asks for the right to push, without
// which some registries deny access to a new repository instead of finding it empty.
func (c *Client) ForWriting() *Client {
	writer := *c
	writer.via = nil
	writer.manifests = nil
	writer.writing = true
	return &writer
}

// ForRepair is [Client.ForWriting] for a caller that writes whatever is missing.
// Its [Client.Resolve] reports a damaged manifest or tag as [ErrNotFound], so
// that the caller writes that again too.
func (c *Client) ForRepair() *Client {
	repairer := c.ForWriting()
	repairer.repairing = true
	return repairer
}
