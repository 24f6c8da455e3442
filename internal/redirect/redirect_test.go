package redirect_test

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, text string) *object.Object {
	t.Helper()
	objects, err := object.Parse(strings.NewReader("---\n" + text))
	must(t, err)
	return object.New(objects[0])
}

// site calls every source "carried".
type site struct{}

func (site) Source(kind string, _ digest.Digest, _ string) redirect.Reference {
	return redirect.Reference{Kind: kind, Name: "carried"}
}

func (site) Watched(release.WatchedSource) redirect.Reference {
	return redirect.Reference{Kind: object.OCIRepository, Name: "carried", Namespace: "site"}
}

func (site) Exemption() admissionv1.MatchCondition {
	return admissionv1.MatchCondition{Name: "bundle/other", Expression: "true"}
}

func (site) OperatorCanPull() bool { return true }
func (site) CA() []byte            { return nil }

func (site) Distribution(digest.Digest) (url, pullSecret string) { return "oci://site/flux", "pull" }

func TestPatchesRedirectEachKind(t *testing.T) {
	for _, tt := range []struct {
		name, apiVersion, kind, spec string
		redirect                     release.Redirect
		// want is the spec afterwards, or empty if the object is gone.
		want string
	}{
		{"a source goes", "source.toolkit.fluxcd.io/v1", "GitRepository", "{url: x}", release.Redirect{Action: release.Remove}, ""},
		{
			"a Kustomization loses its waits for sources", "kustomize.toolkit.fluxcd.io/v1", "Kustomization",
			"{sourceRef: {kind: GitRepository, name: git, namespace: other}, healthChecks: [{name: a}, {name: b}, {name: c}]}",
			release.Redirect{Action: release.UseSource, DropChecks: []int{0, 2}},
			"{sourceRef: {kind: OCIRepository, name: carried}, healthChecks: [{name: b}]}",
		},
		{
			"a HelmRelease swaps chart for chartRef", "helm.toolkit.fluxcd.io/v2", "HelmRelease", "{chart: {spec: {chart: web}}, values: {a: b}}",
			release.Redirect{Action: release.UseChart}, "{chartRef: {kind: OCIRepository, name: carried}, values: {a: b}}",
		},
		{
			"a HelmRelease that had a chartRef", "helm.toolkit.fluxcd.io/v2", "HelmRelease", "{chartRef: {kind: OCIRepository, name: web}}",
			release.Redirect{Action: release.UseHelmChart}, "{chartRef: {kind: HelmChart, name: carried}}",
		},
		{
			"an Alert watches the site's source", "notification.toolkit.fluxcd.io/v1beta3", "Alert", "{eventSources: [{kind: GitRepository, name: git}, {kind: HelmRelease, name: a}]}",
			release.Redirect{Action: release.Watch, Watched: []release.WatchedSource{{}}, DropChecks: []int{0}},
			"{eventSources: [{kind: HelmRelease, name: a}, {kind: OCIRepository, name: carried, namespace: site}]}",
		},
		{
			"a FluxInstance stops syncing", "fluxcd.controlplane.io/v1", "FluxInstance", "{distribution: {artifact: 'oci://ghcr.io/flux'}, sync: {url: x}}",
			release.Redirect{Action: release.UseDistribution, DropSync: true, Artifact: "sha256:1"},
			"{distribution: {artifact: 'oci://site/flux', artifactPullSecret: pull}}",
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			// As a regular expression, the name would match the bystander's too.
			target := parse(t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a.b}, spec: %s}", tt.apiVersion, tt.kind, tt.spec))
			bystander := parse(t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a-b}, spec: %s}", tt.apiVersion, tt.kind, tt.spec))
			tt.redirect.Target = release.Target{Group: target.GroupVersionKind().Group, Kind: tt.kind, Name: "a.b"}
			patches := redirect.Patches([]release.Redirect{tt.redirect}, site{})
			if !redirect.Wrote(patches[0].Patch) {
				t.Errorf("Wrote does not recognise:\n%s", patches[0].Patch)
			}
			patched, err := kustomize.PostRender([]*object.Object{bystander, target}, helmv2.Kustomize{Patches: patches})
			must(t, err)
			if !patched[0].Equal(bystander) {
				t.Errorf("another object became %s", patched[0].JSON())
			}
			var got, want any
			if len(patched) > 1 {
				got = patched[1].Field("spec")
			}
			must(t, yaml.Unmarshal([]byte(tt.want), &want))
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

// kustomization is a child Kustomization of the folder that has its name.
func kustomization(name, metadata, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: flux-system, %s},\n"+
		" spec: {interval: 1h, prune: true, path: ./%[1]s, sourceRef: {kind: GitRepository, name: git}, %[3]s}}\n", name, metadata, spec)
}

