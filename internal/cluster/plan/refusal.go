package plan

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/object"
)

var (
	// immutableMessage matches the API server's ways to refuse a change to an immutable field.
	immutableMessage = regexp.MustCompile(`(?i)immutable|may not (be )?change|can(not|'t) (be )?change|updates to .* are forbidden|only dynamically provisioned`)
	// circumstantialMessage matches the refusals that depend on other objects: those of an
	// admission policy or a webhook, and of a port or an address that a Service holds.
	circumstantialMessage = regexp.MustCompile(` denied (the )?request|already allocated`)
)

// explainFailure puts on a row what a failed dry run means, and reports whether the change
// should still be shown. Many such failures are none that Flux will meet, because by then
// the release has made what the object needs.
func (p *planner) explainFailure(ctx context.Context, w write, failure error, out *row) bool {
	if errors.Is(failure, errNotServed) {
		return p.explainUnserved(ctx, w, out)
	}
	if policy, isOwn := cluster.OwnPolicyBehind(failure, p.tree, p.result); isOwn && w.owner.isCommand() && p.tree.Follower == nil {
		out.notef("%s refuses the release's sources, so apply first has it pass over them", policy)
		return true
	}
	id, status := w.id, statusIn(failure)
	switch exists := w.live != nil; {
	case !exists && p.changesCRDOf(ctx, id):
		return true
	case p.lacksOnlyWhatIsProvided(ctx, id, exists, status):
		return exists || p.checkWithoutNamespace(ctx, w, out)
	case exists && !apierrors.IsForbidden(failure) && p.changesCRDOf(ctx, id):
		out.noteUncheckedForCRD(id)
		return true
	case exists && immutableMessage.MatchString(status.Message):
		out.warnOfImmutable(w, status)
		return true
	case id.Namespace == "" && p.namespaced[id.GroupKind().WithVersion("")]:
		out.failf("%s has no namespace: give it one, or give its Kustomization a targetNamespace", id)
		return false
	}
	return p.reportRefusal(w, status, out)
}

func statusIn(failure error) metav1.Status {
	status := metav1.Status{Message: failure.Error()}
	if refusal, ok := errors.AsType[*apierrors.StatusError](failure); ok {
		status = refusal.ErrStatus
	}
	if status.Details == nil {
		status.Details = &metav1.StatusDetails{}
	}
	return status
}

func (r *row) noteUncheckedForCRD(id object.ID) {
	r.notef("the API server could not check %s, as its CRD changes too; fields that it loses are not shown", id)
}

func (r *row) warnOfImmutable(w write, status metav1.Status) {
	var fields []string
	for _, cause := range status.Details.Causes {
		fields = append(fields, cause.Field)
	}
	fix := "delete the object first"
	if w.owner.helm == nil {
		fix += ", or set force"
	}
	r.warnf("%s changes an immutable field (%s), on which Flux will fail: %s", w.id, strings.Join(slices.Compact(fields), ", "), fix)
}

// reportRefusal makes a refusal an error, or a warning if the cluster may take a chart's object
// by the time that Helm sends it. It reports whether the change should still be shown.
func (p *planner) reportRefusal(w write, status metav1.Status, out *row) bool {
	isCertain := w.owner.helm == nil || isMalformed(status) && isBuiltIn(w.id.Group) // a hook may update a CRD
	switch {
	case !isCertain && w.owner.runsHookFirst():
		out.warnf("Helm will fail on %s, unless a hook of the chart mends this first: %s", w.id, status.Message)
		return true
	case !isCertain && !isMalformed(status) && p.deletesAny(w.id):
		out.warnf("Helm will fail on %s, unless another %s is deleted first: %s", w.id, w.id.Kind, status.Message)
		return true
	}
	out.failf("%s: %s", w.id, status.Message)
	return false
}

// deletesAny reports whether the plan deletes some object of an ID's kind.
func (p *planner) deletesAny(like object.ID) bool {
	for id := range p.gone {
		if id.GroupKind() == like.GroupKind() {
			return true
		}
	}
	return false
}

// isMalformed reports whether an object was refused for its own content alone.
func isMalformed(status metav1.Status) bool {
	isInvalid := status.Reason == metav1.StatusReasonInvalid || status.Reason == metav1.StatusReasonBadRequest
	breaksSchema := strings.Contains(status.Message, "failed to create typed patch object") // which comes as a server error
	return (isInvalid || breaksSchema) && !circumstantialMessage.MatchString(status.Message)
}

// checkWithoutNamespace has the API server check an object whose Namespace does not exist yet,
// as if it were in the Namespace default. It reports whether the change should still be shown.
func (p *planner) checkWithoutNamespace(ctx context.Context, w write, out *row) bool {
	if !p.lacksNamespaceOf(ctx, w.id) {
		return true
	}
	applied := w.asApplied(w.wanted)
	applied.SetNamespace(metav1.NamespaceDefault)
	failure := w.dryRunCreate(ctx, p.kube, applied)
	if failure == nil || !isMalformed(statusIn(failure)) {
		return true
	}
	return p.reportRefusal(w, statusIn(failure), out)
}

// lacksOnlyWhatIsProvided reports whether an object was refused for lack of a Namespace,
// a ServiceAccount or a role that the release will create.
func (p *planner) lacksOnlyWhatIsProvided(ctx context.Context, id object.ID, exists bool, status metav1.Status) bool {
	isNotFound := status.Reason == metav1.StatusReasonNotFound
	switch {
	case isNotFound && status.Details.Kind == "namespaces" && p.isPending(ctx, object.NamespaceID(status.Details.Name)):
		return true
	case !exists && id.Kind == "Pod" && strings.Contains(status.Message, "service account"):
		return p.isPending(ctx, object.NewID("ServiceAccount", id.Namespace, p.provided[id].Text("spec", "serviceAccountName")))
	}
	return isNotFound && id.Group == rbacv1.GroupName && p.isPending(ctx, roleOf(p.provided[id], id.Namespace))
}
