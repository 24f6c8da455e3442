package emit

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// Infrastructure-as-code tools, such as Pulumi and Terraform, own the list that they are
// given. They write its objects in no order, and delete those that the next list lacks.

// The annotations that Pulumi reads. Other tools pass over them.
const (
	// pulumiForce lets Pulumi take over the fields that kubectl or apply has written.
	pulumiForce     = "pulumi.com/patchForce"
	pulumiWaitFor   = "pulumi.com/waitFor"
	pulumiTimeout   = "pulumi.com/timeoutSeconds"
	pulumiDependsOn = "config.kubernetes.io/depends-on"
)

const (
	// Pulumi can't tell a source that has failed from a slow one, so a bad signature costs this long.
	sourceTimeout = 3 * time.Minute
	// kustomizationTimeout is given beyond the Kustomization's own timeout.
	kustomizationTimeout = 10 * time.Minute
)

// ForIaC returns copies of the objects that such a tool can own. Deleting one of the Kustomizations
// deletes nothing else, so its objects outlive a rename. Pulumi writes each of Flux's objects
// after those that it reads, and waits until it is Ready.
func ForIaC(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	isListed := map[object.ID]bool{}
	settings := map[string][]object.ID{} // Secrets, ConfigMaps and accounts, by namespace
	// The Kustomization of a FluxInstance's sync must be suspended before another removes that sync.
	var suspended []object.ID
	for _, o := range objects {
		id := object.IDOf(o)
		isListed[id] = true
		if id.Kind != object.Kustomization && !id.IsSource() {
			settings[id.Namespace] = append(settings[id.Namespace], id)
		}
		if isSuspended(object.New(o)) {
			suspended = append(suspended, id)
		}
	}
	var copies []*unstructured.Unstructured
	for _, original := range objects {
		o, id := object.New(Annotated(original, pulumiForce, "true").DeepCopy()), object.IDOf(original)
		annotations := o.GetAnnotations()
		if id.Kind == object.Kustomization {
			annotations[DeletionPolicyAnnotation] = cmp.Or(o.Text("spec", "deletionPolicy"), kustomizev1.DeletionPolicyMirrorPrune)
			_ = unstructured.SetNestedField(o.Object, kustomizev1.DeletionPolicyOrphan, "spec", "deletionPolicy") // it has a spec
		}
		if timeout := timeToReady(id, o); timeout > 0 {
			annotations[pulumiWaitFor] = "condition=Ready"
			annotations[pulumiTimeout] = strconv.Itoa(int(timeout.Seconds()))
			listed := slices.DeleteFunc(readBy(o), func(other object.ID) bool { return !isListed[other] })
			if first := slices.Concat(settings[id.Namespace], suspended, listed); len(first) > 0 {
				annotations[pulumiDependsOn] = dependsOnText(first)
			}
		}
		o.SetAnnotations(annotations)
		copies = append(copies, o.Unstructured)
	}
	return copies
}

func isSuspended(o *object.Object) bool { return o.Field("spec", "suspend") == true }

// timeToReady is zero for an object that never turns Ready, such as a HelmRepository of type oci.
func timeToReady(id object.ID, o *object.Object) time.Duration {
	switch {
	case isSuspended(o):
		return 0
	case id.Kind == object.OCIRepository, id.Kind == object.HelmChart:
		return sourceTimeout
	case id.Kind == object.Kustomization:
		own, _ := time.ParseDuration(o.Text("spec", "timeout")) // zero if it has none
		return kustomizationTimeout + own
	}
	return 0
}

// readBy lists a Flux object's source and the Kustomizations that it depends on.
func readBy(o *object.Object) (ids []object.ID) {
	dependencies, _ := o.Field("spec", "dependsOn").([]any)
	for _, item := range append([]any{o.Field("spec", "sourceRef")}, dependencies...) {
		fields, _ := item.(map[string]any)
		text := func(key string) string { value, _ := fields[key].(string); return value }
		if text("readyExpr") == syncIsSafe { // that Kustomization need not be Ready, and may itself depend on this one
			continue
		}
		ids = append(ids, object.NewID(cmp.Or(text("kind"), object.Kustomization), cmp.Or(text("namespace"), o.GetNamespace()), text("name")))
	}
	return ids
}

// dependsOnText names each object once, as Pulumi demands.
func dependsOnText(ids []object.ID) string {
	var entries []string
	for _, id := range ids {
		entries = append(entries, id.Group+"/"+path.Join("namespaces", id.Namespace, id.Kind, id.Name))
	}
	slices.Sort(entries)
	return strings.Join(slices.Compact(entries), ",")
}

// DeletionPolicyOf is a Kustomization's policy as its release has it. [ForIaC] replaces the one in its spec.
func DeletionPolicyOf(kustomization *object.Object) string {
	policy := kustomization.Text("spec", "deletionPolicy")
	if policy != kustomizev1.DeletionPolicyOrphan {
		return policy
	}
	return cmp.Or(kustomization.Text("metadata", "annotations", DeletionPolicyAnnotation), policy)
}
