package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/go-logr/logr"
	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v4/pkg/action"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// installOrUpgrade brings the Helm release in line with hr, if it is not, and
// records the result in hr's status.
func (h *helmController) installOrUpgrade(ctx context.Context, hr *helmv2.HelmRelease, source chartSource) error {
	values, err := chartutil.ChartValuesFromReferences(ctx, logr.Discard(), h.Client, hr.Namespace, hr.GetValues(), hr.Spec.ValuesFrom...)
	if err != nil {
		return notReady{error: err, reason: "ValuesError"}
	}
	wanted, ociDigest, err := loadChart(ctx, source)
	if err != nil {
		return notReady{error: err, reason: helmv2.ArtifactFailedReason}
	}
	name, status := releaseName(hr), &hr.Status
	if needsReinstall(hr, wanted) {
		if err := h.uninstall(ctx, hr); err != nil {
			return notReady{error: err, reason: helmv2.UninstallFailedReason}
		}
	}
	configDigest := chartutil.DigestValues(digest.Canonical, values).String()
	isRepeat := status.LastAttemptedGeneration == hr.Generation &&
		status.LastAttemptedRevision == wanted.Metadata.Version && status.LastAttemptedConfigDigest == configDigest
	status.StorageNamespace, status.LastAttemptedGeneration = hr.GetStorageNamespace(), hr.Generation
	status.LastAttemptedRevision, status.LastAttemptedRevisionDigest = wanted.Metadata.Version, ociDigest
	status.LastAttemptedConfigDigest = configDigest

	helm, err := h.helmFor(ctx, hr, hr.GetReleaseNamespace())
	if err != nil {
		return err
	}
	current, err := lastRelease(helm, name)
	if err != nil {
		return err
	}
	renderers, metadata := digestJSON(hr.Spec.PostRenderers), digestJSON(hr.Spec.CommonMetadata)
	isForced := helmv2.ShouldHandleForceRequest(hr)
	isManaged := current != nil && len(status.History) > 0 && status.History.Latest().Version == current.Version
	if !isForced && isManaged && current.Info.Status == common.StatusDeployed &&
		current.Chart.Metadata.Version == wanted.Metadata.Version &&
		chartutil.VerifyValues(digest.Digest(configDigest), current.Config) &&
		status.ObservedPostRenderersDigest == renderers && status.ObservedCommonMetadataDigest == metadata {
		return nil
	}
	mayRetry := helmv2.ShouldHandleResetRequest(hr) || isForced || !isRepeat || hr.GetActiveRetry(false) != nil
	released := meta.FindStatusCondition(status.Conditions, helmv2.ReleasedCondition)
	if !mayRetry && isManaged && released != nil && released.Status == metav1.ConditionFalse {
		return notReady{errors.New(released.Message), released.Reason, retriesExceeded}
	}

	act, reason, run := helmv2.ReleaseActionUpgrade, helmv2.UpgradeFailedReason, upgrade
	policy, serverSide := hr.GetUpgrade().CRDs, upgradesServerSide(hr, current)
	if current == nil || current.Info.Status == common.StatusUninstalled {
		act, reason, run = helmv2.ReleaseActionInstall, helmv2.InstallFailedReason, install
		policy, serverSide = hr.GetInstall().CRDs, hr.GetInstall().ServerSideApply == nil || *hr.GetInstall().ServerSideApply
	}
	status.LastAttemptedReleaseAction = act
	if err = h.applyCRDs(ctx, hr, source, values, policy, serverSide); err == nil {
		err = run(helm, hr, wanted, values, serverSide)
	}
	stored, storageErr := lastRelease(helm, name)
	recorded := stored != nil && (current == nil || stored.Version > current.Version)
	if recorded {
		status.History = append(helmv2.Snapshots{snapshot(stored, act, ociDigest)}, status.History...)
		status.History = status.History[:min(len(status.History), 2)]
	}
	if err = errors.Join(err, storageErr); err != nil {
		failure := notReady{reason: reason}
		failure.error = fmt.Errorf("Helm %s failed for release %s/%s with chart %s@%s: %w", //nolint:staticcheck // a name
			act, hr.GetReleaseNamespace(), name, wanted.Name(), wanted.Metadata.Version, err)
		if recorded { // each new try would add a failed revision
			failure.stalledFor = retriesExceeded
		}
		return failure
	}
	status.ObservedPostRenderersDigest, status.ObservedCommonMetadataDigest = renderers, metadata
	return nil
}

// retriesExceeded is the reason for which a HelmRelease stalls after Helm has failed.
const retriesExceeded = "RetriesExceeded"

// needsReinstall reports whether the installed release has another name, place or chart than hr asks for.
func needsReinstall(hr *helmv2.HelmRelease, wanted *chart.Chart) bool {
	last := hr.Status.History.Latest()
	if last == nil {
		return false
	}
	hasMoved := last.Name != releaseName(hr) || last.Namespace != hr.GetReleaseNamespace() || hr.Status.StorageNamespace != hr.GetStorageNamespace()
	reinstallsForChart := hr.GetUpgrade().GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
	return hasMoved || last.ChartName != wanted.Name() && reinstallsForChart
}

