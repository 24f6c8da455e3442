// Package kustomize builds a Flux Kustomization as kustomize-controller does, with
// Flux's own generator and kustomize's own library. It records the files that a build
// read, since those are what a release carries. It also runs a HelmRelease's
// post-renderers, and substitutes a Kustomization's variables.
package kustomize

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
)

// Spec is the part of a Kustomization's spec that decides its build. It is a plain
// map because Flux's generator also reads the fields of older API versions.
type Spec map[string]any

// SpecOf takes the deciding fields from a Kustomization.
func SpecOf(kustomization *object.Object) Spec {
	spec := Spec{}
	for _, field := range []string{
		"path", "targetNamespace", "namePrefix", "nameSuffix", "images", "buildMetadata",
		"components", "ignoreMissingComponents", "patches", "patchesStrategicMerge", "patchesJson6902",
	} {
		if value := kustomization.Field("spec", field); value != nil && value != "" {
			spec[field] = value
		}
	}
	return spec
}

// Output is a build before variables are substituted.
type Output struct {
	Objects []*object.Object
	// Read is what the build needs of its tree, with remote bases laid in.
	Read source.Selection
	// readOrder lists the files as they were first read: resources before patches.
	readOrder []string
	// inputs serves [Output.HoldsFor].
	inputs inputs
	// writtenByKind serves [Output.Locate].
	writtenByKind memo.Map[string, []writtenObject]
}

// Build builds spec on a tree. Remote bases come from the fetcher. The objects and
// files are shared with those of other builds in the pool, which may be nil.
func Build(ctx context.Context, tree fs.FS, spec Spec, remote source.Fetcher, pool *object.Pool) (*Output, error) {
	specPath, _ := spec["path"].(string)
	folder := source.Clean(specPath)
	info, err := fs.Stat(tree, folder)
	if err != nil {
		return nil, fmt.Errorf("the path %w: correct the Kustomization's path", err)
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("the path %s is a file: name the folder that holds it", folder)
	}

	scratch, err := os.MkdirTemp("", "bundle-build-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	files := newBuildFS(tree, scratch)

	objects, err := files.build(ctx, folder, spec, remote, pool)
	if files.pastLimit != nil {
		return nil, files.pastLimit
	}
	if err != nil {
		return nil, files.explainEncoding(err)
	}
	for name, data := range files.read.Files {
		files.read.Files[name] = pool.ShareFile(data)
	}
	return &Output{Objects: objects, Read: files.read, readOrder: files.readOrder, inputs: files.inputs}, nil
}

func (b *buildFS) build(ctx context.Context, folder string, spec Spec, remote source.Fetcher, pool *object.Pool) ([]*object.Object, error) {
	b.read.Folders = append(b.read.Folders, folder)
	b.inputs.add(question{askType, folder}, isFolder)
	check := &precheck{buildFS: b, remote: remote, seen: map[string]bool{}}
	if err := check.folder(ctx, folder, 0); err != nil {
		return nil, err
	}
	file, generated, err := b.generate(folder, spec)
	if err != nil {
		return nil, err
	}
	// Check the generated file too. It adds the spec's components and patches, and the
	// subfolders that Flux found by scanning.
	b.generated = map[string][]byte{file: generated}
	if _, err := check.file(ctx, file, generated, 0); err != nil {
		return nil, err
	}
	objects, err := run(b, b.absolute(folder), check.customSchema, pool)
	return objects, b.withoutScratchPath(innermost(err))
}

// generate has Flux's generator write the top kustomization file, and returns its
// name and content. The generator works only on disk, so the few files that it looks
// at are copied to a scratch folder.
func (b *buildFS) generate(folder string, spec Spec) (string, []byte, error) {
	if err := b.stage(folder); err != nil {
		return "", nil, err
	}
	components, _, _ := unstructured.NestedStringSlice(spec, "components")
	for _, component := range components {
		name := path.Join(folder, component)
		if _, err := b.stat(name); err == nil {
			if err := os.MkdirAll(b.absolute(name), 0o700); err != nil {
				return "", nil, err
			}
		}
	}

	probed := map[string]any(maps.Clone(spec))
	patches, _ := spec["patches"].([]any)
	probed["patches"] = slices.Concat(patches, probes)
	generator := fluxkustomize.NewGenerator(b.root, unstructured.Unstructured{Object: map[string]any{"spec": probed}})
	generated, file, _, err := generator.GenerateManifest(b.absolute(folder))
	if err != nil {
		return "", nil, b.withoutScratchPath(err)
	}
	return path.Join(folder, filepath.Base(file)), generated, nil
}

// stage copies a folder's kustomization file to the scratch folder. If there is none,
// it copies the YAML files that Flux scans in order to generate one.
func (b *buildFS) stage(folder string) error {
	if err := os.MkdirAll(b.absolute(folder), 0o700); err != nil {
		return err
	}
	if file, ok := b.kustomizationIn(folder); ok {
		return b.stageFile(file)
	}
	entries, err := fs.ReadDir(b.tree, folder)
	b.inputs.add(question{askListing, folder}, listingOf(entries, err))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		if entry.IsDir() {
			err = b.stage(name)
		} else if ext := path.Ext(name); ext == ".yaml" || ext == ".yml" {
			err = b.stageFile(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *buildFS) stageFile(name string) error {
	data, err := b.readFile(name)
	if err != nil {
		return err
	}
	return os.WriteFile(b.absolute(name), data, 0o600)
}
