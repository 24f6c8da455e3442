package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// This file has how ResourceSets and the FluxInstance differ from Flux's own nodes.

// OperatorReconcileKey suspends a ResourceSet or a FluxInstance if it is "disabled". On one
// of a ResourceSet's objects, that keeps the set from updating that object.
const OperatorReconcileKey = object.OperatorGroup + "/reconcile"

// operatorReading is the objects of one of the Flux Operator's kinds, or why they could not be listed.
type operatorReading struct {
	objects []*object.Object
	// forbidden is the API server's refusal. It refuses even a kind that it does not serve.
	forbidden error
}

// listOperators lists one of the Flux Operator's kinds. It asks by path, because the client
// would read all of the API's discovery again each time that a cluster lacks the kind.
func (c *Client) listOperators(ctx context.Context, kind string) (reading operatorReading, err error) {
	result := c.Discovery.RESTClient().Get().AbsPath("apis", object.OperatorGroup, "v1", strings.ToLower(kind)+"s").Do(ctx)
	var list unstructured.UnstructuredList
	err = result.Error()
	if err == nil {
		body, _ := result.Raw()
		err = list.UnmarshalJSON(body)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		err = fmt.Errorf("list the cluster's %s objects: %w", kind, err)
		if apierrors.IsForbidden(err) {
			return operatorReading{forbidden: err}, nil
		}
		return reading, err
	}
	for i := range list.Items {
		reading.objects = append(reading.objects, object.New(&list.Items[i]))
	}
	return reading, nil
}

// withStatusOf gives each object the status that it had in an earlier reading.
func (r operatorReading) withStatusOf(earlier operatorReading) operatorReading {
	statuses := map[string]any{}
	for _, o := range earlier.objects {
		statuses[string(o.GetUID())] = o.Field("status")
	}
	for _, o := range r.objects {
		delete(o.Object, "status")
		if status := statuses[string(o.GetUID())]; status != nil {
			o.Object["status"] = status
		}
	}
	return r
}

// lists reports whether an inventory in the blueprint's tree has an object of one of the Flux Operator's kinds.
func (t *Tree) lists(kind string) bool {
	for n := range t.All() {
		if slices.ContainsFunc(Inventory(n.Object), func(id object.ID) bool { return id == object.NewID(kind, id.Namespace, id.Name) }) {
			return true
		}
	}
	return false
}

// findParentsInSetLabels finds the nodes that a ResourceSet has made and has yet to list.
// A set that waits for its objects writes its inventory only when the wait is over.
func (t *Tree) findParentsInSetLabels() {
	key, value := KeepMark(object.ResourceSet)
	for _, child := range t.Nodes {
		set := t.index[OwnerOf(child.Object)]
		mayBeDropped := child.GetDeletionTimestamp() != nil || Marked(child.Object, key, value)
		if set != nil && set.ID.Kind == object.ResourceSet && !mayBeDropped {
			t.setParent(child, set)
		}
	}
}

// IsOperators reports whether the Flux Operator acts on the node, and not one of Flux's controllers.
func (n *Node) IsOperators() bool { return n.ID.Group == object.OperatorGroup }

// operatorMayBeWaiting reports whether the operator is at work on a node whose objects it
// waits for. Its status does not tell that wait from the applying, which takes a moment.
func (n *Node) operatorMayBeWaiting() bool {
	waits := n.Field("spec", "wait") == true || n.Field("spec", "steps") != nil
	return n.IsOperators() && waits && n.progress() != "" && n.condition(fluxmeta.ReadyCondition).status == "Unknown"
}

// operatorFailure reads a Ready condition of the operator's that is False.
func (n *Node) operatorFailure(ready condition) Health {
	health := Health{Failed: true, Reason: ready.reason, Message: ready.message}
	switch {
	case ready.reason == fluxmeta.DependencyNotReadyReason:
	case n.IsStalled():
		// A set also stalls on a provider that is not there yet, and goes on once it is.
		health.Final = n.Field("spec", "inputsFrom") == nil
	case strings.Contains(ready.message, "timeout waiting for"), strings.Contains(ready.message, "failed early due to stalled resources"):
		// The operator has no reason of its own for a health check that failed.
		health.Reason = fluxmeta.HealthCheckFailedReason
		health.Final = true
	}
	return health
}

// AwaitsUnreadyObject reports whether a ResourceSet waits for a dependency that exists, such as
// a Deployment that is still starting. Only the operator's message tells that from one that is missing.
func (n *Node) AwaitsUnreadyObject() bool {
	health := n.Health()
	return n.IsOperators() && health.Reason == fluxmeta.DependencyNotReadyReason && !strings.Contains(health.Message, " not found: ")
}

// mayProvideFor lists the nodes that may yet make what a ResourceSet depends on, where that
// is no node, or does not exist so far. These are all others of its blueprint that are at work.
func (t *Tree) mayProvideFor(set *Node) (nodes []*Node) {
	for n := range t.All() {
		isRelated := n.IsAtOrAbove(set) || set.IsAtOrAbove(n)
		if !isRelated && n.Health().Reason != fluxmeta.DependencyNotReadyReason {
			nodes = append(nodes, n)
		}
	}
	return nodes
}
