package checkout

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

// repository is a Git repository with a work tree. Its index and its last commit
// are read only if something asks for them.
type repository struct {
	// root is the top of the work tree.
	root string
	// gitDir holds the index. commonDir holds the configuration, and is another
	// directory only for a work tree from `git worktree add`.
	gitDir, commonDir string
	// ignoreCase is core.ignoreCase, which Git sets on macOS and Windows.
	ignoreCase bool

	// tracked has each file in the index, and each directory above one.
	tracked func() (map[string]bool, error)
	head    func() (*object.Commit, error)
	entries func() ([]*index.Entry, error)
	offDisk func() (*offDisk, error)

	// mu guards the reading of objects from storage while builds run.
	mu      sync.Mutex
	storage func() *objectStore
}

// repositoryAt gives nil unless dir is the top of a work tree.
func repositoryAt(dir string) *repository {
	gitDir := filepath.Join(dir, ".git")
	// In a submodule or an added work tree, .git is a file that names the directory.
	if pointer, err := os.ReadFile(gitDir); err == nil {
		gitDir = resolvePath(dir, strings.TrimPrefix(string(pointer), "gitdir:"))
	}
	if _, err := os.Stat(filepath.Join(gitDir, "HEAD")); err != nil {
		return nil
	}
	r := &repository{root: dir, gitDir: gitDir, commonDir: gitDir}
	if pointer, err := os.ReadFile(filepath.Join(gitDir, "commondir")); err == nil {
		r.commonDir = resolvePath(gitDir, string(pointer))
	}
	r.ignoreCase = slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(r.coreSetting("ignoreCase")))
	r.entries = sync.OnceValues(r.readIndex)
	r.tracked = sync.OnceValues(r.listTracked)
	r.offDisk = sync.OnceValues(r.readOffDisk)
	r.storage = sync.OnceValue(r.openStorage)
	r.head = sync.OnceValues(r.readHead)
	return r
}

// resolvePath reads a path as Git's own files write it: absolute, relative to dir, or below ~.
func resolvePath(dir, written string) string {
	written = strings.TrimSpace(written)
	if rest, inHome := strings.CutPrefix(written, "~/"); inHome {
		dir, _ = os.UserHomeDir()
		written = rest
	}
	if filepath.IsAbs(written) {
		return filepath.Clean(written)
	}
	return filepath.Join(dir, written)
}

// fold spells a name or a pattern as Git compares it.
func (r *repository) fold(name string) string {
	if r.ignoreCase {
		return strings.ToLower(name)
	}
	return name
}

// tracks reports whether the index has a file, or any file below a directory.
func (r *repository) tracks(file string) (bool, error) {
	tracked, err := r.tracked()
	if err != nil {
		return false, fmt.Errorf("can't tell whether Git tracks or ignores %s: %w; pack from a fresh `git clone`", file, err)
	}
	return tracked[r.fold(relativeTo(r.root, file))], nil
}

func (r *repository) listTracked() (map[string]bool, error) {
	entries, err := r.entries()
	tracked := map[string]bool{}
	for _, entry := range entries {
		for name := path.Clean(r.fold(entry.Name)); name != "." && !tracked[name]; name = path.Dir(name) {
			tracked[name] = true
		}
	}
	if off, _ := r.offDisk(); off != nil { // the index may have only the folder of such a file
		_ = fs.WalkDir(off.outline, ".", func(name string, _ fs.DirEntry, _ error) error {
			tracked[r.fold(name)] = true
			return nil
		})
	}
	return tracked, err
}

func (r *repository) readIndex() ([]*index.Entry, error) {
	var entries []*index.Entry
	// With core.splitIndex, most entries are in a shared file.
	shared, _ := fs.Glob(os.DirFS(r.gitDir), "sharedindex.*") // the pattern is valid
	for _, name := range append(shared, "index") {
		data, err := os.ReadFile(filepath.Join(r.gitDir, name))
		if errors.Is(err, fs.ErrNotExist) { // nothing was added yet
			continue
		}
		if err != nil {
			return nil, err
		}
		var decoded index.Index
		err = index.NewDecoder(bytes.NewReader(data)).Decode(&decoded)
		// Extensions follow the entries, and index.skipHash leaves the checksum out.
		if err != nil && !errors.Is(err, index.ErrUnknownExtension) && !errors.Is(err, index.ErrInvalidChecksum) {
			return nil, fmt.Errorf("read its index: %w", err)
		}
		entries = append(entries, decoded.Entries...)
	}
	return entries, nil
}

// openStorage does without go-git's PlainOpen. That refuses any repository which uses an
// extension, and a sparse checkout is enough for that.
func (r *repository) openStorage() *objectStore {
	files := dotgit.NewRepositoryFilesystem(osfs.New(r.gitDir), osfs.New(r.commonDir))
	store := &objectStore{cache: cache.NewObjectLRU(8 * cache.MiByte)}
	// AlternatesFS lets a clone from `git clone --reference` find its objects.
	store.Storage = filesystem.NewStorageWithOptions(files, store.cache, filesystem.Options{AlternatesFS: osfs.New("/")})
	store.packs, _ = store.ObjectPacks() // go-git reports the same error when it is asked for an object
	return store
}

func (r *repository) readHead() (*object.Commit, error) {
	if _, err := os.Stat(filepath.Join(r.commonDir, "reftable")); err == nil {
		return nil, errors.New("its references are in the reftable format")
	}
	head, err := storer.ResolveReference(r.storage(), plumbing.HEAD)
	if err != nil {
		return nil, err
	}
	return object.GetCommit(r.storage(), head.Hash())
}
