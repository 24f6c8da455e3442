package emit_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/flux"
	"github.com/bundle/bundle/pkg/release"
)

// The digests are made of one digit, so that the names of sources are easy to read.
func digestOf(digit string) digest.Digest {
	return digest.Digest("sha256:" + strings.Repeat(digit, 64))
}

// setOf makes the objects for a record with one cluster and one chart.
func setOf(record release.Record, site emit.Site, kustomizations ...release.Kustomization) *emit.Set {
	record.Name, record.Version = "shop", "1.0.0"
	record.Charts = []release.Chart{{Name: "web", Version: "1.0.0", Manifest: release.Manifest{Digest: digestOf("2")}}}
	site.Registry = sitePrefix
	r := emit.Release{Record: record, Digest: digestOf("0"), Tree: digestOf("1")}
	return emit.NewSet(r, release.Cluster{Kustomizations: kustomizations}, site, nil)
}

func withRedirect(r release.Redirect) map[string][]release.Redirect {
	return map[string][]release.Redirect{"set": {r}}
}

func TestTheObjectsOfASet(t *testing.T) {
	apps := release.Kustomization{Name: "apps", Redirects: "set"}
	const keys = "shop-keys-44136fa3"
	for _, tt := range []struct {
		name   string
		record release.Record
		site   emit.Site
		roots  []release.Kustomization
		want   []string
	}{
		{
			name: "sources stand in the site's namespace", site: emit.Site{Namespace: "ops", CA: []byte("PEM")}, roots: []release.Kustomization{apps},
			record: release.Record{Redirects: withRedirect(release.Redirect{Action: release.UseChart, Artifact: digestOf("2")})},
			want: []string{
				"Namespace/ops", "Secret/ops/" + keys, "Secret/ops/shop-ca-" + digest.FromString("PEM").Encoded()[:8],
				"OCIRepository/ops/shop-11111111", "OCIRepository/ops/shop-22222222", "Kustomization/ops/apps",
			},
		},
		{
			name: "under multiTenant they stand beside their readers", roots: []release.Kustomization{apps},
			record: release.Record{MultiTenant: true, Redirects: withRedirect(release.Redirect{Action: release.UseHelmChart, Artifact: digestOf("2"), Namespace: "team"})},
			want: []string{
				"Namespace/team", "Secret/flux-system/" + keys, "Secret/team/" + keys,
				"OCIRepository/flux-system/shop-11111111", "HelmRepository/team/shop-charts", "HelmChart/team/shop-22222222", "Kustomization/flux-system/apps",
			},
		},
		{
			name: "a tenant gets an account, and a step of destroy is no object", roots: []release.Kustomization{{Name: "drain", DestroyOnly: true}},
			record: release.Record{Tenants: []release.Tenant{{Name: "dev", Namespaces: []string{"team"}}}},
			want: []string{
				"Namespace/team", "ServiceAccount/team/dev", "RoleBinding/team/dev-reconciler", "Secret/flux-system/" + keys, "OCIRepository/flux-system/shop-11111111",
			},
		},
	} {
		var got []string
		for _, o := range setOf(tt.record, tt.site, tt.roots...).Objects() {
			got = append(got, object.IDOf(o).String())
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s:\n got %q\nwant %q", tt.name, got, tt.want)
		}
	}
}

