package pods

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// notReadyLimit is how long a running Pod may take to become Ready.
const notReadyLimit = 5 * time.Minute

var (
	// startingReasons are those for which a container waits when nothing is wrong.
	startingReasons = []string{"", "ContainerCreating", "PodInitializing"}
	pullReasons     = []string{
		"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError",
		"RegistryUnavailable", "SignatureValidationFailed",
	}
	// setupReasons are those of the events with which a Pod fails before it has any container.
	setupReasons = []string{"FailedCreatePodSandBox", "FailedMount", "FailedAttachVolume", "NetworkNotReady"}
)

// Failures finds the Pods that are down. One that is merely starting is not among them.
func (l *Listing) Failures(now time.Time) []Finding {
	var found []Finding
	for _, pod := range l.Pods {
		found = append(found, failuresOf(pod, l.Events[pod.UID], now)...)
	}
	return found
}

// AnyStarting reports whether a Pod that has never failed is on its way up, or is a Job's and still at work.
func (l *Listing) AnyStarting(now time.Time) bool {
	return slices.ContainsFunc(l.Pods, func(pod *corev1.Pod) bool {
		isSettled := runsForever(pod) && condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
		hasRestarted := slices.ContainsFunc(containersOf(pod), func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 })
		if isSettled || hasRestarted || pod.Status.Phase == corev1.PodFailed {
			return false
		}
		return !slices.ContainsFunc(failuresOf(pod, l.Events[pod.UID], now), func(f Finding) bool { return f.Problem.IsFailure() })
	})
}

func failuresOf(pod *corev1.Pod, events []corev1.Event, now time.Time) []Finding {
	if pod.Status.Phase == corev1.PodFailed && runsForever(pod) {
		return nil // it was evicted, and its workload has made another
	}
	var found []Finding
	for _, container := range containersOf(pod) {
		if problem, reason, message := containerProblem(pod, container, events); problem != "" {
			found = append(found, newFinding(pod, problem, reason, message).in(container.Name))
		}
	}
	if len(found) > 0 {
		return found
	}
	if problem, reason, message := podProblem(pod, events, now); problem != "" {
		return []Finding{newFinding(pod, problem, reason, message)}
	}
	return nil
}

// containerProblem returns no problem for a container that runs, or is about to.
func containerProblem(pod *corev1.Pod, c corev1.ContainerStatus, events []corev1.Event) (problem Problem, reason, message string) {
	last := c.LastTerminationState.Terminated
	switch waiting := c.State.Waiting; {
	case waiting == nil, slices.Contains(startingReasons, waiting.Reason):
	case slices.Contains(pullReasons, waiting.Reason):
		return CannotPull, waiting.Reason, withPullError(waiting.Message, c.Image, events)
	case waiting.Reason != "CrashLoopBackOff":
		return CannotStart, waiting.Reason, waiting.Message
	case last == nil:
		return Crashing, waiting.Reason, waiting.Message
	default:
		return Crashing, waiting.Reason, last.Reason + ", " + describeExit(last)
	}

	// Between its back-offs, a container that keeps crashing has just ended, or runs for a moment.
	if ended := c.State.Terminated; ended != nil {
		mustKeepRunning := runsForever(pod) && !isInitContainer(pod, c.Name)
		if isCrash(ended) || mustKeepRunning && ended.ExitCode == 0 {
			return Crashing, cmp.Or(ended.Reason, "Error"), describeExit(ended)
		}
	}
	if c.State.Running != nil && !c.Ready && c.RestartCount > 1 && isCrash(last) {
		return Crashing, cmp.Or(last.Reason, "Error"), describeExit(last)
	}
	return "", "", ""
}

// isCrash is false of a container that went down with its node, whose end nobody saw.
func isCrash(ended *corev1.ContainerStateTerminated) bool {
	return ended != nil && ended.ExitCode != 0 && !strings.HasSuffix(ended.Reason, "Unknown")
}

func describeExit(ended *corev1.ContainerStateTerminated) string {
	return strings.TrimSuffix(fmt.Sprintf("exit code %d: %s", ended.ExitCode, ended.Message), ": ")
}

// withPullError replaces a message that only says that the kubelet is backing off, as
// older kubelets write it. The cause then stands in an event.
func withPullError(message, image string, events []corev1.Event) string {
	if message != fmt.Sprintf("Back-off pulling image %q", image) {
		return message
	}
	for _, event := range slices.Backward(events) {
		if strings.HasPrefix(event.Message, fmt.Sprintf("Failed to pull image %q", image)) {
			return event.Message
		}
	}
	return message
}

// podProblem finds what is wrong with a Pod whose containers have no problem of their own.
func podProblem(pod *corev1.Pod, events []corev1.Event, now time.Time) (problem Problem, reason, message string) {
	if pod.Status.Phase == corev1.PodRunning && runsForever(pod) {
		ready := condition(pod, corev1.PodReady)
		if ready.Status == corev1.ConditionFalse && now.Sub(ready.LastTransitionTime.Time) > notReadyLimit {
			return NotReady, cmp.Or(ready.Reason, "NodeNotReady"), ready.Message
		}
	}
	if pod.Status.Phase != corev1.PodPending {
		return "", "", ""
	}
	if scheduled := condition(pod, corev1.PodScheduled); scheduled.Reason == corev1.PodReasonUnschedulable {
		return Pending, scheduled.Reason, scheduled.Message
	}
	// Only the latest event counts, since a Pod that has got further has later ones.
	if len(events) == 0 || !slices.Contains(setupReasons, events[len(events)-1].Reason) {
		return "", "", ""
	}
	latest := events[len(events)-1]
	if latest.Reason == "FailedCreatePodSandBox" && strings.Contains(latest.Message, "image") {
		return CannotPull, latest.Reason, latest.Message
	}
	return Pending, latest.Reason, latest.Message
}

func containersOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func isInitContainer(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name })
}

// runsForever is false of a Pod that is meant to finish, such as a Job's.
func runsForever(pod *corev1.Pod) bool { return pod.Spec.RestartPolicy == corev1.RestartPolicyAlways }

// condition returns the zero value if the Pod has no such condition.
func condition(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return corev1.PodCondition{}
}
