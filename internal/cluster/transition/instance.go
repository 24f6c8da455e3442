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
func crdsOf(instance *object.Object) (crds []*object.Object) {
	for _, component := range componentsOf(instance) {
		for _, name := range broughtBy[component].crds {
			crd := &unstructured.Unstructured{}
			crd.SetGroupVersionKind(object.NewID(object.CRD, "", name).GroupKind().WithVersion("v1"))
			crd.SetName(name)
			crds = append(crds, object.New(crd))
		}
	}
	return crds
}

// instanceDrops reports whether a FluxInstance prunes an object of its inventory when it gets its next spec.
func instanceDrops(live, next *object.Object, id object.ID) bool {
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
	for component, brought := range broughtBy {
		isComponents := strings.HasPrefix(id.Name, component) || slices.Contains(brought.crds, id.Name) || slices.Contains(brought.others, id.Name)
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
