package serve

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// storage reads the files that distribution keeps under FOLDER/docker/registry/v2:
//
//	blobs/sha256/<ab>/<hex>/data                a blob or a manifest, stored once for all repositories
//	repositories/<name>/
//	  _layers/sha256/<hex>/link                 the repository has this blob
//	  _manifests/revisions/sha256/<hex>/link    the repository has this manifest
//	  _manifests/tags/<tag>/current/link        the manifest that the tag points at
//	  _manifests/tags/<tag>/index/sha256/<hex>/ each manifest that it ever pointed at
//	  _uploads/<id>/data                        an upload that has not ended
//
// A link is a file that holds a digest.
type storage struct {
	root     string
	readOnly bool
	log      *log.Logger
}

func newStorage(folder string, readOnly bool, logger *log.Logger) *storage {
	return &storage{root: filepath.Join(folder, "docker", "registry", "v2"), readOnly: readOnly, log: logger}
}

// errDamaged marks a file whose content is wrong.
var errDamaged = errors.New("damaged")

func (s *storage) blobFolder(blob digest.Digest) string {
	return filepath.Join(s.root, "blobs", blob.Algorithm().String(), blob.Encoded()[:2], blob.Encoded())
}

func (s *storage) blobFile(blob digest.Digest) string {
	return filepath.Join(s.blobFolder(blob), "data")
}

func (s *storage) repository(name string) repositoryFolder {
	return repositoryFolder(filepath.Join(s.root, "repositories", filepath.FromSlash(name)))
}

// nameOf is the reverse of [storage.repository].
func (s *storage) nameOf(repository repositoryFolder) string {
	name, _ := filepath.Rel(string(s.repository("")), string(repository))
	return filepath.ToSlash(name)
}

// repositoryFolder is the path of one repository.
type repositoryFolder string

func (r repositoryFolder) layers() string  { return filepath.Join(string(r), "_layers") }
func (r repositoryFolder) uploads() string { return filepath.Join(string(r), "_uploads") }
func (r repositoryFolder) tags() string    { return filepath.Join(string(r), "_manifests", "tags") }

func (r repositoryFolder) revisions() string {
	return filepath.Join(string(r), "_manifests", "revisions")
}

func (r repositoryFolder) tag(name string) string { return filepath.Join(r.tags(), name) }

// linkFolder is the folder of a digest's link, under a folder of links such as _layers.
func linkFolder(parent string, target digest.Digest) string {
	return filepath.Join(parent, target.Algorithm().String(), target.Encoded())
}

func linkFile(parent string, target digest.Digest) string {
	return filepath.Join(linkFolder(parent, target), "link")
}

// isGone is true only if the file surely does not exist, and not if that can't be told.
func isGone(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// readManifest reads a manifest's file, and checks it against its digest.
func (s *storage) readManifest(manifest digest.Digest) ([]byte, error) {
	file, err := os.Open(s.blobFile(manifest))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxManifestSize+1))
	if err != nil {
		return nil, err
	}
	if manifest.Algorithm().FromBytes(data) != manifest {
		return nil, fmt.Errorf("%s is %w", file.Name(), errDamaged)
	}
	return data, nil
}

// readLink returns the digest in a link file. A link under sha256/<hex> can only
// ever hold that same digest, so damage to it is mended from its path.
func (s *storage) readLink(file string) (digest.Digest, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	folder := filepath.Dir(file)
	fromPath := digest.Digest(filepath.Base(filepath.Dir(folder)) + ":" + filepath.Base(folder))
	if fromPath.Validate() == nil && fromPath.Algorithm() == digest.Canonical {
		if string(content) != fromPath.String() {
			s.mendLink(file, content, fromPath)
		}
		return fromPath, nil
	}
	// Under another algorithm, a link holds the SHA-256 by which the blob is stored.
	target, err := digest.Parse(string(content))
	if err != nil {
		return "", fmt.Errorf("%s is %w", file, errDamaged)
	}
	return target, nil
}

