package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
)

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantInvalid(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, blueprint.ErrInvalid) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want invalid input and %q", err, text)
	}
}

// wantSelf takes the sources as a blueprint spells them, or "" for the default.
func wantSelf(t *testing.T, b *blueprint.Blueprint, want string) {
	t.Helper()
	var got []string
	for _, id := range b.Self {
		got = append(got, selfSource{id: id, base: cmp.Or(b.SelfFolders[id], ".")}.String())
	}
	wantEqual(t, "self", strings.Join(got, " "), cmp.Or(want, defaultSelf.String()))
}

// initAndLoad returns what Init wrote, a line for each Kustomization.
func initAndLoad(t *testing.T, dir string) (*blueprint.Blueprint, string) {
	t.Helper()
	return load(t, must(Init(t.Context(), dir, Options{})))
}

func load(t *testing.T, result Result) (*blueprint.Blueprint, string) {
	t.Helper()
	b := must(blueprint.Load(result.File, blueprint.LoadOptions{}))
	wantEqual(t, "result", []any{result.Name, result.MultiTenant}, []any{b.Name, b.MultiTenant})
	var lines []string
	for _, cluster := range b.Clusters {
		for _, k := range cluster.Kustomizations {
			lines = append(lines, fmt.Sprintf("%s: %s/%s %s", cluster.Name, k.Namespace, k.Name, k.Spec.Path))
			wantEqual(t, "waits only in a starter", k.Spec.Wait, len(result.Clusters) == 0)
		}
	}
	return b, strings.Join(lines, "\n")
}

func TestInitOnTheCorpus(t *testing.T) {
	for name, multiTenant := range map[string]bool{"flux2-kustomize-helm-example": false, "flux2-multi-tenancy": true} {
		dir := filepath.Join(t.TempDir(), name)
		if err := os.CopyFS(dir, os.DirFS(lab.Corpus(t, name))); err != nil {
			t.Fatal(err)
		}
		b, got := initAndLoad(t, dir)
		wantEqual(t, name, got, "production: /flux-system ./clusters/production\nstaging: /flux-system ./clusters/staging")
		wantEqual(t, name, []any{b.Name, b.MultiTenant, b.Self}, []any{name, multiTenant, []object.ID{defaultSelf}})
	}
}

func TestInitFindsClusters(t *testing.T) {
	sync := func(namespace, path string) string {
		return fmt.Sprintf("apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: root, namespace: %s}\n"+
			"spec: {path: %s, sourceRef: {kind: GitRepository, name: fleet}}", namespace, path)
	}
	for name, test := range map[string]struct {
		files       map[string]string
		want, self  string
		multiTenant bool
	}{
		"bare folders": {
			files: map[string]string{"clusters/007/a.yaml": "", "clusters/My Plant/a.yaml": "", "clusters/no/a.yaml": "", "clusters/.old/a.yaml": "", "clusters/README.md": ""},
			want:  "007: /flux-system ./clusters/007\nmy-plant: /flux-system ./clusters/My Plant\nno: /flux-system ./clusters/no",
		},
		"nested": {
			files: map[string]string{
				"clusters/prod/eu/flux-system/gotk-sync.yaml":     "",
				"clusters/prod/us/flux-system/kustomization.yaml": "# - --no-cross-namespace-refs=true\nargs: ['--no-cross-namespace-refs=false']",
				"clusters/prod-eu/a.yaml":                         "",
			},
			want: "prod-eu: /flux-system ./clusters/prod-eu\nprod-eu-2: /flux-system ./clusters/prod/eu\nprod-us: /flux-system ./clusters/prod/us",
		},
		"bootstrapped into another namespace": {
			files: map[string]string{"clusters/a/ops/gotk-sync.yaml": sync("ops", "./clusters/a"), "clusters/a/ops/patch.yaml": "args:\r\n- --no-cross-namespace-refs\r\n"},
			want:  "a: ops/root ./clusters/a", self: "GitRepository/ops/fleet", multiTenant: true,
		},
		"a copied gotk-sync.yaml with a patch": {
			files: map[string]string{"clusters/a/flux-system/gotk-sync.yaml": sync("ops", "./clusters/a"), "clusters/b/flux-system/gotk-sync.yaml": sync("ops", "./clusters/a"),
				"clusters/b/flux-system/kustomization.yaml": overlay("gotk-sync.yaml", "Kustomization", "/spec/path", "./clusters/b")},
			want: "a: ops/root ./clusters/a\nb: ops/root ./clusters/b", self: "GitRepository/ops/fleet",
		},
		"elsewhere": {
			files: map[string]string{"k8s/home/flux-system/gotk-sync.yaml": sync("ops", "k8s/home/")},
			want:  "k8s-home: ops/root ./k8s/home", self: "GitRepository/ops/fleet",
		},
		"FluxInstance": {
			files: map[string]string{"kube/root/a.yaml": "", "boot/flux.yaml": `{kind: FluxInstance, metadata: {name: flux, namespace: flux-system},
				spec: {cluster: {multitenant: true}, sync: {kind: OCIRepository, path: kube/root}}}`},
			want: "kube-root: flux-system/flux-system ./kube/root", self: "OCIRepository/flux-system/flux-system", multiTenant: true,
		},
		"FluxInstance from a file of values": {
			files: map[string]string{"clusters/a/flux/values.yaml": "instance: {sync: {kind: OCIRepository, path: ./clusters/a}}"},
			want:  "a: flux-system/flux-system ./clusters/a", self: "OCIRepository/flux-system/flux-system",
		},
		"FluxInstance from its chart": {
			files: map[string]string{"kube/flux.yaml": "{kind: HelmRelease, spec: {values: {instance: {sync: {path: kube}}}}}"},
			want:  "kube: flux-system/flux-system ./kube",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, got := initAndLoad(t, lab.WriteFiles(t, test.files))
			wantEqual(t, "clusters", got, test.want)
			wantSelf(t, b, test.self)
			wantEqual(t, "multiTenant", b.MultiTenant, test.multiTenant)
		})
	}
}