// upgradesServerSide follows the last revision, which may be nil, unless hr says otherwise.
func upgradesServerSide(hr *helmv2.HelmRelease, last *release.Release) bool {
	mode := cmp.Or(hr.GetUpgrade().ServerSideApply, helmv2.ServerSideApplyAuto)
	wasServerSide := last != nil && last.ApplyMethod == string(release.ApplyMethodServerSideApply)
	return mode == helmv2.ServerSideApplyEnabled || mode == helmv2.ServerSideApplyAuto && wasServerSide
}

func install(helm *action.Configuration, hr *helmv2.HelmRelease, wanted *chart.Chart, values map[string]any, serverSide bool) error {
	options, i := hr.GetInstall(), action.NewInstall(helm)
	i.ReleaseName, i.Namespace = releaseName(hr), hr.GetReleaseNamespace()
	i.CreateNamespace = options.CreateNamespace && hr.Spec.TargetNamespace != ""
	i.DisableHooks, i.SkipSchemaValidation = options.DisableHooks, options.DisableSchemaValidation
	i.DisableOpenAPIValidation, i.TakeOwnership = options.DisableOpenAPIValidation, !options.DisableTakeOwnership
	i.PostRenderer, i.PostRenderStrategy = postRenderer{hr}, action.PostRenderStrategy(hr.Spec.PostRenderStrategy)
	i.SkipCRDs, i.Replace, i.ServerSideApply, i.ForceConflicts, i.WaitStrategy = true, true, serverSide, serverSide, kube.HookOnlyStrategy
	_, err := i.Run(wanted, values)
	return err
}

func upgrade(helm *action.Configuration, hr *helmv2.HelmRelease, wanted *chart.Chart, values map[string]any, serverSide bool) error {
	options, u := hr.GetUpgrade(), action.NewUpgrade(helm)
	u.Namespace, u.MaxHistory = hr.GetReleaseNamespace(), hr.GetMaxHistory()
	u.ResetValues, u.ReuseValues = !options.PreserveValues, options.PreserveValues
	u.DisableHooks, u.SkipSchemaValidation = options.DisableHooks, options.DisableSchemaValidation
	u.DisableOpenAPIValidation, u.TakeOwnership = options.DisableOpenAPIValidation, !options.DisableTakeOwnership
	u.PostRenderer, u.PostRenderStrategy = postRenderer{hr}, action.PostRenderStrategy(hr.Spec.PostRenderStrategy)
	u.ServerSideApply, u.ForceConflicts, u.WaitStrategy = strconv.FormatBool(serverSide), serverSide, kube.HookOnlyStrategy
	u.ForceReplace, u.CleanupOnFail = options.Force && !serverSide, options.CleanupOnFail
	_, err := u.Run(releaseName(hr), wanted, values)
	return err
}

// uninstall removes the release that hr's status names. With its service
// account gone nobody may do that, and the release is left behind.
func (h *helmController) uninstall(ctx context.Context, hr *helmv2.HelmRelease) error {
	last := hr.Status.History.Latest()
	if last == nil {
		return nil
	}
	if account := h.serviceAccount(hr); account != "" {
		if err := h.Client.Get(ctx, client.ObjectKey{Namespace: hr.Namespace, Name: account}, &corev1.ServiceAccount{}); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	helm, err := h.helmFor(ctx, hr, last.Namespace)
	if err != nil {
		return err
	}
	u := action.NewUninstall(helm)
	u.DisableHooks, u.KeepHistory = hr.GetUninstall().DisableHooks, hr.GetUninstall().KeepHistory
	u.IgnoreNotFound, u.DeletionPropagation, u.WaitStrategy = true, "background", kube.HookOnlyStrategy
	if _, err := u.Run(last.Name); err != nil {
		return err
	}
	hr.Status.ClearHistory()
	return nil
}

// releaseName shortens a name that is too long for Helm, as Flux does.
func releaseName(hr *helmv2.HelmRelease) string {
	name := hr.GetReleaseName()
	if len(name) <= 53 {
		return name
	}
	return name[:40] + "-" + digest.FromString(name).Encoded()[:12]
}

// lastRelease returns nil if the name has no release.
func lastRelease(helm *action.Configuration, name string) (*release.Release, error) {
	last, err := helm.Releases.Last(name)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, nil
	}
	found, _ := last.(*release.Release)
	return found, err
}

func snapshot(r *release.Release, act helmv2.ReleaseAction, ociDigest string) *helmv2.Snapshot {
	return &helmv2.Snapshot{
		Digest: digestJSON(r), Name: r.Name, Namespace: r.Namespace, Version: r.Version, Status: r.Info.Status.String(), Action: act,
		ChartName: r.Chart.Name(), ChartVersion: r.Chart.Metadata.Version, AppVersion: r.Chart.AppVersion(), OCIDigest: ociDigest,
		ConfigDigest:  chartutil.DigestValues(digest.Canonical, r.Config).String(),
		FirstDeployed: metav1.NewTime(r.Info.FirstDeployed), LastDeployed: metav1.NewTime(r.Info.LastDeployed),
	}
}

func digestJSON(value any) string {
	encoded, _ := json.Marshal(value) // all of these were decoded from JSON
	return digest.FromBytes(encoded).String()
}
