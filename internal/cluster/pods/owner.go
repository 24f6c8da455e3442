package pods

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
)

// maxOwners is far above any real chain of owners, and ends one that goes in a circle.
const maxOwners = 10

// Owner says whose a Pod is.
type Owner struct {
	// Workload is the Pod's topmost owner, or the first that Flux applied. It may be
	// the Pod itself, or an operator's resource.
	Workload object.ID
	// Controller is the Pod's own owner, or the zero ID.
	Controller object.ID
	// Node is the Flux object that applied Workload, or nil. It may be another blueprint's.
	Node *kube.Node
	// Unknown says that the user may not read one of the Pod's owners.
	Unknown bool
	// Outdated says that the Pod was made from an earlier template than its workload has now.
	Outdated bool
}

// IsIn reports whether the Pod is known to be one of a tree's blueprint.
func (o Owner) IsIn(tree *kube.Tree) bool { return o.Node != nil && tree.Has(o.Node) }

// Trace returns the findings with their owners. It leaves out those that are history:
// the failed tries of a Job that has since completed or is a CronJob's, and what a
// Helm hook left before its release became Ready.
func Trace(ctx context.Context, c *kube.Client, tree *kube.Tree, findings []Finding) ([]Finding, error) {
	var cache memo.Map[object.ID, *object.Object]
	read := func(id object.ID) (*object.Object, error) {
		return cache.Get(id, func() (*object.Object, error) { return c.Read(ctx, id) })
	}
	traced := slices.Clone(findings)
	err := kube.Each(findings, func(i int, f Finding) error {
		chain, err := ownersOf(f.Pod, read)
		isForbidden := apierrors.IsForbidden(err)
		if err != nil && !isForbidden {
			return err
		}
		traced[i].Owner = chain.owner(tree)
		traced[i].Owner.Unknown = isForbidden
		if chain.isHistory(f.Pod, traced[i].Owner.Node) {
			traced[i].Pod = nil
		}
		return nil
	})
	return slices.DeleteFunc(traced, func(f Finding) bool { return f.Pod == nil }), err
}

// ownerChain is a Pod, then its owner, then that one's.
type ownerChain []*object.Object

// ownersOf stops at an owner that is gone. With an error, it returns those that it could read.
func ownersOf(pod *corev1.Pod, read func(object.ID) (*object.Object, error)) (ownerChain, error) {
	metadata := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: pod.ObjectMeta}
	chain := ownerChain{object.New(emit.Unstructured(metadata))}
	for len(chain) < maxOwners {
		id := nextOwner(chain.top())
		if id.Name == "" {
			break
		}
		next, err := read(id)
		if next == nil {
			return chain, err
		}
		chain = append(chain, next)
	}
	return chain, nil
}

// nextOwner returns the zero ID for an object that has no owner, or that Flux applied.
func nextOwner(o *object.Object) object.ID {
	applier := kube.OwnerOf(o)
	references := o.GetOwnerReferences()
	switch {
	case applier.Kind == object.FluxInstance: // it stands for Flux's controllers, as an operator's resource does
		return applier
	case len(references) == 0:
		return object.ID{}
	}
	// Flux's labels on a controller's object are copies, so follow the controller first.
	controller := metav1.GetControllerOfNoCopy(o)
	if controller == nil && applier.Name != "" {
		return object.ID{}
	}
	if controller == nil {
		controller = &references[0]
	}
	group := schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind).Group
	return object.ID{Group: group, Kind: controller.Kind, Namespace: o.GetNamespace(), Name: controller.Name}
}

func (chain ownerChain) top() *object.Object { return chain[len(chain)-1] }

func (chain ownerChain) owner(tree *kube.Tree) Owner {
	owner := Owner{Workload: object.IDOf(chain.top().Unstructured), Outdated: chain.isOutdated()}
	if len(chain) > 1 {
		owner.Controller = object.IDOf(chain[1].Unstructured)
	}
	for _, o := range slices.Backward(chain) {
		if n := tree.Find(kube.OwnerOf(o)); n != nil {
			owner.Workload = object.IDOf(o.Unstructured)
			owner.Node = n
			return owner
		}
	}
	// Before Flux 2.9 a hook has no label of its HelmRelease. It is taken for that of the one at work there.
	if chain.isHook() {
		for _, n := range tree.Nodes {
			if n.ID.Kind == object.HelmRelease && n.TargetNamespace() == owner.Workload.Namespace && !n.Health().Ready {
				owner.Node = n
			}
		}
	}
	return owner
}

func (chain ownerChain) isHook() bool { return chain.top().GetAnnotations()["helm.sh/hook"] != "" }

func (chain ownerChain) isOutdated() bool {
	if len(chain) < 2 {
		return false
	}
	pod, controller := chain[0], chain[1]
	switch controller.GetKind() {
	case "ReplicaSet":
		podSpec := func(o *object.Object) string { return object.Key(o.Field("spec", "template", "spec")) }
		return len(chain) > 2 && chain[2].GetKind() == "Deployment" && podSpec(controller) != podSpec(chain[2])
	case "StatefulSet":
		revision := controller.Text("status", "updateRevision")
		// Under OnDelete, nothing is about to replace the Pod.
		isRolling := controller.Text("spec", "updateStrategy", "type") != string(appsv1.OnDeleteStatefulSetStrategyType)
		return isRolling && (isBehind(controller) || revision != pod.GetLabels()[appsv1.StatefulSetRevisionLabel])
	case "DaemonSet":
		generation := controller.GetAnnotations()[appsv1.DeprecatedTemplateGeneration]
		madeAt := pod.GetLabels()["pod-template-generation"]
		return madeAt != "" && madeAt != generation
	}
	return false
}

// isBehind reports whether a workload's status still describes an earlier spec.
func isBehind(workload *object.Object) bool {
	observed, _ := workload.Field("status", "observedGeneration").(int64)
	return observed != 0 && observed < workload.GetGeneration()
}

func (chain ownerChain) isHistory(pod *corev1.Pod, applier *kube.Node) bool {
	if chain.isHook() && applier != nil && applier.ID.Kind == object.HelmRelease {
		return applier.Health().Ready
	}
	if pod.Status.Phase != corev1.PodFailed {
		return false
	}
	if applier == nil {
		return true
	}
	if len(chain) == 1 {
		return false
	}
	job := chain[1]
	return len(chain) > 2 || job.GetKind() != "Job" || job.Text("status", "completionTime") != ""
}
