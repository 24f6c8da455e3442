package generator

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
)

const (
	artifactRoot = "@artifact/"
	globLetters  = "*?[]"
)

type strategy string

const (
	overwrite strategy = "Overwrite"
	merge     strategy = "Merge"
	extract   strategy = "Extract"
)

type copyStep struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Exclude  []string `json:"exclude"`
	Strategy strategy `json:"strategy"`
}

func (s copyStep) check() error {
	if !strings.HasPrefix(s.To, artifactRoot) {
		return errors.New(`"to" must start with ` + artifactRoot)
	}
	if !slices.Contains([]strategy{"", overwrite, merge, extract}, s.Strategy) {
		return fmt.Errorf("there is no strategy %q: use Overwrite, Merge or Extract", s.Strategy)
	}
	for _, pattern := range s.Exclude {
		if !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf("exclude %q is no valid glob: close its brackets and braces", pattern)
		}
	}
	return nil
}

// copier carries out one copy step, from a source's files into the artifact that is being staged.
type copier struct {
	copyStep
	input  fs.FS
	staged *source.Files
	// base is the folder that is copied. An exclude pattern may be relative to it, as
	// well as to the source's root.
	base string
}

func (s copyStep) run(inputs map[string]fs.FS, staged *source.Files) error {
	alias, from, err := splitAlias(s.From)
	if err != nil {
		return err
	}
	to := path.Clean(strings.TrimPrefix(s.To, artifactRoot))
	if !fs.ValidPath(path.Clean(from)) || !fs.ValidPath(to) {
		return errors.New(`a path leaves its tree: remove the ".." or the doubled "/"`)
	}
	c := copier{copyStep: s, input: inputs[alias], staged: staged, base: "."}
	if strings.ContainsAny(from, globLetters) {
		return c.copyMatches(from, to)
	}
	return c.copyNamed(path.Clean(from), to)
}

// copyNamed acts as cp -r does, except that a folder always lands inside the destination.
func (c copier) copyNamed(from, to string) error {
	info, err := fs.Stat(c.input, from)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the source has no %q: check the path, and what the source ignores", from)
	case err != nil:
		return err
	case info.IsDir() && c.Strategy == extract:
		return fmt.Errorf("%q is a folder, and Extract takes archives: name one, or use a glob such as *.tgz", from)
	case info.IsDir():
		c.base = from
		return c.copyFolder(from, path.Join(to, path.Base(from)))
	case c.excludes(from):
		return nil
	case c.Strategy == extract && !isArchive(from):
		return fmt.Errorf("%q is no .tar.gz or .tgz: name an archive, or drop the Extract strategy", from)
	case c.Strategy == extract:
		return c.extract(from, to)
	}
	existing, err := c.staged.Stat(to)
	isFolder := err == nil && existing.IsDir()
	if isFolder || strings.HasSuffix(c.To, "/") {
		to = path.Join(to, path.Base(from))
	}
	return c.copyFile(from, to, c.Strategy)
}

func (c copier) copyMatches(pattern, to string) error {
	matches, err := c.glob(pattern)
	if err != nil {
		return fmt.Errorf("%q is no valid glob: %w", pattern, err)
	}
	if len(matches) == 0 {
		return fmt.Errorf("nothing in the source matches %q: check the pattern, and what the source ignores", pattern)
	}
	// The base is the folder before the first wildcard. The "x" stands for a name in it.
	c.base = path.Dir(pattern[:strings.IndexAny(pattern, globLetters)] + "x")
	matches = slices.DeleteFunc(matches, func(match string) bool { return match == "." || c.excludes(match) })
	if len(matches) == 0 {
		return fmt.Errorf("all that matches %q is excluded: narrow exclude, or drop the step", pattern)
	}
	for _, match := range matches {
		if err := c.copyMatch(pattern, match, to); err != nil {
			return err
		}
	}
	return nil
}

// glob follows source-watcher, where "**" spans folders only under Extract.
// Elsewhere it is "*", and seems to span them because folders are copied whole.
func (c copier) glob(pattern string) ([]string, error) {
	if c.Strategy == extract {
		return doublestar.Glob(c.input, pattern)
	}
	return fs.Glob(c.input, pattern)
}

func (c copier) copyMatch(pattern, match, to string) error {
	if c.Strategy == extract {
		if !isArchive(match) {
			return nil
		}
		return c.extract(match, to)
	}
	// Only "folder/**" drops the folder: every other match keeps its whole path.
	kept := match
	if strings.HasSuffix(pattern, "/**") {
		kept = strings.TrimPrefix(match, strings.TrimSuffix(pattern, "**"))
	}
	info, err := fs.Stat(c.input, match)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return c.copyFolder(match, path.Join(to, kept))
	}
	return c.copyFile(match, path.Join(to, kept), c.Strategy)
}

// copyFolder overwrites under any strategy: source-watcher merges only the
// files that a step names or matches itself.
func (c copier) copyFolder(from, to string) error {
	return fs.WalkDir(c.input, from, func(name string, entry fs.DirEntry, err error) error {
		target := path.Join(to, within(from, name))
		switch {
		case err != nil:
			return err
		case name != from && c.excludes(name):
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case entry.IsDir():
			return c.makeFolder(target)
		case !entry.Type().IsRegular():
			return fmt.Errorf("%q is a link, which source-watcher refuses: put the file in its place", name)
		}
		return c.copyFile(name, target, overwrite)
	})
}

func (c copier) copyFile(from, to string, how strategy) error {
	data, err := yamlfile.ReadFileFS(c.input, from)
	if err != nil {
		return err
	}
	if err := c.makeFolder(path.Dir(to)); err != nil {
		return err
	}
	if existing, err := c.staged.Stat(to); err == nil && existing.IsDir() {
		return fmt.Errorf("%q is already a folder in the artifact: copy %q elsewhere", to, from)
	}
	if how == merge {
		if earlier, err := c.staged.ReadFile(to); err == nil {
			data, err = mergeYAML(earlier, data)
			if err != nil {
				return fmt.Errorf("merge %q into %q: %w", from, to, err)
			}
		}
	}
	c.staged.Add(to, data)
	return nil
}

func (c copier) makeFolder(name string) error {
	for at := name; at != "."; at = path.Dir(at) {
		if existing, err := c.staged.Stat(at); err == nil && !existing.IsDir() {
			return fmt.Errorf(`%q is already a file in the artifact: if it was meant as a folder, end the earlier step's "to" with "/"`, at)
		}
	}
	c.staged.AddDir(name)
	return nil
}

func (c copier) extract(archive, to string) error {
	data, err := yamlfile.ReadFileFS(c.input, archive)
	if err != nil {
		return err
	}
	files, err := source.Untar(data)
	if err == nil {
		// Excludes choose among archives, and do not reach into them.
		err = copier{input: files, staged: c.staged}.copyFolder(".", to)
	}
	if err != nil {
		return fmt.Errorf("extract %q: %w", archive, err)
	}
	return nil
}

func (c copier) excludes(name string) bool {
	return slices.ContainsFunc(c.Exclude, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, name) ||
			doublestar.MatchUnvalidated(pattern, within(c.base, name)) ||
			!strings.Contains(pattern, "/") && doublestar.MatchUnvalidated(pattern, path.Base(name))
	})
}

// within is name as seen from a folder that holds it.
func within(folder, name string) string {
	if name == folder {
		return "."
	}
	return strings.TrimPrefix(name, folder+"/")
}

func isArchive(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, ".tgz") || strings.HasSuffix(name, ".tar.gz")
}
