package blueprint

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
)

// header takes one line, so that a body starts on line 2.
const header = "metadata: {name: shop, version: 1.0.0}\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readText(text string) (*Blueprint, error) { return read(FileName, []byte(text), LoadOptions{}) }

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func specOf(text string) (spec kustomizev1.KustomizationSpec) {
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		panic(err)
	}
	return spec
}

func wantSpec(t *testing.T, got kustomizev1.KustomizationSpec, want string) {
	t.Helper()
	wantEqual(t, "spec", string(must(yaml.Marshal(got))), string(must(yaml.Marshal(specOf(want)))))
}

// wantInvalid wants one line of the error for each of lines, which holds it.
func wantInvalid(t *testing.T, err error, lines ...string) {
	t.Helper()
	if !errors.Is(err, ErrInvalid) {
		t.Fatalf("got %v, want ErrInvalid with %q", err, lines)
	}
	got := strings.Split(err.Error(), "\n")
	if len(got) != len(lines) {
		t.Fatalf("got:\n%v\nwant:\n%s", err, strings.Join(lines, "\n"))
	}
	for i, line := range lines {
		if !strings.Contains(got[i], line) {
			t.Errorf("\n got %s\nwant %s", got[i], line)
		}
	}
}

func TestLoadReadsEveryField(t *testing.T) {
	b := must(Load("testdata/shop/", LoadOptions{}))
	wantEqual(t, "by file", must(Load("testdata/shop/blueprint.yaml", LoadOptions{})), b)
	north, south := must(b.Cluster("plant-7")), must(b.Cluster("plant-8"))
	b.Clusters = nil
	wantEqual(t, "blueprint", *b, Blueprint{
		Dir: must(filepath.Abs("testdata/shop")), File: filepath.Join("testdata", "shop", FileName),
		Name: "shop", Version: "1.4.0", MultiTenant: true,
		Images: Images{
			Include: []oci.Reference{{Registry: "ghcr.io", Repository: "shop/tools", Tag: "2.1"}},
			Ignore:  []string{"auto", "ghcr.io/shop/debug:*"},
		},
		Charts: []Chart{
			{URL: "oci://ghcr.io/shop/charts/extra", Version: "2.x"},
			{URL: "https://charts.example.test", Name: "cache", Version: "1.10"},
		},
		Platforms: []ocispec.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm", Variant: "v7"}},
		Self:      []object.ID{object.NewID("GitRepository", "flux-system", "flux-system")},
		External:  []object.ID{object.NewID("Bucket", "flux-system", "site-data")},
		Tenants:   []Tenant{{"dev-team", []string{"dev", "dev-tools"}}},
	})

	infra, apps, tenant := north.Kustomizations[0], north.Kustomizations[1], north.Kustomizations[2]
	wantSpec(t, infra.Spec, `{path: ./infrastructure, prune: true, wait: true, interval: 1h, retryInterval: 2m, timeout: 5m}`)
	wantEqual(t, "keep", []bool{infra.Keep, apps.Keep}, []bool{true, false})
	wantEqual(t, "lines", []int{infra.Line, apps.Line}, []int{9, 29})
	wantEqual(t, "path", apps.Spec.Path, "./apps/plant-7")
	wantEqual(t, "variables", apps.Spec.PostBuild.Substitute, map[string]string{"tier": "standard", "replicas": "3", "region": "north"})
	wantEqual(t, "tenant", []string{tenant.Tenant, tenant.Namespace, tenant.Spec.ServiceAccountName}, []string{"dev-team", "dev", "dev-team"})

	wantEqual(t, "other path", south.Kustomizations[1].Spec.Path, "./apps")
	wantEqual(t, "other variables", south.Kustomizations[1].Spec.PostBuild.Substitute, map[string]string{"tier": "standard", "replicas": "3"})
	wantEqual(t, "kubeVersion", []string{north.KubeVersion, south.KubeVersion}, []string{"1.34.0", "1.30"})
	wantEqual(t, "apiVersions", south.APIVersions, []string{"monitoring.coreos.com/v1", "route.openshift.io/v1"})
	wantEqual(t, "standIns", south.StandIns, []string{"stand-ins.yaml", "plant-8/stand-ins.yaml"})
}

func TestLoadWithoutABlueprint(t *testing.T) {
	_, err := Load(t.TempDir(), LoadOptions{})
	wantInvalid(t, err, "bundle init")
	_, err = Load(filepath.Join(t.TempDir(), "absent"), LoadOptions{})
	wantInvalid(t, err, "absent does not exist")
}

func TestVersionOption(t *testing.T) {
	for _, metadata := range []string{"{name: shop}", "{name: shop, version: 1.0.0}", "{name: shop, version: SET-BY-CI}"} {
		data := []byte("metadata: " + metadata + "\nkustomize: [{name: a}]")
		wantEqual(t, metadata, must(read(FileName, data, LoadOptions{Version: "v2.0.0-rc.1+b7"})).Version, "2.0.0-rc.1+b7")
		_, err := read(FileName, data, LoadOptions{Version: "main"})
		wantInvalid(t, err, `--version: "main" is not a semantic version`)
	}
}

func TestClusterChoice(t *testing.T) {
	fleet := must(Load("testdata/shop", LoadOptions{}))
	for _, name := range []string{"", "plant-9"} {
		_, err := fleet.Cluster(name)
		wantInvalid(t, err, "--cluster: plant-7, plant-8")
	}
	one := must(readText(header + "clusters: [{name: only, kustomize: [{name: a, path: a}]}]"))
	wantEqual(t, "the only one", must(one.Cluster("")).Name, "only")

	none := must(readText(header + "kustomize: [{name: a}]"))
	wantEqual(t, "the nameless one", must(none.Cluster("")).Kustomizations[0].Spec.Path, "./")
	_, err := none.Cluster("plant-7")
	wantInvalid(t, err, "lists no clusters")
}

