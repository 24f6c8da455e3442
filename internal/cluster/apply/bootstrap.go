package apply

import (
	"cmp"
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
	"github.com/bundle/bundle/internal/render"
)

func (ro *rollout) servesFlux() error {
	return cmp.Or(ro.serves(object.Kustomization, "v1"), ro.serves(object.OCIRepository, "v1"))
}

// checkFlux sees to it that the cluster has Flux, or is about to get it.
func (ro *rollout) checkFlux(result *render.Result) error {
	lack := ro.servesFlux()
	if lack == nil && !ro.opts.Bootstrap || lack != nil && !errors.Is(lack, ErrNoFlux) {
		return lack
	}
	part, err := fluxIn(result)
	switch {
	case !ro.opts.Bootstrap && (len(part) > 0 || err != nil):
		return fmt.Errorf("%w, or add --bootstrap to install the Flux that this release has", lack)
	case err != nil && lack != nil:
		return err
	case len(part) == 0 && lack != nil && ro.opts.Bootstrap:
		return fmt.Errorf("%w\n--bootstrap needs a release with Flux's install manifests, or with the Flux Operator and a FluxInstance, and this has neither", lack)
	case len(part) == 0:
		return lack
	}
	// Without Flux, nothing else would make the namespace that is taken for granted.
	ro.seed = append(slices.Clone(part), emit.BareNamespace(ro.site.NamespaceOrDefault()))
	for _, o := range part {
		if o.GetNamespace() != "" {
			ro.seed = append(ro.seed, emit.BareNamespace(o.GetNamespace()))
		}
	}
	return nil
}

// bootstrap applies Flux's part of the release in stages, each once the one
// before works. What Flux manages already is left to Flux, so it can be run again.
func (ro *rollout) bootstrap(ctx context.Context) error {
	if len(ro.seed) == 0 {
		return nil
	}
	if len(ro.Tree.Roots) == 0 { // nothing runs yet, and Flux's own images are needed now
		if err := cluster.MoveTags(ctx, ro.release, ro.opts.Client, ro.opts.Prefix, ro.MovedTags); err != nil {
			return err
		}
	}
	var stages [4][]*unstructured.Unstructured
	seen := map[object.ID]bool{}
	for _, o := range ro.seed {
		stage := 1
		switch o.GetKind() {
		case "Namespace", object.CRD:
			stage = 0
		case "Deployment":
			stage = 2
		case object.FluxInstance:
			stage = 3
		}
		if ref := object.IDOf(o); !seen[ref] {
			seen[ref], stages[stage] = true, append(stages[stage], o)
		}
	}
	// The operator pulls Flux's manifests from the site's registry.
	stages[1] = append(stages[1], ro.pullSecrets(emit.PullSecretNamespaces(stages[3]))...)
	for i, stage := range stages {
		applied, err := ro.plant(ctx, stage)
		if err == nil && i != 1 { // a volume, say, is bound only once a Pod uses it
			err = ro.awaitWorking(ctx, applied)
		}
		if err != nil {
			return fmt.Errorf("install Flux: %w", err)
		}
	}
	if err := ro.Poll(ctx, func() (bool, error) { err := ro.servesFlux(); return err == nil, err }); err != nil {
		return fmt.Errorf("the release's Flux is installed, but %w", err)
	}
	return nil
}

// plant applies the objects that nothing manages, and lists them.
func (ro *rollout) plant(ctx context.Context, objects []*unstructured.Unstructured) (applied []object.ID, err error) {
	for _, o := range objects {
		ref := ro.Kube.Place(o, "")
		live, err := ro.Kube.Read(ctx, ref)
		switch {
		case err != nil:
			return nil, err
		case live != nil && kube.OwnerOf(live).Name != "":
			continue
		}
		o.SetNamespace(ref.Namespace)
		if changed, err := ro.Kube.Put(ctx, o, false); err != nil {
			return nil, err
		} else if changed {
			ro.Report(cluster.Applied, ref)
		}
		applied = append(applied, ref)
	}
	return applied, nil
}

func (ro *rollout) awaitWorking(ctx context.Context, refs []object.ID) error {
	var trouble string
	err := ro.Poll(ctx, func() (bool, error) {
		live, err := ro.Kube.ReadAll(ctx, refs)
		if err != nil {
			return false, err
		}
		for i, o := range live {
			health := healthOf(o)
			if trouble = refs[i].String() + ": " + health.Message; health.Final {
				return true, cluster.ErrNotReady
			} else if !health.Ready {
				ro.Progress(cluster.Event{Address: refs[i].String(), Step: cluster.Waiting, Message: health.Message, Done: i, Total: len(refs)})
				return false, nil
			}
		}
		return true, nil
	})
	if errors.Is(err, cluster.ErrNotReady) {
		return fmt.Errorf("%w: %s\nCheck that the nodes can pull its images, as `bundle nodes` sets them up to, and run this again", err, trouble)
	}
	return err
}

func healthOf(o *object.Object) kube.Health {
	if o == nil {
		return kube.Health{Final: true, Message: "something has deleted it"}
	}
	if id, _ := o.ID(""); id.Kind == object.FluxInstance { // with no status yet, it would pass for current
		return (&kube.Node{Object: o, ID: id}).Health()
	}
	result, err := status.Compute(o.Unstructured)
	if err != nil {
		return kube.Health{Message: err.Error()}
	}
	return kube.Health{Ready: result.Status == status.CurrentStatus, Final: result.Status == status.FailedStatus && o.GetKind() != object.CRD, Message: result.Message}
}
