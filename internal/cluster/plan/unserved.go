package plan

import (
	"context"
	"errors"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// This file is about the objects of a kind, or in a version, that the cluster does not serve yet.

var errNotServed = errors.New("the cluster does not serve the kind")

var (
	workloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet", "Job", "Pod"}
	// installerGroups have kinds whose controllers make CRDs: OLM, Crossplane, Gatekeeper, kro and the Flux Operator.
	installerGroups = []string{
		"operators.coreos.com", "olm.operatorframework.io", "pkg.crossplane.io", "apiextensions.crossplane.io",
		"templates.gatekeeper.sh", "kro.run", object.OperatorGroup,
	}
)

// isBuiltIn reports whether an API group is one of Kubernetes' own, and so takes no CRD.
func isBuiltIn(group string) bool {
	return !strings.Contains(group, ".") || scheme.Scheme.IsGroupRegistered(group)
}

// explainUnserved is [planner.explainFailure] for [errNotServed].
func (p *planner) explainUnserved(ctx context.Context, w write, out *row) bool {
	kind, apiVersion := w.id.Kind, w.wanted.GetAPIVersion()
	crd := p.crds[w.id.GroupKind()]
	isFluxKind := strings.HasSuffix(w.id.Group, ".toolkit.fluxcd.io")
	switch {
	case w.owner.isCommand(): // it writes before the release can bring anything
		out.failf("the cluster does not serve %s in %s: install Flux 2.7 or later", kind, apiVersion)
		return false
	case crd == nil && isFluxKind && p.serves(w.id.GroupKind().WithVersion("")):
		out.failf("the cluster's Flux does not serve %s in %s: use an apiVersion that it has", kind, apiVersion)
		return false
	case crd != nil && object.VersionOfCRD(crd, w.wanted.GroupVersionKind().Version) == nil:
		out.failf("the release's CRD does not serve %s in %s: correct the apiVersion", kind, apiVersion)
		return false
	case crd != nil && w.owner.helm != nil && !crd.Static && slices.Contains(w.owner.Objects, crd):
		out.failf("Helm will fail on %s in %s, as the CRD is among the same chart's templates: move it to the crds folder, or install it first", kind, apiVersion)
		return false
	case crd != nil && w.live != nil:
		out.noteUncheckedForCRD(w.id)
		return true
	case crd != nil:
		return true
	case isBuiltIn(w.id.Group):
		out.failf("the cluster does not serve %s in %s: use a version that Kubernetes %s has", kind, apiVersion, p.version)
		return false
	}
	installer, _ := p.installers.Get(w.owner, func() (*owner, error) { return p.findInstaller(ctx, w.owner), nil })
	if installer == nil {
		out.failf("the cluster does not serve %s in %s: add its CRD to the release; if a controller installs that, plan again once it runs", kind, apiVersion)
		return false
	}
	out.warnf("%s in %s has no CRD yet, so its objects were not checked; Flux applies them once a controller in %s has registered it", kind, apiVersion, installer.ID)
	return true
}

// findInstaller looks for an owner that starts or changes a controller which may register
// CRDs, and which does not wait for the given owner. That is any controller if the given
// owner waits for it, and otherwise only one that has the right to.
func (p *planner) findInstaller(ctx context.Context, of *owner) *owner {
	awaited := p.awaitedBy(of)
	for _, other := range p.owners {
		isIdle := other.isCommand() || !other.runs || other.helm != nil && other.helm.unchanged
		if isIdle || other == of {
			continue
		}
		isLikely := awaited[other.ID] || slices.ContainsFunc(other.Objects, makesCRDs)
		if isLikely && p.startsController(ctx, other) && !p.comesAfter(other, of) {
			return other
		}
	}
	return nil
}

// before lists the owners that must have been applied for an owner to start: its parent and
// its dependencies, and theirs.
func (p *planner) before(o *owner) []object.ID {
	direct := func(id object.ID) (ids []object.ID) {
		n := p.result.Find(id)
		if n == nil {
			return nil
		}
		if n.Parent != nil {
			ids = append(ids, n.Parent.ID)
		}
		return append(ids, n.DependsOn()...)
	}
	return kube.TopologicalOrder(direct(o.ID), direct)
}

func (p *planner) comesAfter(later, earlier *owner) bool {
	return slices.Contains(p.before(later), earlier.ID)
}

// awaitedBy adds to [planner.before] all that lies below a dependency.
func (p *planner) awaitedBy(o *owner) map[object.ID]bool {
	isAbove := map[object.ID]bool{}
	for n := o.Parent; n != nil; n = n.Parent {
		isAbove[n.ID] = true
	}
	awaited := map[object.ID]bool{}
	for _, id := range p.before(o) {
		awaited[id] = true
		if n := p.result.Find(id); n != nil && !isAbove[id] {
			for below := range n.All() {
				awaited[below.ID] = true
			}
		}
	}
	return awaited
}

// startsController reports whether an owner adds or changes a workload, or a custom resource that may stand for one.
func (p *planner) startsController(ctx context.Context, o *owner) bool {
	return slices.ContainsFunc(o.ids, func(id object.ID) bool {
		mayRun := slices.Contains(workloadKinds, id.Kind) || isThirdParty(id)
		return mayRun && p.isPending(ctx, id, "spec")
	})
}

// makesCRDs reports whether an object grants the right to create CRDs, or asks a controller for some.
func makesCRDs(o *object.Object) bool {
	id := object.IDOf(o.Unstructured)
	isAdminBinding := id.Kind == "ClusterRoleBinding" && o.Text("roleRef", "name") == "cluster-admin"
	if isAdminBinding || slices.Contains(installerGroups, id.Group) {
		return true
	}
	var role rbacv1.ClusterRole
	if id.Kind != "ClusterRole" || runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &role) != nil {
		return false
	}
	covers := func(names []string, name string) bool {
		return slices.Contains(names, name) || slices.Contains(names, "*")
	}
	return slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return covers(rule.APIGroups, "apiextensions.k8s.io") && covers(rule.Resources, "customresourcedefinitions") && covers(rule.Verbs, "create")
	})
}
