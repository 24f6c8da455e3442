package upstream

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
)

type commitKey struct {
	address string
	hash    plumbing.Hash
}

// gitCommit is a commit's tree, flattened.
type gitCommit struct {
	time  time.Time
	files []gitFile
	// raw is the commit's own object, which holds its signature.
	raw []byte
}

type gitFile struct {
	path string
	mode filemode.FileMode
	hash plumbing.Hash
	data []byte
}

// gitObject is a Git object as the cache stores it, without its hash. The hashes
// are computed when the cache is read, so a damaged object is simply not found.
type gitObject struct {
	Type plumbing.ObjectType
	Data []byte
}

const gitCache = "git"

func (f *Fetcher) commit(ctx context.Context, key commitKey) (*gitCommit, error) {
	return f.commits.GetContext(ctx, key, func() (*gitCommit, error) {
		if commit, ok := f.cachedCommit(key.hash); ok {
			return commit, nil
		}
		return withSlot(ctx, f, func() (*gitCommit, error) {
			objects, err := f.gitObjects(ctx, key)
			if err != nil {
				return nil, err
			}
			if objects.HasEncodedObject(key.hash) != nil {
				return nil, fmt.Errorf("%w: there is no commit %s", source.ErrNoMatch, key.hash)
			}
			commit, read, err := readCommit(objects, key.hash)
			if err != nil {
				return nil, fmt.Errorf("read commit %s: %w", key.hash, err)
			}
			var encoded bytes.Buffer
			if gob.NewEncoder(&encoded).Encode(read) == nil {
				f.cache.Write(gitCache, key.hash.String(), &encoded)
			}
			return commit, nil
		})
	})
}

func (f *Fetcher) gitObjects(ctx context.Context, key commitKey) (storer.EncodedObjectStorer, error) {
	mapped, local, err := f.gitAddress(ctx, key.address)
	if err != nil {
		return nil, err
	}
	if !local {
		return f.fetchCommit(ctx, commitKey{mapped, key.hash})
	}
	repository, err := openLocal(mapped)
	if err != nil {
		return nil, err
	}
	return repository.Storer, nil
}

func (f *Fetcher) cachedCommit(hash plumbing.Hash) (*gitCommit, bool) {
	data, ok := f.cache.Read(gitCache, hash.String())
	var cached []gitObject
	if !ok || gob.NewDecoder(bytes.NewReader(data)).Decode(&cached) != nil {
		return nil, false
	}
	objects := memory.NewStorage()
	for _, o := range cached {
		if _, err := objects.SetEncodedObject(o.encoded()); err != nil {
			return nil, false
		}
	}
	commit, _, err := readCommit(objects, hash)
	return commit, err == nil
}

func (o gitObject) encoded() *plumbing.MemoryObject {
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(o.Type)
	_, _ = encoded.Write(o.Data) // to memory
	return encoded
}

// readCommit also returns the objects that it read, for the cache.
func readCommit(objects storer.EncodedObjectStorer, hash plumbing.Hash) (*gitCommit, []gitObject, error) {
	r := &commitReader{from: objects, data: map[plumbing.Hash][]byte{}}
	data, err := r.read(plumbing.CommitObject, hash)
	if err != nil {
		return nil, nil, err
	}
	var commit object.Commit
	if err := commit.Decode(gitObject{plumbing.CommitObject, data}.encoded()); err != nil {
		return nil, nil, err
	}
	if err := r.walk("", commit.TreeHash); err != nil {
		return nil, nil, err
	}
	return &gitCommit{time: commit.Committer.When, files: r.files, raw: data}, r.objects, nil
}

type commitReader struct {
	from    storer.EncodedObjectStorer
	data    map[plumbing.Hash][]byte
	objects []gitObject
	files   []gitFile
	entries int
	size    int64
}

var errTooLarge = yamlfile.Limitf("it has more than %d MiB or %d entries, the limit for a source; move the manifests to a smaller repository", source.MaxBytes>>20, source.MaxEntries)

func (r *commitReader) read(kind plumbing.ObjectType, hash plumbing.Hash) ([]byte, error) {
	if data, ok := r.data[hash]; ok {
		return data, nil
	}
	encoded, err := r.from.EncodedObject(kind, hash)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", kind, hash, err)
	}
	if encoded.Hash() != hash {
		return nil, fmt.Errorf("%s %s: %w", kind, hash, ErrMismatch)
	}
	r.size += encoded.Size()
	if r.size > source.MaxBytes {
		return nil, errTooLarge
	}
	content, err := encoded.Reader()
	if err != nil {
		return nil, err
	}
	data := make([]byte, encoded.Size())
	_, err = io.ReadFull(content, data)
	r.data[hash] = data
	r.objects = append(r.objects, gitObject{kind, data})
	return data, errors.Join(err, content.Close())
}

func (r *commitReader) walk(folder string, hash plumbing.Hash) error {
	data, err := r.read(plumbing.TreeObject, hash)
	if err != nil {
		return err
	}
	var tree object.Tree
	if err := tree.Decode(gitObject{plumbing.TreeObject, data}.encoded()); err != nil {
		return err
	}
	r.entries += len(tree.Entries)
	if r.entries > source.MaxEntries {
		return errTooLarge
	}
	for _, entry := range tree.Entries {
		staysInFolder := fs.ValidPath(entry.Name) && entry.Name != "." && !strings.Contains(entry.Name, "/")
		if !staysInFolder {
			return fmt.Errorf("folder %q has an entry with the unusable name %q", folder, entry.Name)
		}
		file := gitFile{path: path.Join(folder, entry.Name), mode: entry.Mode, hash: entry.Hash}
		switch entry.Mode {
		case filemode.Dir:
			err = r.walk(file.path, entry.Hash)
		case filemode.Submodule:
			r.files = append(r.files, file)
		default:
			file.data, err = r.read(plumbing.BlobObject, entry.Hash)
			r.files = append(r.files, file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
