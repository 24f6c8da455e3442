package scaffold

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/source"
)

// resourceFields are the fields of a kustomization.yaml that bring in objects.
var resourceFields = []string{"resources", "bases", "components"}

// contents is what a build of one folder reads. Finding that out takes no build, so it
// is cheap, and is known for a folder that is broken too.
type contents struct {
	// manifests are the files that hold the build's objects.
	manifests []*file
	// files has those, and the kustomization files, patches and generators' inputs.
	files map[string]bool
	// folders has each folder that is built or scanned, with the first one.
	folders map[string]bool
}

// contentsOf follows a folder's kustomization.yaml. If it has none, it scans the folder as Flux does.
func (t *tree) contentsOf(folder string) *contents {
	if t.contents[folder] == nil {
		t.contents[folder] = &contents{files: map[string]bool{}, folders: map[string]bool{}}
		t.addFolder(t.contents[folder], folder)
	}
	return t.contents[folder]
}

func (t *tree) addFolder(c *contents, folder string) {
	if c.folders[folder] {
		return
	}
	c.folders[folder] = true
	files, folders := t.list(folder)
	if i := slices.IndexFunc(files, isKustomizationFile); i >= 0 {
		files, folders = t.listedIn(c, t.file(files[i]))
	}
	for _, name := range files {
		c.files[name] = true
		c.manifests = append(c.manifests, t.file(name))
	}
	for _, name := range folders {
		t.addFolder(c, name)
	}
}

// listedIn returns the manifests and folders that a kustomization file lists, and adds the other files that it names to c.
func (t *tree) listedIn(c *contents, f *file) (files, folders []string) {
	c.files[f.path] = true
	for _, text := range textsIn(f.kustomization) {
		// A generator's file may be written as key=path.
		name := path.Join(path.Dir(f.path), text[strings.Index(text, "=")+1:])
		if isYAML(name) && t.isFile(name) {
			c.files[name] = true
		}
	}
	for _, field := range resourceFields {
		for _, entry := range textsIn(f.kustomization[field]) {
			name := path.Join(path.Dir(f.path), entry)
			if t.isDir(name) {
				folders = append(folders, name)
			} else if t.isFile(name) {
				files = append(files, name)
			}
		}
	}
	return files, folders
}

func (t *tree) hasKustomization(folder string) bool {
	files, _ := t.list(folder)
	return slices.ContainsFunc(files, isKustomizationFile)
}

// holdsOnlyObjects reports whether Flux could apply every manifest that it would find in a folder.
func (t *tree) holdsOnlyObjects(folder string) bool {
	return !slices.ContainsFunc(t.contentsOf(folder).manifests, func(f *file) bool { return !f.onlyObjects })
}

// written lists the Flux objects and ConfigMaps, as they are before any patch.
func (c *contents) written() (objects []*object.Object) {
	for _, f := range c.manifests {
		objects = append(objects, f.objects...)
	}
	return objects
}

// build is the Flux objects and ConfigMaps that a Kustomization applies.
type build struct {
	objects []*object.Object
	// failed means that kustomize refused the folder, so the objects are as they are
	// written. A broken cluster is still a cluster, and pack will say what is wrong with it.
	failed bool
}

// build builds a folder with the patches of a Kustomization, which may be nil. It runs
// kustomize only where that could change which folders come next.
func (t *tree) build(ctx context.Context, folder string, by *object.Object) build {
	return t.startBuild(ctx, folder, by)()
}

// startBuild begins [tree.build] in the background. The caller must wait for it, with the function that it gives.
func (t *tree) startBuild(ctx context.Context, folder string, by *object.Object) (wait func() build) {
	written := t.contentsOf(folder).written()
	if !slices.ContainsFunc(written, leadsOn) {
		return func() build { return build{objects: written} }
	}
	spec := kustomize.Spec{}
	if by != nil {
		spec = kustomize.SpecOf(by)
	}
	spec["path"] = folder
	key := object.Key(spec)
	if t.builds[key] == nil {
		files := t.localPartOf(folder)
		t.builds[key] = sync.OnceValue(func() build {
			output, err := kustomize.Build(ctx, files, spec, offline{}, &t.pool)
			if err != nil {
				return build{objects: written, failed: true}
			}
			return build{objects: slices.DeleteFunc(output.Objects, func(o *object.Object) bool { return !isRead(o) })}
		})
		go t.builds[key]()
	}
	return t.builds[key]
}

// localPart is the tree with kustomization files that list only what the tree has. Many
// a root lists Flux's own manifests by their URL, and init uses no network.
type localPart struct {
	*source.Tree
	rewritten *source.Files
}

func (t *tree) localPartOf(folder string) localPart {
	part := localPart{t.visible, source.NewFiles()}
	for name := range t.contentsOf(folder).files {
		fields := maps.Clone(t.file(name).kustomization)
		if fields == nil {
			continue
		}
		for _, field := range resourceFields {
			listed, isList := fields[field].([]any)
			if !isList {
				continue
			}
			fields[field] = slices.DeleteFunc(slices.Clone(listed), func(entry any) bool {
				text, _ := entry.(string)
				listed := path.Join(path.Dir(name), text)
				return !t.isFile(listed) && !t.isDir(listed)
			})
		}
		part.rewritten.Add(name, []byte(object.Key(fields)))
	}
	return part
}

func (p localPart) Open(name string) (fs.File, error) {
	if info, err := p.rewritten.Stat(name); err == nil && !info.IsDir() {
		return p.rewritten.Open(name)
	}
	return p.Tree.Open(name)
}

// offline refuses the two requests that a build can make.
type offline struct{ source.Fetcher }

var errOffline = errors.New("init uses no network")

func (offline) File(context.Context, string) ([]byte, error) { return nil, errOffline }

func (offline) Git(context.Context, string, sourcev1.GitRepositorySpec) (*source.Snapshot, error) {
	return nil, errOffline
}

// outermostFolders returns the folders whose kustomization.yaml no other one uses.
func (t *tree) outermostFolders() (folders []string) {
	used := map[string]bool{}
	for _, f := range t.files {
		if f.kustomization == nil || f.kustomization["kind"] == "Component" {
			continue
		}
		folder := path.Dir(f.path)
		folders = append(folders, folder)
		for base := range t.contentsOf(folder).folders {
			used[base] = used[base] || base != folder
		}
	}
	return slices.DeleteFunc(folders, func(folder string) bool { return used[folder] })
}