func configMap(value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: shop}, data: {value: %[1]s}}\n", value)
}

// repository is a tree whose folder "root" is a top-level Kustomization.
type repository struct {
	layer    []byte
	original *render.Result
	spec     kustomizev1.KustomizationSpec
	planned  []release.Redirect
}

func planRepository(t *testing.T, files map[string]string) repository {
	t.Helper()
	selection := source.Selection{Files: map[string][]byte{}}
	tree := source.NewFiles()
	for name, content := range files {
		tree.Add(name, []byte(content))
		selection.Files[name] = []byte(content)
	}
	var r repository
	var err error
	r.layer, err = selection.Layer()
	must(t, err)
	r.original, err = render.New(&emit.Fetcher{}).Render(t.Context(), render.Input{
		Roots: []render.Root{{Namespace: "flux-system", Name: "root", Spec: kustomizev1.KustomizationSpec{Path: "./root"}}},
		Tree:  source.NewTree(tree, source.TreeOptions{}),
		Self:  []object.ID{object.NewID(object.GitRepository, "flux-system", "git")},
	})
	must(t, err)
	if faults := r.original.Faults(); len(faults) > 0 {
		t.Fatal(faults)
	}
	r.spec, r.planned, err = redirect.Planner{Result: r.original}.Root(r.original.Roots[0])
	must(t, err)
	return r
}

// renderAtSite renders the repository from a release with the given redirects.
func (r repository) renderAtSite(t *testing.T, redirects []release.Redirect) *render.Result {
	t.Helper()
	sum := digest.FromBytes(r.layer)
	contents := emit.Release{
		Record: release.Record{Name: "shop", Redirects: map[string][]release.Redirect{"set": redirects}}, Digest: sum, Tree: sum,
		Layer: func(context.Context, digest.Digest) ([]byte, error) { return r.layer, nil },
	}
	cluster := release.Cluster{Kustomizations: []release.Kustomization{{Name: "root", Spec: r.spec, Redirects: "set"}}}
	at := emit.Site{Registry: oci.Prefix{Registry: "site.test"}}
	result, err := render.New(emit.NewFetcher(contents, at.Registry)).Render(t.Context(), emit.NewSet(contents, cluster, at, nil).Input())
	must(t, err)
	return result
}

var nestedFiles = map[string]string{
	"root/all.yaml": "{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: git, namespace: flux-system}, spec: {interval: 1h, url: 'https://example.com/git'}}\n" +
		kustomization("base", "", "") +
		kustomization("team", "", "dependsOn: [{name: base}], postBuild: {substitute: {A: b}}, healthChecks: [{kind: GitRepository, name: git}], "+
			`patches: [{target: {kind: ConfigMap}, patch: '- {op: add, path: /data/own, value: kept}'}]`),
	"base/all.yaml": configMap("base"),
	"team/all.yaml": configMap("team") + kustomization("app", "", ""),
	"app/all.yaml":  configMap("app"),
}

func TestPlannedRedirectsPassTheProof(t *testing.T) {
	r := planRepository(t, nestedFiles)
	atSite := r.renderAtSite(t, r.planned)
	if faults := redirect.Prove(r.original, atSite); len(faults) > 0 {
		t.Fatal(faults)
	}
	team := atSite.Find(object.NewID(object.Kustomization, "flux-system", "team"))
	if dependsOn := object.Key(team.Object.Field("spec", "dependsOn")); !strings.Contains(dependsOn, "dep.spec.sourceRef.name == self.spec.sourceRef.name") {
		t.Errorf("team does not wait for its dependency to switch: %s", dependsOn)
	}
	if app := atSite.Find(object.NewID(object.Kustomization, "flux-system", "app")); app.Source.Kind != object.OCIRepository {
		t.Errorf("the grandchild reads %s", app.Source)
	}
}

