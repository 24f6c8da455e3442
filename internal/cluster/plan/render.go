package plan

import (
	"context"
	"fmt"
	"slices"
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
	// generated names the Secrets that generators make from encrypted files. If nil, they keep the names of the build.
	generated *generatedSecrets
	// helmActions has a *helmAction for the node of each HelmRelease.
	helmActions sync.Map
}

func newLiveRender(v *view) *liveRender {
	return &liveRender{view: v, secrets: &redact.Origins{}, sawSecret: &atomic.Bool{}}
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
	in.Flux = d.Flux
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

// DecryptedNames implements [render.Live].
func (l *liveRender) DecryptedNames(n *render.Node) map[string]string { return l.generated.namesIn(n) }

// Release renders a chart as the install or the upgrade that helm-controller will run.
func (l *liveRender) Release(ctx context.Context, n *render.Node, release *helmv2.HelmRelease, req helm.Request, run func(helm.Request) ([]*object.Object, error)) ([]*object.Object, error) {
	action, err := l.helmActionFor(ctx, n, release)
	if err != nil {
		return nil, err
	}
	l.helmActions.Store(n, action)
	req.SkipCRDs = action.crds == helmv2.Skip
	live := l.tree.Find(n.ID)
	action.hasGivenUp = live != nil && hasGivenUp(live.Object, n.Object, req)
	if action.isUpgrade() {
		policy, base := release.GetUpgrade(), action.latest.UpgradeBase()
		if policy.PreserveValues {
			req.Values = helmvalues.CoalesceTables(req.Values, runtime.DeepCopyJSON(base.Config))
			req.Defaults = runtime.DeepCopyJSON(base.Chart.Values)
		}
		action.unchanged = live != nil && isCurrent(live.Object, action.latest, n.Object, req)
		if action.unchanged && !l.scrambled { // Flux leaves it alone, whatever a new render would give
			return l.storedObjects(action.latest, req.Tests)
		}
		req.Upgrade = true
		req.Revision = action.latest.Version + 1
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
	showsDiff := action.isUpgrade() && !l.scrambled && !l.objectsOnly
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

// storedObjects returns the objects and hooks in Helm's record, in the form of a render.
// Helm records the test hooks whether they run or not.
func (v *view) storedObjects(record *kube.HelmRecord, withTests bool) (objects []*object.Object, err error) {
	manifests := []string{record.Manifest}
	for _, hook := range record.Hooks {
		if withTests || !helm.IsOnlyForTests(hook.Events) {
			manifests = append(manifests, hook.Manifest)
		}
	}
	for i, manifest := range manifests {
		parsed, err := v.manifests.Parse(manifest)
		if err != nil { // the parser's words may quote a value
			return nil, fmt.Errorf("the manifest in Helm's record of %s is no valid YAML", record.Name)
		}
		for _, content := range parsed {
			objects = append(objects, &object.Object{Unstructured: content, Hook: i > 0})
		}
	}
	return objects, nil
}
