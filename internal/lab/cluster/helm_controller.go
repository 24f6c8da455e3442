package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const helmManager = "helm-controller"

func init() { kube.ManagedFieldsManager = helmManager }

// helmController stands in for Flux's helm-controller, with the Helm SDK. It
// waits for no workload or hook, and has no tests, rollbacks, drift detection or
// readyExpr.
type helmController struct {
	*Cluster
	attempts map[types.UID]attempt
}

// attempt remembers a HelmRelease's last run. Like the real controller, the
// stand-in runs again when the inputs change or the time is due, and a change to
// a valuesFrom object alone is not such a change.
type attempt struct {
	inputs string
	due    time.Time
}

// notReady is an error with the reason that the Ready condition gives for it.
type notReady struct {
	error
	reason string
	// stalledFor is set if trying again with the same inputs won't help. It is the Stalled condition's reason.
	stalledFor string
}

func newHelmController(c *Cluster) *helmController {
	return &helmController{Cluster: c, attempts: map[types.UID]attempt{}}
}

func (h *helmController) pass(ctx context.Context) error {
	var releases helmv2.HelmReleaseList
	if err := h.Client.List(ctx, &releases); err != nil || len(releases.Items) == 0 {
		return err
	}
	sources, err := h.listSources(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, hr := range releases.Items {
		if err := h.reconcile(ctx, &hr, sources[sourceOf(&hr)]); err != nil {
			errs = append(errs, fmt.Errorf("HelmRelease/%s/%s: %w", hr.Namespace, hr.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (h *helmController) reconcile(ctx context.Context, hr *helmv2.HelmRelease, source chartSource) error {
	if hr.DeletionTimestamp != nil {
		return h.finalize(ctx, hr)
	}
	if !controllerutil.ContainsFinalizer(hr, helmv2.HelmReleaseFinalizer) {
		return h.editFinalizer(ctx, hr, controllerutil.AddFinalizer)
	}
	requested, _ := fluxmeta.ReconcileAnnotationValue(hr.Annotations)
	inputs := fmt.Sprint(hr.Generation, " ", requested)
	if source != nil && source.GetArtifact() != nil {
		inputs += " " + source.GetArtifact().Revision
	}
	if last := h.attempts[hr.UID]; last.inputs == inputs && time.Now().Before(last.due) {
		return nil
	}
	if err := h.checkAccess(hr); err != nil && hr.Spec.Chart != nil {
		return err // the real controller fails before it has written any condition
	}

	before, pause := hr.DeepCopy(), hr.GetRequeueAfter()
	if !hr.Spec.Suspend && !setOutcome(hr, h.release(ctx, hr, source)) {
		pause = 500 * time.Millisecond
	}
	hr.Status.LastHandledReconcileAt = cmp.Or(requested, hr.Status.LastHandledReconcileAt)
	if !equality.Semantic.DeepEqual(before.Status, hr.Status) {
		if err := h.Client.Status().Patch(ctx, hr, client.MergeFrom(before), client.FieldOwner(helmManager)); err != nil {
			return err
		}
	}
	h.attempts[hr.UID] = attempt{inputs, time.Now().Add(pause)}
	return nil
}

// checkAccess enforces --no-cross-namespace-refs.
func (h *helmController) checkAccess(hr *helmv2.HelmRelease) error {
	if key := sourceOf(hr); h.options.Lockdown && key.Namespace != hr.Namespace {
		return notReady{fmt.Errorf("can't access %s: cross-namespace references are not allowed", key), "AccessDenied", "AccessDenied"}
	}
	return nil
}

func (h *helmController) release(ctx context.Context, hr *helmv2.HelmRelease, source chartSource) error {
	if err := h.checkAccess(hr); err != nil {
		return err
	}
	if changed, err := h.syncHelmChart(ctx, hr); err != nil {
		return err
	} else if changed {
		source = nil
	}
	for _, dependency := range hr.Spec.DependsOn {
		key := client.ObjectKey{Namespace: cmp.Or(dependency.Namespace, hr.Namespace), Name: dependency.Name}
		var other helmv2.HelmRelease
		if err := h.Client.Get(ctx, key, &other); err != nil {
			return notReady{error: fmt.Errorf("unable to get '%s' dependency: %w", key, err), reason: helmv2.DependencyNotReadyReason}
		}
		if !isReady(&other) {
			return notReady{error: fmt.Errorf("dependency '%s' is not ready", key), reason: helmv2.DependencyNotReadyReason}
		}
	}
	if source == nil || !isReady(source) || source.GetArtifact() == nil {
		return notReady{error: fmt.Errorf("%s is not ready", sourceOf(hr)), reason: "SourceNotReady"}
	}
	return h.installOrUpgrade(ctx, hr, source)
}

type withConditions interface {
	client.Object
	GetConditions() []metav1.Condition
}

func isReady(object withConditions) bool {
	ready := meta.FindStatusCondition(object.GetConditions(), fluxmeta.ReadyCondition)
	return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == object.GetGeneration()
}

// setOutcome writes the conditions for a run that ended in err, and reports
// whether that outcome is settled.
func setOutcome(hr *helmv2.HelmRelease, err error) bool {
	set := func(conditionType string, status metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&hr.Status.Conditions, metav1.Condition{
			Type: conditionType, Status: status, Reason: reason, Message: message, ObservedGeneration: hr.Generation,
		})
	}
	failure, _ := errors.AsType[notReady](err)
	settled := err == nil || failure.stalledFor != ""
	if settled {
		hr.Status.ObservedGeneration = hr.Generation
		meta.RemoveStatusCondition(&hr.Status.Conditions, fluxmeta.ReconcilingCondition)
	} else {
		set(fluxmeta.ReconcilingCondition, metav1.ConditionTrue, fluxmeta.ProgressingWithRetryReason, err.Error())
	}
	switch failure.stalledFor {
	case "":
		meta.RemoveStatusCondition(&hr.Status.Conditions, fluxmeta.StalledCondition)
	case retriesExceeded:
		set(fluxmeta.StalledCondition, metav1.ConditionTrue, retriesExceeded, fmt.Sprintf("Failed to %s after 1 attempt(s)", hr.Status.LastAttemptedReleaseAction))
	default:
		set(fluxmeta.StalledCondition, metav1.ConditionTrue, failure.stalledFor, err.Error())
	}
	if failure.reason == helmv2.InstallFailedReason || failure.reason == helmv2.UpgradeFailedReason {
		set(helmv2.ReleasedCondition, metav1.ConditionFalse, failure.reason, err.Error())
	}
	if err != nil {
		set(fluxmeta.ReadyCondition, metav1.ConditionFalse, cmp.Or(failure.reason, fluxmeta.FailedReason), err.Error())
		return settled
	}

	last, reason := hr.Status.History.Latest(), helmv2.UpgradeSucceededReason
	if last.Action == helmv2.ReleaseActionInstall {
		reason = helmv2.InstallSucceededReason
	}
	message := fmt.Sprintf("Helm %s succeeded for release %s with chart %s", last.Action, last.FullReleaseName(), last.VersionedChartName())
	set(helmv2.ReleasedCondition, metav1.ConditionTrue, reason, message)
	set(fluxmeta.ReadyCondition, metav1.ConditionTrue, reason, message)
	return true
}

func (h *helmController) finalize(ctx context.Context, hr *helmv2.HelmRelease) error {
	if !controllerutil.ContainsFinalizer(hr, helmv2.HelmReleaseFinalizer) {
		return nil
	}
	if !hr.Spec.Suspend {
		if err := h.uninstall(ctx, hr); err != nil {
			before := hr.DeepCopy()
			meta.SetStatusCondition(&hr.Status.Conditions, metav1.Condition{
				Type: fluxmeta.ReadyCondition, Status: metav1.ConditionFalse, ObservedGeneration: hr.Generation,
				Reason: helmv2.UninstallFailedReason, Message: "Helm uninstall failed: " + err.Error(),
			})
			return errors.Join(err, h.Client.Status().Patch(ctx, hr, client.MergeFrom(before), client.FieldOwner(helmManager)))
		}
		if err := h.deleteHelmChart(ctx, hr); err != nil {
			return err
		}
	}
	return h.editFinalizer(ctx, hr, controllerutil.RemoveFinalizer)
}

func (h *helmController) editFinalizer(ctx context.Context, hr *helmv2.HelmRelease, edit func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(hr.DeepCopy(), client.MergeFromWithOptimisticLock{})
	edit(hr, helmv2.HelmReleaseFinalizer)
	return h.Client.Patch(ctx, hr, patch, client.FieldOwner(helmManager))
}
