package apply

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// checkRights fails, with all that are missing, unless the user may make every request of a rollout.
func checkRights(ctx context.Context, s *cluster.Session, c *change) error {
	// Listing the rights takes requests, which an administrator can do without.
	isAdmin, err := s.Kube.IsAdministrator(ctx)
	if isAdmin || err != nil {
		return err
	}
	rights, err := neededRights(ctx, s, c)
	if err != nil {
		return err
	}
	return s.Kube.CheckRights(ctx, rights)
}

func neededRights(ctx context.Context, s *cluster.Session, c *change) ([]kube.Right, error) {
	state, err := s.ReadState(ctx, s.Blueprint)
	if err != nil {
		return nil, err
	}
	rights := slices.Concat(cluster.RightsToRead(), state.RightsToWrite(), rightsForSecretPatches(c.desired, state))

	var fluxObjects []*unstructured.Unstructured
	for _, stage := range c.fluxStages {
		fluxObjects = append(fluxObjects, stage.objects...)
	}
	for i, o := range slices.Concat(fluxObjects, c.setup, c.sources, c.roots) {
		id := s.Kube.Place(o, "")
		live, err := s.Kube.Read(ctx, id)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		isLeftToFlux := i < len(fluxObjects) && isManagedByFlux(live) && !c.overridesFlux
		if !isLeftToFlux {
			rights = append(rights, rightsToPut(id, object.New(o), live != nil)...)
		}
	}
	for n := range s.Tree.All() {
		if readsValues(n) { // it is asked to reconcile
			rights = append(rights, kube.RightsTo(n.ID, "get", "patch")...)
		}
	}
	for _, n := range chartsToTakeOver(s.Tree, c.rendered) {
		rights = append(rights, kube.RightsTo(n.ID, "get", "patch")...)
	}
	if c.forecast != nil { // it is nil if the user may not read enough to make one
		rights = append(rights, c.forecast.Rights()...)
	}
	return rights, nil
}

// rightsToPut lists what it takes to apply an object server-side.
func rightsToPut(id object.ID, o *object.Object, exists bool) []kube.Right {
	if exists && kube.Marked(o, object.SSAKey, "IfNotPresent") {
		return nil
	}
	rights := kube.RightsTo(id, "get", "patch")
	if !exists {
		rights = append(rights, kube.RightsTo(id, "create")...)
	}
	// A tenant's account is bound to cluster-admin, and Kubernetes lets nobody grant more than they have.
	if id.Group == rbacv1.GroupName && o.Text("roleRef", "name") == "cluster-admin" {
		role := object.ID{Group: rbacv1.GroupName, Kind: "ClusterRole", Namespace: id.Namespace, Name: "cluster-admin"}
		rights = append(rights, kube.RightsTo(role, "bind")...)
	}
	return rights
}