var tagPattern = regexp.MustCompile(`^` + reference.TagRegexp.String() + `$`)

// readTag returns the manifest that a tag points at. If the tag's link is
// damaged and the tag has only ever had one manifest, the link is mended.
func (s *storage) readTag(tagFolder string) (digest.Digest, error) {
	file := filepath.Join(tagFolder, "current", "link")
	content, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	index := filepath.Join(tagFolder, "index")
	current, parseErr := digest.Parse(string(content))
	// The usual case takes no listing: the link is valid, and its manifest is in the index.
	if parseErr == nil {
		if _, err := s.readLink(linkFile(index, current)); err == nil {
			return current, nil
		}
	}
	history, err := listDigests(index)
	plausible := parseErr == nil && (len(history) == 0 || slices.Contains(history, current))
	switch {
	case err != nil:
		return "", err
	case plausible:
		return current, nil
	case len(history) == 1:
		s.mendLink(file, content, history[0])
		return history[0], nil
	}
	return "", fmt.Errorf("%s is %w", file, errDamaged)
}

// mendLink writes target to a link file, if that still holds the damaged
// content. It writes in place: if a push or a delete replaces the file
// meanwhile, this changes only the old one, and so never undoes their work.
func (s *storage) mendLink(path string, damaged []byte, target digest.Digest) {
	if s.readOnly {
		return
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil || string(content) != string(damaged) {
		return
	}
	_, err = file.WriteAt([]byte(target), 0)
	if errors.Join(err, file.Truncate(int64(len(target)))) == nil {
		s.log.Printf("%s was damaged, and has been mended; check the disk, and run `bundle verify` on your releases", path)
	}
}

// listFolders returns the names in a folder, other than those of plain files.
// A folder that does not exist counts as empty. A link that leads nowhere, as
// to a disk that is not mounted, is an error.
func listFolders(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		if _, linkErr := os.Lstat(folder); linkErr != nil {
			return nil, nil
		}
	}
	var names []string
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// listDigests returns the digests that have a folder <algorithm>/<hex> under parent.
func listDigests(parent string) ([]digest.Digest, error) {
	algorithms, err := listFolders(parent)
	if err != nil {
		return nil, err
	}
	var digests []digest.Digest
	for _, algorithm := range algorithms {
		names, err := listFolders(filepath.Join(parent, algorithm))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			found := digest.Digest(algorithm + ":" + name)
			if found.Validate() == nil {
				digests = append(digests, found)
			}
		}
	}
	return digests, nil
}

// listRepositories finds the repositories under a folder, at any depth.
func listRepositories(folder string) ([]repositoryFolder, error) {
	names, err := listFolders(folder)
	if err != nil {
		return nil, err
	}
	var repositories []repositoryFolder
	isRepository := false
	for _, name := range names {
		if name == "_manifests" || name == "_layers" || name == "_uploads" {
			isRepository = true
			continue
		}
		nested, err := listRepositories(filepath.Join(folder, name))
		if err != nil {
			return nil, err
		}
		repositories = append(repositories, nested...)
	}
	if isRepository {
		repositories = append(repositories, repositoryFolder(folder))
	}
	return repositories, nil
}

// listBlobs returns every blob and manifest that is stored.
func (s *storage) listBlobs() ([]digest.Digest, error) {
	parent := filepath.Join(s.root, "blobs", digest.Canonical.String())
	prefixes, err := listFolders(parent)
	if err != nil {
		return nil, err
	}
	var blobs []digest.Digest
	for _, prefix := range prefixes {
		names, err := listFolders(filepath.Join(parent, prefix))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			blob := digest.NewDigestFromEncoded(digest.Canonical, name)
			if blob.Validate() == nil {
				blobs = append(blobs, blob)
			}
		}
	}
	return blobs, nil
}
