package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// surveyPageSize is the largest page of tags that the big registries give.
const surveyPageSize = 1000

// Survey remembers a repository's tags, and whether it has the referrers API.
// Looking for the signatures of many manifests mostly finds nothing, and a
// Survey gives those answers without a request.
type Survey struct {
	client *Client
	repo   Reference
	// tags is nil unless it is known to be the whole list.
	tags           map[string]bool
	noReferrersAPI bool
	// deniesUnknownRoutes says that a 401 or 403 is how this registry answers for an API that it lacks.
	deniesUnknownRoutes bool
}

// Survey asks about ref's repository, in one round trip. It can't fail: what
// the registry does not tell now is asked for each manifest later.
func (c *Client) Survey(ctx context.Context, ref Reference) Survey {
	survey := Survey{client: c, repo: ref.WithTag("")}
	repo := c.repository(ref)
	var requests sync.WaitGroup
	requests.Go(func() {
		_, err := repo.referrersFromAPI(ctx, digest.FromBytes(nil))
		// An error code may be about the made-up digest, and not the route: Quay's is MANIFEST_INVALID.
		// A refused login is not about the route either.
		refusal, _ := errors.AsType[*statusError](err)
		aboutRoute := refusal == nil || refusal.code == "" || refusal.code == errcode.ErrorCodeUnsupported
		isDenied := errors.Is(err, ErrDenied)
		survey.noReferrersAPI = lacksReferrersAPI(err) && aboutRoute && !isDenied
		survey.deniesUnknownRoutes = isDenied && (hasCode(err, errcode.ErrorCodeUnsupported) || repo.deniesUnknownRoute(ctx))
	})
	tags := repo.tagsIfOnePage(ctx)
	requests.Wait()
	// A pull-through cache lists only the tags that it has cached. If ref's own
	// tag is missing, this is such a list.
	if ref.Tag == "" || tags[ref.Tag] {
		survey.tags = tags
	}
	return survey
}

// deniesUnknownRoute asks for a route that no registry has.
func (r repository) deniesUnknownRoute(ctx context.Context) bool {
	_, err := r.do(r.request(ctx, http.MethodGet, r.url("unknown/"+digest.FromBytes(nil).String())), http.StatusOK)
	return errors.Is(err, ErrDenied)
}

// tagsIfOnePage returns nil unless one page holds all of the repository's tags.
// Further pages would come one after the other, which is slower than asking for
// each wanted tag.
func (r repository) tagsIfOnePage(ctx context.Context) map[string]bool {
	address := r.url("tags/list")
	address.RawQuery = "n=" + strconv.Itoa(surveyPageSize)
	resp, err := r.getAll(r.request(ctx, http.MethodGet, address), maxPageSize)
	if err != nil {
		return nil
	}
	// A host that redirects may send a tag elsewhere than the list, as registry.k8s.io does with signatures.
	if resp.url.Host != address.Host || resp.url.Path != address.Path {
		return nil
	}
	var page tagPage
	if err := json.Unmarshal(resp.body, &page); err != nil {
		return nil
	}
	mayHaveMore := resp.header.Get("Link") != "" || len(page.Tags) == surveyPageSize
	if mayHaveMore || len(page.Tags) == 0 {
		return nil
	}
	tags := map[string]bool{}
	for _, tag := range page.Tags {
		tags[tag] = true
	}
	return tags
}

// Resolve is [Client.Resolve] for a tag of the repository.
func (s Survey) Resolve(ctx context.Context, tag string) (Artifact, error) {
	if s.tags != nil && !s.tags[tag] {
		return Artifact{}, ErrNotFound
	}
	return s.client.Resolve(ctx, s.repo.WithTag(tag))
}

// Referrers lists the referrers of subject from both the referrers API and the
// fallback tag. A registry that has gained the API may have some in each.
// With [ErrReferrersDenied] it still returns those that it found.
func (s Survey) Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	var fromAPI, fromTag []ocispec.Descriptor
	var denial error
	var requests errgroup.Group
	requests.Go(func() error {
		index, err := s.Resolve(ctx, referrersTag(subject))
		// Some mirrors tag an image with its own digest. That is no list of referrers.
		if errors.Is(err, ErrNotFound) || index.Descriptor.Digest == subject {
			return nil
		}
		if err != nil {
			return err
		}
		fromTag, err = index.Children(ctx)
		return err
	})
	requests.Go(func() (err error) {
		if s.noReferrersAPI {
			return nil
		}
		fromAPI, err = s.client.repository(s.repo).referrersFromAPI(ctx, subject)
		if errors.Is(err, ErrDenied) && !s.deniesUnknownRoutes {
			denial = fmt.Errorf("%w: %w", ErrReferrersDenied, err)
			return nil
		}
		if lacksReferrersAPI(err) && fromAPI == nil {
			return nil
		}
		return err
	})
	if err := requests.Wait(); err != nil {
		return nil, fmt.Errorf("list the referrers of %s: %w", subject, err)
	}
	return append(fromAPI, fromTag...), denial
}
