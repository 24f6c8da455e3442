package oci

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/bundle/bundle/internal/transport"
)

// Put writes an artifact's root manifest under ref's tag, or by digest if ref
// has no tag. All that the manifest names must be in the repository already:
// see [Client.Push].
func (c *Client) Put(ctx context.Context, ref Reference, artifact Artifact) error {
	if err := ref.Validate(); err != nil {
		return err
	}
	data, err := ReadAll(ctx, artifact.Store, artifact.Descriptor)
	if err != nil {
		return err
	}
	tagOrDigest := cmp.Or(ref.Tag, artifact.Descriptor.Digest.String())
	return c.ForWriting().repository(ref).putManifest(ctx, tagOrDigest, Manifest{Descriptor: artifact.Descriptor, Data: data})
}

func (r repository) putManifest(ctx context.Context, tagOrDigest string, manifest Manifest) error {
	resp, err := r.sendManifest(ctx, tagOrDigest, manifest)
	if err != nil {
		err = fmt.Errorf("write manifest %s to %s: %w", tagOrDigest, r.name, err)
		return r.explainRefusedManifest(ctx, tagOrDigest, manifest, err)
	}
	// A registry that converts manifests would break every pin and signature.
	want := manifest.Descriptor.Digest
	stored, err := digest.Parse(resp.header.Get("Docker-Content-Digest"))
	canCompare := err == nil && stored.Algorithm() == want.Algorithm()
	if canCompare && stored != want {
		return fmt.Errorf("%s rewrote manifest %s as %s, which breaks its signatures; turn off the registry's conversion of manifests", r.host, want, stored)
	}
	return nil
}

// sendManifest tries again after DIGEST_INVALID. The manifest was hashed before
// it was sent, so its digest is right. distribution gives that answer when it
// reads the link file of a layer while another push is writing the same file.
func (r repository) sendManifest(ctx context.Context, tagOrDigest string, manifest Manifest) (response, error) {
	req := r.request(ctx, http.MethodPut, r.url("manifests/"+tagOrDigest))
	req.Header.Set("Content-Type", manifest.Descriptor.MediaType)
	req.ContentLength = int64(len(manifest.Data))
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(manifest.Data)), nil }
	for attempt := 1; ; attempt++ {
		resp, err := r.do(req, http.StatusCreated, http.StatusOK)
		if !hasCode(err, errcode.ErrorCodeDigestInvalid) || attempt == transport.MaxAttempts {
			return resp, err
		}
		if err := transport.BackOff(ctx, attempt); err != nil {
			return response{}, err
		}
	}
}

// explainRefusedManifest adds the likely cause to err. It returns nil if the
// tag already holds the manifest, which a registry with immutable tags refuses too.
func (r repository) explainRefusedManifest(ctx context.Context, tagOrDigest string, manifest Manifest, err error) error {
	refusal, ok := errors.AsType[*statusError](err)
	switch {
	case !ok, refusal.diskFull:
		return err
	case refusal.code == errcode.ErrorCodeDigestInvalid:
		return fmt.Errorf("%w; a link in the registry's storage may be damaged, so run this again with --repair", err)
	case hasForeignLayer(manifest) && !errors.Is(err, ErrDenied):
		err = fmt.Errorf("%w; it names a layer by URL, which the registry must allow (in distribution, with validation.manifests.urls.allow)", err)
	case strings.HasSuffix(refusal.code, errcode.ErrorCodeBlobUnknown):
		return fmt.Errorf("%w; the registry lacks a blob that it claims to have, so run this again with --repair", err)
	}
	if transport.Busy(refusal.status) || !tagPattern.MatchString(tagOrDigest) {
		return err
	}
	// Each registry refuses an immutable tag in its own way, so look at what the tag holds.
	current, readErr := r.fetchManifest(ctx, Reference{Tag: tagOrDigest})
	if readErr != nil {
		return err
	}
	if current.Descriptor.Digest == manifest.Descriptor.Digest {
		return nil
	}
	return fmt.Errorf("%s:%s: %w (%s); allow that for this repository, or delete the tag", r.name, tagOrDigest, ErrImmutable, refusal.answer())
}

func hasForeignLayer(manifest Manifest) bool {
	named, _ := successors(manifest.Descriptor, manifest.Data)
	return slices.ContainsFunc(named, func(desc ocispec.Descriptor) bool { return len(desc.URLs) > 0 })
}

// mount asks the registry to share a blob from another of its repositories.
// After any failure the caller uploads the blob instead. A registry that
// declines may open an upload session for that, which is then returned.
func (r repository) mount(ctx context.Context, from repository, blob digest.Digest) (mounted bool, session *url.URL) {
	if from.host != r.host {
		return false, nil
	}
	r.scopes = append(slices.Clone(r.scopes), auth.ScopeRepository(from.name, auth.ActionPull))
	address := r.url("blobs/uploads/")
	address.RawQuery = url.Values{"mount": {blob.String()}, "from": {from.name}}.Encode()
	resp, err := r.do(r.request(ctx, http.MethodPost, address), http.StatusCreated, http.StatusAccepted)
	if err != nil {
		return false, nil
	}
	session, _ = resp.uploadLocation()
	return resp.status == http.StatusCreated, session
}

// uploadLocation is the address to which the next request of an upload goes.
func (r response) uploadLocation() (*url.URL, error) {
	header := r.header.Get("Location")
	location, err := r.url.Parse(header)
	if header == "" || err != nil {
		return nil, fmt.Errorf("%s gave no valid address to upload to; check that it is a registry, and that its proxy passes on the Location header", r.url.Host)
	}
	// A registry behind a TLS proxy often does not know its own scheme or port.
	sameServer := location.Hostname() == r.url.Hostname() && (location.Port() == "" || location.Host == r.url.Host)
	if sameServer && r.url.Scheme == "https" {
		location.Scheme = r.url.Scheme
		location.Host = r.url.Host
	}
	return location, nil
}
