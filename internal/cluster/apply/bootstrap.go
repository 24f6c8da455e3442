package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// stage is a group of Flux's own objects that --bootstrap applies together.
type stage struct {
	objects []*unstructured.Unstructured
	// wait says that the next stage begins only once these objects work.
	wait bool
}

// bootstrapStages sorts Flux's objects into the order in which they can be applied.
func bootstrapStages(fluxObjects []*unstructured.Unstructured, siteNamespace string, pull pullSecret) []stage {
	if len(fluxObjects) == 0 {
		return nil
	}
	// A release may take flux-system for granted, and on a bare cluster nothing else makes it.
	objects := append(slices.Clone(fluxObjects), emit.BareNamespace(siteNamespace))
	for _, o := range fluxObjects {
		if o.GetNamespace() != "" {
			objects = append(objects, emit.BareNamespace(o.GetNamespace()))
		}
	}

	var definitions, prerequisites, controllers, instances []*unstructured.Unstructured
	seen := map[object.ID]bool{}
	for _, o := range objects {
		if seen[object.IDOf(o)] {
			continue
		}
		seen[object.IDOf(o)] = true
		switch o.GetKind() {
		case "Namespace", object.CRD:
			definitions = append(definitions, o)
		case "Deployment":
			controllers = append(controllers, o)
		case object.FluxInstance:
			instances = append(instances, o)
		default:
			prerequisites = append(prerequisites, o)
		}
	}
	// The Flux Operator pulls Flux's manifests from the site's registry.
	prerequisites = append(prerequisites, pull.in(emit.PullSecretNamespaces(instances))...)
	return []stage{
		{objects: definitions, wait: true},
		{objects: prerequisites}, // no waiting: a volume, say, is bound only once a Pod uses it
		{objects: controllers, wait: true},
		{objects: instances, wait: true},
	}
}

// installFlux applies Flux's own objects directly, since no working Flux is there to do it.
// Later in the rollout, Flux takes them over as a part of the release.
func (ro *rollout) installFlux(ctx context.Context) error {
	if len(ro.change.fluxStages) == 0 {
		return nil
	}
	// Flux's own images are needed now. On a first install, moving their tags disturbs nothing.
	if len(ro.Tree.Roots) == 0 {
		if err := ro.moveTags(ctx); err != nil {
			return err
		}
	}
	for _, stage := range ro.change.fluxStages {
		applied, err := ro.putFluxObjects(ctx, stage.objects)
		if err == nil && stage.wait {
			err = ro.awaitWorking(ctx, applied)
		}
		if err != nil {
			return fmt.Errorf("install Flux: %w", err)
		}
	}
	err := ro.Poll(ctx, func() (bool, error) {
		err := checkFluxAPIs(ro.Kube)
		return err == nil, err
	})
	if err != nil {
		return fmt.Errorf("the release's Flux is installed, but %w", err)
	}
	return nil
}

// mustOverrideFlux reports whether Flux's objects are to be applied though Flux manages
// them. They are if Flux is down, since it could not mend itself. Flux can also be broken
// in ways that no Pod shows, so a rollback takes no chance if the user has the rights.
func mustOverrideFlux(ctx context.Context, s *cluster.Session, fluxObjects []*unstructured.Unstructured, isRollback bool) (bool, error) {
	if len(fluxObjects) == 0 || len(s.Tree.Roots) == 0 {
		return false, nil
	}
	if isRollback {
		if isAdmin, err := s.Kube.IsAdministrator(ctx); isAdmin || err != nil {
			return isAdmin, err
		}
	}
	var controllers []object.ID
	for _, o := range fluxObjects {
		if o.GetKind() == "Deployment" || o.GetKind() == object.FluxInstance {
			controllers = append(controllers, object.IDOf(o))
		}
	}
	live, err := s.Kube.ReadAll(ctx, controllers)
	if apierrors.IsForbidden(err) {
		return false, nil // the check of the user's rights will say so
	}
	if err != nil {
		return false, err
	}
	isDown := func(o *object.Object) bool {
		return o != nil && o.Field("status", "conditions") != nil && !healthOf(o).Ready
	}
	if slices.ContainsFunc(live, isDown) {
		return true, nil
	}
	findings, _, err := s.FailingPods(ctx, namespacesIn(controllers))
	return slices.ContainsFunc(findings, func(f pods.Finding) bool { return slices.Contains(controllers, f.Owner.Workload) }), err
}

