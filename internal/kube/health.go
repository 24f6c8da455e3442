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
	// Failed says that Flux's last try failed, and Final that it has given up, or
	// has already waited as long as the object allows.
	Failed, Final bool
	// Message may quote Secret values if Failed is set: see [Client.Explain].
	Reason, Message string
}

type condition struct {
	status, reason, message string
	// current is false of one that speaks of an earlier spec.
	current bool
}

func (n *Node) condition(kind string) condition {
	for _, entry := range entries(n.Object, "status", "conditions") {
		if entry["type"] == kind {
			text := func(key string) string { value, _ := entry[key].(string); return value }
			return condition{text("status"), text("reason"), text("message"), entry["observedGeneration"] == n.GetGeneration()}
		}
	}
	return condition{}
}

// Static is true of an OCI HelmRepository, which Flux never reconciles.
func (n *Node) Static() bool {
	return n.ID.Kind == object.HelmRepository && n.Text("spec", "type") == "oci"
}

// Revision is a source's artifact, or what a consumer applied last.
func (n *Node) Revision() string {
	if history := entries(n.Object, "status", "history"); n.ID.Kind == object.HelmRelease && len(history) > 0 {
		return fmt.Sprint(history[0]["chartVersion"])
	}
	return cmp.Or(n.Text("status", "lastAppliedRevision"), n.Text("status", "artifact", "revision"))
}

// Health does not take an old Ready for a new one.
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
	case !ready.current && !n.SuspendedOrHeld():
		return Health{Message: "Flux has not yet taken up its new spec"}
	case ready.status == "False":
		final := ready.reason == fluxmeta.HealthCheckFailedReason || n.condition(fluxmeta.StalledCondition).status == "True"
		return Health{Failed: true, Final: final, Reason: ready.reason, Message: ready.message}
	case ready.status != "True":
		return Health{Message: cmp.Or(n.progress(), ready.message)}
	case n.ID.Kind == object.Kustomization && n.Source == nil:
		return Health{Failed: true, Message: "its source " + n.SourceID().String() + " is not there"}
	case n.ID.Kind == object.Kustomization && n.Revision() != n.Source.Revision():
		return Health{Message: "it has not applied " + cmp.Or(n.Source.Revision(), "its new source") + " yet"}
	// Flux writes the conditions first, and the inventory in a second request.
	case n.ID.Kind == object.Kustomization && !n.SuspendedOrHeld() && n.Field("status", "observedGeneration") != n.GetGeneration():
		return Health{Message: "Flux has yet to record what it applied"}
	}
	return Health{Ready: true, Message: ready.message}
}

// progress is the step that Flux is at. A retry's would quote the last failure.
func (n *Node) progress() string {
	if step := n.condition(fluxmeta.ReconcilingCondition); step.reason == fluxmeta.ProgressingReason {
		return step.message
	}
	return ""
}

func (n *Node) checkingHealth() bool { return strings.HasPrefix(n.progress(), "Running health checks") }

// Requested reports whether a request to reconcile is still to be handled.
func (n *Node) HasPendingRequest() bool {
	token := n.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation]
	return token != "" && token != n.Text("status", "lastHandledReconcileAt") && !n.Static()
}

// Stopped reports whether a held node will apply nothing more. One that waits
// for health has finished applying, and may wait for minutes.
func (n *Node) Stopped() bool { return !n.HasPendingRequest() || n.checkingHealth() }

// Applied reports whether the node's children are those of its present spec and
// source, healthy or not.
func (n *Node) Applied() bool {
	health := n.Health()
	if n.SuspendedOrHeld() || health.Ready || n.ID.Kind != object.Kustomization || n.Source == nil {
		return health.Ready && !n.SuspendedOrHeld()
	}
	return n.Text("status", "lastAttemptedRevision") == n.Source.Revision() &&
		(n.checkingHealth() && n.condition(fluxmeta.ReconcilingCondition).current || health.Reason == fluxmeta.HealthCheckFailedReason)
}

// Awaits reports whether a Kustomization is Ready only once a child is.
func (n *Node) Awaits(child *Node) bool {
	return n.Field("spec", "wait") == true || slices.Contains(n.References("", "healthChecks"), child.ID)
}

// blockers are the nodes that explain why one is not Ready.
func (t *Tree) blockers(n *Node) []*Node {
	var before []*Node
	if health := n.Health(); health.Reason == fluxmeta.DependencyNotReadyReason {
		for _, id := range n.DependsOn() {
			before = append(before, t.Find(id))
		}
	} else if n.Applied() {
		before = slices.DeleteFunc(slices.Clone(n.Children), func(child *Node) bool { return !n.Awaits(child) })
	}
	return slices.DeleteFunc(append(before, n.Source), func(b *Node) bool { return b == nil || b.SuspendedByUser() || b.Health().Ready })
}

// Causes follows nodes that are not Ready to those at the root of the trouble.
func (t *Tree) RootCauses(unready []*Node) (causes []*Node) {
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
