package transition

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/operator"
)

// A render does not build all that a FluxInstance installs. So what an instance prunes is
// worked out from its inventory, and from what its new spec leaves out.

// componentOf names the component that brings a CRD or a Service, by the end of that object's name.
// A component's other objects are named after it.
var componentOf = map[string]string{
	"." + object.SourceGroup:                         "source-controller",
	"." + object.KustomizeGroup:                      "kustomize-controller",
	"." + object.HelmGroup:                           "helm-controller",
	"." + object.GeneratorGroup:                      "source-watcher",
	".notification.toolkit.fluxcd.io":                "notification-controller",
	"webhook-receiver":                               "notification-controller",
	"imagepolicies.image.toolkit.fluxcd.io":          "image-reflector-controller",
	"imagerepositories.image.toolkit.fluxcd.io":      "image-reflector-controller",
	"imageupdateautomations.image.toolkit.fluxcd.io": "image-automation-controller",
}

// instanceDrops reports whether a FluxInstance prunes an object of its inventory when it gets its next spec.
func instanceDrops(live, next *object.Object, id object.ID) bool {
	switch id.Kind {
	case "NetworkPolicy":
		return next.Field("spec", "cluster", "networkPolicy") == false
	case "PersistentVolumeClaim":
		if next.Field("spec", "storage") == nil {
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
	for ending, component := range componentOf {
		isComponents := strings.HasPrefix(id.Name, component) || strings.HasSuffix(id.Name, ending)
		if isComponents && !slices.Contains(componentsOf(next), component) {
			return true
		}
	}
	return false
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
