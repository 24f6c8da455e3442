package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
// has no tag. It takes one request if all that the manifest names is in the
// repository already: see [Client.Push].
func (c *Client) Put(ctx context.Context, ref Reference, artifact Artifact) error {
	if err := ref.Validate(); err != nil {
		return err
	}
	data, err := ReadAll(ctx, artifact.Store, artifact.Descriptor)
	if err != nil {
		return err
	}
	tagOrDigest := cmp.Or(ref.Tag, artifact.Descriptor.Digest.String())
	restore := func() (bool, error) {
		graph, err := Walk(ctx, []Item{{Artifact: artifact, Name: describe(artifact.Descriptor), To: ref.WithTag("")}})
		if err != nil {
			return false, err
		}
		pushed, err := c.Push(ctx, graph, PushOptions{})
		return pushed.Writes > 0, err
	}
	return c.ForWriting().repository(ref).putManifest(ctx, tagOrDigest, Manifest{Descriptor: artifact.Descriptor, Data: data}, restore)
}

// restoreFunc uploads what a repository lacks of a manifest's content, and reports whether it lacked any.
type restoreFunc func() (restored bool, err error)

// putManifest writes a manifest whose content was in the repository at some time. zot
// removes a blob that no manifest has named for an hour. So if the manifest is refused
// as it would be then, its content is restored, and it is sent again. That is done once
// even if nothing seems to be missing, since zot may link a blob again when asked for it.
func (r repository) putManifest(ctx context.Context, tagOrDigest string, manifest Manifest, restore restoreFunc) error {
	resp, err := r.sendManifest(ctx, tagOrDigest, manifest)
	for attempt := 1; mayLackBlob(err) && attempt < transport.MaxAttempts; attempt++ {
		restored, restoreErr := restore()
		if errors.Is(restoreErr, errCollected) {
			return restoreErr
		}
		if restoreErr != nil || !restored && attempt > 1 {
			break
		}
		resp, err = r.sendManifest(ctx, tagOrDigest, manifest)
	}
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

// mayLackBlob matches the refusals of a manifest that lacks a blob. zot's is a plain MANIFEST_INVALID.
func mayLackBlob(err error) bool {
	isInvalid := hasCode(err, errcode.ErrorCodeManifestInvalid) && statusOf(err) == http.StatusBadRequest
	return isInvalid || hasCode(err, errcode.ErrorCodeManifestBlobUnknown) || hasCode(err, errcode.ErrorCodeBlobUnknown)
}

// sendManifest tries again after DIGEST_INVALID. The manifest was hashed before
// it was sent, so its digest is right. distribution gives that answer when it
// reads the link file of a layer while another push is writing the same file.
func (r repository) sendManifest(ctx context.Context, tagOrDigest string, manifest Manifest) (response, error) {
	req := r.requestWithBody(ctx, http.MethodPut, r.url("manifests/"+tagOrDigest), Blob{MediaType: manifest.Descriptor.MediaType, Data: manifest.Data})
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
	case !ok, errors.Is(err, ErrNoSpace):
		return err
	case refusal.status == http.StatusUnsupportedMediaType && !strings.Contains(manifest.Descriptor.MediaType, ".oci."):
		return fmt.Errorf("%w; it is in Docker's format, which the registry must allow (in zot, with docker2s2 under http.compat)", err)
	case refusal.code == errcode.ErrorCodeDigestInvalid:
		return fmt.Errorf("%w; a link in the registry's storage may be damaged, so run this again with --repair", err)
	case hasForeignLayer(manifest) && !errors.Is(err, ErrDenied):
		err = fmt.Errorf("%w; it names a layer by URL, which the registry must allow (in distribution, with validation.manifests.urls.allow)", err)
	case manifest.subject() != nil && strings.Contains(refusal.reason, manifest.subject().Digest.String()):
		return fmt.Errorf("%w; that is its subject, which this registry must have first", err)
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

// startUpload opens an upload session, and returns its address.
func (r repository) startUpload(ctx context.Context) (*url.URL, error) {
	resp, err := r.do(r.request(ctx, http.MethodPost, r.url("blobs/uploads/")), http.StatusAccepted)
	if err != nil {
		return nil, fmt.Errorf("start an upload to %s: %w", r.name, err)
	}
	return resp.uploadLocation()
}

// cancelUpload is a courtesy: a registry also drops a session that is left alone.
func (r repository) cancelUpload(ctx context.Context, session *url.URL) {
	_, _ = r.do(r.request(ctx, http.MethodDelete, session), http.StatusNoContent)
}

// mount asks the registry to share a blob from another of its repositories.
// After any failure the caller uploads the blob instead. A registry that
// declines may open an upload session for that, which is then returned.
func (r repository) mount(ctx context.Context, from repository, blob digest.Digest) (mounted bool, session *url.URL) {
	if from.host != r.host || from.name == r.name {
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
