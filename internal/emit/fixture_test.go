package emit_test

import (
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/pack"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

var sitePrefix = oci.Prefix{Registry: "registry.internal", Path: "site"}

var newSigner = sync.OnceValues(func() (*sign.Signer, error) {
	pair, err := sign.GenerateKeyPair(nil)
	if err != nil {
		return nil, err
	}
	return sign.LoadSigner(pair.Private, nil)
})

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// packShop packs files as the blueprint "shop", whose blueprint.yaml ends in body.
func packShop(t *testing.T, body string, files map[string]string) *release.Release {
	t.Helper()
	files = maps.Clone(files)
	files["blueprint.yaml"] = "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: 1.0.0}\nimages: {ignore: ['*']}\n" + body
	bp, err := blueprint.Load(lab.WriteFiles(t, files), blueprint.LoadOptions{})
	must(t, err)
	client, err := oci.NewClient(oci.ClientOptions{})
	must(t, err)
	packed, err := pack.Build(t.Context(), bp, pack.Options{Client: client, CacheDir: t.TempDir()})
	must(t, err)
	return seal(t, packed.Draft)
}

func seal(t *testing.T, draft release.Draft) *release.Release {
	t.Helper()
	signer, err := newSigner()
	must(t, err)
	sealed, err := release.Seal(t.Context(), draft, signer)
	must(t, err)
	return sealed
}

// desirePatched gives a release one site patch, fix.yaml.
func desirePatched(t *testing.T, r *release.Release, text string) (*emit.Desired, error) {
	t.Helper()
	patch, err := emit.ParsePatch("fix.yaml", []byte(text))
	if err != nil {
		return nil, err
	}
	return emit.NewDesired(t.Context(), r, emit.Site{Registry: sitePrefix, Patches: []emit.Patch{patch}}, nil)
}

// rendered lists every object that the site would have, by address.
func rendered(t *testing.T, d *emit.Desired) map[string]*object.Object {
	t.Helper()
	result, err := d.Render(t.Context())
	must(t, err)
	if faults := result.Faults(); len(faults) > 0 {
		t.Fatal(faults)
	}
	objects := map[string]*object.Object{}
	for _, o := range d.Objects() {
		objects[object.IDOf(o).String()] = object.New(o)
	}
	for n := range result.All() {
		for _, o := range n.Objects {
			objects[o.Address()] = o
		}
	}
	return objects
}

func documents(texts ...string) string { return strings.Join(texts, "\n---\n") }

// shopFiles has a Secret and a ConfigMap at each depth: in the top-level Kustomization
// "apps", in its child "team", and in the chart that the child installs.
var shopFiles = map[string]string{
	"apps/all.yaml": documents(
		`{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop, labels: {rotate: "yes"}}, stringData: {user: shop, password: old}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: mail, namespace: shop}, stringData: {url: "smtp://${MAIL}@mail"}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: sealed, namespace: shop}, immutable: true, stringData: {password: old}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: vars, namespace: flux-system}, stringData: {TOKEN: old}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: db, namespace: shop}, data: {region: "${REGION}"}}`,
		`apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: team, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  path: ./team
  targetNamespace: team
  sourceRef: {kind: GitRepository, name: flux-system}
  postBuild:
    substitute: {ADMIN_PASSWORD: old}
    substituteFrom: [{kind: Secret, name: vars}]`),
	"team/kustomization.yaml": "resources: [all.yaml]\nsecretGenerator: [{name: generated, literals: [password=old, user=shop]}]\n",
	"team/all.yaml": documents(
		`{apiVersion: v1, kind: Secret, metadata: {name: api, labels: {rotate: "yes"}}, data: {password: b2xk}, stringData: {token: "${TOKEN}"}}`,
		`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web}
spec:
  interval: 1h
  values: {adminPassword: "${ADMIN_PASSWORD}"}
  chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}`),
	"chart/Chart.yaml":  "{apiVersion: v2, name: web, version: 1.0.0}",
	"chart/values.yaml": "{dsn: old, greeting: hello, loginPassword: old, users: []}",
	"chart/templates/all.yaml": documents(
		`apiVersion: v1
kind: Secret
metadata: {name: web, namespace: team, labels: {rotate: "yes"}}
data:
  password: b2xk
  admin: {{ .Values.adminPassword | b64enc }}
  dsn: {{ .Values.dsn | b64enc }}
  hashed: {{ .Values.loginPassword | sha256sum | b64enc }}
  users: {{ toJson .Values.users | b64enc }}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: hook, namespace: team, annotations: {helm.sh/hook: pre-install}}, data: {password: b2xk}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: web, namespace: team}, data: {greeting: "{{ .Values.greeting }}"}}`),
}

const shopBlueprint = "kustomize: [{name: apps, path: ./apps, substitute: {REGION: north, MAIL: old}}]\n"
