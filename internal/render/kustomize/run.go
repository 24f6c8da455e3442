package kustomize

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"go.yaml.in/yaml/v3"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/budget"
	"github.com/bundle/bundle/internal/yamlfile"
)

// Redirects are patches that are added last, and must target an object by the name that
// it has at that point: before the final namespace and name prefix are applied.
// kustomize has no way to ask for that name. So each build gets probes, which are last
// patches that copy what they see to these fields. takeProbes removes the fields again.
const (
	probedMetadata = "bundleProbedMetadata"
	probedSpec     = "bundleProbedSpec"
)

const (
	copyMetadata = `{"op":"copy","from":"/metadata","path":"/` + probedMetadata + `"}`
	copySpec     = `{"op":"copy","from":"/spec","path":"/` + probedSpec + `"}`
)

// For each patch that selects an object, kustomize prints it and parses it again. So a
// Kustomization, whose patches make it large, gets both copies from one probe.
var probes = []any{
	probe(`(source|helm|image|notification)\.toolkit\.fluxcd\.io|source\.extensions\.fluxcd\.io|fluxcd\.controlplane\.io`, "", copyMetadata),
	probe(`kustomize\.toolkit\.fluxcd\.io|fluxcd\.controlplane\.io`, "Kustomization|ResourceSet", copyMetadata+","+copySpec),
}

// Probing is a spec whose build gives AsPatched to every object of the kinds
// that match a pattern, and not to Flux's alone.
func (s Spec) Probing(kinds string) Spec {
	probing := maps.Clone(s)
	patches, _ := s["patches"].([]any)
	probing["patches"] = append(slices.Clone(patches), probe("", kinds, copyMetadata))
	return probing
}

func probe(group, kind, operations string) map[string]any {
	return map[string]any{
		"target": map[string]any{"group": group, "kind": kind},
		"patch":  "[" + operations + "]",
	}
}

// A JSON patch that copies a field into itself doubles it with each operation. The
// library takes its limit only as a global.
func init() { jsonpatch.AccumulatedCopySizeLimit = yamlfile.MaxFileBytes }

// schemaLock guards kustomize's OpenAPI schema, which is a global. Flux's Build runs
// one build at a time and parses the schema anew for each, which takes longer than most
// builds do. Only a build that brings its own schema needs that, and takes the write
// lock. All others share the built-in schema, and run side by side.
var (
	schemaLock   sync.RWMutex
	schemaLoaded atomic.Bool
)

func run(files filesys.FileSystem, folder string, customSchema bool, pool *object.Pool) ([]*object.Object, error) {
	defer budget.TakeTurn()()
	build := Run
	if customSchema {
		build = runWithOwnSchema
	}
	built, err := build(files, folder)
	if err != nil {
		return nil, err
	}
	objects := make([]*object.Object, 0, built.Size())
	var spelled []byte
	for _, res := range built.Resources() {
		// contentOf prints and parses YAML, and most objects recur from one build to the next.
		spelled = appendNode(spelled[:0], res.YNode())
		o, err := pool.Built(sha256.Sum256(spelled), func() (*object.Object, error) {
			content, err := contentOf(res)
			if err != nil {
				return nil, err
			}
			return takeProbes(content), nil
		})
		if err != nil {
			return nil, err
		}
		objects = append(objects, o)
	}
	return objects, nil
}

// appendNode spells out all that decides how a node is printed.
func appendNode(spelled []byte, node *yaml.Node) []byte {
	for _, number := range []int{int(node.Kind), int(node.Style), len(node.Content)} {
		spelled = binary.AppendVarint(spelled, int64(number))
	}
	for _, text := range []string{node.Tag, node.Value, node.Anchor, node.HeadComment, node.LineComment, node.FootComment} {
		spelled = binary.AppendVarint(spelled, int64(len(text)))
		spelled = append(spelled, text...)
	}
	for _, child := range node.Content {
		spelled = appendNode(spelled, child)
	}
	return spelled
}

func runWithOwnSchema(files filesys.FileSystem, folder string) (resmap.ResMap, error) {
	schemaLock.Lock()
	defer schemaLock.Unlock()
	defer openapi.Schema() // loads the built-in schema again, before others share it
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
	if !schemaLoaded.Load() && schemaLock.TryLock() {
		return schemaLock.Unlock
	}
	schemaLock.RLock()
	openapi.Schema()
	schemaLoaded.Store(true)
	return schemaLock.RUnlock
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

// takeProbes moves what the probes copied out of the content, into AsPatched.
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
