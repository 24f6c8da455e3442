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

// made is an object with the node that applies it.
type made struct {
	*object.Object
	by *render.Node
}

func (m made) namespace() string { return cmp.Or(m.GetNamespace(), m.by.DefaultNamespace()) }

// fluxIn picks from a release what it takes for Flux to run: its controllers, or
// the Flux Operator and its FluxInstance, with all that these need. It gives
// nothing for a release that has neither.
func fluxIn(result *render.Result) (objects []*unstructured.Unstructured, err error) {
	var all []made
	for n := range result.All() {
		for _, o := range n.Objects {
			if !o.Hook && n.Object.Field("spec", "kubeConfig") == nil {
				all = append(all, made{o, n})
			}
		}
	}
	find := func(is func(*object.Object) bool) *render.Node {
		if i := slices.IndexFunc(all, func(m made) bool { return is(m.Object) }); i >= 0 {
			return all[i].by
		}
		return nil
	}
	isInstance := func(o *object.Object) bool { return o.GetKind() == object.FluxInstance }
	installer := find(func(o *object.Object) bool { return kube.RunsProgram(o, "kustomize-controller") })
	if installer == nil && find(isInstance) != nil {
		installer = find(kube.IsFluxOperator)
	}
	if installer == nil {
		return nil, nil
	}
	part := slices.DeleteFunc(slices.Clone(all), func(m made) bool { return !isCore(m, installer) })
	for i := 0; i < len(part); i++ {
		for _, other := range all {
			if needs(part[i], other) && !slices.Contains(part, other) {
				part = append(part, other)
			}
		}
	}
	for _, m := range part {
		if m.Encrypted() || m.by.Undecided("", m.JSON()) != nil {
			return nil, fmt.Errorf("%w: Flux needs %s in order to start, and only a running Flux could decrypt it or find its variables: "+
				"give it plain values, or make it at the site and leave it out of the release", blueprint.ErrInvalid, result.Redact(m.by.WhereIs(m.Object)))
		}
		objects = append(objects, m.asApplied())
	}
	return objects, nil
}

// isCore leaves out Flux's own custom resources, which need Flux, and those of
// others, such as a PodMonitor, whose CRDs Flux has yet to install.
func isCore(m made, installer *render.Node) bool {
	group := m.GroupVersionKind().Group
	switch {
	case m.GetKind() == object.FluxInstance:
		return true
	case m.GetKind() == object.CRD && (m.Text("spec", "group") == object.OperatorGroup || strings.HasSuffix(m.Text("spec", "group"), ".fluxcd.io") && m.by == installer):
		return true
	case strings.Contains(group, ".") && (!strings.HasSuffix(group, ".k8s.io") || group == "gateway.networking.k8s.io"):
		return false
	case m.by != installer:
		return false
	}
	return installer.ID.Kind == object.HelmRelease || kube.IsPartOfFlux(m.Object) || kube.IsFluxOperator(m.Object) || kube.RunsProgram(m.Object, "kustomize-controller") ||
		kube.RunsProgram(m.Object, "source-controller") || m.GetLabels()["app.kubernetes.io/name"] == "flux-operator"
}

// needs reports whether an object can't work without another. It goes by names.
func needs(m, other made) bool {
	names := func(o made, name string, path ...string) bool {
		return strings.Contains(object.Key(o.Field(path...)), strconv.Quote(name))
	}
	switch kind := other.GetKind(); kind {
	case "Namespace":
		return other.GetName() == m.namespace()
	case "ServiceAccount", object.Secret, object.ConfigMap, "PersistentVolumeClaim", "PriorityClass":
		return m.GetKind() == "Deployment" && (kind == "PriorityClass" || other.namespace() == m.namespace()) && names(m, other.GetName(), "spec", "template", "spec")
	case "RoleBinding", "ClusterRoleBinding":
		return m.GetKind() == "ServiceAccount" && other.by == m.by && names(other, m.GetName(), "subjects") && names(other, m.namespace(), "subjects")
	case "Role", "ClusterRole":
		return m.Text("roleRef", "kind") == kind && m.Text("roleRef", "name") == other.GetName() && (kind == "ClusterRole" || other.namespace() == m.namespace())
	}
	return false
}

// asApplied gives a chart's object the marks without which Helm won't take it over.
func (m made) asApplied() *unstructured.Unstructured {
	o := m.DeepCopy()
	if m.by.ID.Kind != object.HelmRelease || m.Static {
		return o
	}
	if !object.ClusterScoped(o.GetKind()) {
		o.SetNamespace(m.namespace())
	}
	name := m.by.Object.Text("spec", "releaseName")
	if target := m.by.Object.Text("spec", "targetNamespace"); name == "" && target != "" {
		name = target + "-" + m.by.ID.Name
	}
	return object.WithMetadata([]*object.Object{object.New(o)}, map[string]string{"app.kubernetes.io/managed-by": "Helm"}, map[string]string{
		"meta.helm.sh/release-name": helm.Shortened(cmp.Or(name, m.by.ID.Name)), "meta.helm.sh/release-namespace": m.by.DefaultNamespace(),
	})[0].Unstructured
}
