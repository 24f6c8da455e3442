// Package pods finds out which Pods don't run as they should, and whose they are.
//
// [List] reads Pods. [Listing.Failures] and [Listing.WrongImages] check them, and
// return findings. [Trace] then leads each finding to the workload that has the Pod,
// and to the Flux object that applied that workload.
package pods

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/bundle/bundle/internal/object"
)

// Problem is a kind of finding.
type Problem string

// The problems.
const (
	CannotPull Problem = "pull"
	Crashing   Problem = "crash"
	// CannotStart says that the kubelet can't create a container, as for want of a Secret.
	CannotStart Problem = "start"
	// Pending says that the Pod lacks a node, a volume or its network.
	Pending Problem = "pending"
	// NotReady says that the Pod runs, and has not been Ready for minutes.
	NotReady Problem = "notReady"
	// WrongImage says that a container runs other bytes than the signed ones.
	WrongImage Problem = "image"
)

// IsFailure is false of the problems that a sound rollout may have for a while.
func (p Problem) IsFailure() bool { return p == CannotPull || p == Crashing || p == CannotStart }

// Finding is one thing that is wrong with a Pod.
type Finding struct {
	Address string  `json:"address"`
	Problem Problem `json:"problem"`
	// Container and Image are empty if the problem is the whole Pod's.
	Container string `json:"container,omitempty"`
	Image     string `json:"image"`
	// Reason and Message are the kubelet's or the scheduler's, except for [WrongImage].
	// Like Image, Message may quote a secret value: see [Finding.Redacted].
	Reason  string `json:"reason"`
	Message string `json:"message"`

	Pod *corev1.Pod `json:"-"`
	// Owner is set by [Trace].
	Owner Owner `json:"-"`
}

func newFinding(pod *corev1.Pod, problem Problem, reason, message string) Finding {
	address := object.NewID("Pod", pod.Namespace, pod.Name).String()
	return Finding{Address: address, Problem: problem, Reason: reason, Message: strings.TrimSpace(message), Pod: pod}
}

// IsCurrentFailure reports whether the finding is a failure of a Pod that nothing is about to replace.
func (f Finding) IsCurrentFailure() bool { return f.Problem.IsFailure() && !f.Owner.Outdated }

// in returns the finding as one about a single container.
func (f Finding) in(container string) Finding {
	f.Container = container
	f.Image = imageOf(f.Pod, container)
	return f
}

// Redacted returns the finding with hide applied to the text that may quote a secret value.
func (f Finding) Redacted(hide func(string) string) Finding {
	if f.Image != "" {
		f.Image = hide(f.Image)
	}
	f.Message = hide(f.Message)
	return f
}

func (f Finding) String() string { return f.Address + " " + f.Description() }

// Description is the rest of a sentence that begins with the Pod's address.
func (f Finding) Description() string {
	var what string
	switch f.Problem {
	case CannotPull:
		what = "can't pull " + f.Image
		if f.Container == "" {
			what = "can't pull the node's sandbox image"
		}
	case Crashing:
		what = "crashes in its container " + f.Container
	case CannotStart:
		what = "can't start its container " + f.Container
	case Pending:
		what = "can't start"
	case NotReady:
		what = "is not ready"
	case WrongImage:
		return fmt.Sprintf("does not run a signed image in its container %s: %s", f.Container, f.Message)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", what, f.Reason, f.Message), ": ")
}

// Topic is what the findings about the replicas of one workload have in common.
type Topic struct {
	workload  object.ID
	container string
	problem   Problem
}

// Topic needs the finding's owner.
func (f Finding) Topic() Topic { return Topic{f.Owner.Workload, f.Container, f.Problem} }

// Group puts together the findings of each topic, in the order of their first.
func Group(findings []Finding) [][]Finding {
	var groups [][]Finding
	index := map[Topic]int{}
	for _, f := range findings {
		i, isKnown := index[f.Topic()]
		if !isKnown {
			i = len(groups)
			index[f.Topic()] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}
