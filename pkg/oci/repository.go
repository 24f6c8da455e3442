package oci

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/auth"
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
	return repository{client: c, host: dialHost(ref.Registry), name: ref.Repository, scopes: []string{scope}}
}

// Repository reads the content of ref's repository.
func (c *Client) Repository(ref Reference) Store { return c.repository(ref) }

func (r repository) url(path string) *url.URL {
	return &url.URL{Host: r.host, Path: "/v2/" + r.name + "/" + path}
}

func (r repository) request(ctx context.Context, method string, address *url.URL) *http.Request {
	req := &http.Request{Method: method, URL: address, Header: http.Header{}}
	return req.WithContext(auth.WithScopesForHost(ctx, r.host, r.scopes...))
}

func setBody(req *http.Request, blob Blob) {
	req.Header.Set("Content-Type", blob.MediaType)
	req.ContentLength = int64(len(blob.Data))
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(blob.Data)), nil }
}

// do turns any status but the wanted ones into an error.
func (r repository) do(req *http.Request, wanted ...int) (*http.Response, error) {
	resp, err := r.client.send(req)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(wanted, resp.StatusCode) {
		return nil, refusal(resp)
	}
	return resp, nil
}

// getWhole reads up to limit bytes of an answer, and asks again if it breaks off.
func (r repository) getWhole(ctx context.Context, req *http.Request, limit int64) (resp *http.Response, data []byte, err error) {
	for attempt := 1; ; attempt++ {
		if resp, err = r.do(req, http.StatusOK); err != nil {
			return nil, nil, err
		}
		data, err = io.ReadAll(io.LimitReader(resp.Body, limit))
		if discard(resp); !dropped(err) || attempt == maxAttempts {
			return resp, data, err
		}
		if err := backOff(ctx, attempt); err != nil {
			return nil, nil, err
		}
	}
}

func (r repository) manifestRequest(ctx context.Context, tagOrDigest string) *http.Request {
	req := r.request(ctx, http.MethodGet, r.url("manifests/"+tagOrDigest))
	req.Header.Set("Accept", acceptManifests)
	return req
}

// Resolve pins what ref names: its digest if it has one, else its tag.
func (c *Client) Resolve(ctx context.Context, ref Reference) (Artifact, error) {
	if err := ref.Validate(); err != nil {
		return Artifact{}, err
	}
	if ref.Tag == "" && ref.Digest == "" {
		return Artifact{}, fmt.Errorf("%w %q: add a tag or a digest", ErrInvalidReference, ref)
	}
	artifact, err := c.repository(ref).resolve(ctx, ref)
	if err != nil {
		return Artifact{}, fmt.Errorf("%s: %w", ref, err)
	}
	return artifact, nil
}

// resolve hashes the body: a registry's Docker-Content-Digest may be absent or wrong.
func (r repository) resolve(ctx context.Context, ref Reference) (Artifact, error) {
	resp, data, err := r.getWhole(ctx, r.manifestRequest(ctx, cmp.Or(ref.Digest.String(), ref.Tag)), maxManifestSize+1) //nolint:bodyclose // it is closed
	if err != nil {
		return Artifact{}, err
	}
	root := Blob{MediaType: resp.Header.Get("Content-Type"), Data: data}
	if err := checkManifestLimits(root.Data); err != nil {
		return Artifact{}, err
	}
	desc := root.Descriptor()
	if ref.Digest != "" {
		if desc.Digest = ref.Digest.Algorithm().FromBytes(root.Data); desc.Digest != ref.Digest {
			return Artifact{}, fmt.Errorf("%w: the manifest hashes to %s", ErrCorrupt, desc.Digest)
		}
	}
	if desc.MediaType, err = manifestType(root); err != nil {
		return Artifact{}, err
	}
	return Artifact{Descriptor: desc, Store: overlay{memory{desc.Digest: root.Data}, r}}, nil
}

// Tags lists the tags of ref's repository.
func (c *Client) Tags(ctx context.Context, ref Reference) ([]string, error) {
	return c.TagsAfter(ctx, ref, "")
}

// TagsAfter lists the tags that sort after last. Some registries ignore last, and list all.
func (c *Client) TagsAfter(ctx context.Context, ref Reference, last string) ([]string, error) {
	path := "tags/list"
	if last != "" {
		path += "?last=" + url.QueryEscape(last)
	}
	type page struct {
		Tags []string `json:"tags"`
	}
	var tags []string
	if err := list(ctx, c.repository(ref), path, func(p page) { tags = append(tags, p.Tags...) }); err != nil {
		return nil, fmt.Errorf("list the tags of %s: %w", ref.Name(), err)
	}
	return tags, nil
}

const (
	maxPages    = 10_000
	maxPageSize = 32 << 20
)

var errNoList = errors.New("the answer is no list")

var nextLink = regexp.MustCompile(`<([^>]+)>\s*;[^,]*\brel="?next"?`)

// list follows a listing through its pages.
func list[Page any](ctx context.Context, r repository, path string, each func(Page)) error {
	path, query, _ := strings.Cut(path, "?")
	address := r.url(path)
	address.RawQuery = query
	for range maxPages {
		resp, data, err := r.getWhole(ctx, r.request(ctx, http.MethodGet, address), maxPageSize) //nolint:bodyclose // it is closed
		if err != nil {
			return err
		}
		var page Page
		if json.Unmarshal(data, &page) != nil {
			return fmt.Errorf("%s: %w", r.host, errNoList)
		}
		each(page)
		next := nextLink.FindStringSubmatch(resp.Header.Get("Link"))
		if next == nil {
			return nil
		}
		if address, err = resp.Request.URL.Parse(next[1]); err != nil {
			return fmt.Errorf("%s sent a bad link to the next page: %w", r.host, err)
		}
	}
	return fmt.Errorf("%s sent more than %d pages", r.host, maxPages)
}

// Fetch implements [Store].
func (r repository) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	return r.FetchFrom(ctx, desc, 0)
}
