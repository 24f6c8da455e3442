package kustomize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/source"
)

// vendorFolder lies beside the kustomization file that names a remote base.
// Flux's scan for manifests never enters a folder that has such a file.
const vendorFolder = ".remote"

var (
	remoteHost = regexp.MustCompile(`(?i)^(?:git::)?((?:https?|ssh)://[^/]+/|[a-z][a-z0-9-]*@[^/:]+[:/]|github\.com[:/])`)
	commitID   = regexp.MustCompile(`^[0-9a-f]{40}$`)
	dataFile   = regexp.MustCompile(`(?i)\.(ya?ml|json)$`)
)

func isRemote(location string) bool { return remoteHost.MatchString(location) }

// vendor fetches a remote file or base, and returns its path from folder.
func (s *survey) vendor(ctx context.Context, folder, location string, mayBeBase bool) (string, error) {
	home := path.Join(vendorFolder, digest.FromString(location).Encoded()[:12])
	base, inner, explicit := parseBase(location)

	// kustomize tries a URL as a file first, and then as a Git repository.
	var asFile error
	if address, err := url.Parse(location); err == nil && strings.HasPrefix(address.Scheme, "http") {
		certain := !mayBeBase || dataFile.MatchString(address.Path)
		if certain || !explicit {
			data, err := s.remote.File(ctx, location)
			if err == nil && (certain || strings.Contains(string(data), "apiVersion") && !looksLikeHTML(data)) {
				local := path.Join(home, path.Base(path.Clean("/file/"+address.Path)))
				s.put(path.Join(folder, local), data)
				return local, nil
			}
			if asFile = err; certain {
				return "", fmt.Errorf("remote file: %w", err)
			}
		}
	}

	snapshot, err := s.remote.Git(ctx, strings.TrimSuffix(path.Base(base.URL), ".git"), base)
	if err != nil {
		if asFile != nil && !errors.Is(asFile, source.ErrNoMatch) && !errors.Is(err, asFile) {
			return "", fmt.Errorf("remote base: %w (as a file: %v)", err, asFile) //nolint:errorlint // the Git error decides the exit code
		}
		return "", fmt.Errorf("remote base: %w", err)
	}
	s.mounts[path.Join(folder, home)] = source.NewTree(snapshot.Files, source.TreeOptions{Verbatim: true})
	inner, err = source.Clean(inner)
	return path.Join(home, inner), err
}

func looksLikeHTML(data []byte) bool { return strings.HasPrefix(strings.TrimSpace(string(data)), "<") }

// parseBase splits a remote base, by kustomize's rules, into a repository and a
// folder. It is explicit if it could not as well be a plain file's URL.
func parseBase(location string) (spec sourcev1.GitRepositorySpec, folder string, explicit bool) {
	location, rawQuery, _ := strings.Cut(location, "?")
	query, _ := url.ParseQuery(rawQuery) // kustomize passes over a bad query too
	match := remoteHost.FindStringSubmatch(location)
	if match == nil {
		return spec, "", false
	}
	host, rest := match[1], location[len(match[0]):]
	switch {
	case strings.HasPrefix(strings.ToLower(host), "github.com"):
		host = "https://github.com/"
	case !strings.Contains(host, "://"):
		host = "ssh://" + host[:len(host)-1] + "/"
	}

	var repository string
	if before, after, found := strings.Cut(rest, "_git/"); found {
		repository, folder, _ = strings.Cut(after, "/")
		repository, explicit = before+"_git/"+repository, true
	} else if repository, folder, explicit = strings.Cut(rest, "//"); !explicit {
		if repository, folder, explicit = strings.Cut(rest, ".git"); explicit {
			repository += ".git"
		} else {
			segments := append(strings.SplitN(rest, "/", 3), "", "")
			repository, folder = path.Join(segments[:2]...), segments[2]
		}
	}

	ref := cmp.Or(query.Get("ref"), query.Get("version"))
	spec = sourcev1.GitRepositorySpec{
		URL:               host + repository,
		Reference:         &sourcev1.GitRepositoryRef{Name: cmp.Or(ref, "HEAD")},
		RecurseSubmodules: query.Get("submodules") != "false",
	}
	if commitID.MatchString(ref) {
		spec.Reference = &sourcev1.GitRepositoryRef{Commit: ref}
	}
	return spec, folder, explicit || ref != ""
}