func TestTheFluxOperatorDoesNotDeleteARoot(t *testing.T) {
	dropsSync := release.Redirect{Action: release.UseDistribution, DropSync: true}
	for _, tt := range []struct {
		name, root string
		redirect   release.Redirect
		want       string
	}{
		{"the release drops a sync", "fleet", dropsSync, "disabled"},
		{"a chart in a child makes the FluxInstance", "fleet", release.Redirect{Action: release.UseSource, Children: []release.Redirect{
			{Action: release.UseChart, Artifact: digestOf("2"), Children: []release.Redirect{dropsSync}},
		}}, "disabled"},
		{"the packed commit has removed the sync", "fleet", release.Redirect{Action: release.UseDistribution, Artifact: digestOf("3")}, "disabled"},
		{"a FluxInstance outside the release may sync this name", "flux-system", release.Redirect{Action: release.Remove}, "disabled"},
		{"no operator is in sight", "fleet", release.Redirect{Action: release.UseSource}, ""},
	} {
		set := setOf(release.Record{Redirects: withRedirect(tt.redirect)}, emit.Site{},
			release.Kustomization{Name: tt.root}, release.Kustomization{Name: "operator", Redirects: "set"})
		if got := set.Kustomizations[0].Annotations["fluxcd.controlplane.io/prune"]; got != tt.want {
			t.Errorf("%s: the operator's prune annotation is %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestATenantsNamespaceIsLeftToATreeThatDefinesIt(t *testing.T) {
	t.Parallel()
	r := packShop(t, "kustomize: [{name: apps, path: ./apps}]\ntenants: [{name: dev, namespaces: [defined, other]}]\n", map[string]string{
		"apps/all.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: defined, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
	})
	d, err := emit.NewDesired(t.Context(), r, emit.Site{Registry: sitePrefix}, nil)
	must(t, err)
	var got []string
	for _, o := range d.Objects() {
		if o.GetKind() == "Namespace" {
			got = append(got, o.GetName()+" "+o.GetAnnotations()[object.SSAKey])
		}
	}
	if want := []string{"defined IfNotPresent", "other "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, site := range map[string]emit.Site{
		"--namespace":       {Registry: sitePrefix, Namespace: "Ops"},
		"--secret-ref":      {Registry: sitePrefix, SecretRef: "a b"},
		"--service-account": {Registry: sitePrefix, ServiceAccount: "a/b"},
		"private key":       {Registry: sitePrefix, CA: []byte("-----BEGIN EC PRIVATE KEY-----")},
		"no registry":       {},
	} {
		if err := site.Check(); !errors.Is(err, blueprint.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASyncUnderAnotherNameIsSuspendedFirst(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name, flux, syncName, root string
		want                       []string
	}{
		{"the root takes the default name", "2.9.5", "", "flux-system", []string{"flux-system"}},
		{"the root takes a chosen name", "2.9.5", "name: fleet,", "fleet", []string{"fleet"}},
		{"the root has another name", "2.x", "name: fleet,", "apps", []string{"fleet, suspended", "apps, once fleet is safe"}},
		{"Flux has no readyExpr", "2.6.x", "name: fleet,", "apps", []string{"fleet, suspended", "apps"}},
	} {
		instance := "apiVersion: fluxcd.controlplane.io/v1\nkind: FluxInstance\nmetadata: {name: flux, namespace: flux-system}\nspec:\n" +
			"  distribution: {version: " + tt.flux + ", registry: ghcr.io/fluxcd}\n" +
			"  sync: {" + tt.syncName + " kind: GitRepository, url: 'https://example.com/fleet', ref: refs/heads/main, path: cluster}"
		tree, err := source.Selection{Files: map[string][]byte{"cluster/flux.yaml": []byte(instance)}}.Layer()
		must(t, err)
		target := release.Target{Group: object.OperatorGroup, Kind: object.FluxInstance, Namespace: "flux-system", Name: "flux"}
		root := release.Kustomization{Name: tt.root, Spec: kustomizev1.KustomizationSpec{Path: "./cluster"}, Redirects: "set"}
		r := seal(t, release.Draft{Tree: tree, Record: release.Record{
			Name: "shop", Version: "1.0.0", Clusters: []release.Cluster{{Kustomizations: []release.Kustomization{root}}},
			Redirects: withRedirect(release.Redirect{Action: release.UseDistribution, DropSync: true, Target: target}),
		}})
		objects, err := flux.Emit(t.Context(), r, flux.Site{Registry: sitePrefix})
		must(t, err)
		var got []string
		for _, o := range objects {
			dependencies, _ := object.New(o).Field("spec", "dependsOn").([]any)
			switch {
			case o.GetKind() != object.Kustomization:
			case o.GetAnnotations()["fluxcd.controlplane.io/prune"] != "disabled":
				t.Errorf("%s: the operator may delete %s", tt.name, o.GetName())
			case len(dependencies) == 1 && dependencies[0].(map[string]any)["readyExpr"] != nil:
				got = append(got, o.GetName()+", once "+dependencies[0].(map[string]any)["name"].(string)+" is safe")
			case object.New(o).Field("spec", "suspend") == true:
				got = append(got, o.GetName()+", suspended")
			default:
				got = append(got, o.GetName())
			}
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s: emit prints the Kustomizations %q, want %q", tt.name, got, tt.want)
		}
	}
}
