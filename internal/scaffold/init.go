// Package scaffold writes a first blueprint for a folder, for `bundle init`. It finds
// the roots from which Flux syncs clusters by following the folder's Kustomizations,
// with no network. Where there is no Flux layout, it writes a starter that lists the
// folder's manifests.
//
// scan.go and contents.go read the folder. roots.go and folders.go find candidates,
// follow.go finds what each would apply, and choose.go decides between them.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/blueprint"
)

// invalidError is a [blueprint.ErrInvalid] that prints as its own text alone.
type invalidError string

func (e invalidError) Error() string { return string(e) }
func (e invalidError) Unwrap() error { return blueprint.ErrInvalid }

func invalidf(format string, args ...any) error { return invalidError(fmt.Sprintf(format, args...)) }

// ChoiceError says that [Init] wrote nothing, and how to go on. It is a [blueprint.ErrInvalid].
type ChoiceError struct {
	Problem string
	Choices []Choice
}

// Choice is one way to run [Init] again.
type Choice struct {
	// Dir is the folder to run it in, and Path is for [Options.Paths], or empty.
	Dir, Path string
	Reason    string
}

func (e *ChoiceError) Error() string { return e.Problem }
func (e *ChoiceError) Unwrap() error { return blueprint.ErrInvalid }

// Options change what [Init] writes.
type Options struct {
	// Name is the blueprint's name. The default comes from the folder's.
	Name string
	// Paths are the folders to start from, relative to the blueprint. By default Init finds them.
	Paths []string
}

// Result says what [Init] found and wrote.
type Result struct {
	// File is the blueprint's path.
	File string `json:"file"`
	Name string `json:"name"`
	// Clusters is empty where the folder has no Flux layout, and got a starter.
	Clusters    []string `json:"clusters"`
	MultiTenant bool     `json:"multiTenant"`
	// Added lists the other files that a starter needed in order to work.
	Added []string `json:"added,omitempty"`
	// Roots has the folder of each cluster, in the order of Clusters.
	Roots []Finding `json:"roots,omitempty"`
	// LeftOut has the folders that look like a cluster's or an app's, and are not in the blueprint.
	LeftOut []Finding `json:"leftOut,omitempty"`
	Notes   []string  `json:"notes,omitempty"`
}

// Finding is a folder, with the reason for what became of it.
type Finding struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// imageSettings ends every blueprint. Each setting works once its "# " is taken away.
const imageSettings = `
# Images are found in the manifests and charts, except for the pause image, without which
# no pod starts. If the site's nodes lack it, carry the one that their runtime names.
# images:
#   include: [` + images.ExamplePause + `]

# Without this, each image travels for every platform that it is built for.
# platforms: [linux/amd64]
`

// newFile is a file to write, by its slash path in the tree.
type newFile struct{ path, text string }

// Init writes a blueprint for the Flux repository in dir, or a starter where
// there is none. It makes dir if need be, and never overwrites a file.
func Init(ctx context.Context, dir string, opts Options) (Result, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return Result{}, fmt.Errorf("finding %s: %w", dir, err)
	}
	result := Result{File: filepath.Join(dir, blueprint.FileName), Name: cmp.Or(opts.Name, nameForFolder(abs)), Clusters: []string{}}
	if err := blueprint.CheckName(result.Name); err != nil {
		return Result{}, err
	}
	if info, err := os.Stat(abs); err == nil && !info.IsDir() {
		return Result{}, invalidf("%s is a file. Name the repository's folder.", dir)
	}
	if _, err := os.Lstat(result.File); err == nil {
		return Result{}, existsError(result.File)
	}
	if err := os.MkdirAll(abs, 0o777); err != nil {
		return Result{}, fmt.Errorf("making the folder: %w", err)
	}
	t, err := scan(abs)
	if errors.Is(err, yamlfile.ErrLimit) {
		return Result{}, invalidf("in %s, %v", dir, err)
	}
	if err != nil {
		return Result{}, fmt.Errorf("reading %s: %w", dir, err)
	}
	body, files, err := t.draft(ctx, dir, opts.Paths, &result)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return Result{}, err
	}
	for _, file := range files {
		result.Added = append(result.Added, filepath.Join(dir, filepath.FromSlash(file.path)))
	}
	head := fmt.Sprintf("apiVersion: bundle/v1\nkind: Blueprint\nmetadata:\n  name: %s\n  version: 0.1.0\n", yamlString(result.Name))
	for _, file := range append(files, newFile{blueprint.FileName, head + body + imageSettings}) {
		if err := create(filepath.Join(dir, filepath.FromSlash(file.path)), file.text); err != nil {
			return Result{}, err
		}
	}
	return result, nil
}

