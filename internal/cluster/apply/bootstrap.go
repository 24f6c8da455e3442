package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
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

// installFlux applies Flux's own objects directly, since no Flux is there to do it.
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
		applied, err := ro.putUnmanaged(ctx, stage.objects)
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

// putUnmanaged applies the objects that Flux does not manage yet, and returns their
// IDs. Leaving the others to Flux is what makes --bootstrap safe on every run.
func (ro *rollout) putUnmanaged(ctx context.Context, objects []*unstructured.Unstructured) ([]object.ID, error) {
	var applied []object.ID
	for _, o := range objects {
		id := ro.Kube.Place(o, "")
		live, err := ro.Kube.Read(ctx, id)
		if err != nil {
			return nil, err
		}
		if isManagedByFlux(live) {
			continue
		}
		placed := o.DeepCopy()
		placed.SetNamespace(id.Namespace)
		changed, err := ro.Kube.Put(ctx, placed, false)
		if err != nil {
			return nil, err
		}
		if changed {
			ro.Report(cluster.Applied, id)
		}
		applied = append(applied, id)
	}
	return applied, nil
}

func isManagedByFlux(live *object.Object) bool { return live != nil && kube.OwnerOf(live).Name != "" }

// awaitWorking waits until objects of any kind are healthy, or one of them has failed for good.
func (ro *rollout) awaitWorking(ctx context.Context, ids []object.ID) error {
	var waitingFor string
	err := ro.Poll(ctx, func() (bool, error) {
		live, err := ro.Kube.ReadAll(ctx, ids)
		if err != nil {
			return false, err
		}
		for i, o := range live {
			health := healthOf(o)
			if health.Ready {
				continue
			}
			waitingFor = ids[i].String() + ": " + health.Message
			if health.Final {
				return true, cluster.ErrNotReady
			}
			ro.Progress(cluster.Event{Address: ids[i].String(), Step: cluster.Waiting, Message: health.Message, Done: i, Total: len(ids)})
			return false, nil
		}
		return true, nil
	})
	if errors.Is(err, cluster.ErrNotReady) {
		return fmt.Errorf("%w: %s\nCheck that the nodes can pull its images, as `bundle nodes` sets them up to, and run this again", err, waitingFor)
	}
	return err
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
