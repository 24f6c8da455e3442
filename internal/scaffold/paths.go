package scaffold

import (
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/source"
)

const (
	clustersFolder = "clusters"
	fluxFolder     = "flux-system"
	syncFile       = "gotk-sync.yaml"
)

// variable matches what Flux substitutes.
var variable = regexp.MustCompile(`\$\{[^}]*\}`)

// A Kustomization's path begins at the top of its source. That top is called the base
// here. It is "." if init runs at the top of the repository. It is a subfolder if the
// repository is part of a larger one, and ".." or higher if init runs too far down.

// basesFor lists where the paths in a file could begin, the likeliest first.
func (t *tree) basesFor(name string) []string {
	var bases []string
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		bases = append(bases, dir)
	}
	bases = append(bases, ".")
	slices.Reverse(bases)
	above := ".."
	for dir := t.dir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		bases = append(bases, above)
		above = path.Join(above, "..")
	}
	return bases
}

// isAbove reports whether a base lies outside the tree.
func isAbove(base string) bool { return within("..", base) }

// resolve gives the name that a Kustomization's path has in the tree, or "" if it lies outside.
func (t *tree) resolve(base, specPath string) string {
	name, err := filepath.Rel(t.dir, filepath.Join(t.dir, base, source.Clean(specPath)))
	if err != nil || !filepath.IsLocal(name) {
		return ""
	}
	return filepath.ToSlash(name)
}

// folderAt gives the folder that a Kustomization's path names, if the tree has it.
func (t *tree) folderAt(base, specPath string) (string, bool) {
	name := t.resolve(base, specPath)
	return name, name != "" && t.isDir(name)
}

// foldersMatching is folderAt for a path that may hold variables, each of which stands for any name.
func (t *tree) foldersMatching(base, specPath string) []string {
	names := []string{t.resolve(base, specPath)}
	if variable.MatchString(names[0]) {
		names, _ = fs.Glob(t.disk, variable.ReplaceAllString(names[0], "*")) // a bad pattern matches nothing
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || !t.isDir(name) })
}

// fluxPath spells a clean path as Flux's own tools do.
func fluxPath(clean string) string {
	if clean == "." {
		return "./"
	}
	return "./" + clean
}

// within reports whether name is dir or lies below it.
func within(dir, name string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }

func withinAny(dirs []string, name string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(dir, name) })
}

// isHidden reports whether some part of a path starts with a dot.
func isHidden(name string) bool { return name != "." && strings.Contains("/"+name, "/.") }

// fixtureFolders hold what a repository's tests and manuals use. Nothing in such files
// tells them from the real ones, so here alone a name decides.
var fixtureFolders = regexp.MustCompile(`(?i)^[._]*(tests?|testing|test[-_]?data|(test[-_]?)?fixtures?|e2e|examples?|samples?|docs?)_*$`)

// isFixture reports whether a folder lies in one for tests or examples. A cluster may
// well be called "test", so its own name does not count, nor one below clusters/, nor
// one that has a twin among others, as envs/test/flux has in envs/prod/flux.
func isFixture(folder string, others []string) bool {
	parts := strings.Split(folder, "/")
	for i, part := range parts[:len(parts)-1] {
		if part == clustersFolder {
			return false
		}
		isTwin := func(other string) bool {
			twin := strings.Split(other, "/")
			if len(twin) != len(parts) || fixtureFolders.MatchString(twin[i]) || twin[i] == clustersFolder {
				return false
			}
			twin[i] = part
			return slices.Equal(twin, parts)
		}
		if fixtureFolders.MatchString(part) && !slices.ContainsFunc(others, isTwin) {
			return true
		}
	}
	return false
}
