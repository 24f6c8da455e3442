package oci

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/bundle/bundle/internal/transport"
)

// repository speaks the distribution protocol for one repository.
type repository struct {
	client *Client
	host   string
	name   string
	// scopes are asked for together, so that one token serves every request.
	scopes []string
}

func (c *Client) repository(ref Reference) repository {
	ref = c.mapReference(ref)
	scope := auth.ScopeRepository(ref.Repository, auth.ActionPull)
	if c.writing {
		scope = auth.ScopeRepository(ref.Repository, auth.ActionPull, auth.ActionPush)
	}
	return repository{client: c, host: transport.DialHost(ref.Registry), name: ref.Repository, scopes: []string{scope}}
}

// Repository returns the store that reads the content of ref's repository.
func (c *Client) Repository(ref Reference) Store { return c.repository(ref) }

// url has no scheme, which leaves the choice between TLS and plain HTTP to the transport.
func (r repository) url(path string) *url.URL {
	return &url.URL{Host: r.host, Path: "/v2/" + r.name + "/" + path}
}

// contentURL is the address of a manifest or a blob by its digest.
func (r repository) contentURL(desc ocispec.Descriptor) *url.URL {
	if IsManifest(desc) {
		return r.url("manifests/" + desc.Digest.String())
	}
	return r.url("blobs/" + desc.Digest.String())
}

func (r repository) request(ctx context.Context, method string, address *url.URL) *http.Request {
	// Without the protocol's version, net/http sends "Expect: 100-continue" but does not wait for the answer.
	req := &http.Request{Method: method, URL: address, Header: http.Header{}, ProtoMajor: 1, ProtoMinor: 1}
	ctx = transport.WithRepository(ctx, r.name)
	return req.WithContext(auth.WithScopesForHost(ctx, r.host, r.scopes...))
}

// requestWithBody makes a request that the transport can send again.
func (r repository) requestWithBody(ctx context.Context, method string, address *url.URL, body Blob) *http.Request {
	req := r.request(ctx, method, address)
	req.Header.Set("Content-Type", body.MediaType)
	req.ContentLength = int64(len(body.Data))
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body.Data)), nil }
	return req
}

// open sends a request, and turns any status but the wanted ones into a
// [statusError]. The caller closes the response's body.
func (r repository) open(req *http.Request, wanted ...int) (*http.Response, error) {
	resp, err := r.client.transport.Do(req)
	if login, ok := errors.AsType[*transport.LoginError](err); ok {
		return nil, &statusError{host: login.Host, status: login.Status, reason: printable(login.Reason), loginAdvice: r.client.LoginAdvice(login.Host)}
	}
	if err != nil {
		return nil, err
	}
	if !slices.Contains(wanted, resp.StatusCode) {
		refusal := readStatusError(resp)
		if refusal.host == req.URL.Host {
			refusal.loginAdvice = r.client.LoginAdvice(refusal.host)
		}
		return nil, refusal
	}
	return resp, nil
}

// response is an HTTP response whose connection has been released.
type response struct {
	status        int
	header        http.Header
	contentLength int64
	// url is the address that answered, after any redirect.
	url *url.URL
	// body is filled by getAll only.
	body []byte
}

func closeResponse(resp *http.Response) response {
	transport.Discard(resp)
	return response{status: resp.StatusCode, header: resp.Header, contentLength: resp.ContentLength, url: resp.Request.URL}
}

// do is [repository.open] for a request whose response body does not matter.
func (r repository) do(req *http.Request, wanted ...int) (response, error) {
	resp, err := r.open(req, wanted...) //nolint:bodyclose // closeResponse closes it
	if err != nil {
		return response{}, err
	}
	return closeResponse(resp), nil
}

// getAll reads up to limit bytes of a 200 response, and asks again if the body breaks off.
func (r repository) getAll(req *http.Request, limit int64) (response, error) {
	for attempt := 1; ; attempt++ {
		resp, err := r.open(req, http.StatusOK) //nolint:bodyclose // closeResponse closes it
		if err != nil {
			return response{}, err
		}
		body, err := io.ReadAll(io.LimitReader(resp.Body, limit))
		whole := closeResponse(resp)
		whole.body = body
		if !transport.Dropped(err) || attempt == transport.MaxAttempts {
			return whole, err
		}
		if err := transport.BackOff(req.Context(), attempt); err != nil {
			return response{}, err
		}
	}
}
