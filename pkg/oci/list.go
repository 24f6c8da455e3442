package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
)

const (
	maxPages    = 10_000
	maxPageSize = 32 << 20
)

var errNotAList = errors.New("the answer is not a JSON list")

// nextPageLink finds the next page's address in a Link header.
var nextPageLink = regexp.MustCompile(`<([^>]+)>\s*;[^,]*\brel="?next"?`)

type tagPage struct {
	Tags []string `json:"tags"`
}

// Tags lists the tags of ref's repository.
func (c *Client) Tags(ctx context.Context, ref Reference) ([]string, error) {
	return c.TagsAfter(ctx, ref, "")
}

// TagsAfter lists the tags that sort after last. Some registries ignore last, and list all.
func (c *Client) TagsAfter(ctx context.Context, ref Reference, last string) ([]string, error) {
	repo := c.repository(ref)
	address := repo.url("tags/list")
	if last != "" {
		address.RawQuery = "last=" + url.QueryEscape(last)
	}
	var tags []string
	err := eachPage(ctx, repo, address, func(page tagPage) {
		tags = append(tags, page.Tags...)
	})
	if err != nil {
		return nil, fmt.Errorf("list the tags of %s: %w", ref.Name(), err)
	}
	return tags, nil
}

// eachPage follows a listing through its pages, and passes each to visit.
func eachPage[Page any](ctx context.Context, repo repository, address *url.URL, visit func(Page)) error {
	for range maxPages {
		resp, err := repo.getAll(repo.request(ctx, http.MethodGet, address), maxPageSize)
		if err != nil {
			return err
		}
		var page Page
		if json.Unmarshal(resp.body, &page) != nil {
			return fmt.Errorf("%s: %w", repo.host, errNotAList)
		}
		visit(page)
		next := nextPageLink.FindStringSubmatch(resp.header.Get("Link"))
		if next == nil {
			return nil
		}
		address, err = resp.url.Parse(next[1])
		if err != nil {
			return fmt.Errorf("%s sent a bad link to the next page: %w", repo.host, err)
		}
	}
	return fmt.Errorf("%s sent more than %d pages", repo.host, maxPages)
}
