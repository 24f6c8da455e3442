package operator

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

// Deletes reports whether a `$patch: delete` among the instance's patches removes one of the objects
// that the operator makes. component is empty for an object that belongs to none. It needs no artifact.
func (i *Instance) Deletes(id object.ID, component string) bool {
	// A target may have the name of Flux's manifests, to which the operator adds a suffix.
	names := []string{id.Name}
	if id.Kind == "ClusterRole" || id.Kind == "ClusterRoleBinding" {
		names = append(names, strings.TrimSuffix(id.Name, "-"+i.namespace))
	}
	objectLabels, annotations := labels.Set{}, labels.Set{}
	for _, shard := range i.spec.Sharding.Shards {
		if name, isShard := strings.CutSuffix(id.Name, "-"+shard); isShard && name == component {
			names = append(names, name)
			annotations[shardAnnotation] = "shard"
		}
	}
	if component != "" {
		objectLabels = labels.Set{"app.kubernetes.io/part-of": "flux", "app.kubernetes.io/component": component}
	}
	if id.Kind == "Deployment" || id.Kind == "Service" {
		objectLabels["control-plane"] = "controller"
	}
	return slices.ContainsFunc(i.deleted, func(target types.Selector) bool {
		target.Version = "" // an ID has none
		pattern, err := types.NewSelectorRegex(&target)
		if err != nil { // the operator's build fails, and so deletes nothing
			return false
		}
		isNamed := pattern.MatchGvk(resid.Gvk{Group: id.Group, Kind: id.Kind}) && slices.ContainsFunc(names, pattern.MatchName)
		return isNamed && selects(target.LabelSelector, objectLabels) && selects(target.AnnotationSelector, annotations)
	})
}

func selects(selector string, set labels.Set) bool {
	parsed, err := labels.Parse(selector)
	return err == nil && parsed.Matches(set)
}

// deletedBy lists the targets of the patches that delete whole objects.
func deletedBy(patches []types.Patch) (targets []types.Selector) {
	for _, patch := range patches {
		var content map[string]any
		isDeletion := yamlfile.Unmarshal([]byte(patch.Patch), &content) == nil && content["$patch"] == "delete"
		if isDeletion && patch.Target != nil {
			targets = append(targets, *patch.Target)
		}
	}
	return targets
}
