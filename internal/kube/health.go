package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"

	"github.com/bundle/bundle/internal/object"
)

// Health is how a node stands at its present spec and its source's present revision.
type Health struct {
	Ready bool
	// Failed says that Flux's last try failed.
	Failed bool
	// Final says that more waiting is of no use: Flux has given up, or has already
	// waited for as long as the object's own timeout allows.
	Final bool
	// Reason is that of the Ready condition, if that is False.
	Reason string
	// Message may quote Secret values if there is a Reason, so show [Client.Explain] instead.
	Message string
}

// condition is an entry of status.conditions. Its status is empty if there is no such entry.
type condition struct {
	status, reason, message string
	// current is false if the condition speaks of an earlier spec.
	current bool
}

func (n *Node) condition(conditionType string) condition {
	for _, entry := range entries(n.Object, "status", "conditions") {
		if entry["type"] == conditionType {
			return condition{
				status: textIn(entry, "status"), reason: textIn(entry, "reason"), message: textIn(entry, "message"),
				current: entry["observedGeneration"] == n.GetGeneration(),
			}
		}
	}
	return condition{}
}

// Static reports whether the node is an OCI HelmRepository, which Flux never reconciles.
func (n *Node) Static() bool {
	return n.ID.Kind == object.HelmRepository && n.Text("spec", "type") == "oci"
}

// Revision is a source's artifact, a HelmRelease's chart version, or what a Kustomization applied last.
func (n *Node) Revision() string {
	if latest := latestHelmRevision(n.Object); latest != nil && n.ID.Kind == object.HelmRelease {
		return fmt.Sprint(latest["chartVersion"])
	}
	return cmp.Or(n.Text("status", "lastAppliedRevision"), n.Text("status", "artifact", "revision"))
}

// Health reads the node's conditions. A Ready condition that is left from an
// earlier spec, or from an earlier revision of the source, does not count.
func (n *Node) Health() Health {
	ready := n.condition(fluxmeta.ReadyCondition)
	switch {
	case n.GetDeletionTimestamp() != nil:
		return Health{Message: "it is being deleted"}
	case n.Static():
		return Health{Ready: true}
	case ready.status == "" && n.ID.IsSource():
		return Health{Failed: true, Message: "Flux has not looked at it; is source-controller running?"}
	case ready.status == "":
		return Health{Message: "Flux has not looked at it yet"}
	case !ready.current && !n.SuspendedOrHeld(): // suspending it makes a generation that Flux never takes up
		return Health{Message: "Flux has not yet taken up its new spec"}
	case ready.status == "False":
		isStalled := n.condition(fluxmeta.StalledCondition).status == "True"
		final := isStalled || ready.reason == fluxmeta.HealthCheckFailedReason
		return Health{Failed: true, Final: final, Reason: ready.reason, Message: ready.message}
	case ready.status != "True":
		return Health{Message: cmp.Or(n.progress(), ready.message)}
	case n.ID.Kind != object.Kustomization:
		return Health{Ready: true, Message: ready.message}
	case n.Source == nil:
		return Health{Failed: true, Message: "its source " + n.SourceID().String() + " is not there"}
	case n.Revision() != n.Source.Revision():
		return Health{Message: "it has not applied " + cmp.Or(n.Source.Revision(), "its new source") + " yet"}
	case !n.SuspendedOrHeld() && n.Field("status", "observedGeneration") != n.GetGeneration():
		// Flux writes the conditions first, and the inventory in a second request.
		return Health{Message: "Flux has yet to record what it applied"}
	}
	return Health{Ready: true, Message: ready.message}
}

// progress returns the step that Flux is at. It is empty during a retry, whose
// message would quote the last failure, and so perhaps a secret.
func (n *Node) progress() string {
	step := n.condition(fluxmeta.ReconcilingCondition)
	if step.reason != fluxmeta.ProgressingReason {
		return ""
	}
	return step.message
}

func (n *Node) checkingHealth() bool { return strings.HasPrefix(n.progress(), "Running health checks") }

// HasPendingRequest reports whether Flux has yet to handle a request to reconcile the node.
func (n *Node) HasPendingRequest() bool {
	token := n.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation]
	if token == "" || n.Static() {
		return false
	}
	return token != n.Text("status", "lastHandledReconcileAt")
}

// Stopped reports whether a node that was just held or suspended will apply nothing
// more. Both come with a request to reconcile, which Flux handles only after a run
// that had begun. A run that is at its health checks, which may take minutes, has
// finished applying and so counts as stopped.
func (n *Node) Stopped() bool { return !n.HasPendingRequest() || n.checkingHealth() }

// Applied reports whether Flux has applied the node's present spec and source, healthy
// or not. Only then are its children those of the new release.
func (n *Node) Applied() bool {
	health := n.Health()
	switch {
	case n.SuspendedOrHeld():
		return false
	case health.Ready:
		return true
	case n.ID.Kind != object.Kustomization || n.Source == nil:
		return false
	case n.Text("status", "lastAttemptedRevision") != n.Source.Revision():
		return false
	}
	// Health checks come after applying.
	isChecking := n.checkingHealth() && n.condition(fluxmeta.ReconcilingCondition).current
	return isChecking || health.Reason == fluxmeta.HealthCheckFailedReason
}

// Awaits reports whether a Kustomization's wait or healthChecks cover a child.
func (n *Node) Awaits(child *Node) bool {
	return n.Field("spec", "wait") == true || slices.Contains(n.References("", "healthChecks"), child.ID)
}

// blockers lists the nodes that are not Ready and that n waits for: its source,
// and either its dependencies or the children whose health it checks.
func (t *Tree) blockers(n *Node) []*Node {
	var awaited []*Node
	if n.Health().Reason == fluxmeta.DependencyNotReadyReason {
		for _, id := range n.DependsOn() {
			awaited = append(awaited, t.Find(id))
		}
	} else if n.Applied() {
		awaited = slices.DeleteFunc(slices.Clone(n.Children), func(child *Node) bool { return !n.Awaits(child) })
	}
	awaited = append(awaited, n.Source)
	return slices.DeleteFunc(awaited, func(other *Node) bool {
		return other == nil || other.SuspendedByUser() || other.Health().Ready
	})
}

// RootCauses follows nodes that are not Ready to the nodes that they wait for, and
// returns those that wait for no other. These are the ones that a user has to mend.
func (t *Tree) RootCauses(unready []*Node) []*Node {
	var causes []*Node
	for _, n := range TopologicalOrder(unready, t.blockers) {
		if len(t.blockers(n)) == 0 {
			causes = append(causes, n)
		}
	}
	if len(causes) == 0 { // they wait for each other
		return unready
	}
	return causes
}
