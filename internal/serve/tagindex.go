package serve

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
)

// tagIndex finds the tags of a manifest without reading all tags each time. It
// reads a repository's tags at the first delete there, and then follows the
// pushes. That is enough, since this process is the folder's only writer.
type tagIndex struct {
	storage *storage

	mu sync.Mutex
	// repositories may list tags that have since moved or gone, but misses none.
	repositories map[string]map[digest.Digest][]string
}

func newTagIndex(files *storage) *tagIndex {
	return &tagIndex{storage: files, repositories: map[string]map[digest.Digest][]string{}}
}

// add notes that a tag is about to be written.
func (i *tagIndex) add(repository string, manifest digest.Digest, tag string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	tags, indexed := i.repositories[repository]
	if indexed && !slices.Contains(tags[manifest], tag) {
		tags[manifest] = append(tags[manifest], tag)
	}
}

// removeTagsOf deletes the tags that point at a manifest. No push may run meanwhile.
func (i *tagIndex) removeTagsOf(repository string, manifest digest.Digest) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	folder := i.storage.repository(repository)
	if i.repositories[repository] == nil {
		tags, err := i.storage.readTags(folder)
		if err != nil {
			return err
		}
		i.repositories[repository] = tags
	}
	for _, tag := range i.repositories[repository][manifest] {
		current, err := i.storage.readTag(folder.tag(tag))
		if err != nil && !isUnusableTag(err) {
			return err
		}
		if current != manifest {
			continue
		}
		if err := os.RemoveAll(folder.tag(tag)); err != nil {
			return err
		}
	}
	delete(i.repositories[repository], manifest)
	return nil
}

// isUnusableTag is true for a tag that is gone or damaged, and so points at no manifest.
func isUnusableTag(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged)
}

// readTags returns the tags of each manifest in a repository.
func (s *storage) readTags(repository repositoryFolder) (map[digest.Digest][]string, error) {
	names, err := listFolders(repository.tags())
	if err != nil {
		return nil, err
	}
	tags := map[digest.Digest][]string{}
	for _, name := range names {
		manifest, err := s.readTag(repository.tag(name))
		if isUnusableTag(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		tags[manifest] = append(tags[manifest], name)
	}
	return tags, nil
}
