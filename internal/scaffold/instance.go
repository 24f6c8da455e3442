package scaffold

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/operator"
)

// instanceSpec returns the spec of a FluxInstance, also of one that the operator's
// chart makes. It returns nil for any other object.
func instanceSpec(o *object.Object) map[string]any {
	var spec map[string]any
	switch o.GetKind() {
	case object.FluxInstance:
		spec, _ = o.Field("spec").(map[string]any)
		return spec
	case object.HelmRelease:
		spec, _ = o.Field("spec", "values", "instance").(map[string]any)
	case "": // a file of values
		spec, _ = o.Field("instance").(map[string]any)
	}
	if spec["sync"] == nil && spec["distribution"] == nil { // another chart's values
		return nil
	}
	return spec
}

// syncOf returns the Kustomization and the source that a FluxInstance makes, with the
// instance's patches. It returns nil if the object is no instance, or syncs no path.
func syncOf(o *object.Object) (kustomization, source *object.Object) {
	spec := maps.Clone(instanceSpec(o))
	written, _ := spec["sync"].(map[string]any)
	if written["path"] == nil || written["path"] == "" {
		return nil, nil
	}
	// The chart has defaults, and Terraform or Helmfile often sets the rest.
	sync := map[string]any{"kind": object.GitRepository, "url": "unknown", "ref": "unknown"}
	maps.Copy(sync, written)
	spec["sync"] = sync
	spec["distribution"] = map[string]any{"version": "2.x", "registry": "ghcr.io/fluxcd"}
	content := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	content.SetNamespace(idOf(o).Namespace)
	instance, err := operator.ParseInstance(content)
	if err != nil || instance.Sync.Kustomization == nil {
		return nil, nil
	}
	if written["url"] != nil && instance.Sync.Source != nil {
		source = object.New(instance.Sync.Source)
	}
	return object.New(instance.Sync.Kustomization), source
}

// isMultiTenantInstance reports whether an object is a FluxInstance that locks Flux down.
func isMultiTenantInstance(o *object.Object) bool {
	spec := instanceSpec(o)
	cluster, _ := spec["cluster"].(map[string]any)
	return cluster["multitenant"] == true || holdsLockdownFlag(spec["kustomize"])
}
