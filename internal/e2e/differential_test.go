package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// tangle is testdata/tangle with its upstreams, which real Flux can reach too.
type tangle struct {
	dir    string
	git    *lab.GitServer
	helm   *lab.HelmRepository
	images *lab.Registry
}

func newTangle(t *testing.T) tangle {
	t.Helper()
	g := tangle{git: lab.NewGitServer(t), helm: lab.NewHelmRepository(t), images: lab.NewRegistry(t, lab.RegistryOptions{})}
	addresses := strings.NewReplacer("GIT_URL", g.git.URL, "HELM_URL", g.helm.URL, "REGISTRY_HOST", g.images.Host)
	read := func(folder string) map[string]string {
		files := lab.ReadFiles(t, filepath.Join("testdata", "tangle", folder))
		for name, content := range files {
			files[name] = addresses.Replace(content)
		}
		return files
	}
	app := lab.NewChart(t, lab.ChartFiles(t, "app", "1.0.0"))
	g.helm.Add(t, app, lab.NewChart(t, read("umbrella")), lab.NewChart(t, read("plain")))
	g.images.PushChart(t, "charts", app)
	g.images.PushImage(t, "registry.example.test/shop/app:1.0.0", lab.ImageOptions{})
	g.images.PushImage(t, "registry.example.test/shop/migrate:1.0.0", lab.ImageOptions{})
	g.git.Commit(t, "team", "main", read("team"))
	g.git.Commit(t, "fleet", "main", read("fleet"))
	g.dir = lab.WriteFiles(t, read("fleet"))
	return g
}

// via sends the images to the lab, and leaves the loopback registry itself alone.
func (g tangle) via() []string {
	return []string{"--via", "registry.example.test=" + g.images.Host + "/registry.example.test"}
}

var tangleReady = []string{
	"Kustomization/flux-system/flux-system", "Kustomization/flux-system/apps", "Kustomization/flux-system/team", "Kustomization/shop/x-north",
	"HelmRelease/shop/x-web", "HelmRelease/shop/x-plain", "HelmRelease/shop/x-umbrella", "HelmRelease/shop/inner", "HelmRelease/shop/direct", "HelmRelease/shop/north",
}

func TestAReleaseRunsWhatGitWouldRun(t *testing.T) {
	parallel(t)
	g := newTangle(t)
	var fromGit map[string]map[string]any
	t.Run("from its sources", func(t *testing.T) {
		c := cluster.Start(t, cluster.Options{Kubelet: true})
		c.Kubectl(t, "", "apply", "-f", filepath.Join(g.dir, "cluster/sync.yaml"))
		c.WaitReady(t, tangleReady...)
		fromGit = snapshot(t, c)
	})

	u := newUser(t)
	archive, _ := u.pack(t, g.dir, g.via()...)
	g.git.Stop()
	g.helm.Stop()
	g.images.Stop()
	c := cluster.Start(t, cluster.Options{Kubelet: true})
	u.install(t, c, u.deliver(t, archive, lab.NewRegistry(t, lab.RegistryOptions{})))
	c.WaitReady(t, tangleReady...)
	assertSameObjects(t, snapshot(t, c), fromGit)

	// The objects that make this test worth having.
	mentions(t, fmt.Sprint(fromGit), "echo ${HOME} in shop", "plain-1.0.0", "from the umbrella", "post-rendered", "from a generator")
	chart := c.Get(t, "OCIRepository/flux-system/"+cluster.Field(c.Get(t, "HelmRelease/shop/x-plain"), "spec", "chartRef", "name"))
	mentions(t, fmt.Sprint(cluster.Conditions(chart)), "SourceVerified True")
	if hosts := c.Dialled(); len(hosts) > 0 {
		t.Errorf("the cluster dialled %v", hosts)
	}
}