func TestClusterMerge(t *testing.T) {
	cluster := must(readText(header + `
kustomize:
  - name: a
    path: a
    force: true
    destroy: false
    components: [one]
    dependsOn: [b]
    patches: [{patch: first}]
    commonMetadata: {labels: {x: "1", z: "1"}}
    postBuild:
      substitute: {p: shared, q: shared, r: shared}
      substituteFrom: [{kind: Secret, name: site}]
  - {name: b, path: b, substitute: {}}
  - {name: c, path: c}
clusters:
  - name: edge
    substitute: {q: cluster, r: cluster}
    kustomize:
      - name: a
        force: false
        wait: false
        components: [two]
        dependsOn: []
        patches: [{patch: second}]
        commonMetadata: {labels: {z: "2"}}
        substitute: {r: entry}
      - {name: d, path: d, postBuild: {}}
`)).Clusters[0]
	a, b, c, d := cluster.Kustomizations[0], cluster.Kustomizations[1], cluster.Kustomizations[2], cluster.Kustomizations[3]
	wantSpec(t, a.Spec, `{path: ./a, prune: true, interval: 1h, retryInterval: 2m, timeout: 5m, components: [two],
		patches: [{patch: first}, {patch: second}], commonMetadata: {labels: {x: "1", z: "2"}},
		postBuild: {substitute: {p: shared, q: cluster, r: entry}, substituteFrom: [{kind: Secret, name: site}]}}`)
	wantEqual(t, "keep", a.Keep, true)
	wantEqual(t, "substitute: {}", b.Spec.PostBuild.Substitute, map[string]string{"q": "cluster", "r": "cluster"})
	wantEqual(t, "no postBuild", c.Spec.PostBuild, nil)
	wantEqual(t, "added", d.Spec.PostBuild.Substitute, b.Spec.PostBuild.Substitute)
}

func TestOverLaysOnlyWhatWasWritten(t *testing.T) {
	root := must(readText(header + `
kustomize: [{name: root, path: clusters/edge, wait: false, substitute: {b: ours}, patches: [{patch: ours}]}]
clusters: [{name: edge, substitute: {c: ours}}]
`)).Clusters[0].Kustomizations[0]
	const theirs = `{path: ./old, interval: 10m, prune: false, wait: true, decryption: {provider: sops},
		sourceRef: {kind: GitRepository, name: repo}, patches: [{patch: theirs}], postBuild: {substitute: {a: theirs, b: theirs}}}`
	base := specOf(theirs)
	wantSpec(t, must(root.Over(base)), `{path: ./clusters/edge, interval: 10m, decryption: {provider: sops},
		sourceRef: {kind: GitRepository, name: repo}, patches: [{patch: theirs}, {patch: ours}],
		postBuild: {substitute: {a: theirs, b: ours, c: ours}}}`)
	wantSpec(t, base, theirs)
}

func TestDependsOn(t *testing.T) {
	all := must(readText(header + `
kustomize:
  - {name: infra}
  - name: apps
    dependsOn: [infra, a-child, team, {name: apps, namespace: elsewhere, readyExpr: "true"}]
tenants: [{name: team, namespaces: [dev], kustomize: [{name: team}]}]
`)).Clusters[0].Kustomizations
	wantEqual(t, "dependsOn", all[1].Spec.DependsOn, []kustomizev1.DependencyReference{
		{Name: "infra"}, {Name: "a-child"}, {Name: "team", Namespace: "dev"}, {Name: "apps", Namespace: "elsewhere", ReadyExpr: "true"},
	})
}

func TestSelf(t *testing.T) {
	for text, want := range map[string][]object.ID{
		"self: [OCIRepository/ops/fleet]": {object.NewID("OCIRepository", "ops", "fleet")},
		"self: []":                        nil,
		"external: [GitRepository/flux-system/flux-system]": nil,
	} {
		wantEqual(t, text, must(readText(header+"kustomize: [{name: a}]\n"+text)).Self, want)
	}
}

func TestIgnores(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for _, test := range []struct {
		pattern, image string
		want           bool
	}{
		{"auto", "auto", true},
		{"auto", "ghcr.io/shop/auto", false},
		{"auto", "automation", false},
		{"redis", "docker.io/library/redis:8", true},
		{"docker.io/library/redis", "redis:8" + digest, true},
		{"redis:8", "redis:8" + digest, true},
		{"redis:8", "redis:8.1", false},
		{"redis:latest", "redis", true},
		{"redis" + digest, "redis:8" + digest, true},
		{"ghcr.io/*", "ghcr.io/shop/deep/app:1", true},
		{"ghcr.io/*", "ghcr-io/app", false},
		{"*/debug:*-dev", "ghcr.io/shop/debug:1-dev", true},
		{"*/debug:*-dev", "ghcr.io/shop/debug:1", false},
		{"app*app", "app", false},
		{"localhost:5000/app", "localhost:5000/app:1", true},
		{"localhost", "localhost:5000/app", false},
		{"${REGISTRY}/app", "${REGISTRY}/app:1", true},
	} {
		wantEqual(t, test.pattern+" on "+test.image, Images{Ignore: []string{test.pattern}}.Ignores(test.image), test.want)
	}
}

func TestManualExampleLoads(t *testing.T) {
	_, example, _ := strings.Cut(string(must(os.ReadFile("../../docs/blueprint.md"))), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	wantEqual(t, "name", must(readText(example)).Name, "shop")
}
