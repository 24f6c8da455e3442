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

// muchLater differs from now in every part of a date.
const muchLater = (400*24+13)*time.Hour + 7*time.Minute + 11*time.Second

// liveRender implements [render.Live].
type liveRender struct {
	*view
	secrets *redact.Origins
	// scrambled makes this the render that tells what comes from a Secret.
	scrambled bool
	sawSecret *atomic.Bool
	// objectsOnly says that no diff is wanted, so random values need not be found.
	objectsOnly bool
	// steps has a *helmStep for the node of each HelmRelease.
	steps sync.Map
}

// helmStep is what helm-controller will do with a HelmRelease.
type helmStep struct {
	release *helmv2.HelmRelease
	name    string
	// upgrade and idle are both false for an install, which may follow an uninstall.
	upgrade, idle bool
	// again is a second render of an upgrade.
	again []*object.Object
}

func (l *liveRender) render(ctx context.Context, d *emit.Desired) (*render.Result, error) {
	in := d.Input()
	in.Roots = slices.DeleteFunc(in.Roots, func(root render.Root) bool {
		return slices.ContainsFunc(d.Kustomizations, func(k emit.Kustomization) bool {
			return k.DestroyOnly && k.Name == root.Name && k.Namespace == root.Namespace
		})
	})
	if in.Site, in.Live = d.Values, l; l.kube != nil {
		in.KubeVersion, in.APIVersions = l.version, l.apiVersions
	}
	return d.Renderer.Render(ctx, in)
}

// Secret leaves alone what a chart made. Whatever is secret in that came from
// another Secret, and an umbrella chart passes all of its values on this way.
func (l *liveRender) Secret(data map[string]string, madeByChart bool) map[string]string {
	l.sawSecret.Store(true)
	if madeByChart {
		return data
	}
	used := map[string]string{}
	for key, value := range data {
		if l.secrets.Secrets.Add(value); l.scrambled {
			value = redact.Scramble(value)
		}
		used[key] = value
	}
	return used
}

func (l *liveRender) Release(ctx context.Context, n *render.Node, release *helmv2.HelmRelease, req helm.Request, run func(helm.Request) ([]*object.Object, error)) ([]*object.Object, error) {
	live, err := l.read(ctx, n.ID)
	if err != nil {
		return nil, err
	}
	record, err := l.helmRecord(ctx, live)
	if err != nil {
		return nil, err
	}
	step := &helmStep{release: release, name: req.Name, upgrade: record != nil && !movesHouse(live, record, release, n.Chart.Name)}
	l.steps.Store(n, step)
	if step.upgrade {
		policy := release.GetUpgrade()
		if policy.PreserveValues {
			req.Values = helmvalues.CoalesceTables(req.Values, runtime.DeepCopyJSON(record.Config))
		}
		// Flux leaves such a release alone, whatever a new render would give.
		if step.idle = isCurrent(live, record, n.Object, req); step.idle && !l.scrambled {
			return storedObjects(record)
		}
		req.Upgrade, req.Revision = true, record.Version+1
		req.SkipCRDs = policy.CRDs != helmv2.Create && policy.CRDs != helmv2.CreateReplace
		req.SkipSchema = req.SkipSchema || policy.DisableSchemaValidation
	}
	if l.kube != nil {
		req.Variant, req.Lookup = "live", func(apiVersion, kind, namespace, name string) (map[string]any, error) {
			found, err := l.lookup(ctx, l.accountOf(n.ID, n.Object), schema.FromAPIVersionAndKind(apiVersion, kind), client.ObjectKey{Namespace: namespace, Name: name})
			if apierrors.IsForbidden(err) && live == nil { // the account may come with the release
				return map[string]any{}, nil
			}
			l.lookedUp(found)
			return found, err
		}
	}
	if l.scrambled {
		req.Variant, req.SkipSchema = "scrambled", true
	}
	objects, err := run(req)
	if err == nil && step.upgrade && !l.scrambled && !l.objectsOnly {
		req.Later = muchLater
		step.again, _ = run(req) // without it, a random value only shows as a change
	}
	return objects, err
}

func (l *liveRender) lookedUp(found map[string]any) {
	items, _ := found["items"].([]any)
	for _, item := range items {
		l.lookedUp(item.(map[string]any))
	}
	if found["kind"] == object.Secret {
		l.sawSecret.Store(true)
		if l.secrets.AddSecret(&unstructured.Unstructured{Object: found}); l.scrambled {
			redact.ScrambleSecret(found)
		}
	}
}

// movesHouse says that helm-controller will uninstall the release and install it anew.
func movesHouse(live *object.Object, record *kube.HelmRecord, release *helmv2.HelmRelease, chart string) bool {
	storage := live.Text("status", "storageNamespace")
	return record.Name != helm.ReleaseName(release) || record.Namespace != release.GetReleaseNamespace() ||
		storage != "" && storage != release.GetStorageNamespace() ||
		record.Chart.Metadata.Name != chart && release.GetUpgrade().GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
}

// isCurrent compares what helm-controller does: the chart's version, the values
// and the post-renderers.
func isCurrent(live *object.Object, record *kube.HelmRecord, wanted *object.Object, req helm.Request) bool {
	for _, field := range []string{"postRenderers", "commonMetadata"} {
		if now := live.Field("spec", field); object.Key(now) != object.Key(wanted.Field("spec", field)) ||
			now != nil && live.Field("status", "observedGeneration") != live.GetGeneration() {
			return false
		}
	}
	return record.Info.Status == "deployed" && record.Chart.Metadata.Version == req.Version &&
		(len(record.Config)+len(req.Values) == 0 || object.Key(record.Config) == object.Key(req.Values))
}

// storedObjects gives a release's objects and hooks, as a render would.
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
