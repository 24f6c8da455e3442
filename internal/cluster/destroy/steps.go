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

// step is a destroyOnly entry of the blueprint: a Kustomization that only destroy runs,
// such as a last backup. Until then it is no object, but an annotation on its source.
type step struct {
	*kube.Node
	// carrier is the source that has the annotation.
	carrier *kube.Node
}

// stepsOn decodes the Kustomizations in a source's annotation.
func stepsOn(carrier *object.Object) ([]map[string]any, error) {
	text := carrier.GetAnnotations()[emit.DestroyOnlyAnnotation]
	if text == "" {
		return nil, nil
	}
	var steps []map[string]any
	if err := utiljson.Unmarshal([]byte(text), &steps); err != nil {
		return nil, fmt.Errorf("the annotation %s of %s is damaged: apply the release again to restore it: %w", emit.DestroyOnlyAnnotation, carrier.Address(), err)
	}
	return steps, nil
}

// findSteps sets d.steps to the named steps, or to all, with dependencies first.
func (d *destroyer) findSteps(ctx context.Context, names []string) error {
	site, err := d.Site(ctx, d.Blueprint)
	if err != nil {
		return err
	}
	installed := cluster.InstalledIn(d.Tree).Digest.String()
	var steps []step
	for _, source := range d.Tree.Sources {
		written, err := stepsOn(source.Object)
		if err != nil {
			return err
		}
		for _, fields := range written {
			o := object.New(&unstructured.Unstructured{Object: fields})
			id := object.IDOf(o.Unstructured)
			found := step{&kube.Node{Object: o, ID: id}, source}
			isOfOtherVersion := installed != "" && o.GetAnnotations()[emit.DigestAnnotation] != installed
			isPicked := len(names) == 0 || slices.ContainsFunc(names, found.HasName)
			if isOfOtherVersion || !isPicked {
				continue
			}
			// A tenant can annotate the sources in its own namespace, and must not get
			// destroy to apply anything elsewhere.
			isTrusted := slices.Contains([]string{id.Namespace, emit.DefaultNamespace, site.NamespaceOrDefault()}, source.ID.Namespace)
			if !isTrusted || id != object.NewID(object.Kustomization, id.Namespace, id.Name) {
				return fmt.Errorf("%s asks destroy to run %s, but may only ask for a Kustomization in its own namespace: if you want it, apply it by hand; then remove the annotation %s",
					source.ID, id, emit.DestroyOnlyAnnotation)
			}
			steps = append(steps, found)
		}
	}
	d.steps = kube.TopologicalOrder(steps, func(dependent step) []step {
		return slices.DeleteFunc(slices.Clone(steps), func(other step) bool { return !slices.Contains(dependent.DependsOn(), other.ID) })
	})
	for _, step := range d.steps {
		d.RunFirst = append(d.RunFirst, step.ID.String())
	}
	return nil
}

// runStep applies a step, waits until it is Ready, and deletes it.
func (d *destroyer) runStep(ctx context.Context, s step) error {
	if live := d.Tree.Find(s.ID); live != nil && !d.Tree.Has(live) {
		return fmt.Errorf("%w: destroy is to run %s, and another Kustomization has that name: delete or rename that one", transition.ErrOwned, s.ID)
	}
	content, err := d.withoutGoneDependencies(s)
	if err != nil {
		return err
	}
	if _, err := d.Kube.Put(ctx, content, false); err != nil {
		return err
	}
	d.Report(cluster.Applied, s.ID)
	err = d.AwaitReady(ctx, cluster.AskToRetry, func() ([]*kube.Node, error) {
		live := d.Tree.Find(s.ID)
		if live == nil {
			return nil, fmt.Errorf("something has deleted %s", s.ID)
		}
		return []*kube.Node{live}, nil
	})
	if err != nil {
		return fmt.Errorf("%w\nIt was to run first, so nothing more was deleted. To go on without it, name the other Kustomizations", err)
	}
	if err := d.markDone(ctx, s); err != nil {
		return err
	}

	f, err := d.ForecastInstead(ctx, d.forecast, transition.Nothing([]*kube.Node{s.Node}, false))
	if err != nil {
		return err
	}
	if err := d.Hold(ctx, f, f.NodesToHold()); err != nil {
		return err
	}
	return d.TearDown(ctx, f, &d.Removal)
}

// withoutGoneDependencies returns a step without the dependencies that no longer exist,
// such as an earlier step. It would wait for those for ever.
func (d *destroyer) withoutGoneDependencies(s step) (*unstructured.Unstructured, error) {
	content := s.DeepCopy()
	written, ok := s.Field("spec", "dependsOn").([]any)
	if !ok {
		return content, nil
	}
	present := []any{}
	for i, id := range s.DependsOn() {
		if d.Tree.Find(id) != nil {
			present = append(present, written[i])
		}
	}
	return content, unstructured.SetNestedSlice(content.Object, present, "spec", "dependsOn")
}

// markDone takes a step out of its source's annotation, so that a rerun does not repeat it.
func (d *destroyer) markDone(ctx context.Context, s step) error {
	carrier := d.Tree.Find(s.carrier.ID)
	if carrier == nil {
		return nil
	}
	written, err := stepsOn(carrier.Object)
	if err != nil {
		return err
	}
	written = slices.DeleteFunc(written, func(fields map[string]any) bool { return object.Key(fields) == s.JSON() })
	var annotation any // nil removes it
	if len(written) > 0 {
		annotation = object.Key(written)
	}
	return d.Kube.Annotate(ctx, carrier.ID, map[string]any{emit.DestroyOnlyAnnotation: annotation})
}
