package kustomize

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/source"
)

// remoteFolder holds the copies of remote bases. It lies beside the kustomization file
// that names them, where Flux's scan for manifests never looks.
const remoteFolder = ".remote"

var (
	remoteHost = regexp.MustCompile(`(?i)^(?:git::)?((?:https?|ssh)://[^/]+/|[a-z][a-z0-9-]*@[^/:]+[:/]|github\.com[:/])`)
	commitID   = regexp.MustCompile(`^[0-9a-f]{40}$`)
	dataFile   = regexp.MustCompile(`(?i)\.(ya?ml|json)$`)
)

func isRemote(location string) bool { return remoteHost.MatchString(location) }

// fetchRemote fetches a remote file or base, and returns its path from folder.
func (c *precheck) fetchRemote(ctx context.Context, folder, location string, mayBeBase bool) (string, error) {
	c.inputs.hasRemote = true
	home := path.Join(remoteFolder, digest.FromString(location).Encoded()[:12])
	base, inner, explicit := parseBase(location)

	// kustomize tries a URL as a file first, and then as a Git repository.
	var fileErr error
	if address, err := url.Parse(location); err == nil && strings.HasPrefix(address.Scheme, "http") {
		mustBeFile := !mayBeBase || dataFile.MatchString(address.Path)
		if mustBeFile || !explicit {
			data, err := c.remote.File(ctx, location)
			if err == nil && (mustBeFile || looksLikeManifest(data)) {
				local := path.Join(home, path.Base(path.Clean("/file/"+address.Path)))
				return local, c.add(path.Join(folder, local), data)
			}
			if mustBeFile {
				return "", fmt.Errorf("remote file: %w", err)
			}
			fileErr = err
		}
	}

	snapshot, err := c.remote.Git(ctx, strings.TrimSuffix(path.Base(base.URL), ".git"), base)
	if err != nil {
		fileErrorIsNews := !errors.Is(fileErr, source.ErrNoMatch) && !errors.Is(err, fileErr)
		if fileErr != nil && fileErrorIsNews {
			return "", fmt.Errorf("remote base: %w (as a file: %v)", err, fileErr) //nolint:errorlint // the Git error decides the exit code
		}
		return "", fmt.Errorf("remote base: %w", err)
	}
	c.mounts[path.Join(folder, home)] = source.NewTree(snapshot.Files, source.TreeOptions{Verbatim: true})
	if !fs.ValidPath(path.Join(".", inner)) {
		return "", fmt.Errorf("remote base: the folder %s leaves the repository", inner)
	}
	return path.Join(home, inner), nil
}

// looksLikeManifest tells a manifest from the web page that a Git host shows for a repository.
func looksLikeManifest(data []byte) bool {
	return bytes.Contains(data, []byte("apiVersion")) && !bytes.HasPrefix(bytes.TrimSpace(data), []byte("<"))
}

// parseBase splits a remote base, by kustomize's rules, into a repository and a
// folder. explicit means that the location can't be the URL of a plain file.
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

	repository, folder, explicit := splitRepository(rest)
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

// splitRepository finds where the repository ends in a URL's path. marked is false if
// nothing shows that, and the first two segments were taken.
func splitRepository(urlPath string) (repository, folder string, marked bool) {
	if project, rest, found := strings.Cut(urlPath, "_git/"); found { // Azure DevOps
		repository, folder, _ = strings.Cut(rest, "/")
		return project + "_git/" + repository, folder, true
	}
	if repository, folder, found := strings.Cut(urlPath, "//"); found {
		return repository, folder, true
	}
	if repository, folder, found := strings.Cut(urlPath, ".git"); found {
		return repository + ".git", folder, true
	}
	segments := append(strings.SplitN(urlPath, "/", 3), "", "")
	return path.Join(segments[:2]...), segments[2], false
}
