package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// PullFailure is a Pod that can't pull an image.
type PullFailure struct {
	Address string `json:"address"`
	Image   string `json:"image"`
	// Reason and Message are the kubelet's.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (p PullFailure) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s can't pull %s: %s: %s", p.Address, p.Image, p.Reason, p.Message), ": ")
}

// pullReasons are the reasons for which a kubelet keeps a container waiting for its image.
var pullReasons = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable", "SignatureValidationFailed"}

// PullFailures finds the Pods that can't pull an image, in the namespaces where some
// nodes and those below them have objects. It goes by namespace because operators
// make Pods that are in no inventory. It also lists the namespaces whose Pods the
// user may not list.
func (s *Session) PullFailures(ctx context.Context, nodes []*kube.Node) (failures []PullFailure, forbidden []string, err error) {
	failures = []PullFailure{}
	for _, namespace := range namespacesOf(nodes) {
		var pods corev1.PodList
		err := s.Kube.List(ctx, &pods, client.InNamespace(namespace))
		if apierrors.IsForbidden(err) {
			forbidden = append(forbidden, namespace)
		} else if err != nil {
			return nil, nil, fmt.Errorf("list the Pods in %s: %w", namespace, err)
		}
		for i := range pods.Items {
			failures = append(failures, pullFailuresOf(&pods.Items[i])...)
		}
	}
	if len(failures) > 0 {
		hide := s.Kube.Hider(ctx, nodes...)
		for i := range failures {
			failures[i].Image = hide(failures[i].Image)
			failures[i].Message = hide(failures[i].Message)
		}
	}
	return failures, forbidden, nil
}

func namespacesOf(nodes []*kube.Node) []string {
	namespaces := map[string]bool{}
	for n := range kube.Walk(nodes...) {
		namespaces[n.Text("spec", "targetNamespace")] = true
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

func pullFailuresOf(pod *corev1.Pod) []PullFailure {
	var failures []PullFailure
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := container.State.Waiting
		if waiting != nil && slices.Contains(pullReasons, waiting.Reason) {
			address := object.NewID("Pod", pod.Namespace, pod.Name).String()
			failures = append(failures, PullFailure{Address: address, Image: container.Image, Reason: waiting.Reason, Message: waiting.Message})
		}
	}
	return failures
}
