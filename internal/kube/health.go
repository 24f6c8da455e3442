package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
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
	// Behind says that Flux is done with the node, though its status is not that of its present
	// spec and source. That mostly lasts a moment. But if one run follows another at once, it
	// may start from an outdated copy of the status, and leave it so until the next interval.
	Behind bool
	// Reason is that of the Ready condition, if that is False.
	Reason string
	// Message may quote Secret values if there is a Reason, so show [Client.Explain] instead.
	Message string
}

// condition is an entry of status.conditions. Its status is empty if there is no such entry.
type condition struct {
	status, reason, message, since string
	// current is false if the condition speaks of an earlier spec.
	current bool
}

func (n *Node) condition(conditionType string) condition {
	for _, entry := range entries(n.Object, "status", "conditions") {
		if entry["type"] == conditionType {
			return condition{
				status: textIn(entry, "status"), reason: textIn(entry, "reason"), message: textIn(entry, "message"),
				since:   textIn(entry, "lastTransitionTime"),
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

// Revision is a source's artifact, a HelmRelease's chart version, or what any other node applied last.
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
	case n.GetDeletionTimestamp() != nil && slices.Contains(deletionFailures, ready.reason):
		return Health{Failed: true, Reason: ready.reason, Message: ready.message}
	case n.GetDeletionTimestamp() != nil:
		return Health{Message: "it is being deleted"}
	case n.Static():
		return Health{Ready: true}
	case ready.status == "" && n.ID.IsSource():
		return Health{Failed: true, Message: "Flux has not looked at it; is source-controller running?"}
	case ready.status == "" && n.IsOperators():
		return Health{Message: "the Flux Operator has not looked at it yet"}
	case ready.status == "":
		return Health{Message: "Flux has not looked at it yet"}
	case !ready.current && !n.SuspendedOrHeld(): // suspending it makes a generation that Flux never takes up
		return Health{Message: "Flux has not yet taken up its new spec"}
	case ready.status == "False" && n.IsOperators():
		return n.operatorFailure(ready)
	case ready.status == "False":
		final := n.IsStalled() || ready.reason == fluxmeta.HealthCheckFailedReason
		return Health{Failed: true, Final: final, Reason: ready.reason, Message: n.withHelmsCause(ready.message)}
	case ready.status != "True":
		return Health{Message: cmp.Or(n.progress(), ready.message)}
	case n.ID.Kind != object.Kustomization:
		return Health{Ready: true, Message: ready.message}
	case n.Source == nil:
		return Health{Failed: true, Message: "its source " + n.SourceID().String() + " is not there"}
	case n.Revision() != n.Source.Revision():
		return Health{Behind: true, Message: "it has not applied " + cmp.Or(n.Source.Revision(), "its new source") + " yet"}
	case !n.SuspendedOrHeld() && n.Field("status", "observedGeneration") != n.GetGeneration():
		// Flux writes the conditions first, and the inventory in a second request.
		return Health{Behind: true, Message: "Flux has yet to record what it applied"}
	}
	return Health{Ready: true, Message: ready.message}
}

// deletionFailures are the reasons with which Flux keeps a node that it could not delete the objects of.
var deletionFailures = []string{helmv2.UninstallFailedReason, fluxmeta.PruneFailedReason}

// IsStalled reports whether Flux has stopped trying the node's present spec.
func (n *Node) IsStalled() bool { return n.condition(fluxmeta.StalledCondition).status == "True" }

// withHelmsCause puts the failure before the Ready message of a HelmRelease that was rolled
// back or uninstalled because of it. That message speaks only of the remedy.
func (n *Node) withHelmsCause(message string) string {
	remedy := n.condition(helmv2.RemediatedCondition)
	if remedy.status == "" || remedy.message != message {
		return message
	}
	for _, conditionType := range []string{helmv2.ReleasedCondition, helmv2.TestSuccessCondition} {
		if cause := n.condition(conditionType); cause.status == "False" {
			return cause.message + "\n" + message
		}
	}
	return message
}

// IsOwnFailure reports whether the node has failed itself, and is not waiting for another, or starting over.
func (h Health) IsOwnFailure() bool {
	waitingReasons := []string{"", fluxmeta.DependencyNotReadyReason, fluxmeta.HealthCheckCanceledReason, "SourceNotReady"}
	return h.Failed && !slices.Contains(waitingReasons, h.Reason)
}

// IsHelmFailure reports whether Helm itself has run and failed, so that another try may run its hooks again.
func (h Health) IsHelmFailure() bool {
	return slices.Contains([]string{
		helmv2.InstallFailedReason, helmv2.UpgradeFailedReason, helmv2.TestFailedReason,
		helmv2.RollbackSucceededReason, helmv2.RollbackFailedReason, helmv2.UninstallSucceededReason, helmv2.UninstallFailedReason,
	}, h.Reason)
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

// IsReapplying reports whether Flux is going over a Kustomization or a ResourceSet again
// whose spec and revision it has applied with success, as it does at each interval and after a restart.
// Meanwhile Flux does not call it Ready.
func (n *Node) IsReapplying() bool {
	if n.IsOperators() {
		return !n.SuspendedOrHeld() && n.Revision() != "" && n.progress() != ""
	}
	if n.ID.Kind != object.Kustomization || n.Source == nil || n.SuspendedOrHeld() {
		return false
	}
	isUnchanged := n.Revision() == n.Source.Revision() && n.Field("status", "observedGeneration") == n.GetGeneration()
	return isUnchanged && n.condition(fluxmeta.ReadyCondition).status == "Unknown" && n.progress() != ""
}

// IsBusy reports whether Flux is at a step that lasts until the node's workloads are
// healthy, or its timeout is over: a health check, or a Helm action. Until then Flux
// does nothing else with the node, whatever its spec has become.
func (n *Node) IsBusy() bool {
	hasStopped := n.SuspendedOrHeld() && !n.HasPendingRequest() // its conditions stay as they were
	isWaiting := strings.HasPrefix(n.progress(), "Running ") || n.operatorMayBeWaiting()
	return isWaiting && !hasStopped
}

// BusySince is when the node became busy, as Flux wrote it, or "" if it is not.
func (n *Node) BusySince() string {
	if !n.IsBusy() {
		return ""
	}
	return n.condition(fluxmeta.ReconcilingCondition).since
}

// IsBusyWithEarlierSpec reports whether the node's spec has changed since it became busy.
func (n *Node) IsBusyWithEarlierSpec() bool {
	return n.IsBusy() && !n.condition(fluxmeta.ReconcilingCondition).current
}

// HasTakenUpSpec reports whether the node's workloads are those of its present spec and
// values, or Flux is now waiting for them. Only then do its Pods tell how that spec does.
func (n *Node) HasTakenUpSpec() bool {
	if n.IsBusy() {
		return !n.IsBusyWithEarlierSpec()
	}
	return !n.HasPendingRequest() && (n.Applied() || n.Health().IsHelmFailure())
}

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
	case n.IsOperators():
	case n.ID.Kind != object.Kustomization || n.Source == nil:
		return false
	case n.Text("status", "lastAttemptedRevision") != n.Source.Revision():
		return false
	}
	// Health checks come after applying.
	isChecking := n.checkingHealth() || n.operatorMayBeWaiting()
	return isChecking && n.condition(fluxmeta.ReconcilingCondition).current || health.Reason == fluxmeta.HealthCheckFailedReason
}

// Awaits reports whether a node's wait or healthChecks cover one of its objects.
func (n *Node) Awaits(id object.ID) bool {
	isSame := func(checked object.ID) bool { return checked.String() == id.String() } // a reference is read without its group
	return n.Field("spec", "wait") == true || slices.ContainsFunc(n.References("", "healthChecks"), isSame)
}

// blockers lists the nodes that are not Ready and that n waits for: its source,
// and either its dependencies or the children whose health it checks.
func (t *Tree) blockers(n *Node) []*Node {
	var awaited []*Node
	if n.Health().Reason == fluxmeta.DependencyNotReadyReason {
		for _, id := range n.DependsOn() {
			awaited = append(awaited, t.Find(id))
			if n.IsOperators() && t.Find(id) == nil {
				awaited = append(awaited, t.mayProvideFor(n)...)
			}
		}
	} else if n.Applied() {
		awaited = slices.DeleteFunc(slices.Clone(n.Children), func(child *Node) bool { return !n.Awaits(child.ID) })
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
