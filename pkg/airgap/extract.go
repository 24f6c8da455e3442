package airgap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// ErrNotCarried marks a request for files or images that a release does not have.
var ErrNotCarried = errors.New("nothing to extract")

// ExtractOptions adjust [ExtractFiles].
type ExtractOptions struct {
	// Names limits it to these files, and those in these folders.
	Names []string
	// Inputs names the files that the caller reads. None of them is replaced.
	Inputs   []string
	Progress oci.Progress
	// CacheDir is where files are rebuilt from patches. The default is the system's temporary folder.
	CacheDir string
}

// ExtractedFile is a file that is in place, and verified.
type ExtractedFile struct {
	Name   string        `json:"name"`
	Path   string        `json:"path"`
	Digest digest.Digest `json:"digest"`
	Size   int64         `json:"size"`
	Action Action        `json:"action"`
}

// Action is what an extraction did about a file.
type Action string

// The actions.
const (
	Created   Action = "created"
	Replaced  Action = "replaced"
	Unchanged Action = "unchanged"
)

// ExtractFiles writes the files that a release carries to dir. None gets its name
// before all are verified. A file that is in place already is not read from the
// release, and one that is there can be the base of a patch. So a delta can update
// the folder of an earlier extraction.
func ExtractFiles(ctx context.Context, r *release.Release, dir string, opts ExtractOptions) ([]ExtractedFile, error) {
	files := r.Record().Files
	chosen, err := chooseFiles(r.Record(), opts.Names)
	if err != nil {
		return nil, err
	}
	out, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	defer out.close()

	e := &extraction{out: out, inputs: opts.Inputs, places: map[string]string{}, writers: map[digest.Digest][]io.Writer{}}
	var extracted []ExtractedFile
	var items []oci.Item
	earlier := map[string]ocispec.Descriptor{}
	for _, i := range chosen {
		result, err := e.plan(ctx, files[i])
		if err != nil {
			return nil, err
		}
		extracted = append(extracted, result)
		if result.Action == Unchanged {
			continue
		}
		items = append(items, r.FileItem(i))
		if blob, isNeeded := r.NeededOfSite(ocispec.Descriptor{Digest: result.Digest, Size: result.Size}); isNeeded {
			earlier[result.Name] = blob
		}
	}
	if err := out.checkRoom(); err != nil {
		return nil, err
	}
	copying := release.CopyOptions{Progress: opts.Progress, AtSite: e.findEarlier(ctx, earlier), CacheDir: opts.CacheDir}
	if err := e.write(ctx, r, items, copying); err != nil {
		return nil, markUnverified(err)
	}
	return extracted, nil
}

// chooseFiles gives the indexes of the files that the names pick, or with no names, of all.
func chooseFiles(record release.Record, names []string) ([]int, error) {
	if len(record.Files) == 0 {
		return nil, fmt.Errorf("%w: %s %s carries no files; for its images, add --images", ErrNotCarried, record.Name, record.Version)
	}
	picks := func(name string, file release.File) bool {
		return strings.HasPrefix(file.Name+"/", filepath.ToSlash(filepath.Clean(name))+"/")
	}
	for _, name := range names {
		if !slices.ContainsFunc(record.Files, func(file release.File) bool { return picks(name, file) }) {
			return nil, fmt.Errorf("%w: %s %s carries no file %q; `bundle inspect` lists those that it has", ErrNotCarried, record.Name, record.Version, name)
		}
	}
	var chosen []int
	for i, file := range record.Files {
		if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return picks(name, file) }) {
			chosen = append(chosen, i)
		}
	}
	return chosen, nil
}

// extraction is one run of [ExtractFiles].
type extraction struct {
	out    *folder
	inputs []string
	// places has the name of each file, by its path with no link in it.
	places map[string]string
	// writers has the files to write, by their content. Equal files are read once.
	writers map[digest.Digest][]io.Writer
	// chmods are for the files that are in place, and only have to be made executable.
	chmods []chmod
}

type chmod struct {
	name string
	mode fs.FileMode
}

