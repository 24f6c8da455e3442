package oci

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bundle/bundle/internal/transport"
)

// Via is a rule that fetches an upstream's content from a mirror. Only the
// connection changes: every result still carries the upstream's name.
type Via struct {
	// upstream and mirror are set in a rule for registries. A zero upstream
	// stands for every registry.
	upstream, mirror Prefix
	// fromURL and toURL are set in a rule for URLs.
	fromURL, toURL string
}

// scpPattern matches Git's [user@]host:path, but not a registry's host:port.
var scpPattern = regexp.MustCompile(`^(?:[^/@:]+@[^/:]+(?::|$)|[^/:\[]+:(?:$|\d*[^\d/]))`)

func isURL(text string) bool {
	if scheme, _, found := strings.Cut(text, "://"); found {
		return scheme != "oci"
	}
	return scpPattern.MatchString(text)
}

// ParseVia reads UPSTREAM=MIRROR in one of three forms:
//
//	ghcr.io=HOST/path                one registry, or a path in it
//	*=HOST                           every registry, at HOST/<upstream host>/<path>
//	https://charts.example.test=URL  any URL prefix; URL may be a local folder
func ParseVia(text string) (Via, error) {
	from, to, _ := strings.Cut(text, "=")
	if from == "" || to == "" {
		return Via{}, invalidReference(text, errors.New("it lacks one of its two sides"), "UPSTREAM=MIRROR, such as ghcr.io=cache.example.com/ghcr")
	}
	if isURL(from) {
		return parseURLVia(from, to)
	}
	var via Via
	var err error
	if from != "*" {
		via.upstream, err = ParsePrefix(from)
		if err != nil {
			return Via{}, err
		}
	}
	via.mirror, err = ParsePrefix(to)
	if err != nil {
		return Via{}, err
	}
	return via, nil
}

func parseURLVia(from, to string) (Via, error) {
	folder, isFileURL := strings.CutPrefix(to, "file://")
	isFolder := isFileURL || filepath.IsAbs(to) || !isURL(to)
	if isFolder {
		absolute, err := filepath.Abs(folder)
		if err != nil {
			return Via{}, fmt.Errorf("find the folder %s: %w", folder, err)
		}
		to = absolute
	}
	from = strings.TrimSuffix(strings.TrimRight(from, "/"), ".git")
	return Via{fromURL: from, toURL: strings.TrimRight(to, "/")}, nil
}

// mapURL applies a rule for URLs. It matches only at a path boundary, so that
// example.com does not capture example.community. Git's optional ".git" is ignored.
func (v Via) mapURL(url string) (mapped string, matched bool) {
	rest, found := strings.CutPrefix(url, v.fromURL)
	if !found || v.fromURL == "" {
		return "", false
	}
	// In Git's user@host:path, the colon is the boundary. Turn it into a slash.
	namesOnlyHost := !strings.Contains(v.fromURL, "/")
	if strings.HasSuffix(v.fromURL, ":") {
		rest = "/" + rest
	} else if namesOnlyHost && strings.HasPrefix(rest, ":") {
		rest = "/" + rest[1:]
	}
	rest = strings.TrimPrefix(rest, ".git")
	atBoundary := rest == "" || strings.ContainsAny(rest[:1], "/?#")
	if !atBoundary {
		return "", false
	}
	if strings.HasSuffix(v.toURL, ":") {
		rest = strings.TrimPrefix(rest, "/")
	}
	return v.toURL + rest, true
}

// mapReference applies a rule for registries.
func (v Via) mapReference(ref Reference) (mapped Reference, matched bool) {
	switch {
	case v.fromURL != "":
		return ref, false
	case v.upstream == Prefix{}:
		if ref.Registry == v.mirror.Registry {
			return ref, true // the mirror is not mirrored under itself
		}
		return v.mirror.Mirror(ref), true
	case transport.DialHost(ref.Registry) != transport.DialHost(v.upstream.Registry):
		return ref, false
	}
	rest := "/" + ref.Repository
	if v.upstream.Path != "" {
		after, found := strings.CutPrefix(ref.Repository, v.upstream.Path)
		atBoundary := after == "" || after[0] == '/'
		if !found || !atBoundary {
			return ref, false
		}
		rest = after
	}
	ref.Registry = v.mirror.Registry
	ref.Repository = strings.TrimPrefix(v.mirror.Path+rest, "/")
	return ref, true
}

// MapURL returns the address or local folder to fetch url from. The longest
// matching prefix wins; with none, it is url itself.
func (c *Client) MapURL(url string) string {
	best := url
	longest := -1
	for _, via := range c.via {
		mapped, matched := via.mapURL(url)
		if matched && len(via.fromURL) > longest {
			best = mapped
			longest = len(via.fromURL)
		}
	}
	return best
}

// mapReference is [Client.MapURL] for a reference.
func (c *Client) mapReference(ref Reference) Reference {
	best := ref
	longest := -1
	for _, via := range c.via {
		mapped, matched := via.mapReference(ref)
		length := len(via.upstream.String())
		if matched && length > longest {
			best = mapped
			longest = length
		}
	}
	return best
}
