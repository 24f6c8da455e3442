package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// previewSite is a cluster and a registry for previews. Each subtest has a prefix and names of its own.
type previewSite struct {
	*window
	upstream *lab.Registry
	prefix   string
}

func TestPreviews(t *testing.T) {
	parallel(t)
	c := cluster.Start(t, cluster.Options{Kubelet: true, Operator: true})
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	upstream.PushChart(t, "registry.example.test/charts", lab.NewChart(t, map[string]string{
		"Chart.yaml":         "apiVersion: v2\nname: web\nversion: 1.0.0\n",
		"templates/web.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata: {greeting: {{ .Values.greeting | quote }}}\n",
	}))
	for _, tag := range []string{"1", "2", "3"} {
		upstream.PushImage(t, "registry.example.test/shop/worker:"+tag, lab.ImageOptions{})
	}
	for name, test := range map[string]func(*previewSite, *testing.T){
		"side by side":  (*previewSite).twoRunSideBySide,
		"at once":       (*previewSite).oneOfTwoAtOnceIsRefused,
		"a ResourceSet": (*previewSite).aResourceSetFollowsTheTags,
		"GitHub":        (*previewSite).onGitHub,
		"GitLab":        (*previewSite).onGitLab,
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			w := &window{newUser(t), c, lab.NewRegistry(t, lab.RegistryOptions{Username: "robot", Password: "a-token"})}
			w.env = append(w.env, "BUNDLE_VIA=registry.example.test="+upstream.Host+"/registry.example.test")
			test(&previewSite{w, upstream, "oci://" + w.registry.Host + "/previews"}, t)
		})
	}
}

// shopWithPreviews is a repository whose objects all lie in ${namespace}.
func shopWithPreviews() map[string]string {
	return map[string]string{
		"blueprint.yaml": `apiVersion: bundle/v1
kind: Blueprint
metadata: {name: shop, version: 1.0.0}
kustomize:
  - {name: infra, path: ./infra, substitute: {namespace: shop, tag: "1"}}
  - {name: apps, path: ./apps, dependsOn: [infra], substitute: {namespace: shop}}
`,
		"infra/all.yaml": `{apiVersion: v1, kind: Namespace, metadata: {name: "${namespace}"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: "${namespace}"}
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec: {containers: [{name: worker, image: "registry.example.test/shop/worker:${tag}"}]}
`,
		"apps/web.yaml": `apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: web, namespace: "${namespace}"}
spec: {interval: 1h, url: "oci://registry.example.test/charts/web", ref: {tag: 1.0.0}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web, namespace: "${namespace}"}
spec:
  interval: 1h
  chartRef: {kind: OCIRepository, name: web}
  values:
    greeting: hello
`,
	}
}

// objectsOf gives the UID and generation of each object whose namespace or name has a preview's name in it.
func (s *previewSite) objectsOf(t *testing.T, name string) map[string]string {
	found := map[string]string{}
	for _, kind := range []string{"Namespace", "ConfigMap", "Secret", "Deployment", "OCIRepository", "Kustomization", "HelmRelease", "Lease"} {
		for _, o := range s.List(t, kind) {
			if address := kind + "/" + o.GetNamespace() + "/" + o.GetName(); strings.Contains(address, name) {
				found[address] = fmt.Sprint(o.GetUID(), " ", o.GetGeneration())
			}
		}
	}
	return found
}

// tags lists every REPOSITORY:TAG under the prefix, less the lock of the last prune.
func (s *previewSite) tags(t *testing.T) (all []string) {
	get := func(path string) (list struct{ Repositories, Tags []string }) {
		request := sure(http.NewRequestWithContext(t.Context(), http.MethodGet, s.registry.URL+"/v2/"+path, nil))
		request.SetBasicAuth("robot", "a-token")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if err := json.NewDecoder(response.Body).Decode(&list); err != nil {
			t.Fatal(err)
		}
		return list
	}
	for _, repository := range get("_catalog").Repositories {
		for _, tag := range get(repository + "/tags/list").Tags {
			if strings.HasPrefix(repository, "previews/") && !strings.HasPrefix(tag, "_lock.prune.") {
				all = append(all, repository+":"+tag)
			}
		}
	}
	slices.Sort(all)
	return all
}

