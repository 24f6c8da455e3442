package transition

import (
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// This file has the rules by which Flux, Helm and the Flux Operator leave an object
// alone, and the rules for what counts as Flux itself.

// leftOnUpgrade says why a node will not prune an object that its next spec lacks.
// It is empty if the node will prune it.
func leftOnUpgrade(n *kube.Node, next *Owner, o *object.Object) string {
	if n.ID.Kind == object.Kustomization && next.Object.Field("spec", "prune") != true {
		return n.ID.String() + " has prune: false"
	}
	return leftByMark(n, o)
}

// leftOnDeletionOf gives a function that says why an object outlives the deletion of its node.
// That is empty if the object goes with the node. Call this once for all of a node's objects,
// since it is slow to find out who has suspended a node.
func (s *Snapshot) leftOnDeletionOf(n *kube.Node) func(*object.Object) string {
	always := func(reason string) func(*object.Object) string {
		return func(*object.Object) string { return n.ID.String() + reason }
	}
	policy := emit.DeletionPolicyOf(n.Object)
	mirrorsPrune := policy == "" || policy == kustomizev1.DeletionPolicyMirrorPrune
	switch {
	case n.SuspendedByUser():
		return always(" is suspended")
	case n.ID.Kind == object.HelmRelease:
		return func(o *object.Object) string { return s.leftOnUninstall(n, o) }
	case n.ID.Kind != object.Kustomization:
	case policy == kustomizev1.DeletionPolicyOrphan:
		return always(" has deletionPolicy: Orphan")
	case mirrorsPrune && n.Field("spec", "prune") != true:
		return always(" has prune: false")
	}
	return func(o *object.Object) string { return leftByMark(n, o) }
}

// leftOnUninstall goes by Helm's record, since an uninstall ignores the live object's annotations.
func (s *Snapshot) leftOnUninstall(release *kube.Node, o *object.Object) string {
	if slices.Contains(s.Stranded[release.ID], object.IDOf(o.Unstructured)) {
		return "the last upgrade of " + release.ID.String() + " failed, and Helm uninstalls only what that had"
	}
	key, value := kube.KeepMark(object.HelmRelease)
	for _, stored := range s.Manifests[release.ID] {
		isKept := strings.EqualFold(strings.TrimSpace(stored.Text("metadata", "annotations", key)), value)
		if isKept && object.IDOf(stored.Unstructured) == object.IDOf(o.Unstructured) {
			return "it has " + key + ": " + value
		}
	}
	return ""
}

// leftByMark names the label or annotation with which an object asks its node not to
// delete it. A mark that bundle has set does not count, as bundle takes it off again.
func leftByMark(n *kube.Node, o *object.Object) string {
	key, value := kube.KeepMark(n.ID.Kind)
	isMarked := kube.Marked(o, key, value)
	if n.ID.Kind == object.HelmRelease {
		isMarked = o.Text("metadata", "annotations", key) == value
	}
	if isMarked && !kube.AnnotatedByBundle(o, key) {
		return "it has " + key + ": " + value
	}
	if n.ID.Kind == object.Kustomization {
		return ignoreMark(o)
	}
	return ""
}

// ignoreMark names the mark with which an object makes a Kustomization neither apply nor delete it.
func ignoreMark(o *object.Object) string {
	for _, mark := range [][2]string{{object.KustomizeGroup + "/reconcile", "disabled"}, {object.SSAKey, "Ignore"}} {
		if kube.Marked(o, mark[0], mark[1]) {
			return "it has " + mark[0] + ": " + mark[1]
		}
	}
	return ""
}

// SkipsApply reports whether a Kustomization leaves one of its objects as it is.
// Live is nil for an object that does not exist.
func SkipsApply(wanted, live *object.Object) bool {
	if ignoreMark(wanted) != "" {
		return true
	}
	return live != nil && (ignoreMark(live) != "" || kube.Marked(wanted, object.SSAKey, "IfNotPresent"))
}

// OwnerSkips is [SkipsApply] for an owner of any kind. A hold does not count, as it ends when the owner runs.
func OwnerSkips(owner object.ID, wanted, live *object.Object) bool {
	if owner.Kind == object.ResourceSet {
		return live != nil && kube.Marked(live, kube.OperatorReconcileKey, "disabled") && !kube.AnnotatedByBundle(live, kube.OperatorReconcileKey)
	}
	return owner.Kind != object.HelmRelease && SkipsApply(wanted, live)
}

// partOfFlux is why Flux's own objects stay. Without its controllers nothing else could
// be deleted, and its CRDs would take every blueprint with them.
const partOfFlux = "it is a part of Flux, which `flux uninstall` removes"

// isFlux reports whether one of a node's objects is a part of Flux or of the Flux
// Operator. That includes a HelmRelease whose chart installs them.
func (s *Snapshot) isFlux(n *kube.Node, o *object.Object) bool {
	id := object.IDOf(o.Unstructured)
	if n.ID.Kind == object.FluxInstance { // what it drops is a component that the user has taken out
		return false
	}
	if strings.HasSuffix(id.Group, ".toolkit.fluxcd.io") { // sources and alerts often bear Flux's label
		return s.installsFlux(id)
	}
	if n.ID.Kind == object.HelmRelease && !s.installsFlux(n.ID) {
		return false
	}
	return kube.IsPartOfFlux(o) || kube.IsFluxOperator(o)
}

func (s *Snapshot) installsFlux(release object.ID) bool {
	return slices.ContainsFunc(s.Manifests[release], func(o *object.Object) bool {
		isVital := slices.Contains([]string{object.CRD, object.FluxInstance, "Deployment", "Namespace"}, o.GetKind())
		return isVital && (kube.IsPartOfFlux(o) || kube.IsFluxOperator(o))
	})
}

// configuresFlux reports whether a chart of Flux's that the release drops, and that therefore
// stays, takes values from an object. Without optional ones, Helm would upgrade it to its defaults.
func (d decider) configuresFlux(id object.ID) bool {
	if id.Kind != object.ConfigMap && id.Kind != object.Secret {
		return false
	}
	for release := range d.Manifests {
		n := d.Tree.Find(release)
		if n != nil && !d.Wanted.Has(release) && slices.Contains(n.References("", "valuesFrom"), id) && d.installsFlux(release) {
			return true
		}
	}
	return false
}

// grantsRights reports whether an object is an account, a role or a binding.
func grantsRights(id object.ID) bool {
	return id.Group == rbacv1.GroupName || id.Group == "" && id.Kind == rbacv1.ServiceAccountKind
}

// isNamespaceOrCRD reports whether an object is a Namespace or a CRD. This package calls
// both containers: Kubernetes deletes all that is in one along with it, whoever made that.
func isNamespaceOrCRD(id object.ID) bool {
	return id == object.NamespaceID(id.Name) || id == object.NewID(object.CRD, "", id.Name)
}

// storesData reports whether deleting an object and making it anew would lose something.
func storesData(id object.ID) bool {
	return isNamespaceOrCRD(id) || id.Group == "" && (id.Kind == "PersistentVolumeClaim" || id.Kind == "PersistentVolume")
}

// outlivesReinstall reports whether an object is kept when helm-controller uninstalls its
// release in order to install it anew. A node would take its own objects with it.
func outlivesReinstall(id object.ID) bool { return storesData(id) || appliesObjects(id) }

// contains reports whether deleting a Namespace or CRD would delete an object.
func contains(container *object.Object, id object.ID) bool {
	if container.GetKind() == object.CRD {
		return id.Group == container.Text("spec", "group") && id.Kind == container.Text("spec", "names", "kind")
	}
	return id.Namespace == container.GetName()
}
