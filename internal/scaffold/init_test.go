package scaffold

import (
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

// initAndLoad returns what Init wrote, a line for each Kustomization.
func initAndLoad(t *testing.T, dir string) (*blueprint.Blueprint, string) {
	t.Helper()
	result := must(Init(dir, Options{}))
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
		return fmt.Sprintf("kind: GitRepository\n---\nkind: Kustomization\nmetadata: {name: root, namespace: %s}\n"+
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
		"a copied gotk-sync.yaml": {
			files: map[string]string{"clusters/a/flux-system/gotk-sync.yaml": sync("ops", "./clusters/a"), "clusters/b/flux-system/gotk-sync.yaml": sync("ops", "./clusters/a")},
			want:  "a: ops/root ./clusters/a\nb: ops/root ./clusters/b", self: "GitRepository/ops/fleet",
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
			if test.self == "" {
				test.self = defaultSelf.String()
			}
			wantEqual(t, "clusters", got, test.want)
			wantEqual(t, "self", fmt.Sprint(b.Self), "["+test.self+"]")
			wantEqual(t, "multiTenant", b.MultiTenant, test.multiTenant)
		})
	}
}

func TestInitNamesTheFolderWherePathsBegin(t *testing.T) {
	dir := lab.WriteFiles(t, map[string]string{"kube/clusters/a/values.yaml": "instance: {sync: {kind: OCIRepository, path: ./clusters/a}}"})
	inner := filepath.Join(dir, "kube")
	if _, err := Init(dir, Options{}); err == nil || !strings.Contains(err.Error(), "`bundle init "+inner+" ") {
		t.Fatalf("got %v, want it to name %s", err, inner)
	}
	_, got := initAndLoad(t, inner)
	wantEqual(t, "clusters", got, "a: flux-system/flux-system ./clusters/a")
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
		"overlays": {map[string]string{
			"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap,
			"dev/kustomization.yaml": "resources: [../base]", "prod/kustomization.yaml": "resources: [../base/]",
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
	_, err := Init(t.TempDir(), Options{Name: "Shop"})
	wantInvalid(t, err, `"Shop" can't name a blueprint`)
}

func TestInitRefusesAFilePastALimit(t *testing.T) {
	files := map[string]string{"apps/loop.yaml": "a: &a\n  b: *a\n"}
	dir := lab.WriteFiles(t, files)
	_, err := Init(dir, Options{})
	wantInvalid(t, err, "apps/loop.yaml: line 2: an alias lies inside its own anchor")
	wantEqual(t, "files", lab.ReadFiles(t, dir), files)
}

func TestInitNeverOverwrites(t *testing.T) {
	files := map[string]string{blueprint.FileName: "mine"}
	dir := lab.WriteFiles(t, files)
	_, err := Init(dir, Options{})
	wantInvalid(t, err, "exists already")
	wantEqual(t, "files", lab.ReadFiles(t, dir), files)
}
