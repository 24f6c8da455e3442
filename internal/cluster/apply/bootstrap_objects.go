package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/helm"
	"github.com/bundle/bundle/pkg/blueprint"
)

// renderedObject is an object of the release, with the Kustomization or HelmRelease that applies it.
type renderedObject struct {
	*object.Object
	owner *render.Node
}

func (o renderedObject) namespace() string {
	return cmp.Or(o.GetNamespace(), o.owner.DefaultNamespace())
}

// fluxIn picks from a release what it takes for Flux to run: its controllers, or the
// Flux Operator and its FluxInstance, with all that these need. The operator may be the
// cluster's. It returns nothing for a release that has neither, and fails if only a running Flux could apply them.
func fluxIn(result *render.Result, clusterHasOperator bool) ([]*unstructured.Unstructured, error) {
	all := localObjects(result)
	installer := findInstaller(all)
	if installer == nil && !clusterHasOperator {
		return nil, nil
	}
	picked := slices.DeleteFunc(slices.Clone(all), func(o renderedObject) bool { return !isFluxItself(o, installer) })
	// The list grows as it is walked, so what an added object needs is added too.
	for i := 0; i < len(picked); i++ {
		for _, other := range all {
			if needs(picked[i], other) && !slices.Contains(picked, other) {
				picked = append(picked, other)
			}
		}
	}

	var objects []*unstructured.Unstructured
	for _, o := range picked {
		if o.Encrypted() || o.owner.Undecided("", o.JSON()) != nil {
			return nil, fmt.Errorf("%w: Flux needs %s in order to start, and only a running Flux could decrypt it or find its variables: "+
				"give it plain values, or make it at the site and leave it out of the release", blueprint.ErrInvalid, result.Redact(o.owner.WhereIs(o.Object)))
		}
		objects = append(objects, o.asItsOwnerWouldApply())
	}
	return objects, nil
}

// localObjects leaves out Helm hooks, and what is applied to other clusters.
func localObjects(result *render.Result) []renderedObject {
	var objects []renderedObject
	for n := range result.All() {
		for _, o := range n.Objects {
			if !o.Hook && n.Object.Field("spec", "kubeConfig") == nil {
				objects = append(objects, renderedObject{o, n})
			}
		}
	}
	return objects
}

// findInstaller returns the node that applies kustomize-controller or, in a release
// with a FluxInstance, the Flux Operator. It returns nil if there is none.
func findInstaller(objects []renderedObject) *render.Node {
	ownerOfFirst := func(matches func(*object.Object) bool) *render.Node {
		for _, o := range objects {
			if matches(o.Object) {
				return o.owner
			}
		}
		return nil
	}
	installer := ownerOfFirst(func(o *object.Object) bool { return kube.RunsProgram(o, "kustomize-controller") })
	instanceOwner := ownerOfFirst(func(o *object.Object) bool { return o.GetKind() == object.FluxInstance })
	if installer == nil && instanceOwner != nil {
		return ownerOfFirst(kube.IsFluxOperator)
	}
	return installer
}

// isFluxItself leaves out custom resources. Flux's own need Flux to be running, and
// those of others, such as a PodMonitor, need CRDs that Flux has yet to install.
func isFluxItself(o renderedObject, installer *render.Node) bool {
	isCRD := o.GetKind() == object.CRD
	definedGroup := o.Text("spec", "group")
	switch {
	case o.GetKind() == object.FluxInstance, isCRD && definedGroup == object.OperatorGroup && installer != nil:
		return true
	case o.owner != installer, isCustomGroup(o.GroupVersionKind().Group):
		return false
	case installer.ID.Kind == object.HelmRelease: // the whole chart is Flux
		return true
	case isCRD && strings.HasSuffix(definedGroup, ".fluxcd.io"):
		return true
	}
	// A Kustomization may apply other things beside Flux.
	isController := kube.RunsProgram(o.Object, "kustomize-controller") || kube.RunsProgram(o.Object, "source-controller")
	return isController || kube.IsFluxOperator(o.Object) || kube.IsPartOfFlux(o.Object)
}

// isCustomGroup reports whether an API group comes from a CRD, and is not built into Kubernetes.
func isCustomGroup(group string) bool {
	isBuiltIn := !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
	return !isBuiltIn || group == "gateway.networking.k8s.io"
}

// needs reports whether an object can't work without another. It follows a Deployment
// to what its Pods name, an account to its bindings, and a binding to its role.
func needs(o, other renderedObject) bool {
	sameNamespace := other.namespace() == o.namespace()
	namedByPods := func() bool {
		if o.GetKind() == object.FluxInstance { // the operator makes its Pods
			return o.Text("spec", "distribution", "imagePullSecret") == other.GetName()
		}
		return o.GetKind() == "Deployment" && mentions(o.Field("spec", "template", "spec"), other.GetName())
	}
	isRoleRef := o.Text("roleRef", "kind") == other.GetKind() && o.Text("roleRef", "name") == other.GetName()
	switch other.GetKind() {
	case "Namespace":
		return other.GetName() == o.namespace()
	case "ServiceAccount", object.Secret, object.ConfigMap, "PersistentVolumeClaim":
		return sameNamespace && namedByPods()
	case "PriorityClass":
		return namedByPods()
	case "RoleBinding", "ClusterRoleBinding":
		if o.GetKind() != "ServiceAccount" || other.owner != o.owner {
			return false
		}
		return mentions(other.Field("subjects"), o.GetName()) && mentions(other.Field("subjects"), o.namespace())
	case "Role":
		return sameNamespace && isRoleRef
	case "ClusterRole":
		return isRoleRef
	}
	return false
}

// mentions reports whether a name is one of the strings anywhere in a value.
func mentions(value any, name string) bool {
	return strings.Contains(object.Key(value), strconv.Quote(name))
}

// asItsOwnerWouldApply gives a chart's object its namespace, and the label and
// annotations without which Helm would refuse to take it over.
func (o renderedObject) asItsOwnerWouldApply() *unstructured.Unstructured {
	content := o.DeepCopy()
	if o.owner.ID.Kind != object.HelmRelease || o.Static {
		return content
	}
	if !object.ClusterScoped(content.GetKind()) {
		content.SetNamespace(o.namespace())
	}
	defaultName := o.owner.ID.Name
	if target := o.owner.Object.Text("spec", "targetNamespace"); target != "" {
		defaultName = target + "-" + defaultName
	}
	labels := map[string]string{"app.kubernetes.io/managed-by": "Helm"}
	annotations := map[string]string{
		"meta.helm.sh/release-name":      helm.Shortened(cmp.Or(o.owner.Object.Text("spec", "releaseName"), defaultName)),
		"meta.helm.sh/release-namespace": o.owner.DefaultNamespace(),
	}
	return object.WithMetadata([]*object.Object{object.New(content)}, labels, annotations)[0].Unstructured
}
