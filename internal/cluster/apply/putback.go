package apply

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// This file has what a rollout does in Flux's place, where Flux can't do it or can't do it yet.

// putBackKinds are what a health check waits for, and what those most often read.
var putBackKinds = []string{object.ConfigMap, object.Kustomization, object.HelmRelease, "Deployment", "StatefulSet", "DaemonSet"}

// putBackWorkloads gives the objects of some Kustomizations, and of those below them,
// the content that Flux is about to give them. It creates and deletes nothing.
func (ro *rollout) putBackWorkloads(ctx context.Context, nodes []*kube.Node) error {
	// Workloads come last, so that no Kustomization which waits for one goes on with its old spec.
	for _, kind := range putBackKinds {
		for n := range kube.Walk(nodes...) {
			owner := ro.change.rendered.Find(n.ID)
			if !ro.canStandInFor(owner) {
				continue
			}
			for _, o := range owner.Objects {
				if o.GetKind() != kind {
					continue
				}
				if err := ro.putBack(ctx, owner, o); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// canStandInFor reports whether the objects of a node, which may be nil, are applied here just as they were rendered.
func (ro *rollout) canStandInFor(n *render.Node) bool {
	if n == nil || n.ID.Kind != object.Kustomization || n.Err != nil || ro.forecast.Decisions.Frozen[n.ID] != "" {
		return false
	}
	return n.Object.Field("spec", "kubeConfig") == nil && n.Object.Field("spec", "ignore") == nil
}

func (ro *rollout) putBack(ctx context.Context, owner *render.Node, o *object.Object) error {
	if o.Encrypted() || owner.Undecided("", o.JSON()) != nil {
		return nil
	}
	id := object.IDOf(o.Unstructured)
	live, err := ro.Kube.Read(ctx, id)
	if live == nil || kube.OwnerOf(live) != owner.ID || transition.SkipsApply(o, live) {
		return err
	}
	changed, err := ro.Kube.Put(ctx, withOwnerOf(live, o.Unstructured), false)
	if changed {
		ro.Report(cluster.Applied, id)
	}
	return err
}

// withOwnerOf returns a copy of an object with the labels that name the Flux object which has its live form.
func withOwnerOf(live *object.Object, o *unstructured.Unstructured) *unstructured.Unstructured {
	labels := map[string]string{}
	for key, value := range live.GetLabels() {
		group, name, _ := strings.Cut(key, "/")
		isFluxGroup := group == object.KustomizeGroup || group == object.HelmGroup || strings.HasSuffix(group, object.OperatorGroup)
		if isFluxGroup && (name == "name" || name == "namespace") {
			labels[key] = value
		}
	}
	return object.WithMetadata([]*object.Object{object.New(o)}, labels, nil)[0].DeepCopy()
}

// replaceStuckPods deletes the failing Pods that a StatefulSet made from the release that a
// rollback leaves. It waits for such a Pod to be Ready before it replaces it, and so for ever.
// Each Pod is deleted once, and then has its address in replaced.
func (ro *rollout) replaceStuckPods(ctx context.Context, replaced map[string]bool) error {
	if !ro.change.isRollback {
		return nil
	}
	findings, _, err := ro.FailingPods(ctx, pods.NamespacesOf(ro.Tree.Roots...))
	if err != nil {
		return err
	}
	for _, f := range findings {
		isStuck := f.Owner.Outdated && f.Owner.Controller.Kind == "StatefulSet"
		if !isStuck || !f.Owner.IsIn(ro.Tree) || replaced[f.Address] {
			continue
		}
		replaced[f.Address] = true
		ro.warnIf(ro.restartPod(ctx, f.Pod, "its StatefulSet does not replace a Pod that is failing"), f.Address)
	}
	return nil
}
