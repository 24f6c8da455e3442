package doctor

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// mayQuoteSecrets reports whether a message comes from a container, or from the runtime, which
// may quote a command or a variable. The kubelet's own words for a missing Secret name no value.
func mayQuoteSecrets(failure pods.Finding) bool {
	return failure.Problem == pods.Crashing || failure.Problem == pods.CannotStart && failure.Reason != "CreateContainerConfigError"
}

// withoutSecrets hides the values of every Secret that a Pod reads. A container's last words may be
// the end of its log, and status knows only the Secrets that Flux applies or takes values from.
func (e *examination) withoutSecrets(ctx context.Context, failure pods.Finding) string {
	return hideSecrets(failure, func(id object.ID) (*object.Object, error) { return e.cluster.Kube.Read(ctx, id) })
}

// hideSecrets leaves the words out unless it knows the values that the container was given.
func hideSecrets(failure pods.Finding, read func(object.ID) (*object.Object, error)) string {
	if takesFromAVault(failure.Pod) {
		return withoutWords(failure.Message)
	}
	started := startOfLastRun(failure)
	isLater := func(write metav1.ManagedFieldsEntry) bool {
		return !started.IsZero() && write.Time != nil && write.Time.After(started)
	}
	var values redact.Set
	for _, ref := range referencesOf(failure.Pod.Namespace, &failure.Pod.Spec) {
		if ref.id.Kind != object.Secret {
			continue
		}
		secret, err := read(ref.id)
		switch {
		case err == nil && secret == nil && ref.optional:
		case err != nil, secret == nil, slices.ContainsFunc(secret.GetManagedFields(), isLater):
			return withoutWords(failure.Message)
		default:
			values.AddSecret(secret.Unstructured, false)
		}
	}
	return values.HideInMessage(failure.Message)
}

// takesFromAVault reports whether a Pod gets secret values that lie in no Secret.
func takesFromAVault(pod *corev1.Pod) bool {
	return pod.Annotations["vault.hashicorp.com/agent-inject"] == "true" || slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.CSI != nil && strings.Contains(volume.CSI.Driver, "secret")
	})
}

// startOfLastRun is zero for a container that has never ended.
func startOfLastRun(failure pods.Finding) time.Time {
	for _, c := range slices.Concat(failure.Pod.Status.InitContainerStatuses, failure.Pod.Status.ContainerStatuses) {
		for _, ended := range []*corev1.ContainerStateTerminated{c.State.Terminated, c.LastTerminationState.Terminated} {
			switch {
			case c.Name != failure.Container, ended == nil:
			case ended.StartedAt.Unix() <= 0: // the runtime could not start it
				return ended.FinishedAt.Time
			default:
				return ended.StartedAt.Time
			}
		}
	}
	return time.Time{}
}

var exitCode = regexp.MustCompile(`^(\w+, )?exit code \d+(: |$)`)

func withoutWords(message string) string {
	lead := exitCode.FindString(message)
	if lead == message {
		return message
	}
	return lead + "(not shown: it may quote secret values that are not known here)"
}
