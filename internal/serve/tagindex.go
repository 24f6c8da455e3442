package serve

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
)

// tagIndex finds the tags of a manifest without reading all tags of its
// repository each time. It reads them at the first delete, and then follows the
// pushes. That is enough, since this process is the folder's only writer.
type tagIndex struct {
	storage    *storage
	repository repositoryFolder

	// writes is held shared to write a manifest and exclusively to delete one,
	// so that no push tags a manifest while it is being deleted.
	writes sync.RWMutex

	mu sync.Mutex
	// tags is nil before the first delete. It may list tags that have since
	// moved or gone, but misses none.
	tags map[digest.Digest][]string
}

func (f *folderRegistry) tagIndex(repository string) *tagIndex {
	stored, _ := f.tagIndexes.LoadOrStore(repository, &tagIndex{storage: f.storage, repository: f.storage.repository(repository)})
	index, _ := stored.(*tagIndex)
	return index
}

// add notes that a tag is about to be written.
func (i *tagIndex) add(manifest digest.Digest, tag string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.tags != nil && !slices.Contains(i.tags[manifest], tag) {
		i.tags[manifest] = append(i.tags[manifest], tag)
	}
}

// removeTagsOf deletes the tags that point at a manifest. The caller holds i.writes exclusively.
func (i *tagIndex) removeTagsOf(manifest digest.Digest) error {
	if i.tags == nil {
		tags, err := i.storage.readTags(i.repository)
		if err != nil {
			return err
		}
		i.tags = tags
	}
	for _, tag := range i.tags[manifest] {
		current, err := i.storage.readTag(i.repository.tag(tag))
		if err != nil && !isUnusableTag(err) {
			return err
		}
		if current != manifest {
			continue
		}
		if err := os.RemoveAll(i.repository.tag(tag)); err != nil {
			return err
		}
	}
	delete(i.tags, manifest)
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
