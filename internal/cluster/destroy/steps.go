package destroy

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// destroyStep is a Kustomization that only destroy runs, not yet in the cluster.
type destroyStep struct {
	*kube.Node
	// carrier is the source whose annotation holds it.
	carrier *kube.Node
}

func stepsOn(carrier *object.Object) (steps []map[string]any, err error) {
	if text := carrier.GetAnnotations()[emit.DestroyOnlyAnnotation]; text != "" {
		if err = utiljson.Unmarshal([]byte(text), &steps); err != nil {
			err = fmt.Errorf("the annotation %s of %s is damaged: %w", emit.DestroyOnlyAnnotation, carrier.Address(), err)
		}
	}
	return steps, err
}

// destroySteps lists those of some names, or all, with dependencies first.
func (d *destroyer) destroySteps(ctx context.Context, names []string) (steps []destroyStep, err error) {
	k, err := d.ReadState(ctx, d.Blueprint)
	if err != nil {
		return nil, err
	}
	installed := cluster.InstalledIn(d.Tree).Digest.String()
	for _, source := range d.Tree.Sources {
		written, err := stepsOn(source.Object)
		if err != nil {
			return nil, err
		}
		for _, fields := range written {
			o := object.New(&unstructured.Unstructured{Object: fields})
			ref := object.IDOf(o.Unstructured)
			step := destroyStep{&kube.Node{Object: o, ID: ref}, source}
			// A tenant can annotate the sources in its own namespace.
			trusted := slices.Contains([]string{ref.Namespace, emit.DefaultNamespace, k.Site.NamespaceOrDefault()}, source.ID.Namespace)
			switch {
			case installed != "" && o.GetAnnotations()[emit.DigestAnnotation] != installed: // another version's
			case len(names) > 0 && !slices.ContainsFunc(names, step.HasName):
			case !trusted || ref != object.NewID(object.Kustomization, ref.Namespace, ref.Name):
				return nil, fmt.Errorf("%s asks destroy to run %s, which is not its to ask: apply that by hand, and remove the annotation %s", source.ID, ref, emit.DestroyOnlyAnnotation)
			default:
				steps = append(steps, step)
			}
		}
	}
	return kube.TopologicalOrder(steps, func(step destroyStep) []destroyStep {
		return slices.DeleteFunc(slices.Clone(steps), func(other destroyStep) bool { return !slices.Contains(step.DependsOn(), other.ID) })
	}), nil
}

// runStep applies a step and waits for it. It then strikes it off its carrier, so
// that a destroy that is run again does not repeat it, and deletes it.
func (d *destroyer) runStep(ctx context.Context, step destroyStep) error {
	if live := d.Tree.Find(step.ID); live != nil && !d.Tree.Has(live) {
		return fmt.Errorf("%w: %s, which destroy is to run, is there already", transition.ErrOwned, step.ID)
	}
	// It would wait forever for what is gone, such as an earlier step.
	content := step.DeepCopy()
	if written, ok := step.Field("spec", "dependsOn").([]any); ok {
		var present []any
		for i, id := range step.DependsOn() {
			if d.Tree.Find(id) != nil {
				present = append(present, written[i])
			}
		}
		if err := unstructured.SetNestedSlice(content.Object, append([]any{}, present...), "spec", "dependsOn"); err != nil {
			return err
		}
	}
	if _, err := d.Kube.Put(ctx, content, false); err != nil {
		return err
	}
	d.Report(cluster.Applied, step.ID)
	if err := d.AwaitReady(ctx, true, func() ([]*kube.Node, error) {
		if live := d.Tree.Find(step.ID); live != nil {
			return []*kube.Node{live}, nil
		}
		return nil, fmt.Errorf("something has deleted %s", step.ID)
	}); err != nil {
		return fmt.Errorf("%w\nIt was to run first, so nothing more was deleted. To go on without it, name the other Kustomizations", err)
	}
	var left any
	if carrier := d.Tree.Find(step.carrier.ID); carrier != nil {
		written, _ := stepsOn(carrier.Object) // it was read before
		if written = slices.DeleteFunc(written, func(fields map[string]any) bool { return object.Key(fields) == step.JSON() }); len(written) > 0 {
			left = object.Key(written)
		}
		if err := d.Kube.Annotate(ctx, carrier.ID, map[string]any{emit.DestroyOnlyAnnotation: left}); err != nil {
			return err
		}
	}
	return d.TearDown(ctx, d.Tree.Find(step.ID), &d.Removal, d.housesKept)
}
