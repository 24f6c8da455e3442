package transition

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// This file keeps a copy, which is a release packed with --name, apart from all else. A copy
// is made to be destroyed, and whatever it had taken over would be deleted with it.

const copyAdvice = "This release is a copy, which takes nothing over, even with --adopt. " +
	"Put a variable in the names or the namespace of these objects, and pack it with --set VAR=VALUE. " +
	"A top-level Kustomization needs another --name"

func (w *Wanted) isCopy() bool { return w.copyOf != "" }

// CopyOf returns the blueprint of which a node's release is a copy, or "".
func CopyOf(n *kube.Node) string { return n.Root().GetAnnotations()[emit.CopyOfAnnotation] }

// checkName refuses to upgrade an installed blueprint with another that only has its name.
func (d decider) checkName() {
	for _, root := range d.Tree.Roots {
		installed := CopyOf(root)
		if installed == d.Wanted.copyOf {
			continue
		}
		advice := "Pack the copy with another --name"
		if !d.Wanted.isCopy() {
			advice = "Run `bundle destroy " + d.Tree.Blueprint + "` first, or add --adopt to replace the copy"
		}
		d.nameRefusal = fmt.Errorf("%w: the cluster's %s is %s, and this release is %s.\n%s",
			ErrOwned, d.Tree.Blueprint, describeCopy(installed), describeCopy(d.Wanted.copyOf), advice)
	}
}

func describeCopy(copyOf string) string {
	if copyOf == "" {
		return "a blueprint of its own"
	}
	return "a copy of " + copyOf
}

// copyMayTake reports whether a copy may apply a live object that no Flux object manages.
func (d decider) copyMayTake(id object.ID, live *object.Object) bool {
	// An earlier apply or destroy of this same copy has left such an object.
	isLeftOver := d.Wanted.Has(kube.OwnerOf(live)) || kube.ProtectedFor(live) == d.Tree.Blueprint
	// Apply creates a Secret with a site patch's values before Flux does.
	isPatchedSecret := slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == kube.PatchManager
	})
	// A Namespace is never deleted with somebody else's objects in it.
	return id.Kind == "Namespace" || isClusterHousekeeping(live) || isLeftOver || isPatchedSecret
}

// findHelmClaims claims each Helm release that a copy would share with something else. Its two
// HelmReleases may have no object in common, and still each would uninstall the other's.
func (d decider) findHelmClaims() {
	live := map[kube.HelmName]*kube.Node{}
	for _, n := range d.Tree.Nodes {
		if isLocalHelmRelease(n.ID, n.Object) && (d.Wanted.isCopy() || CopyOf(n) != "") {
			live[kube.HelmNameOf(n.ID, n.Object)] = n
		}
	}
	for name, next := range d.Wanted.helmReleases() {
		switch n := live[name]; {
		case n == nil && next.TakesOver && d.Wanted.isCopy():
			d.addClaim(Claim{Address: helmAddress(name)})
		case n != nil && n.ID != next.ID && !d.isOurs(n) && !d.Wanted.Has(kube.OwnerOf(n.Object)):
			d.addClaim(Claim{Address: helmAddress(name), Owner: n.ID.String()})
			d.holdFormerOwners(next.ID, n)
		}
	}
}

func isLocalHelmRelease(id object.ID, o *object.Object) bool {
	return id.Kind == object.HelmRelease && !isRemote(o)
}

// helmReleases has the release's HelmReleases, by the name under which Helm stores each.
func (w *Wanted) helmReleases() map[kube.HelmName]*Owner {
	releases := map[kube.HelmName]*Owner{}
	for _, owner := range w.Owners {
		if isLocalHelmRelease(owner.ID, owner.Object) {
			releases[kube.HelmNameOf(owner.ID, owner.Object)] = owner
		}
	}
	return releases
}

func helmAddress(name kube.HelmName) string {
	return "the Helm release " + name.StorageNamespace + "/" + name.Name
}

// CheckApart is an [ErrOwned] if a copy has objects or Helm releases that another release
// has too. It compares two renders, for where no cluster can show the other's objects.
// owner names the other release.
func CheckApart(copied, other *Wanted, owner string) error {
	var shared []string
	theirs := map[object.ID]bool{}
	for _, o := range other.exclusive {
		theirs[o.id] = true
	}
	for _, o := range copied.exclusive {
		if theirs[o.id] {
			shared = append(shared, o.id.String())
		}
	}
	theirReleases := other.helmReleases()
	for name, ours := range copied.helmReleases() {
		if theirReleases[name] != nil && !theirs[ours.ID] {
			shared = append(shared, helmAddress(name))
		}
	}

	slices.Sort(shared)
	var claims []Claim
	for _, address := range slices.Compact(shared) {
		if !strings.Contains(address, "${") { // the site may fill in another value for each
			claims = append(claims, Claim{Address: address, Owner: owner})
		}
	}
	if len(claims) == 0 {
		return nil
	}
	return ownedError(claims, copyAdvice)
}