// isGone waits until the cluster has nothing of a preview.
func (s *previewSite) isGone(t *testing.T, name string) {
	t.Helper()
	s.Eventually(t, func() error {
		if left := s.objectsOf(t, name); len(left) > 0 {
			return fmt.Errorf("the cluster still has %v", slices.Sorted(maps.Keys(left)))
		}
		return nil
	})
}

func (s *previewSite) twoRunSideBySide(t *testing.T) {
	s.env = slices.Concat(s.env, s.registry.Env(t), []string{"KUBECONFIG=" + s.Kubeconfig})
	files := shopWithPreviews()
	files["apps/extra.yaml"] = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: extra, namespace: "${namespace}"}
spec: {interval: 1h, chartRef: {kind: OCIRepository, name: web}, targetNamespace: "${namespace}-extra", install: {createNamespace: true}}
`
	dir, login := lab.WriteFiles(t, files), aFile(t, "pull.json", s.registry.DockerConfig())
	push := func(name string, flags ...string) string {
		return strings.TrimSpace(s.run(t, append([]string{"push", dir, s.prefix, "--key", s.key, "--name", name}, flags...)...))
	}
	s.apply(t, 0, push("left", "--set", "namespace=left"), "--pull-secret", login)
	objects := s.objectsOf(t, "left")
	tags := slices.DeleteFunc(s.tags(t), func(tag string) bool { return strings.Contains(tag, "bundles:_") })

	s.registry.ResetRequests()
	s.apply(t, 0, push("right", "--set", "namespace=right"), "--pull-secret", login, "--namespace", "right-flux")
	for _, write := range s.registry.Writes() {
		if strings.Contains(write.Path, "shop/worker") {
			t.Errorf("the second preview wrote the image again: %v", write)
		}
	}
	s.WaitReady(t, "Kustomization/flux-system/left-apps", "Kustomization/right-flux/right-apps", "HelmRelease/left/web", "HelmRelease/right/web")

	t.Log("One is updated.")
	s.apply(t, 0, push("right", "--version", "1.0.1", "--set", "namespace=right", "--set", "tag=2"))
	mentions(t, s.Kubectl(t, "", "get", "deployment", "worker", "-n", "right", "-o", "yaml"), "shop/worker:2")

	t.Log("A third would take the first one's objects.")
	thief := push("thief", "--set", "namespace=left")
	mentions(t, s.apply(t, 2, thief, "--pull-secret", login), "Deployment/left/worker, which belongs to Kustomization/flux-system/left-infra", "--set VAR=VALUE")
	mentions(t, s.apply(t, 2, thief, "--pull-secret", login, "--adopt"), "takes nothing over")
	s.isGone(t, "thief")

	t.Log("All but the first are removed.")
	s.says(t, 0, "destroy", "right", "--yes")
	s.isGone(t, "right")
	for _, name := range []string{"right", "thief"} {
		s.says(t, 0, "prune", s.prefix+"/"+name, "--keep", "0", "--yes")
	}
	assertEqual(t, "the registry's tags", s.tags(t), tags)
	if now := s.objectsOf(t, "left"); !maps.Equal(now, objects) {
		t.Errorf("the first preview had %v, and has %v", objects, now)
	}
	s.says(t, 0, "status", "left")
	s.run(t, "verify", s.prefix+"/left:1.0.0", "--key", s.pub)
}

func (s *previewSite) oneOfTwoAtOnceIsRefused(t *testing.T) {
	s.env = slices.Concat(s.env, s.registry.Env(t), []string{"KUBECONFIG=" + s.Kubeconfig})
	login := aFile(t, "pull.json", s.registry.DockerConfig())
	dir := lab.WriteFiles(t, map[string]string{
		"blueprint.yaml": "{apiVersion: bundle/v1, kind: Blueprint, metadata: {name: racer, version: 1.0.0},\n" +
			"kustomize: [{name: apps, path: ./apps, dependsOn: [{name: starter, namespace: default}]}]}",
		"apps/prize.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: prize, namespace: default}}",
	})
	refs := map[string]string{}
	for _, name := range []string{"racer-1", "racer-2"} {
		refs[name] = strings.TrimSpace(s.run(t, "push", dir, s.prefix, "--key", s.key, "--name", name))
	}
	// The dependency is missing, so neither's object comes to exist.
	runs := map[string]*background{}
	for name, ref := range refs {
		runs[name] = s.background(t, "apply", ref, "--key", s.pub, "--pull-secret", login, "--timeout", "10m")
	}
	var winner, loser string
	s.Eventually(t, func() error {
		for _, names := range [][2]string{{"racer-1", "racer-2"}, {"racer-2", "racer-1"}} {
			winner, loser = names[0], names[1]
			if strings.Contains(runs[loser].said(), "ConfigMap/default/prize, which belongs to "+winner) {
				return nil
			}
		}
		return fmt.Errorf("neither is refused:\n%s\n%s", runs["racer-1"].said(), runs["racer-2"].said())
	})
	runs[loser].exits(t, 2)
	s.isGone(t, loser)

	if err := runs[winner].cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	runs[winner].exitCode()
	s.says(t, 0, "destroy", winner, "--yes")
	s.isGone(t, "racer")
}

// aResourceSetFollowsTheTags runs the commands in the example's opening comment, and applies the rest.
func (s *previewSite) aResourceSetFollowsTheTags(t *testing.T) {
	example := strings.ReplaceAll(projectFile(t, "examples/pipeline/resourceset.yaml"), "registry.example.com", s.registry.Host)
	commands := map[string]string{}
	for _, line := range regexp.MustCompile(`(?m)^#   (\w+ (\w+) .*)$`).FindAllStringSubmatch(example, -1) {
		commands[line[2]] += line[1] + "\n"
	}
	files := shopWithPreviews()
	files["preview.pub"], files["pull.json"] = lab.ReadFiles(t, s.dir)["vendor.pub"], s.registry.DockerConfig()
	dir := lab.WriteFiles(t, files)
	shell(t, dir, []string{"KUBECONFIG=" + s.Kubeconfig}, fmt.Sprintf("kubectl() { %q \"$@\"; }\n", lab.Tool(t, "kubectl"))+commands["create"])
	// The lab's registry has no TLS.
	plain := regexp.MustCompile(`(?m)^( +)url: .*$`).ReplaceAllString(example, "$0\n${1}insecure: true")
	s.Kubectl(t, plain, "apply", "-f", "-")

	pipeline := func(name, script string) {
		env := slices.Concat(s.env, s.registry.Env(t), []string{"NAME=" + name, "PREFIX=" + s.prefix, "PREVIEW_KEY=" + s.key})
		t.Log(shell(t, dir, env, script))
		s.Kubectl(t, "", "annotate", "--overwrite", "-n", "flux-system", "resourcesetinputprovider/previews", "reconcile.fluxcd.io/requestedAt="+time.Now().String())
	}
	const push = `ref=$(bundle push . "$PREFIX" --key "$PREVIEW_KEY" --name "$NAME" --set "namespace=$NAME" `
	for _, name := range []string{"shop-pr-31", "shop-pr-32"} {
		pipeline(name, push+")\n"+commands["promote"])
	}
	s.WaitReady(t, "Kustomization/flux-system/shop-pr-31-apps", "Kustomization/flux-system/shop-pr-32-apps")
	other := s.objectsOf(t, "shop-pr-31")

	pipeline("shop-pr-32", push+"--version 1.0.1 --set tag=3)\n"+commands["promote"])
	s.Reconcile(t, "OCIRepository/flux-system/shop-pr-32-channel")
	s.Eventually(t, func() error {
		if deployment := s.Kubectl(t, "", "get", "deployment", "worker", "-n", "shop-pr-32", "-o", "yaml"); !strings.Contains(deployment, "shop/worker:3") {
			return fmt.Errorf("the update has not arrived:\n%s", deployment)
		}
		return nil
	})
	// Flux deletes a Kustomization only after its health check, so the update must end before the preview goes.
	for _, name := range []string{"shop-pr-31", "shop-pr-32"} {
		mentions(t, s.says(t, 0, "status", name, "--wait", "--kubeconfig", s.Kubeconfig), name+"-channel")
	}

	pipeline("shop-pr-32", commands["prune"])
	s.isGone(t, "shop-pr-32")
	if now := s.objectsOf(t, "shop-pr-31"); !maps.Equal(now, other) {
		t.Errorf("the other preview had %v, and has %v", other, now)
	}
	pipeline("shop-pr-31", commands["prune"])
	s.isGone(t, "shop-pr-31")
	assertEqual(t, "the registry's tags", s.tags(t), nil)
}
