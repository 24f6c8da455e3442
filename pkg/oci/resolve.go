package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// Resolve fetches the manifest that ref names: by its digest if it has one, and
// else by its tag. The artifact is pinned, whatever happens to the tag later.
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

func (r repository) resolve(ctx context.Context, ref Reference) (Artifact, error) {
	artifact, err := r.fetchManifest(ctx, ref)
	if r.client.repairing && errors.Is(err, ErrCorrupt) {
		return Artifact{}, damagedAsMissing{err}
	}
	return artifact, err
}

// damagedAsMissing is how a client from [Client.ForRepair] reports damage.
type damagedAsMissing struct{ damage error }

func (e damagedAsMissing) Error() string { return e.damage.Error() }
func (damagedAsMissing) Unwrap() error   { return ErrNotFound }

// DamagedDigest tells a repair which manifest a tag led to before that manifest
// was damaged. err is from [Client.Resolve] on a client from [Client.ForRepair].
// The digest is empty for any other error, and where the registry did not say.
func DamagedDigest(err error) digest.Digest {
	missing, _ := errors.AsType[damagedAsMissing](err)
	refusal, ok := errors.AsType[*statusError](missing.damage)
	if !ok || digest.Digest(refusal.damaged).Validate() != nil {
		return ""
	}
	return digest.Digest(refusal.damaged)
}

func (r repository) manifestRequest(ctx context.Context, tagOrDigest string) *http.Request {
	req := r.request(ctx, http.MethodGet, r.url("manifests/"+tagOrDigest))
	req.Header.Set("Accept", acceptManifests)
	return req
}

// fetchManifest hashes the body itself, since a registry's Docker-Content-Digest
// header may be absent or wrong.
func (r repository) fetchManifest(ctx context.Context, ref Reference) (Artifact, error) {
	resp, err := r.getManifest(ctx, cmp.Or(ref.Digest.String(), ref.Tag))
	refusal, isRefused := errors.AsType[*statusError](err)
	isForbiddenTag := isRefused && refusal.status == http.StatusForbidden && ref.Digest == ""
	if isForbiddenTag && r.lacksTag(ctx, ref.Tag) {
		err = fmt.Errorf("%w: %s, and %w", ErrNotFound, refusal.answer(), ErrUnlisted)
	}
	if err != nil {
		return Artifact{}, err
	}
	if err := checkManifestLimits(resp.body); err != nil {
		return Artifact{}, err
	}
	manifest := Blob{MediaType: resp.header.Get("Content-Type"), Data: resp.body}
	desc := manifest.Descriptor()
	if ref.Digest != "" {
		desc.Digest = ref.Digest.Algorithm().FromBytes(manifest.Data)
		if desc.Digest != ref.Digest {
			return Artifact{}, fmt.Errorf("%w: the manifest hashes to %s", ErrCorrupt, desc.Digest)
		}
	}
	desc.MediaType, err = manifestType(manifest)
	if err != nil {
		return Artifact{}, err
	}
	r.cacheManifest(desc.Digest, manifest.Data)
	return Artifact{Descriptor: desc, Store: overlayStore{top: memoryStore{desc.Digest: manifest.Data}, below: r}}, nil
}

// lacksTag reports whether the list of tags shows that a tag is not there. That
// tells a refusal from the 403 that Artifactory may answer for a missing tag.
func (r repository) lacksTag(ctx context.Context, tag string) bool {
	listed := false
	err := eachPage(ctx, r, r.url("tags/list"), func(page tagPage) {
		listed = listed || slices.Contains(page.Tags, tag)
	})
	return !listed && (err == nil || hasCode(err, errcode.ErrorCodeNameUnknown))
}
