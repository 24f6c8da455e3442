package kustomize

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/bundle/bundle/internal/object"
)

// A probe is a last patch that copies what it sees to a field of its own, which
// is taken off again after the build. Redirects will stand in its place, and
// kustomize has no other way to tell what an object is called at that point.
const (
	probedMetadata = "bundleProbedMetadata"
	probedSpec     = "bundleProbedSpec"
)

var probes = []any{
	probe(`.+\.toolkit\.fluxcd\.io|source\.extensions\.fluxcd\.io|fluxcd\.controlplane\.io`, "", "/metadata", probedMetadata),
	probe(`kustomize\.toolkit\.fluxcd\.io|fluxcd\.controlplane\.io`, "Kustomization|ResourceSet", "/spec", probedSpec),
}

// Probing is a spec whose build gives AsPatched to every object of the kinds
// that match a pattern, and not to Flux's alone.
func (s Spec) Probing(kinds string) Spec {
	probing := maps.Clone(s)
	patches, _ := s["patches"].([]any)
	probing["patches"] = append(slices.Clone(patches), probe("", kinds, "/metadata", probedMetadata))
	return probing
}

func probe(group, kind, from, to string) map[string]any {
	return map[string]any{
		"target": map[string]any{"group": group, "kind": kind},
		"patch":  fmt.Sprintf(`[{"op":"copy","from":%q,"path":"/%s"}]`, from, to),
	}
}

// schemaUse guards kustomize's global OpenAPI schema. Flux's Build runs one
// build at a time and parses the schema anew for each, which takes longer than
// most builds. Only a build that brings a schema needs that; the rest share
// the built-in one and run side by side.
var (
	schemaUse    sync.RWMutex
	schemaLoaded atomic.Bool
)

func run(files filesys.FileSystem, folder string, customSchema bool) ([]*object.Object, error) {
	build := Run
	if customSchema {
		build = runWithOwnSchema
	}
	built, err := build(files, folder)
	if err != nil {
		return nil, err
	}
	objects := make([]*object.Object, 0, built.Size())
	for _, res := range built.Resources() {
		content, err := contentOf(res)
		if err != nil {
			return nil, err
		}
		objects = append(objects, takeProbes(content))
	}
	return objects, nil
}

func runWithOwnSchema(files filesys.FileSystem, folder string) (resmap.ResMap, error) {
	schemaUse.Lock()
	defer schemaUse.Unlock()
	defer openapi.Schema()
	return fluxkustomize.Build(files, folder)
}

// Run is Flux's Build for a folder that brings no OpenAPI schema. Every use of
// kustomize must go through this package, which guards the global one.
func Run(files filesys.FileSystem, folder string) (built resmap.ResMap, err error) {
	defer shareSchema()()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize can't read a manifest: %v", cause)
		}
	}()
	options := &krusty.Options{LoadRestrictions: types.LoadRestrictionsNone, PluginConfig: types.DisabledPluginConfig()}
	return krusty.MakeKustomizer(options).Run(files, folder)
}

// shareSchema holds the built-in schema until release is called. kustomize loads
// it on demand, which is safe only for a build that runs alone.
func shareSchema() (release func()) {
	if !schemaLoaded.Load() && schemaUse.TryLock() {
		return schemaUse.Unlock
	}
	schemaUse.RLock()
	openapi.Schema()
	schemaLoaded.Store(true)
	return schemaUse.RUnlock
}

func contentOf(res *resource.Resource) (*unstructured.Unstructured, error) {
	content := &unstructured.Unstructured{}
	data, err := res.MarshalJSON()
	if err == nil {
		err = utiljson.Unmarshal(data, &content.Object)
	}
	if err != nil {
		return nil, fmt.Errorf("%s/%s: %w", res.GetKind(), res.GetName(), err)
	}
	return content, nil
}

func takeProbes(content *unstructured.Unstructured) *object.Object {
	o := object.New(content)
	if metadata, ok := content.Object[probedMetadata]; ok {
		o.AsPatched = &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": content.GetAPIVersion(), "kind": content.GetKind(),
			"metadata": metadata, "spec": content.Object[probedSpec],
		}}
		delete(content.Object, probedMetadata)
		delete(content.Object, probedSpec)
	}
	return o
}
