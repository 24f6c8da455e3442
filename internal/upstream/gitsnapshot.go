package upstream

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/bundle/bundle/internal/source"
)

// maxSubmoduleDepth is how deep Flux follows submodules.
const maxSubmoduleDepth = 10

type snapshotKey struct {
	commitKey
	submodules bool
}

func (f *Fetcher) snapshot(ctx context.Context, key snapshotKey) (*source.Snapshot, error) {
	return f.snapshots.GetContext(ctx, key, func() (*source.Snapshot, error) {
		depth := 0
		if key.submodules {
			depth = maxSubmoduleDepth
		}
		all, err := f.checkOut(ctx, key.commitKey, depth)
		if err != nil {
			return nil, err
		}
		files := source.NewFiles()
		for _, file := range all {
			switch file.mode {
			case filemode.Submodule:
				files.AddDir(file.path)
			case filemode.Symlink:
				files.AddLink(file.path, string(file.data))
			default:
				files.Add(file.path, file.data)
			}
		}
		return &source.Snapshot{Commit: key.hash.String(), Files: files}, nil
	})
}

// checkOut lists a commit's files with those of its submodules, which need no
// pins of their own, since the commit names the commit of each.
func (f *Fetcher) checkOut(ctx context.Context, key commitKey, depth int) ([]gitFile, error) {
	commit, err := f.commit(ctx, key)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(commit.files, func(file gitFile) bool { return file.path == ".gitmodules" })
	if depth == 0 || at < 0 {
		return commit.files, nil
	}
	modules := config.NewModules()
	if err := modules.Unmarshal(commit.files[at].data); err != nil {
		return nil, fmt.Errorf("read .gitmodules: %w", err)
	}
	addresses := map[string]string{}
	for _, module := range modules.Submodules {
		addresses[path.Clean(module.Path)] = submoduleURL(key.address, module.URL)
	}

	links := slices.DeleteFunc(slices.Clone(commit.files), func(file gitFile) bool {
		return file.mode != filemode.Submodule || addresses[file.path] == ""
	})
	found, errs := make([][]gitFile, len(links)), make([]error, len(links))
	var fetches sync.WaitGroup
	for i, link := range links {
		fetches.Go(func() {
			files, err := f.checkOut(ctx, commitKey{addresses[link.path], link.hash}, depth-1)
			if err != nil {
				errs[i] = fmt.Errorf("submodule %s (%s): %w", link.path, withoutCredentials(addresses[link.path]), err)
			}
			for _, file := range files {
				file.path = path.Join(link.path, file.path)
				found[i] = append(found[i], file)
			}
		})
	}
	fetches.Wait()
	all := slices.Concat(commit.files, slices.Concat(found...))
	if len(all) > source.MaxEntries {
		return nil, errTooLarge
	}
	return all, errors.Join(errs...)
}

// submoduleURL resolves "./" and "../" against the parent's URL, before any --via.
func submoduleURL(parent, address string) string {
	if !strings.HasPrefix(address, "./") && !strings.HasPrefix(address, "../") {
		return strings.TrimRight(address, "/")
	}
	if scheme, rest, ok := strings.Cut(parent, "://"); ok {
		host, folder, _ := strings.Cut(rest, "/")
		return scheme + "://" + host + path.Join("/", folder, address)
	}
	host, folder, _ := strings.Cut(parent, ":") // user@host:path
	return host + ":" + path.Join(folder, address)
}
