package operator

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

	builder "github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/yamlfile"
)

// shardAnnotation marks the objects of a shard.
const shardAnnotation = "sharding.fluxcd.io/role"

// build runs kustomize on some of an instance's objects, and on a copy of them for each shard.
func build(objects []*unstructured.Unstructured, shards []string, root types.Kustomization) ([]*unstructured.Unstructured, error) {
	files := filesys.MakeFsInMemory()
	write := func(folder string, k types.Kustomization, objects []*unstructured.Unstructured) error {
		k.Resources = append(k.Resources, "objects.yaml")
		config, configErr := yaml.Marshal(k)
		text, textErr := ssautil.ObjectsToYAML(objects)
		return errors.Join(configErr, textErr,
			files.WriteFile(folder+"/kustomization.yaml", config), files.WriteFile(folder+"/objects.yaml", []byte(text)))
	}
	sharded := slices.DeleteFunc(slices.Clone(objects), func(obj *unstructured.Unstructured) bool { return obj.GetName() == "notification-controller" })
	for n, shard := range shards {
		folder := fmt.Sprintf("shard%d", n)
		root.Resources = append(root.Resources, folder)
		k := types.Kustomization{NameSuffix: "-" + shard, CommonAnnotations: map[string]string{shardAnnotation: "shard"}}
		if err := write("/flux/"+folder, k, sharded); err != nil {
			return nil, err
		}
	}
	if err := write("/flux", root, objects); err != nil {
		return nil, err
	}
	resources, err := builder.Run(files, "/flux")
	if err != nil {
		return nil, fmt.Errorf("apply spec.kustomize.patches: %w", err)
	}
	text, err := resources.AsYaml()
	if err != nil {
		return nil, err
	}
	return ssautil.ReadObjects(bytes.NewReader(text))
}

// targeted gives every patch a target. Without one, kustomize fails on a patch
// for an object that is not among those being built.
func targeted(patches []kustomize.Patch) []types.Patch {
	var result []types.Patch
	for _, patch := range patches {
		if t := patch.Target; t != nil {
			result = append(result, types.Patch{Patch: patch.Patch, Target: &types.Selector{
				ResId:              resid.ResId{Gvk: resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}, Name: t.Name, Namespace: t.Namespace},
				LabelSelector:      t.LabelSelector,
				AnnotationSelector: t.AnnotationSelector,
			}})
			continue
		}
		objects, err := ssautil.ReadObjects(strings.NewReader(patch.Patch))
		if err != nil || len(objects) == 0 {
			result = append(result, types.Patch{Patch: patch.Patch}) // kustomize says what is wrong with it
			continue
		}
		for _, obj := range objects {
			id := resid.ResId{Gvk: resid.Gvk{Kind: obj.GetKind()}, Name: regexp.QuoteMeta(obj.GetName())}
			result = append(result, types.Patch{Patch: ssautil.ObjectToYAML(obj), Target: &types.Selector{ResId: id}})
		}
	}
	return result
}

// imagePath matches the JSON pointers that lead to an image, or to what holds one.
var imagePath = regexp.MustCompile(`^(/spec(/template(/spec(/(containers|initContainers|volumes)(/[^/]+(/image(/.*)?)?)?)?)?)?)?$`)

// onlyImageChanges drops the JSON patch operations that can't change an image. Those
// might fail here, since they may refer to arguments that the real operator adds first.
func onlyImageChanges(patches []types.Patch) []types.Patch {
	var result []types.Patch
	for _, patch := range patches {
		var operations []map[string]any
		if yamlfile.Unmarshal([]byte(patch.Patch), &operations) == nil {
			operations = slices.DeleteFunc(operations, func(operation map[string]any) bool {
				pointer, _ := operation["path"].(string)
				return !imagePath.MatchString(pointer)
			})
			text, err := json.Marshal(operations)
			if err != nil || len(operations) == 0 {
				continue
			}
			patch.Patch = string(text)
		}
		result = append(result, patch)
	}
	return result
}