// draft returns the blueprint below its metadata, and the other files to write. It adds
// what it found to result. dir is the tree's folder as the user wrote it.
func (t *tree) draft(ctx context.Context, dir string, paths []string, result *Result) (string, []newFile, error) {
	picked, err := t.pickedFolders(dir, paths)
	if err != nil {
		return "", nil, err
	}
	declarations := t.declarations(ctx)
	l := t.findLayout(ctx, declarations)
	hasFluxLayout := len(l.clusters) > 0 || len(l.leftOut) > 0
	switch {
	case len(picked) > 0 && hasFluxLayout:
		l = t.pickedLayout(ctx, declarations, picked)
	case len(picked) > 0:
		return starterBody(picked), nil, nil
	case len(l.clusters) == 0 || l.isGuess:
		if err := t.windsorError(dir); err != nil {
			return "", nil, err
		}
	}
	if malformed := t.malformedGuides(); len(l.clusters) == 0 && len(malformed) > 0 {
		return "", nil, invalidf("in %s, these files are no valid YAML, and may hide a cluster. Correct them, or name the folders with --path:\n%v", dir, errors.Join(malformed...))
	}
	if len(l.clusters) == 0 {
		return t.starter(dir, l.leftOut, result)
	}
	if err := l.choiceError(dir); err != nil {
		return "", nil, err
	}
	result.LeftOut = findings(l.leftOut)
	body, err := t.clustersBody(l.clusters, result)
	return body, nil, err
}

// pickedFolders checks the values of --path.
func (t *tree) pickedFolders(dir string, paths []string) (folders []string, err error) {
	for _, written := range paths {
		folder := filepath.ToSlash(filepath.Clean(written))
		if !t.isDir(folder) {
			return nil, invalidf("--path %s is no folder in %s. Write its path from there, as in ./clusters/production.", written, dir)
		}
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders, nil
}

// choiceError is nil if the layout's clusters are certain, and their paths begin at one folder of the tree.
func (l layout) choiceError(dir string) error {
	base := l.clusters[0].base
	oneRepository := !isAbove(base) && !slices.ContainsFunc(l.clusters, func(c *candidate) bool { return c.base != base })
	if oneRepository && !l.isGuess {
		return nil
	}
	if oneRepository {
		failure := &ChoiceError{Problem: fmt.Sprintf("nothing in %s says from which folder a cluster syncs. Pick one, or repeat --path for each cluster:", dir)}
		for _, c := range l.clusters {
			failure.Choices = append(failure.Choices, Choice{dir, fluxPath(c.folder), c.reason})
		}
		return failure
	}
	failure := &ChoiceError{Problem: fmt.Sprintf("Flux's paths don't begin at %s, and each repository needs a blueprint at its top. Run init there:", dir)}
	for _, c := range l.clusters {
		top := filepath.Join(dir, filepath.FromSlash(c.base))
		if !slices.ContainsFunc(failure.Choices, func(choice Choice) bool { return choice.Dir == top }) {
			failure.Choices = append(failure.Choices, Choice{Dir: top, Reason: "for " + fluxPath(c.folder)})
		}
	}
	return failure
}

func findings(reasons map[string]string) (list []Finding) {
	for _, folder := range slices.Sorted(maps.Keys(reasons)) {
		list = append(list, Finding{fluxPath(folder), reasons[folder]})
	}
	return list
}

func existsError(file string) error {
	return invalidf("%s exists already, and is left as it is. Edit it, or move it away to start again.", file)
}

// create writes a new file, and fails if it exists.
func create(file, text string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return fmt.Errorf("writing %s: %w", file, err)
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return existsError(file)
	} else if err != nil {
		return fmt.Errorf("writing %s: %w", file, err)
	}
	_, err = out.WriteString(text)
	if err := errors.Join(err, out.Close()); err != nil {
		return fmt.Errorf("writing %s: %w", file, errors.Join(err, os.Remove(file)))
	}
	return nil
}
