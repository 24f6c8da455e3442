// Package scaffold writes a first blueprint for a folder, for `bundle init`. It
// scans the folder's YAML for the places from which Flux syncs clusters. Where it
// finds none, it writes a starter that lists the folder's manifests.
package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/blueprint"
)

// maxNameLength is the longest name that a blueprint may have.
const maxNameLength = 54

// defaultSelf is the source that a blueprint takes for its own tree, unless it lists others.
var defaultSelf = object.NewID(object.GitRepository, "flux-system", "flux-system")

// invalidError is a [blueprint.ErrInvalid] that prints as its own text alone.
type invalidError string

func (e invalidError) Error() string { return string(e) }
func (e invalidError) Unwrap() error { return blueprint.ErrInvalid }

func invalidf(format string, args ...any) error { return invalidError(fmt.Sprintf(format, args...)) }

var (
	notInName     = regexp.MustCompile(`[^a-z0-9]+`)
	needsNoQuotes = regexp.MustCompile(`^(\./|[A-Za-z])[\w./-]*$`)
	yamlKeywords  = []string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
)

// Options change what [Init] writes.
type Options struct {
	// Name is the blueprint's name. The default comes from the folder's.
	Name string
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
}

// newFile is a file to write, by its slash path in the tree.
type newFile struct{ path, text string }

// Init writes a blueprint for the Flux repository in dir, or a starter where
// there is none. It makes dir if need be, and never overwrites a file.
func Init(dir string, opts Options) (Result, error) {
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
	tree, err := scanTree(os.DirFS(abs))
	if errors.Is(err, yamlfile.ErrLimit) {
		return Result{}, invalidf("in %s, %v", dir, err)
	}
	if err != nil {
		return Result{}, fmt.Errorf("reading %s: %w", dir, err)
	}

	var body string
	var files []newFile
	if roots := tree.clusterRoots(); len(roots) > 0 {
		result.MultiTenant = tree.multiTenant()
		body = clustersBody(roots, result.MultiTenant)
		for _, root := range roots {
			result.Clusters = append(result.Clusters, root.cluster)
		}
	} else if top, ok := tree.innerRoot(); ok {
		top = filepath.Join(dir, filepath.FromSlash(top))
		return Result{}, invalidf("Flux's paths begin at %s, so the blueprint belongs there. Run `bundle init %s --name %s`.", top, top, result.Name)
	} else {
		body, files = tree.starter()
		for _, file := range files {
			result.Added = append(result.Added, filepath.Join(dir, filepath.FromSlash(file.path)))
		}
	}
	head := fmt.Sprintf("apiVersion: bundle/v1\nkind: Blueprint\nmetadata:\n  name: %s\n  version: 0.1.0\n", yamlString(result.Name))
	for _, file := range append(files, newFile{blueprint.FileName, head + body}) {
		if err := create(filepath.Join(dir, filepath.FromSlash(file.path)), file.text); err != nil {
			return Result{}, err
		}
	}
	return result, nil
}

// clustersBody returns the part of a blueprint below its metadata, for a Flux repository.
func clustersBody(roots []clusterRoot, multiTenant bool) string {
	var text strings.Builder
	if multiTenant {
		text.WriteString("# Flux runs with --no-cross-namespace-refs.\nmultiTenant: true\n")
	}
	var self []object.ID
	for _, root := range roots {
		source := cmp.Or(root.source, defaultSelf)
		if !slices.Contains(self, source) {
			self = append(self, source)
		}
	}
	if !slices.Equal(self, []object.ID{defaultSelf}) {
		text.WriteString("# The sources that mean this repository.\nself:\n")
		for _, source := range self {
			fmt.Fprintf(&text, "  - %s\n", yamlString(source.String()))
		}
	}
	text.WriteString("# One release serves every cluster; --cluster picks one.\nclusters:\n")
	for _, root := range roots {
		fmt.Fprintf(&text, "  - name: %s\n    kustomize:\n      - name: %s\n", yamlString(root.cluster), yamlString(cmp.Or(root.name, fluxFolder)))
		if root.namespace != "" {
			fmt.Fprintf(&text, "        namespace: %s\n", yamlString(root.namespace))
		}
		fmt.Fprintf(&text, "        path: %s\n        wait: false\n", yamlString(fluxPath(root.path)))
	}
	return text.String()
}

// yamlString writes text as a YAML scalar, in quotes if some reader could take it
// for a number, a boolean or syntax.
func yamlString(text string) string {
	if needsNoQuotes.MatchString(text) && !slices.Contains(yamlKeywords, strings.ToLower(text)) {
		return text
	}
	return strconv.Quote(text)
}

// fluxPath spells a clean path as Flux's own tools do.
func fluxPath(clean string) string {
	if clean == "." {
		return "./"
	}
	return "./" + clean
}

func nameForFolder(dir string) string {
	name := nameFrom(filepath.Base(dir), "app")
	if blueprint.CheckName(name) != nil { // the name is reserved
		return "my-" + name
	}
	return name
}

// nameFrom makes a name that is valid anywhere, and leaves room for a suffix.
func nameFrom(text, fallback string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
	return cmp.Or(strings.TrimRight(name[:min(len(name), maxNameLength)], "-"), fallback)
}

// unusedName returns name, with a number added if it is taken, and marks the result as taken.
func unusedName(taken map[string]bool, name string) string {
	unused := name
	for i := 2; taken[unused]; i++ {
		unused = fmt.Sprintf("%s-%d", name, i)
	}
	taken[unused] = true
	return unused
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
