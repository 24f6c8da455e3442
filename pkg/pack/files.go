package pack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/source/checkout"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// pinnedFile is a file that the release will carry.
type pinnedFile struct {
	release.File
	artifact oci.Artifact
	// entry is where the blueprint asks for it. An artifact's files all have the same.
	entry blueprint.File
}

// namedContent is a file with its name in the release.
type namedContent struct {
	name string
	upstream.Content
}

// maxParallelFiles is how many files are downloaded or hashed at once. A few fill any link or disk.
const maxParallelFiles = 8

// pinFiles pins entries of the blueprint's `files`, and sorts the result by name.
func (p *packer) pinFiles(ctx context.Context, entries []blueprint.File) []pinnedFile {
	results := make([][]pinnedFile, len(entries))
	errs := make([]error, len(entries))
	inParallelUpTo(maxParallelFiles, entries, func(i int) { results[i], errs[i] = p.pinFileEntry(ctx, entries[i]) })

	var names release.FileNames
	for i, entry := range entries {
		if errs[i] != nil {
			p.fileFaults(entry)(errs[i])
		}
		// The blueprint's own names are checked already, but not those inside an artifact.
		for _, file := range results[i] {
			if err := names.Add(file.Name); err != nil {
				p.fileFaults(entry)(fmt.Errorf("the artifact has a file that would be named %.300q, but %w.\nPush it again with another name for that file", file.Name, err))
			}
		}
	}
	files := slices.Concat(results...)
	if len(files) > release.MaxFiles {
		p.faults.inBlueprint(p.blueprint.File)(fmt.Errorf("`files` comes to %d files, and a release takes %d; put some of them in a tar", len(files), release.MaxFiles))
	}
	slices.SortFunc(files, func(a, b pinnedFile) int { return strings.Compare(a.Name, b.Name) })
	return files
}

func (p *packer) fileFaults(entry blueprint.File) faultReporter {
	return p.faults.inBlueprint(fmt.Sprintf("%s:%d: file %s", p.blueprint.File, entry.Line, entry.Name))
}

func (p *packer) pinFileEntry(ctx context.Context, entry blueprint.File) ([]pinnedFile, error) {
	contents, from, err := p.fetchFileEntry(ctx, entry)
	if err != nil {
		return nil, err
	}
	var files []pinnedFile
	for _, content := range contents {
		file, artifact, err := release.NewFile(content.name, content.Descriptor, content.Store)
		if err != nil {
			return nil, err
		}
		file.Executable = entry.Executable
		file.Upstream = from
		files = append(files, pinnedFile{File: file, artifact: artifact, entry: entry})
	}
	return files, nil
}

func (p *packer) fetchFileEntry(ctx context.Context, entry blueprint.File) ([]namedContent, release.Upstream, error) {
	switch {
	case entry.Path != "":
		if err := p.checkLocalFile(entry.Path); err != nil {
			return nil, release.Upstream{}, fmt.Errorf("%s: %w", entry.Path, err)
		}
		content, err := p.upstream.Local(ctx, entry.Name, p.blueprint.Dir, entry.Path)
		return []namedContent{{entry.Name, content}}, release.Upstream{}, classify(err)
	case entry.URL != "":
		content, err := p.upstream.Download(ctx, entry.Name, entry.URL)
		from := release.Upstream{URL: upstream.URL(lock.Request{From: entry.URL})}
		return []namedContent{{entry.Name, content}}, from, classify(err)
	}
	artifact, err := p.upstream.Artifact(ctx, entry.Name, entry.Artifact)
	if err != nil {
		return nil, release.Upstream{}, classify(err)
	}
	contents, err := filesOfArtifact(ctx, entry.Name, entry.Artifact.Tag, artifact)
	from := release.Upstream{URL: "oci://" + entry.Artifact.Name(), Revision: artifact.Descriptor.Digest.String()}
	return contents, from, classify(err)
}

// maxInspectedFile is the size up to which a local file is searched for keys and Secrets.
const maxInspectedFile = 1 << 20

// checkLocalFile refuses what must not travel, or is not what the user meant. A file
// that Git ignores may travel: the blueprint names it, and large files are seldom committed.
func (p *packer) checkLocalFile(name string) error {
	root, err := os.OpenRoot(p.blueprint.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	target := linkTarget(p.blueprint.Dir, name)
	withheld := filesNotForFlux(p.blueprint)[target]
	info, err := root.Stat(target)
	switch {
	case !fs.ValidPath(target):
		return errors.New("it is a link that leads out of the blueprint's folder; move the file itself there")
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("there is no such file; `path` starts at the blueprint's folder")
	case err != nil:
		return outfile.Cause(err)
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file; for a folder, list each of its files, or make a tar of it")
	case withheld != "":
		return errors.New("it " + withheld)
	case slices.Contains(strings.Split(strings.ToLower(target), "/"), ".git"):
		return errors.New("it is Git's own, and is never shipped")
	}
	file, err := root.Open(target)
	if err != nil {
		return outfile.Cause(err)
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, maxInspectedFile))
	switch {
	case err != nil:
		return outfile.Cause(err)
	case strings.HasPrefix(string(start), source.LFSPointerStart):
		return errors.New("it is a Git LFS pointer, and not the file itself; run `git lfs pull`")
	case info.Size() <= maxInspectedFile && checkout.HoldsSigningKey(start):
		return errors.New("it holds a private signing key, which is never shipped; take it out of `files`")
	}
	return nil
}

// checkFilesHoldNoSecrets refuses a local file with a private key or a plain Secret that is not committed.
func (p *packer) checkFilesHoldNoSecrets(files []pinnedFile, content *contents) {
	var names []string
	for _, file := range files {
		if file.entry.Path != "" && file.Content.Size <= maxInspectedFile {
			names = append(names, linkTarget(p.blueprint.Dir, file.entry.Path))
		}
	}
	if len(names) == 0 {
		return
	}
	changes, _ := p.folder.Changes(names...) // where Git can't be read, the revision says so
	changes = slices.DeleteFunc(changes, func(change checkout.Change) bool { return !slices.Contains(names, change.Name) })
	p.refuseUncommittedSecrets(changes, nil, content)
	p.refuseUncommittedKeys(changes)
}