// snapshot is what Flux applied, less the server's own fields and the references to sources.
func snapshot(t *testing.T, c *cluster.Cluster) map[string]map[string]any {
	t.Helper()
	objects := map[string]map[string]any{}
	for _, kind := range []string{"ConfigMap", "Secret", "Deployment", "Service", "Job", "Kustomization", "HelmRelease"} {
		for _, o := range c.List(t, kind) {
			isChild := kind == "Kustomization" && o.GetName() != "flux-system"
			if o.GetNamespace() != "shop" && !isChild || strings.HasPrefix(o.GetName(), "sh.helm.release") {
				continue
			}
			o.Object["metadata"] = map[string]any{"namespace": o.GetNamespace(), "name": o.GetName(), "labels": o.GetLabels(), "annotations": o.GetAnnotations()}
			var content map[string]any
			if err := json.Unmarshal(encode(t, o.Object), &content); err != nil {
				t.Fatal(err)
			}
			for _, field := range []string{
				"status", "spec.clusterIP", "spec.clusterIPs", "spec.sourceRef", "spec.chart", "spec.chartRef",
				// These hold the redirects. The objects below show that the user's own still apply.
				"spec.patches", "spec.postRenderers", "spec.dependsOn",
			} {
				unstructured.RemoveNestedField(content, strings.Split(field, ".")...)
			}
			if kind == "Job" {
				containers, _, _ := unstructured.NestedSlice(content, "spec", "template", "spec", "containers")
				content = map[string]any{"containers": containers} // the rest has the Job's UID in it
			}
			objects[kind+"/"+o.GetNamespace()+"/"+o.GetName()] = content
		}
	}
	return objects
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func assertSameObjects(t *testing.T, got, want map[string]map[string]any) {
	t.Helper()
	if len(want) == 0 {
		t.Fatal("there is nothing to compare with")
	}
	assertEqual(t, "objects", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	for address := range want {
		if got[address] != nil && !reflect.DeepEqual(got[address], want[address]) {
			t.Errorf("%s:\n got %s\nwant %s", address, encode(t, got[address]), encode(t, want[address]))
		}
	}
}

func TestRenderEqualsFluxBuildAndHelmTemplate(t *testing.T) {
	parallel(t)
	g := newTangle(t)
	u := newUser(t)
	plain := parseStream(t, u.run(t, "render", g.dir))
	file := func(name string, content any) string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, encode(t, content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}

	for _, address := range []string{"Kustomization/flux-system/flux-system", "Kustomization/flux-system/apps", "Kustomization/shop/x-north"} {
		k := unstructured.Unstructured{Object: plain[address]}
		built := parseStream(t, lab.Run(t, "flux", "build", "kustomization", k.GetName(), "-n", k.GetNamespace(), "--dry-run",
			"--path", filepath.Join(g.dir, cluster.Field(&k, "spec", "path")), "--kustomization-file", file("k.yaml", k.Object)))
		for _, content := range built {
			// flux build adds the owner's labels, as applying does.
			o := unstructured.Unstructured{Object: content}
			labels := o.GetLabels()
			maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, "kustomize.toolkit.fluxcd.io/name") })
			if o.SetLabels(labels); len(labels) == 0 {
				o.SetLabels(nil)
			}
		}
		assertSameObjects(t, parseStream(t, u.run(t, "render", g.dir, k.GetName())), built)
	}

	expanded := parseStream(t, u.run(t, "render", g.dir, "--helm"))
	for name, chart := range map[string]string{"x-plain": "plain", "x-umbrella": "umbrella", "north": "app"} {
		values, _, _ := unstructured.NestedMap(plain["HelmRelease/shop/"+name], "spec", "values")
		templated := parseStream(t, lab.Run(t, "helm", "template", name, chart, "--repo", g.helm.URL, "-n", "shop", "--kube-version", "1.34.0", "--include-crds", "-f", file("v.yaml", values)))
		ours := maps.Clone(expanded)
		maps.DeleteFunc(ours, func(address string, _ map[string]any) bool { return templated[address] == nil })
		assertSameObjects(t, ours, templated)
	}
}

func parseStream(t *testing.T, stream string) map[string]map[string]any {
	t.Helper()
	objects := map[string]map[string]any{}
	for _, document := range regexp.MustCompile(`(?m)^---$`).Split(stream, -1) {
		var o unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(document), &o.Object); err != nil {
			t.Fatal(err)
		}
		if o.Object != nil {
			objects[o.GetKind()+"/"+o.GetNamespace()+"/"+o.GetName()] = o.Object
		}
	}
	return objects
}
