package cluster

import (
	"context"
	"errors"
	"slices"

	release "helm.sh/helm/v4/pkg/release/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// UnreadyAnnotation makes the kubelet's stand-in leave an object's status alone,
// whatever its value.
const UnreadyAnnotation = "lab.test/unready"

// playKubelet does once what nodes and the controller manager would, as far as
// Flux's health checks and deletions can tell.
func (c *Cluster) playKubelet(ctx context.Context) error {
	var errs []error
	for _, list := range []client.ObjectList{
		&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &appsv1.DaemonSetList{},
		&batchv1.JobList{}, &corev1.PodList{}, &corev1.PersistentVolumeClaimList{},
	} {
		errs = append(errs, c.Client.List(ctx, list), meta.EachListItem(list, func(item runtime.Object) error {
			object, before := item.(client.Object), item.DeepCopyObject()
			if _, unready := object.GetAnnotations()[UnreadyAnnotation]; !unready {
				markReady(object)
			}
			if !equality.Semantic.DeepEqual(before, object) {
				errs = append(errs, c.Client.Status().Update(ctx, object))
			}
			return nil
		}))
	}

	var namespaces corev1.NamespaceList
	errs = append(errs, c.Client.List(ctx, &namespaces))
	for _, namespace := range namespaces.Items {
		if namespace.DeletionTimestamp != nil {
			errs = append(errs, c.finishNamespace(ctx, &namespace))
		}
	}
	return errors.Join(errs...)
}

func markReady(object client.Object) {
	generation, created := object.GetGeneration(), object.GetCreationTimestamp()
	switch o := object.(type) {
	case *appsv1.Deployment:
		n := *o.Spec.Replicas
		o.Status = appsv1.DeploymentStatus{
			ObservedGeneration: generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
			Conditions: []appsv1.DeploymentCondition{
				{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable"},
				{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"},
			},
		}
	case *appsv1.StatefulSet:
		n := *o.Spec.Replicas
		o.Status = appsv1.StatefulSetStatus{
			ObservedGeneration: generation, Replicas: n, CurrentReplicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
		}
	case *appsv1.DaemonSet:
		o.Status = appsv1.DaemonSetStatus{
			ObservedGeneration: generation, DesiredNumberScheduled: 1, CurrentNumberScheduled: 1, UpdatedNumberScheduled: 1, NumberReady: 1, NumberAvailable: 1,
		}
	case *batchv1.Job:
		o.Status = batchv1.JobStatus{StartTime: &created, CompletionTime: &created, Succeeded: 1, Conditions: []batchv1.JobCondition{
			{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue},
			{Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
		}}
	case *corev1.Pod:
		if _, isHook := o.Annotations[release.HookAnnotation]; isHook { // Helm waits for it to end
			o.Status.Phase = corev1.PodSucceeded
			return
		}
		o.Status.Phase = corev1.PodRunning
		o.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	case *corev1.PersistentVolumeClaim:
		o.Status.Phase = corev1.ClaimBound
	}
}

// finishNamespace deletes what a Namespace holds, and lets it go once all that
// is gone, so that a finalizer inside holds it up as in a real cluster.
func (c *Cluster) finishNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	groups, err := c.discovery.ServerPreferredNamespacedResources()
	if err != nil {
		return err
	}
	empty, inside := true, client.InNamespace(namespace.Name)
	for _, group := range groups {
		for _, resource := range group.APIResources {
			if !slices.Contains(resource.Verbs, "deletecollection") {
				continue
			}
			var list metav1.PartialObjectMetadataList
			list.SetGroupVersionKind(schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind+"List"))
			if err := c.Client.List(ctx, &list, inside); err != nil {
				return err
			}
			for _, object := range list.Items {
				empty = false
				if err := c.Client.Delete(ctx, &object, client.PropagationPolicy(metav1.DeletePropagationBackground)); client.IgnoreNotFound(err) != nil {
					return err
				}
			}
		}
	}
	if !empty {
		namespace.Status.Conditions = []corev1.NamespaceCondition{
			{Type: corev1.NamespaceContentRemaining, Status: corev1.ConditionTrue, Message: "Some resources are remaining"},
		}
		return c.Client.Status().Update(ctx, namespace)
	}
	namespace.Spec.Finalizers = nil
	return c.Client.SubResource("finalize").Update(ctx, namespace)
}