// putFluxObjects applies some of Flux's own objects, and returns the IDs of those to wait for.
// Leaving to a working Flux what it manages is what makes --bootstrap safe on every run.
func (ro *rollout) putFluxObjects(ctx context.Context, objects []*unstructured.Unstructured) ([]object.ID, error) {
	var awaited []object.ID
	for _, o := range objects {
		id := ro.Kube.Place(o, "")
		live, err := ro.Kube.Read(ctx, id)
		if err != nil {
			return nil, err
		}
		if id.Kind == object.FluxInstance && live != nil && live.Field("spec", "sync") != nil {
			continue // without its sync, the operator would delete all that it syncs; a later phase ends it safely
		}
		placed := o.DeepCopy()
		placed.SetNamespace(id.Namespace)
		isManaged := isManagedByFlux(live)
		if isManaged {
			// Of a Namespace there may be only the bare stand-in, which would take away its labels.
			if !ro.change.overridesFlux || id.Kind == "Namespace" || transition.SkipsApply(object.New(o), live) {
				continue
			}
			placed = withOwnerOf(live, placed)
		}
		changed, err := ro.Kube.Put(ctx, placed, false)
		if err != nil {
			return nil, err
		}
		if changed {
			ro.Report(cluster.Applied, id)
		}
		if changed && isManaged {
			if err := ro.holdOwnerOf(ctx, live); err != nil {
				return nil, err
			}
		}
		if changed || !isManaged {
			awaited = append(awaited, id)
		}
	}
	return awaited, nil
}

// holdOwnerOf keeps Flux, once it runs again, from applying the release that broke it.
// The hold ends when the owner has its new spec.
func (ro *rollout) holdOwnerOf(ctx context.Context, live *object.Object) error {
	owner := ro.Tree.Find(kube.OwnerOf(live))
	if owner == nil || owner.ID.Kind != object.Kustomization || owner.SuspendedOrHeld() || !ro.forecast.Decisions.Wanted.Has(owner.ID) {
		return nil
	}
	if err := ro.Kube.Hold(ctx, owner, ro.Blueprint, kube.Resume); err != nil {
		return err
	}
	ro.Report(cluster.Held, owner.ID)
	return ro.Refresh(ctx)
}

func isManagedByFlux(live *object.Object) bool { return live != nil && kube.OwnerOf(live).Name != "" }

// awaitWorking waits until objects of any kind are healthy, or one of them has failed for good.
func (ro *rollout) awaitWorking(ctx context.Context, ids []object.ID) error {
	watch := ro.WatchPods()
	lookAtPods := func() error {
		return watch.Look(ctx, namespacesIn(ids), func(owner pods.Owner) bool { return slices.Contains(ids, owner.Workload) })
	}
	var waitingFor string
	err := ro.Poll(ctx, func() (bool, error) {
		live, err := ro.Kube.ReadAll(ctx, ids)
		if err != nil {
			return false, err
		}
		i := slices.IndexFunc(live, func(o *object.Object) bool { return !healthOf(o).Ready })
		if i < 0 {
			return true, nil
		}
		health := healthOf(live[i])
		waitingFor = ids[i].String() + ": " + health.Message
		if watch.IsDue() {
			if err := lookAtPods(); err != nil {
				return false, err
			}
		}
		hasHopelessPod := watch.IsOutOfPatience() && slices.ContainsFunc(watch.Failing, pods.Finding.IsCurrentFailure)
		if health.Final || hasHopelessPod {
			return true, cluster.ErrNotReady
		}
		ro.Progress(cluster.Event{Address: ids[i].String(), Step: cluster.Waiting, Message: health.Message, Done: i, Total: len(ids)})
		return false, nil
	})
	if !errors.Is(err, cluster.ErrNotReady) {
		return err
	}
	_ = lookAtPods() // they only add to the error at hand
	advice := "Check that the nodes can pull its images, as `bundle nodes` sets them up to, and run this again"
	cannotPull := func(f pods.Finding) bool { return f.Problem == pods.CannotPull }
	if len(watch.Failing) > 0 && !slices.ContainsFunc(watch.Failing, cannotPull) {
		advice = "Mend that, and run this again"
	}
	return fmt.Errorf("%w: %s%s\n%s", err, waitingFor, ro.DescribePods(ctx, watch.Failing), advice)
}

// namespacesIn lists the namespaces of some objects.
func namespacesIn(ids []object.ID) []string {
	var namespaces []string
	for _, id := range ids {
		if id.Namespace != "" && !slices.Contains(namespaces, id.Namespace) {
			namespaces = append(namespaces, id.Namespace)
		}
	}
	return namespaces
}

// healthOf judges an object by kstatus, as Flux's health checks do.
func healthOf(o *object.Object) kube.Health {
	if o == nil {
		return kube.Health{Final: true, Message: "something has deleted it"}
	}
	// To kstatus, a FluxInstance that has no status yet would be healthy.
	if id, _ := o.ID(""); id.Kind == object.FluxInstance {
		return (&kube.Node{Object: o, ID: id}).Health()
	}
	result, err := status.Compute(o.Unstructured)
	if err != nil {
		return kube.Health{Message: err.Error()}
	}
	// A CRD can count as failed for a moment while it is being established.
	failedForGood := result.Status == status.FailedStatus && o.GetKind() != object.CRD
	return kube.Health{Ready: result.Status == status.CurrentStatus, Final: failedForGood, Message: result.Message}
}
