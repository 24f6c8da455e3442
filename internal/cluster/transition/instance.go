package transition

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/operator"
)

// A render does not build all that a FluxInstance installs. So what an instance prunes is
// worked out from its inventory, and from what its new spec leaves out or deletes with a patch.

// broughtBy lists each component's CRDs, and its other objects that are not named after it.
var broughtBy = map[string]struct{ crds, others []string }{
	"source-controller":           {crds: crdNames(object.SourceGroup, "buckets", "externalartifacts", "gitrepositories", "helmcharts", "helmrepositories", "ocirepositories")},
	"source-watcher":              {crds: crdNames(object.GeneratorGroup, "artifactgenerators")},
	"kustomize-controller":        {crds: crdNames(object.KustomizeGroup, "kustomizations")},
	"helm-controller":             {crds: crdNames(object.HelmGroup, "helmreleases")},
	"notification-controller":     {crds: crdNames("notification.toolkit.fluxcd.io", "alerts", "providers", "receivers"), others: []string{"webhook-receiver"}},
	"image-reflector-controller":  {crds: crdNames("image.toolkit.fluxcd.io", "imagepolicies", "imagerepositories")},
	"image-automation-controller": {crds: crdNames("image.toolkit.fluxcd.io", "imageupdateautomations")},
}

func crdNames(group string, plurals ...string) (names []string) {
	for _, plural := range plurals {
		names = append(names, plural+"."+group)
	}
	return names
}

// crdsOf stands in, by name alone, for the CRDs that a FluxInstance installs.
func crdsOf(instance *Owner) (crds []*object.Object) {
	isDeleted := deletedByPatches(instance)
	for _, component := range componentsOf(instance.Object) {
		for _, name := range broughtBy[component].crds {
			id := object.NewID(object.CRD, "", name)
			if isDeleted(id) {
				continue
			}
			crd := &unstructured.Unstructured{}
			crd.SetGroupVersionKind(id.GroupKind().WithVersion("v1"))
			crd.SetName(name)
			crds = append(crds, object.New(crd))
		}
	}
	return crds
}

// droppedByInstance keeps those objects of a FluxInstance's inventory that it prunes when it gets its next spec.
func droppedByInstance(live *object.Object, next *Owner, inventory []object.ID) []object.ID {
	isDeleted := deletedByPatches(next)
	return slices.DeleteFunc(inventory, func(id object.ID) bool { return !specLeavesOut(live, next.Object, id) && !isDeleted(id) })
}

// deletedByPatches gives a function that tells whether a FluxInstance's patches remove one of its objects.
func deletedByPatches(instance *Owner) func(object.ID) bool {
	parsed, err := operator.ParseInstance(instance.InNamespace(instance.Object))
	return func(id object.ID) bool {
		return err == nil && parsed.Deletes(id, componentOf(id)) // the render reports an instance that can't be read
	}
}

// specLeavesOut reports whether the next spec turns off the component, shard or setting that an object belongs to.
func specLeavesOut(live, next *object.Object, id object.ID) bool {
	switch id.Kind {
	case "NetworkPolicy":
		return next.Field("spec", "cluster", "networkPolicy") == false
	case "PersistentVolumeClaim":
		isShards := id.Name != "source-controller"
		if next.Field("spec", "storage") == nil || isShards && next.Text("spec", "sharding", "storage") != "persistent" {
			return true
		}
	case "Deployment", "Service", "ServiceAccount", object.CRD:
	default:
		return false
	}
	for _, shard := range namesIn(live, "spec", "sharding", "shards") {
		if strings.HasSuffix(id.Name, "-"+shard) && !slices.Contains(namesIn(next, "spec", "sharding", "shards"), shard) {
			return true
		}
	}
	component := componentOf(id)
	return component != "" && !slices.Contains(componentsOf(next), component)
}

// componentOf is empty for an object that belongs to Flux as a whole.
func componentOf(id object.ID) string {
	for component, brought := range broughtBy {
		if strings.HasPrefix(id.Name, component) || slices.Contains(brought.crds, id.Name) || slices.Contains(brought.others, id.Name) {
			return component
		}
	}
	return ""
}

func componentsOf(instance *object.Object) []string {
	if listed := namesIn(instance, "spec", "components"); len(listed) > 0 {
		return listed
	}
	return operator.DefaultComponents
}

func namesIn(o *object.Object, path ...string) []string {
	names, _, _ := unstructured.NestedStringSlice(o.Object, path...)
	return names
}
