package pods

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/kube"
)

// Listing is one reading of the Pods in some namespaces.
type Listing struct {
	// Pods leaves out those that have succeeded, or are being deleted.
	Pods []*corev1.Pod
	// Events has each Pod's events, oldest first, where its status does not say why it waits.
	Events map[types.UID][]corev1.Event
	// Forbidden are the namespaces in which the user may not list Pods.
	Forbidden []string
}

// List reads the Pods of some namespaces, side by side.
func List(ctx context.Context, c *kube.Client, namespaces []string, opts ...client.ListOption) (*Listing, error) {
	parts := make([]Listing, len(namespaces))
	err := kube.Each(namespaces, func(i int, namespace string) error { return parts[i].read(ctx, c, namespace, opts) })
	if err != nil {
		return nil, err
	}
	all := &Listing{Events: map[types.UID][]corev1.Event{}}
	for _, part := range parts {
		all.Pods = append(all.Pods, part.Pods...)
		all.Forbidden = append(all.Forbidden, part.Forbidden...)
		maps.Copy(all.Events, part.Events)
	}
	return all, nil
}

func (l *Listing) read(ctx context.Context, c *kube.Client, namespace string, opts []client.ListOption) error {
	var list corev1.PodList
	err := c.List(ctx, &list, append(slices.Clip(opts), client.InNamespace(namespace))...)
	if apierrors.IsForbidden(err) {
		l.Forbidden = []string{namespace}
		return nil
	}
	if err != nil {
		return fmt.Errorf("list the Pods in %s: %w", namespace, err)
	}
	for i := range list.Items {
		pod := &list.Items[i]
		if pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded {
			l.Pods = append(l.Pods, pod)
		}
	}
	if !slices.ContainsFunc(l.Pods, needsEvents) {
		return nil
	}

	var events corev1.EventList
	err = c.List(ctx, &events, client.InNamespace(namespace), client.MatchingFields{"involvedObject.kind": "Pod"})
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("list the events in %s: %w", namespace, err)
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	l.Events = map[types.UID][]corev1.Event{}
	for _, event := range events.Items {
		l.Events[event.InvolvedObject.UID] = append(l.Events[event.InvolvedObject.UID], event)
	}
	return nil
}

func needsEvents(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending }

// lastSeen reads the time from either of the two APIs that write events.
func lastSeen(event corev1.Event) time.Time {
	switch {
	case event.Series != nil:
		return event.Series.LastObservedTime.Time
	case !event.LastTimestamp.IsZero():
		return event.LastTimestamp.Time
	}
	return event.EventTime.Time
}

// NamespacesOf lists where some nodes, and those below them, have objects in this
// cluster. Pods are found by namespace because no inventory has them.
func NamespacesOf(nodes ...*kube.Node) []string {
	namespaces := map[string]bool{}
	for n := range kube.Walk(nodes...) {
		if n.Field("spec", "kubeConfig") != nil {
			continue
		}
		namespaces[n.TargetNamespace()] = true
		for _, id := range kube.Inventory(n.Object) {
			namespaces[id.Namespace] = true
			if id.Kind == "Namespace" {
				namespaces[id.Name] = true
			}
		}
	}
	delete(namespaces, "")
	return slices.Sorted(maps.Keys(namespaces))
}
