package plan

import (
	"cmp"
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/helm"
)

// serverSideApply is a Helm record's word for that apply method.
const serverSideApply = "ssa"

// helmAction is what helm-controller will do with a HelmRelease.
type helmAction struct {
	release *helmv2.HelmRelease
	name    string
	// latest is the last revision of the Helm release that is upgraded. It is nil for an
	// install, which may follow an uninstall.
	latest *kube.HelmRecord
	// takesOver says that the HelmRelease has no history of the release that it upgrades.
	takesOver bool
	// unchanged says that the installed release is current, so that Helm will not run.
	unchanged bool
	// hasGivenUp says that Helm has failed on these very inputs, and will not run until a user asks.
	hasGivenUp bool
	// secondRender repeats the render of an upgrade. Values that differ in it are random.
	secondRender []*object.Object

	// These come from spec.install or from spec.upgrade, whichever counts.
	crds                                  helmv2.CRDsPolicy
	serverSide, runsHooks, takesOwnership bool
}

func (a *helmAction) isUpgrade() bool { return a.latest != nil }

// event is the action's name, as it stands in the names of hooks.
func (a *helmAction) event() string {
	if a.isUpgrade() {
		return "upgrade"
	}
	return "install"
}

// updatesCRDs reports whether the CRDs of the chart's crds folder are updated if they
// exist. A server-side apply does that even under the policy Create.
func (a *helmAction) updatesCRDs() bool { return a.crds == helmv2.CreateReplace || a.serverSide }

// helmActionFor looks into Helm's storage, as helm-controller does: it upgrades whatever
// release it finds there under the HelmRelease's name.
func (v *view) helmActionFor(ctx context.Context, n *render.Node, release *helmv2.HelmRelease) (*helmAction, error) {
	name := kube.HelmNameOf(n.ID, n.Object)
	a := &helmAction{release: release, name: name.Name}
	var status helmv2.HelmReleaseStatus
	if live := v.tree.Find(n.ID); live != nil {
		status = statusOf(live.Object)
	}
	if release.Spec.KubeConfig == nil && !needsReinstall(status, release, n.Chart.Name) {
		var err error
		a.latest, err = v.helmRecord(ctx, name)
		if err != nil {
			return nil, err
		}
	}

	if !a.isUpgrade() {
		install := release.GetInstall()
		a.crds, a.runsHooks, a.takesOwnership = install.CRDs, !install.DisableHooks, !install.DisableTakeOwnership
		a.serverSide = *cmp.Or(install.ServerSideApply, new(v.flux.InstallsServerSide()))
		return a, nil
	}
	upgrade := release.GetUpgrade()
	a.takesOver = len(status.History) == 0
	a.crds, a.runsHooks, a.takesOwnership = upgrade.CRDs, !upgrade.DisableHooks, !upgrade.DisableTakeOwnership
	mode := cmp.Or(upgrade.ServerSideApply, helmv2.ServerSideApplyAuto)
	a.serverSide = mode == helmv2.ServerSideApplyEnabled || mode == helmv2.ServerSideApplyAuto && a.latest.ApplyMethod == serverSideApply
	return a, nil
}

func statusOf(live *object.Object) (status helmv2.HelmReleaseStatus) {
	fields, _ := live.Field("status").(map[string]any)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status) // the API server has checked it against the CRD
	return status
}

// needsReinstall reports whether helm-controller will uninstall a release and install it anew.
func needsReinstall(status helmv2.HelmReleaseStatus, release *helmv2.HelmRelease, chart string) bool {
	installed := status.History.Latest()
	if installed == nil || status.StorageNamespace == "" {
		return false
	}
	hasOtherName := installed.Name != helm.ReleaseName(release) || installed.Namespace != release.GetReleaseNamespace()
	hasOtherStorage := status.StorageNamespace != release.GetStorageNamespace()
	reinstallsForChart := release.GetUpgrade().GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
	return hasOtherName || hasOtherStorage || installed.ChartName != chart && reinstallsForChart
}

// hasGivenUp reports whether helm-controller has used up its retries, and gets no new spec,
// chart or values that would make it start afresh.
func hasGivenUp(live, wanted *object.Object, req helm.Request) bool {
	status := statusOf(live)
	stalled := meta.FindStatusCondition(status.Conditions, fluxmeta.StalledCondition)
	if stalled == nil || stalled.Reason != "RetriesExceeded" || status.LastAttemptedGeneration != live.GetGeneration() {
		return false
	}
	hasSameSpec := object.Key(live.Field("spec")) == object.Key(wanted.Field("spec"))
	return hasSameSpec && status.LastAttemptedRevision == req.Version && chartutil.VerifyValues(digest.Digest(status.LastAttemptedConfigDigest), req.Values)
}

// isCurrent reports whether helm-controller will find nothing to upgrade. Like it, this
// compares only the chart, the values, the post-renderers and commonMetadata. It upgrades
// in any case after a revision that it did not make, as with `helm rollback`.
func isCurrent(live *object.Object, latest *kube.HelmRecord, wanted *object.Object, req helm.Request) bool {
	status := statusOf(live)
	if known := status.History.Latest(); known == nil || known.Version != latest.Version {
		return false
	}
	for _, field := range []string{"postRenderers", "commonMetadata"} {
		now := live.Field("spec", field)
		isNotAppliedYet := now != nil && status.ObservedGeneration != live.GetGeneration()
		if isNotAppliedYet || object.Key(now) != object.Key(wanted.Field("spec", field)) {
			return false
		}
	}
	hasSameValues := len(latest.Config)+len(req.Values) == 0 || object.Key(latest.Config) == object.Key(req.Values)
	return latest.Info.Status == "deployed" && latest.Chart.Metadata.Version == req.Version && hasSameValues
}
