package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmvalues "helm.sh/helm/v4/pkg/chart/common/util"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/helm"
)

// muchLater is how far the clock is set forward for a chart's second render. It changes
// every part of a date, so a value that depends on the time shows as random.
const muchLater = (400*24+13)*time.Hour + 7*time.Minute + 11*time.Second

// liveRender renders a release as Flux would in one cluster: with its Secrets, its APIs and
// its installed Helm releases. It implements [render.Live].
type liveRender struct {
	*view
	secrets *redact.Origins
	// scrambled replaces every Secret's values. What then differs from the true render came from a Secret.
	scrambled bool
	// sawSecret says that some render has read a Secret.
	sawSecret *atomic.Bool
	// objectsOnly says that no diff is wanted, so random values need not be found.
	objectsOnly bool
	// helmActions has a *helmAction for the node of each HelmRelease.
	helmActions sync.Map
}

func newLiveRender(v *view) *liveRender {
	return &liveRender{view: v, secrets: &redact.Origins{}, sawSecret: &atomic.Bool{}}
}

// helmAction is what helm-controller will do with a HelmRelease.
type helmAction struct {
	release *helmv2.HelmRelease
	name    string
	// upgrade is false for an install, which may follow an uninstall.
	upgrade bool
	// unchanged says that the installed release is current, so that Helm will not run.
	unchanged bool
	// secondRender repeats the render of an upgrade. Values that differ in it are random.
	secondRender []*object.Object
}

// render leaves out the Kustomizations that only destroy runs.
func (l *liveRender) render(ctx context.Context, d *emit.Desired) (*render.Result, error) {
	in := d.Input()
	in.Roots = slices.DeleteFunc(in.Roots, func(root render.Root) bool {
		return slices.ContainsFunc(d.Kustomizations, func(k emit.Kustomization) bool {
			return k.DestroyOnly && k.Name == root.Name && k.Namespace == root.Namespace
		})
	})
	in.Site = d.Values
	in.Live = l
	if l.kube != nil {
		in.KubeVersion = l.version
		in.APIVersions = l.apiVersions
	}
	return d.Renderer.Render(ctx, in)
}

// Secret learns the values of a Secret that the render reads, and returns the values to use.
// A Secret that a chart made is passed through: umbrella charts hand all of their values
// down that way, and any that is secret came from another Secret, which has been learnt.
func (l *liveRender) Secret(data map[string]string, madeByChart bool) map[string]string {
	l.sawSecret.Store(true)
	if madeByChart {
		return data
	}
	used := map[string]string{}
	for key, value := range data {
		l.secrets.Secrets.Add(value)
		if l.scrambled {
			value = redact.Scramble(value)
		}
		used[key] = value
	}
	return used
}

// Release renders a chart as the install or the upgrade that helm-controller will run.
func (l *liveRender) Release(ctx context.Context, n *render.Node, release *helmv2.HelmRelease, req helm.Request, run func(helm.Request) ([]*object.Object, error)) ([]*object.Object, error) {
	live, err := l.read(ctx, n.ID)
	if err != nil {
		return nil, err
	}
	record, err := l.helmRecord(ctx, live)
	if err != nil {
		return nil, err
	}
	action := &helmAction{release: release, name: req.Name, upgrade: record != nil && !needsReinstall(live, record, release, n.Chart.Name)}
	l.helmActions.Store(n, action)
	if action.upgrade {
		policy := release.GetUpgrade()
		if policy.PreserveValues {
			req.Values = helmvalues.CoalesceTables(req.Values, runtime.DeepCopyJSON(record.UpgradeBase().Config))
		}
		action.unchanged = isCurrent(live, record, n.Object, req)
		if action.unchanged && !l.scrambled { // Flux leaves it alone, whatever a new render would give
			return storedObjects(record)
		}
		req.Upgrade = true
		req.Revision = record.Version + 1
		req.SkipCRDs = policy.CRDs != helmv2.Create && policy.CRDs != helmv2.CreateReplace
		req.SkipSchema = req.SkipSchema || policy.DisableSchemaValidation
	}
	if l.kube != nil {
		req.Variant = "live"
		req.Lookup = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
			found, err := l.lookup(ctx, l.accountOf(n.ID, n.Object), schema.FromAPIVersionAndKind(apiVersion, kind), client.ObjectKey{Namespace: namespace, Name: name})
			if apierrors.IsForbidden(err) && live == nil { // the account may come with the release
				return map[string]any{}, nil
			}
			l.learnLookup(found)
			return found, err
		}
	}
	if l.scrambled {
		req.Variant = "scrambled"
		req.SkipSchema = true
	}
	objects, err := run(req)
	showsDiff := action.upgrade && !l.scrambled && !l.objectsOnly
	if err == nil && showsDiff {
		req.Later = muchLater
		action.secondRender, _ = run(req) // if it fails, a random value merely shows as a change
	}
	return objects, err
}

// learnLookup learns the Secrets among what a chart's lookup has found, and scrambles them if asked to.
func (l *liveRender) learnLookup(found map[string]any) {
	items, _ := found["items"].([]any)
	for _, item := range items {
		l.learnLookup(item.(map[string]any))
	}
	if found["kind"] == object.Secret {
		l.sawSecret.Store(true)
		l.secrets.AddSecret(&unstructured.Unstructured{Object: found})
		if l.scrambled {
			redact.ScrambleSecret(found)
		}
	}
}

// needsReinstall reports whether helm-controller will uninstall a release and install it anew.
func needsReinstall(live *object.Object, record *kube.HelmRecord, release *helmv2.HelmRelease, chart string) bool {
	storage := live.Text("status", "storageNamespace")
	hasOtherName := record.Name != helm.ReleaseName(release) || record.Namespace != release.GetReleaseNamespace()
	hasOtherStorage := storage != "" && storage != release.GetStorageNamespace()
	hasOtherChart := record.Chart.Metadata.Name != chart
	reinstallsForChart := release.GetUpgrade().GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
	return hasOtherName || hasOtherStorage || hasOtherChart && reinstallsForChart
}

// isCurrent reports whether helm-controller will find nothing to upgrade. Like it, this
// compares only the chart's version, the values, the post-renderers and commonMetadata.
func isCurrent(live *object.Object, record *kube.HelmRecord, wanted *object.Object, req helm.Request) bool {
	isObserved := live.Field("status", "observedGeneration") == live.GetGeneration()
	for _, field := range []string{"postRenderers", "commonMetadata"} {
		now := live.Field("spec", field)
		isNotAppliedYet := now != nil && !isObserved
		if isNotAppliedYet || object.Key(now) != object.Key(wanted.Field("spec", field)) {
			return false
		}
	}
	hasSameValues := len(record.Config)+len(req.Values) == 0 || object.Key(record.Config) == object.Key(req.Values)
	return record.Info.Status == "deployed" && record.Chart.Metadata.Version == req.Version && hasSameValues
}

// storedObjects returns the objects and hooks in Helm's record, in the form of a render.
func storedObjects(record *kube.HelmRecord) (objects []*object.Object, err error) {
	manifests := []string{record.Manifest}
	for _, hook := range record.Hooks {
		manifests = append(manifests, hook.Manifest)
	}
	for i, manifest := range manifests {
		parsed, err := object.Parse(strings.NewReader(manifest))
		if err != nil { // the parser's words may quote a value
			return nil, fmt.Errorf("the manifest in Helm's record of %s is no valid YAML", record.Name)
		}
		for _, content := range parsed {
			objects = append(objects, &object.Object{Unstructured: content, Hook: i > 0})
		}
	}
	return objects, nil
}