func TestTheProofFindsAWrongRedirect(t *testing.T) {
	r := planRepository(t, nestedFiles)
	for _, tt := range []struct {
		target string
		spoil  func(*release.Redirect)
		want   string
	}{
		{"git", func(r *release.Redirect) { r.Target.Name = "missed" }, "it would reach the site"},
		{"base", func(r *release.Redirect) { r.Action = release.Remove }, "it is lost"},
		{"team", func(r *release.Redirect) { r.Children = nil }, "once redirected"},
		{"team", func(r *release.Redirect) { r.Append = false }, "its spec.patches changes"},
		{"team", func(r *release.Redirect) { r.DropChecks = nil }, "its spec.healthChecks changes"},
	} {
		spoiled := append([]release.Redirect{}, r.planned...)
		for i := range spoiled {
			if spoiled[i].Target.Name == tt.target {
				tt.spoil(&spoiled[i])
			}
		}
		if said := fmt.Sprint(redirect.Prove(r.original, r.renderAtSite(t, spoiled))); !strings.Contains(said, tt.want) {
			t.Errorf("want %q in: %s", tt.want, said)
		}
	}
}

func TestAConsumerThatFluxSkipsIsRefused(t *testing.T) {
	const (
		createOnly = "annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}"
		ignored    = "labels: {kustomize.toolkit.fluxcd.io/ssa: ignore}"
		disabled   = "annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}"
	)
	for _, tt := range []struct {
		name, inTree, inCluster string
		packRefuses             bool
		applySays               string
	}{
		{"no mark", "", "", false, ""},
		{"a harmless mark", "annotations: {kustomize.toolkit.fluxcd.io/ssa: Merge}", "", false, ""},
		{"IfNotPresent", createOnly, createOnly, true, "annotations: {kustomize.toolkit.fluxcd.io/ssa: null}"},
		{"Ignore, as a label", ignored, "", true, "labels: {kustomize.toolkit.fluxcd.io/ssa: null}"},
		{"reconcile: disabled", disabled, "", true, "in the release"},
		{"disabled in the cluster", "", disabled, false, "kubectl annotate kustomization -n flux-system team kustomize.toolkit.fluxcd.io/reconcile-"},
		{"the release has dropped IfNotPresent", "", createOnly, false, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := planRepository(t, map[string]string{"root/all.yaml": kustomization("team", tt.inTree, ""), "team/all.yaml": configMap("team")})
			if err := redirect.CheckUpdatable(r.original.Roots[0].Children[0]); (err != nil) != tt.packRefuses {
				t.Errorf("pack says %v", err)
			}
			next := r.renderAtSite(t, r.planned)
			check := func(installed *object.Object) error {
				return redirect.CheckUpgrade(next, func(object.ID) *object.Object { return installed })
			}
			err := check(parse(t, kustomization("team", tt.inCluster, "")))
			if (err == nil) != (tt.applySays == "") || err != nil && !strings.Contains(err.Error(), tt.applySays) {
				t.Errorf("an upgrade gives %v, want %q", err, tt.applySays)
			}
			must(t, check(nil))                              // a first install
			must(t, check(next.Roots[0].Children[0].Object)) // the same release again
		})
	}
}

func TestAParentThatIgnoresARedirectIsRefused(t *testing.T) {
	for rule, refused := range map[string]bool{
		"{paths: [/spec/sourceRef/name]}":                   true,
		"{paths: [/spec], target: {kind: Kustomization}}":   true,
		"{paths: [/spec], target: {kind: Deployment}}":      false,
		"{paths: [/spec/replicas, /spec/suspend, /status]}": false,
	} {
		r := planRepository(t, map[string]string{
			"root/all.yaml": kustomization("team", "", "ignore: ["+rule+"]"), "team/all.yaml": kustomization("app", "", ""), "app/all.yaml": configMap("app"),
		})
		app := r.original.Find(object.NewID(object.Kustomization, "flux-system", "app"))
		if err := redirect.CheckUpdatable(app); (err != nil) != refused {
			t.Errorf("%s: pack says %v", rule, err)
		}
	}
}