func TestInitStarter(t *testing.T) {
	for name, test := range map[string]struct {
		files       map[string]string
		want, added string
	}{
		"empty":             {nil, ": /manifests ./manifests", "manifests/hello.yaml"},
		"no manifests":      {map[string]string{"manifests/notes.yaml": "a: b"}, ": /manifests-2 ./manifests-2", "manifests-2/hello.yaml"},
		"a folder":          {map[string]string{"k8s/a/a.yaml": configMap, "k8s/b.yml": configMap, "compose.yaml": "services: {}"}, ": /k8s ./k8s", ""},
		"loose files":       {map[string]string{"a.yaml": configMap, "compose.yaml": "services: {}"}, ": /app ./", "kustomization.yaml"},
		"kustomize at root": {map[string]string{"kustomization.yaml": "resources: [k8s/a.yaml]", "k8s/a.yaml": configMap}, ": /app ./", ""},
		"an overlay, a chart, fixtures and an app that is switched off": {map[string]string{
			"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap, "dev/kustomization.yaml": "resources: [../base]",
			"dev/old/kustomization.yaml": "resources: [a.yaml]", "dev/old/a.yaml": configMap, "test/a.yaml": configMap, ".cache/a.yaml": configMap,
			"chart/Chart.yaml": "name: c", "chart/templates/a.yaml": configMap,
		}, ": /dev ./dev", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := lab.WriteFiles(t, test.files)
			_, got := initAndLoad(t, dir)
			wantEqual(t, "kustomize", got, test.want)
			after := lab.ReadFiles(t, dir)
			for file, text := range test.files {
				wantEqual(t, file, after[file], text)
				delete(after, file)
			}
			delete(after, blueprint.FileName)
			added := ""
			for file := range after {
				added += file
			}
			wantEqual(t, "added", added, test.added)
			wantEqual(t, "lists what is no manifest", strings.Contains(after["kustomization.yaml"], "compose"), false)
		})
	}
}

func TestInitNames(t *testing.T) {
	for folder, want := range map[string]string{
		"My_Shop v2": "my-shop-v2", "bundles": "my-bundles", "工場": "app", "2024": "2024", strings.Repeat("a", 53) + "-b": strings.Repeat("a", 53),
	} {
		b, _ := initAndLoad(t, filepath.Join(t.TempDir(), folder))
		wantEqual(t, folder, b.Name, want)
	}
	_, err := Init(t.Context(), t.TempDir(), Options{Name: "Shop"})
	wantInvalid(t, err, `"Shop" can't name a blueprint`)
}

func TestInitRefusesAFilePastALimit(t *testing.T) {
	files := map[string]string{"apps/loop.yaml": "a: &a\n  b: *a\n"}
	dir := lab.WriteFiles(t, files)
	_, err := Init(t.Context(), dir, Options{})
	wantInvalid(t, err, "apps/loop.yaml: line 2: an alias lies inside its own anchor")
	wantEqual(t, "files", lab.ReadFiles(t, dir), files)
}

func TestInitNeverOverwrites(t *testing.T) {
	files := map[string]string{blueprint.FileName: "mine"}
	dir := lab.WriteFiles(t, files)
	_, err := Init(t.Context(), dir, Options{})
	wantInvalid(t, err, "exists already")
	wantEqual(t, "files", lab.ReadFiles(t, dir), files)
}