// plan looks at what has the file's name now, and adds the file to the folder unless it is in place.
func (e *extraction) plan(ctx context.Context, file release.File) (ExtractedFile, error) {
	name, err := filepath.Localize(file.Name)
	if err != nil {
		return ExtractedFile{}, fmt.Errorf("%w: this system allows no file named %q", release.ErrInvalid, file.Name)
	}
	result := ExtractedFile{Name: file.Name, Path: e.out.path(name), Digest: file.Content.Digest, Size: file.Content.Size, Action: Created}
	if err := e.claim(name); err != nil {
		return result, err
	}
	perm := fs.FileMode(0o666)
	if existing, err := e.out.root.Lstat(name); err == nil {
		if !existing.Mode().IsRegular() {
			return result, fmt.Errorf("%w %s: it is not a regular file; move it away, or give -o another folder", outfile.ErrRefused, result.Path)
		}
		if existing.Size() == file.Content.Size && e.digestOf(ctx, name, file.Content.Digest.Algorithm()) == file.Content.Digest {
			e.planMode(name, existing.Mode().Perm(), file.Executable)
			result.Action = Unchanged
			return result, nil
		}
		if err := outfile.CheckNotInput([]string{result.Path}, e.inputs); err != nil {
			return result, err
		}
		result.Action = Replaced
		perm &= existing.Mode().Perm() | 0o600 // a file that the site keeps private stays so
	}
	if file.Executable {
		perm = executable(perm)
	}
	writer := e.out.add(name, file.Content.Size, perm)
	if file.Content.Size == 0 { // it has no blob
		_, err = writer.Write(nil)
		return result, err
	}
	e.writers[file.Content.Digest] = append(e.writers[file.Content.Digest], writer)
	return result, nil
}

// claim makes the folders above a file, and fails if a link among them leads it to the place of another file.
func (e *extraction) claim(name string) error {
	if err := e.out.makeFolders(filepath.Dir(name)); err != nil {
		return err
	}
	parent, err := filepath.EvalSymlinks(e.out.path(filepath.Dir(name)))
	if err != nil {
		return err
	}
	place := filepath.Join(parent, filepath.Base(name))
	if other, isTaken := e.places[place]; isTaken {
		return fmt.Errorf("%w %s: through a link it is the same file as %s; pick one of them by its NAME, or give -o another folder",
			outfile.ErrRefused, e.out.path(name), e.out.path(other))
	}
	e.places[place] = name
	return nil
}

// digestOf hashes a file of the folder. It returns "" for one that can't be read.
func (e *extraction) digestOf(ctx context.Context, name string, algorithm digest.Algorithm) digest.Digest {
	file, err := e.out.root.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	sum, _ := algorithm.FromReader(file)
	return sum
}

// planMode takes no right away, since on FAT every file is executable.
func (e *extraction) planMode(name string, mode fs.FileMode, isExecutable bool) {
	if isExecutable && mode&0o111 == 0 {
		e.chmods = append(e.chmods, chmod{name: name, mode: executable(mode)})
	}
}

// executable lets whoever may read a file run it.
func executable(mode fs.FileMode) fs.FileMode { return mode | (mode&0o444)>>2 }

func (e *extraction) write(ctx context.Context, r *release.Release, items []oci.Item, opts release.CopyOptions) error {
	graph, err := oci.Walk(ctx, items)
	if err != nil {
		return err
	}
	graph = graph.FilterBlobs(func(blob ocispec.Descriptor) bool { return e.writers[blob.Digest] != nil })
	writerFor := func(blob ocispec.Descriptor) io.Writer { return io.MultiWriter(e.writers[blob.Digest]...) }
	if err := r.CopyBlobs(ctx, graph, writerFor, opts); err != nil {
		return err
	}
	if err := e.out.commit(); err != nil {
		return err
	}
	for _, change := range e.chmods {
		if err := e.out.root.Chmod(change.name, change.mode); err != nil {
			return fmt.Errorf("make %s executable: %w", e.out.path(change.name), outfile.Cause(err))
		}
	}
	return nil
}
