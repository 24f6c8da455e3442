package apply

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// checkRights fails, with all that are missing, unless the user may make every request of the rollout.
func (ro *rollout) checkRights(ctx context.Context) error {
	// Listing the rights takes requests, which an administrator can do without.
	isAdmin, err := ro.Kube.IsAdministrator(ctx)
	if isAdmin || err != nil {
		return err
	}
	rights, err := ro.neededRights(ctx)
	if err != nil {
		return err
	}
	return ro.Kube.CheckRights(ctx, rights)
}

func (ro *rollout) neededRights(ctx context.Context) ([]kube.Right, error) {
	rights, err := ro.rightsToPut(ctx, slices.Concat(ro.seed, ro.base, ro.roots))
	if err != nil {
		return nil, err
	}
	rights = append(rights, kube.RightsTo(object.NewID(object.ConfigMap, emit.DefaultNamespace, cluster.StateName(ro.Blueprint)), "get", "create", "update")...)
	rights = append(rights, ro.rightsForSecretPatches()...)
	for n := range ro.Tree.All() {
		if readsValues(n) {
			rights = append(rights, kube.RightsTo(n.ID, "get", "patch")...)
		}
	}
	return append(rights, ro.forecast.Rights()...), nil
}

// rightsToPut lists what it takes to apply objects server-side.
func (ro *rollout) rightsToPut(ctx context.Context, objects []*unstructured.Unstructured) ([]kube.Right, error) {
	var rights []kube.Right
	for _, o := range objects {
		id := ro.Kube.Place(o, "")
		live, err := ro.Kube.Read(ctx, id)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		onlyCreated := kube.Marked(object.New(o), object.SSAKey, "IfNotPresent")
		switch {
		case live == nil:
			rights = append(rights, kube.RightsTo(id, "get", "create", "patch")...)
		case onlyCreated:
			continue
		default:
			rights = append(rights, kube.RightsTo(id, "patch")...)
		}
		// A tenant is bound to cluster-admin, and nobody may grant more than they have.
		if binding := object.New(o); id.Group == rbacv1.GroupName && binding.Text("roleRef", "name") == "cluster-admin" {
			role := object.ID{Group: rbacv1.GroupName, Kind: "ClusterRole", Namespace: id.Namespace, Name: "cluster-admin"}
			rights = append(rights, kube.RightsTo(role, "bind")...)
		}
	}
	return rights, nil
}
