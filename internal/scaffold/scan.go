package scaffold

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/source/checkout"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/blueprint"
)

// lockdownFlag matches the flag as an argument, and not in a comment or in prose.
var lockdownFlag = regexp.MustCompile(`(?m)^[^#\n]*(- |value: |["'])--no-cross-namespace-refs(=true)?\\?["']?[ \t\r]*([,}\]#]|$)`)

// templateAction matches what Helm, Jinja or Terraform would fill in.
var templateAction = regexp.MustCompile(`\{[{%]|[$%]\{`)

// tree is the folder in which init runs. All names are slash paths from that folder.
type tree struct {
	// dir is the folder's absolute path.
	dir  string
	disk fs.FS
	// visible is the folder as a build sees it, without what Git or Flux ignores.
	visible *source.Tree
	// upstream is the URL and branch that the folder was checked out from, or nil.
	upstream *sourcev1.GitRepositorySpec
	// files has every YAML file, in the order of their paths.
	files []*file

	byPath   map[string]*file
	contents map[string]*contents
	builds   map[string]func() build
	modes    map[string]fs.FileMode
	pool     object.Pool
}

// file is what init needs to know of a YAML file.
type file struct {
	path string
	// objects has the file's Flux objects and ConfigMaps, as they are written.
	objects []*object.Object
	// kustomization is the content of a kustomization.yaml, and nil for any other file.
	kustomization map[string]any
	// isEmpty means that the file has comments at most.
	isEmpty bool
	// onlyObjects means that Flux could apply each of its documents.
	onlyObjects     bool
	isWindsor       bool
	hasLockdownFlag bool
	// pastLimit is the error for a file that was too large to read.
	pastLimit error
	// malformed is the error for a file that is no YAML, and no template of any either.
	malformed error
}

// scan reads the YAML in a folder. It fails for a file that is past a limit, since a
// blueprint written without it could lack a cluster. Any other file that can't be read is no manifest.
func scan(dir string) (*tree, error) {
	folder := checkout.Open(dir)
	t := &tree{
		dir: dir, disk: os.DirFS(dir), visible: source.NewTree(folder, source.TreeOptions{}), upstream: folder.Upstream(),
		byPath: map[string]*file{}, contents: map[string]*contents{}, builds: map[string]func() build{}, modes: map[string]fs.FileMode{},
	}
	err := fs.WalkDir(t.disk, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name != "." && errors.Is(err, fs.ErrPermission):
			return nil
		case err != nil:
			return err
		case name == ".":
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules" || !t.isDir(name)):
			return fs.SkipDir
		case !entry.IsDir() && isYAML(name) && t.isFile(name):
			t.files = append(t.files, t.file(name))
			return t.file(name).pastLimit
		}
		return nil
	})
	return t, err
}

// malformedGuides has an error for each kustomization.yaml and gotk-sync.yaml that can't be
// parsed. Any of them may be the one that leads to a cluster.
func (t *tree) malformedGuides() (errs []error) {
	for _, f := range t.files {
		isGuide := isKustomizationFile(f.path) || path.Base(f.path) == syncFile
		if f.malformed != nil && isGuide && !isFixture(f.path, nil) {
			errs = append(errs, f.malformed)
		}
	}
	return errs
}

// file reads a file, once.
func (t *tree) file(name string) *file {
	if t.byPath[name] == nil {
		t.byPath[name] = readFile(t.disk, name)
	}
	return t.byPath[name]
}

func readFile(disk fs.FS, name string) *file {
	f := &file{path: name}
	data, err := yamlfile.ReadFileFS(disk, name)
	if errors.Is(err, yamlfile.ErrLimit) {
		f.pastLimit = err
	}
	if err != nil {
		return f
	}
	documents, err := yamlfile.Values(data)
	if errors.Is(err, yamlfile.ErrLimit) {
		f.pastLimit = fmt.Errorf("%s: %w", name, err)
	}
	if err != nil {
		if !templateAction.Match(data) {
			f.malformed = fmt.Errorf("%s: %w", name, err)
		}
		return f
	}
	f.isEmpty, f.onlyObjects = true, true
	for _, document := range documents {
		if document != nil {
			f.add(document)
		}
	}
	return f
}

func (f *file) add(document any) {
	fields, _ := document.(map[string]any)
	o := object.New(&unstructured.Unstructured{Object: fields})
	f.isEmpty = false
	f.onlyObjects = f.onlyObjects && isObject(o)
	f.isWindsor = f.isWindsor || o.GetAPIVersion() == blueprint.WindsorAPIVersion && o.GetKind() == "Blueprint"
	f.hasLockdownFlag = f.hasLockdownFlag || holdsLockdownFlag(document)
	if isKustomizationFile(f.path) {
		f.kustomization = fields
	} else if isRead(o) {
		f.objects = append(f.objects, o)
	}
	items, _ := fields["items"].([]any)
	for _, item := range items {
		f.add(item)
	}
}

// isObject reports whether a document is a Kubernetes object, or a list of them.
func isObject(o *object.Object) bool {
	typed := o.GetAPIVersion() != "" && o.GetKind() != ""
	named := o.Field("metadata", "name") != nil || o.IsList()
	return typed && named && o.GetKind() != "Blueprint"
}

// isRead reports whether an object can tell where Flux syncs from.
func isRead(o *object.Object) bool {
	id, _ := o.ID("")
	return id.Kind == object.ConfigMap || id.IsSource() || leadsOn(o)
}

// leadsOn reports whether an object has Flux apply a further folder.
func leadsOn(o *object.Object) bool { return isKustomization(o) || instanceSpec(o) != nil }

// isKustomization reports whether an object is a Flux Kustomization.
func isKustomization(o *object.Object) bool {
	id, _ := o.ID("")
	return id.Kind == object.Kustomization
}

// holdsLockdownFlag looks for the flag in an argument, or in a patch that adds one.
func holdsLockdownFlag(value any) bool {
	return slices.ContainsFunc(textsIn(value), func(text string) bool {
		return strings.Contains(text, "--no-cross-namespace-refs") && lockdownFlag.MatchString("- "+text)
	})
}

// textsIn lists the strings in a YAML value, at any depth and in no order.
func textsIn(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			texts = append(texts, textsIn(item)...)
		}
	case map[string]any:
		for _, field := range value {
			texts = append(texts, textsIn(field)...)
		}
	}
	return texts
}

func isKustomizationFile(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

func isYAML(name string) bool {
	return path.Ext(name) == ".yaml" || path.Ext(name) == ".yml" || isKustomizationFile(name)
}

func (t *tree) isDir(name string) bool  { return t.modeOf(name).IsDir() }
func (t *tree) isFile(name string) bool { return t.modeOf(name).IsRegular() }

// modeOf gives [fs.ModeIrregular] for what a build would not find. It asks the disk once,
// since each cluster's paths are tried against each base.
func (t *tree) modeOf(name string) fs.FileMode {
	if _, isKnown := t.modes[name]; !isKnown {
		t.modes[name] = fs.ModeIrregular
		if info, err := t.visible.Stat(name); err == nil {
			t.modes[name] = info.Mode()
		}
	}
	return t.modes[name]
}

// list returns the paths of the YAML files and of the folders in dir, which need not exist.
func (t *tree) list(dir string) (files, folders []string) {
	entries, _ := fs.ReadDir(t.disk, dir)
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		switch {
		case entry.Name() == ".git":
		case entry.IsDir() && t.isDir(name):
			folders = append(folders, name)
		case isYAML(name) && t.isFile(name):
			files = append(files, name)
		}
	}
	return files, folders
}
