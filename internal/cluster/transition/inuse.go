package transition

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/shortlist"
)

// namedOccupants is how many objects the reason for keeping a Namespace or CRD names.
const namedOccupants = 3

// LackingOccupants lists the Namespaces and CRDs that are kept only because the snapshot lacks
// their occupants. Read those, and call [Deletions] again.
func LackingOccupants(deletions []Deletion) []Deletion {
	return slices.DeleteFunc(slices.Clone(deletions), func(d Deletion) bool { return !d.lacksOccupants })
}

// keepContainersInUse keeps each Namespace and CRD that would take along an object that is
// not being deleted anyway. It runs last, when all other deletions are known.
func (l *lister) keepContainersInUse() {
	for i := range l.list {
		d := &l.list[i]
		isSettled := !d.IsDeleted() || d.Unsafe != "" || d.Object.GetDeletionTimestamp() != nil
		if !isNamespaceOrCRD(d.ID) || isSettled {
			continue
		}
		reason := l.whyNeeded(*d)
		if reason == "" {
			reason = l.whyOccupied(d)
		}
		switch {
		case reason != "":
			l.keep(d, reason)
			d.Protect = d.Protect && !d.ByCommand()
		case l.Wanted.Command == Promote: // one cluster can't speak for all that follow the channel
			d.Unsafe = "it may be in use in a cluster"
		default:
			// Flux would prune it at once, and a held node in it could then not delete its objects.
			d.Protect = !d.ByCommand() && !l.Removes(d.Owner) && l.containsRemovedNode(d.Object)
		}
	}
}

// whyNeeded looks for a use of a Namespace or CRD that shows in the release or in the tree.
func (l *lister) whyNeeded(d Deletion) string {
	var inRelease []object.ID
	for id := range l.Wanted.appliedBy {
		if contains(d.Object, id) {
			inRelease = append(inRelease, id)
		}
	}
	if len(inRelease) > 0 {
		return "it holds " + slices.MinFunc(inRelease, object.ID.Compare).String() + ", which is in the release"
	}
	for _, n := range l.Tree.Nodes {
		spec := n.Object
		next := l.Wanted.owners[n.ID]
		isKnownFromRelease := next != nil && l.Frozen[n.ID] == "" && !next.isUncertain()
		if isKnownFromRelease {
			spec = next.Object
		}
		isOtherUser := !l.deleted[n.ID] && n.ID != d.Owner && n != l.Tree.Follower
		if !isOtherUser || isRemote(spec) {
			continue
		}
		if !isKnownFromRelease && slices.Contains(kube.Inventory(n.Object), d.ID) {
			return n.ID.String() + " applies it too"
		}
		if d.ID == object.NamespaceID(spec.Text("spec", "targetNamespace")) {
			return n.ID.String() + " installs into it"
		}
	}
	return ""
}

// whyOccupied names the objects in a Namespace or CRD that would be lost with it.
func (l *lister) whyOccupied(d *Deletion) string {
	occupants, isRead := l.Occupants[d.ID]
	if !isRead {
		d.lacksOccupants = true
		return "it may be in use in a cluster"
	}
	if occupants.Err != nil {
		return "it may be in use, and that could not be checked: " + occupants.Err.Error()
	}
	var lost []string
	for _, o := range occupants.Objects {
		if l.goesAnyway(o, occupants, map[types.UID]bool{}) {
			continue
		}
		name := o.Address()
		if owner := kube.OwnerOf(o); owner.Name != "" {
			name += " of " + owner.String()
		}
		lost = append(lost, name)
	}
	if len(lost) == 0 {
		return ""
	}
	slices.Sort(lost)
	return "it holds " + shortlist.Join(lost, namedOccupants)
}

// goesAnyway reports whether nobody would miss an occupant: it is deleted in any case,
// or the cluster put it there by itself. Path has the objects whose owners are being followed.
func (l *lister) goesAnyway(o *object.Object, occupants Occupants, path map[types.UID]bool) bool {
	isDeleted := l.deleted[object.IDOf(o.Unstructured)] || o.GetDeletionTimestamp() != nil || l.goesWithFollower(o)
	if isDeleted || isClusterHousekeeping(o) || l.goesWithHelmRelease(o) {
		return true
	}
	// The garbage collector deletes an object once all of its owners are gone.
	references := o.GetOwnerReferences()
	if len(references) == 0 || path[o.GetUID()] {
		return false
	}
	path[o.GetUID()] = true
	defer delete(path, o.GetUID())
	for _, reference := range references {
		owner, isRead := occupants.Owners[reference.UID]
		ownerStays := owner != nil && !l.goesAnyway(owner, occupants, path)
		if !isRead || ownerStays {
			return false
		}
	}
	return true
}

// inEveryNamespace has the objects that Kubernetes, OpenShift and Istio put into each Namespace.
var inEveryNamespace = map[string][]string{
	"ServiceAccount": {"default", "builder", "deployer"},
	"ConfigMap":      {"kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"},
	"RoleBinding":    {"system:deployers", "system:image-builders", "system:image-pullers"},
}

// isClusterHousekeeping reports whether an object only serves others. If those stay,
// they keep the Namespace themselves.
func isClusterHousekeeping(o *object.Object) bool {
	id := object.IDOf(o.Unstructured)
	switch id.GroupKind().String() {
	case "Endpoints", "Lease.coordination.k8s.io":
		return true
	case "Secret":
		return o.GetAnnotations()[corev1.ServiceAccountNameKey] != ""
	case "ServiceAccount", "ConfigMap", "RoleBinding.rbac.authorization.k8s.io":
		return slices.Contains(inEveryNamespace[id.Kind], id.Name) && kube.OwnerOf(o).Name == ""
	}
	return false
}

// goesWithHelmRelease reports whether an object is a by-product of Helm: what a hook has
// left, or the record or the HelmChart of a release that is uninstalled.
func (l *lister) goesWithHelmRelease(o *object.Object) bool {
	id := object.IDOf(o.Unstructured)
	if o.GetAnnotations()["helm.sh/hook"] != "" {
		return !storesData(id)
	}
	labels := o.GetLabels()
	isRecord := id.Kind == object.Secret && labels["owner"] == "helm"
	if !isRecord && id.Kind != object.HelmChart {
		return false
	}
	return slices.ContainsFunc(l.Tree.Nodes, func(n *kube.Node) bool {
		isUninstalled := n.ID.Kind == object.HelmRelease && l.deleted[n.ID] && !n.SuspendedByUser() && l.Holds[n.ID] != kube.Retire
		switch {
		case !isUninstalled:
			return false
		case isRecord:
			keepsHistory := n.Field("spec", "uninstall", "keepHistory") == true
			return !keepsHistory && kube.HelmNameOf(n.ID, n.Object) == kube.HelmName{StorageNamespace: id.Namespace, Name: labels["name"]}
		}
		return n.Text("status", "helmChart") == id.Namespace+"/"+id.Name
	})
}

// containsRemovedNode reports whether a Namespace contains a held node that the command deletes later.
func (l *lister) containsRemovedNode(container *object.Object) bool {
	for _, top := range l.Tree.Nodes {
		if !l.Removes(top.ID) {
			continue
		}
		for n := range kube.Walk(top) {
			if livesIn(n, container) {
				return true
			}
		}
	}
	return false
}

// livesIn reports whether deleting a Namespace would delete a node, or its Helm record.
func livesIn(n *kube.Node, container *object.Object) bool {
	record := object.NewID(object.Secret, n.Text("spec", "storageNamespace"), "")
	return contains(container, n.ID) || contains(container, record)
}
