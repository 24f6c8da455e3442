package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// TestMaintenanceWindows shares one cluster, with a blueprint for each subtest.
func TestMaintenanceWindows(t *testing.T) {
	parallel(t)
	w := newWindow(t)
	for name, test := range map[string]func(*testing.T, *window){
		"settings are kept":             settingsAreKept,
		"image tags":                    imageTagsAreChecked,
		"a rebuilt tag":                 aRebuiltTagGainsItsDigest,
		"blueprints share a tag":        blueprintsShareATag,
		"absent images":                 absentImagesAreRefused,
		"the pull secret is enough":     thePullSecretIsEnough,
		"settings move to a channel":    settingsMoveToAChannel,
		"upgrades keep their order":     upgradesKeepTheirOrder,
		"an upgrade is killed":          anUpgradeIsKilled,
		"the login follows the sources": theLoginFollowsTheSources,
		"values change in place":        valuesChangeInPlace,
		"a chart's Namespace is kept":   aChartsNamespaceIsKept,
		"a kept object's CRD stays":     aKeptObjectsCRDStays,
		"a Kustomization goes early":    aKustomizationGoesEarly,
		"site patches":                  sitePatches,
		"failures keep secrets":         failuresKeepSecrets,
		"what kubectl applied":          whatKubectlApplied,
		"destroy":                       destroyInOrder,
		"a flat blueprint is adopted":   aFlatBlueprintIsAdopted,
		"requests for absent objects":   absentObjectsAreNotAskedFor,
		"requests of a teardown":        aTeardownWatchesOneNode,
		"no cluster, or a wrong input":  noClusterOrWrongInput,
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			test(t, w)
		})
	}
}

// window is an operator at a site.
type window struct {
	*user
	*cluster.Cluster
	registry *lab.Registry
}

func newWindow(t *testing.T) *window {
	t.Helper()
	w := &window{newUser(t), cluster.Start(t, cluster.Options{Kubelet: true}), lab.NewRegistry(t, lab.RegistryOptions{})}
	w.env = append(w.env, "KUBECONFIG="+w.Kubeconfig)
	return w
}

// publish pushes files under a blueprint with the given body, and gives the REF.
func (w *window) publish(t *testing.T, name, version, body string, files map[string]string, flags ...string) string {
	t.Helper()
	files = maps.Clone(files)
	if !strings.Contains(body, "images:") {
		body += "\nimages: {ignore: ['*']}"
	}
	files["blueprint.yaml"] = fmt.Sprintf("apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: %s, version: %s}\n%s\n", name, version, body)
	prefix := "oci://" + w.registry.Host + "/site"
	w.run(t, append([]string{"push", lab.WriteFiles(t, files), prefix, "--key", w.key}, flags...)...)
	return prefix + "/" + name + ":" + version
}

// apply gives all that was printed.
func (w *window) apply(t *testing.T, code int, ref string, flags ...string) string {
	t.Helper()
	return w.says(t, code, append([]string{"apply", ref, "--key", w.pub}, flags...)...)
}

func (w *window) says(t *testing.T, code int, args ...string) string {
	t.Helper()
	stdout, stderr := w.exits(t, code, args...)
	t.Log(stdout)
	return stdout + stderr
}

// failsWith gives a command a short while, again and again, until it names a
// trouble that Flux may take any time to meet.
func (w *window) failsWith(t *testing.T, trouble string, args ...string) (said string) {
	t.Helper()
	timeout := 2 * time.Second
	w.Eventually(t, func() error {
		said = w.says(t, 1, append(args, "--timeout", timeout.String())...)
		if !strings.Contains(said, trouble) {
			timeout *= 2 // each run starts Flux anew, which on a busy machine takes longer than that
			return fmt.Errorf("want %q in:\n%s", trouble, said)
		}
		return nil
	})
	return said
}

func (w *window) decode(t *testing.T, code int, into any, args ...string) {
	t.Helper()
	stdout, _ := w.exits(t, code, append(args, "--json")...)
	if err := json.Unmarshal([]byte(stdout), into); err != nil {
		t.Fatalf("%v in:\n%s", err, stdout)
	}
}

func (w *window) holds(t *testing.T, address, want string, path ...string) {
	t.Helper()
	if got := cluster.Field(w.Get(t, address), path...); got != want {
		t.Errorf("%s of %s is %q, want %q", strings.Join(path, "."), address, got, want)
	}
}

func (w *window) lacks(t *testing.T, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		if w.Get(t, address) != nil {
			t.Errorf("%s is there", address)
		}
	}
}

// pin gives a check that objects are still the ones that they are now.
func (w *window) pin(t *testing.T, addresses ...string) (same func()) {
	t.Helper()
	uids := map[string]string{}
	for _, address := range addresses {
		if uids[address] = cluster.Field(w.Get(t, address), "metadata", "uid"); uids[address] == "" {
			t.Fatalf("%s is not there", address)
		}
	}
	return func() {
		t.Helper()
		for address, uid := range uids {
			w.holds(t, address, uid, "metadata", "uid")
		}
	}
}

// labelled lists the addresses of a blueprint's objects of some kinds.
func (w *window) labelled(t *testing.T, label, blueprint string, kinds ...string) (addresses []string) {
	t.Helper()
	for _, kind := range kinds {
		for _, o := range w.List(t, kind) {
			if o.GetLabels()[label] == blueprint {
				addresses = append(addresses, kind+"/"+o.GetNamespace()+"/"+o.GetName())
			}
		}
	}
	return addresses
}

// front puts a handler before the API server, and gives a kubeconfig for it.
func (w *window) front(t *testing.T, handle func(rw http.ResponseWriter, r *http.Request, next http.Handler)) string {
	t.Helper()
	target, err := url.Parse(w.Config.Host)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
	if proxy.Transport, err = rest.TransportFor(w.Config); err != nil {
		t.Fatal(err)
	}
	server := lab.NewServer(t, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { handle(rw, r, proxy) }), lab.ServerOptions{})
	return kubeconfigFor(t, server.URL)
}

func kubeconfigFor(t *testing.T, server string) string {
	t.Helper()
	return filepath.Join(lab.WriteFiles(t, map[string]string{"config": fmt.Sprintf(
		"{apiVersion: v1, kind: Config, current-context: c, clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}]}", server)}), "config")
}

// isWrite leaves out a run's own Lease, which changes nothing that the cluster runs.
func isWrite(r *http.Request) bool {
	isQuestion := r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || strings.HasSuffix(r.URL.Path, "reviews")
	return !isQuestion && !isLease(r)
}

func isLease(r *http.Request) bool { return strings.Contains(r.URL.Path, "/leases") }

var moments = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+`)

// killedAtEveryStep runs a command again and again until it succeeds. Each run
// is killed right after its first write that no earlier run made. In between,
// Flux is told to reconcile the given Kustomizations, so that it can do its worst.
func (w *window) killedAtEveryStep(t *testing.T, stir []string, args ...string) {
	t.Helper()
	var mu sync.Mutex
	var running *exec.Cmd
	var killed string
	seen, records := map[string]bool{}, 0
	kubeconfig := w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !isWrite(r) {
			next.ServeHTTP(rw, r)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		step := r.Method + " " + r.URL.Path
		key := step + moments.ReplaceAllString(string(body), "")
		if bytes.Contains(body, []byte("bundle-site-")) { // its history grows with each run
			records++
			key = fmt.Sprint(records)
		}
		if killed != "" {
			return
		}
		if next.ServeHTTP(rw, r); !seen[key] {
			seen[key], killed = true, step
			_ = running.Process.Kill()
		}
	})
	for run := 1; ; run++ {
		var said strings.Builder
		cmd := lab.Command(t, lab.Binary(t), slices.Concat(args, []string{"--kubeconfig", kubeconfig})...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, w.env...), &said, &said
		mu.Lock()
		running, killed, records = cmd, "", 0
		err := cmd.Start()
		mu.Unlock()
		if err == nil {
			err = cmd.Wait()
		}
		mu.Lock()
		step := killed
		mu.Unlock()
		t.Logf("run %d, killed after %q:\n%s", run, step, &said)
		if step == "" && (err != nil || run < 5) || run > 100 {
			t.Fatalf("run %d ended with %v", run, err)
		} else if step == "" {
			return
		}
		for _, name := range stir {
			if k := w.Get(t, "Kustomization/flux-system/"+name); k != nil {
				request := fmt.Sprintf(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, time.Now().Format(time.RFC3339Nano))
				if err := w.Client.Patch(t.Context(), k, client.RawPatch(types.MergePatchType, []byte(request))); client.IgnoreNotFound(err) != nil {
					t.Fatal(err)
				}
			}
		}
	}
}

func aConfigMap(name, value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: default}, data: {value: %q}}\n", name, value)
}

// aChild is a Kustomization of the folder of its name.
func aChild(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: %s, namespace: flux-system}\n"+
		"spec: {interval: 1h, prune: true, path: ./%[1]s, sourceRef: {kind: GitRepository, name: flux-system}, %s}\n", name, spec)
}

// aRelease installs the chart that [andTheChart] adds.
func aRelease(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: %s, namespace: default}\n"+
		"spec: {interval: 1h, chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}, %s}\n", name, spec)
}

func andTheChart(t *testing.T, files map[string]string) map[string]string {
	t.Helper()
	for name, content := range lab.ChartFiles(t, "app", "1.0.0") {
		files["chart/"+name] = content
	}
	return files
}

func aFile(t *testing.T, name, content string) string {
	t.Helper()
	return filepath.Join(lab.WriteFiles(t, map[string]string{name: content}), name)
}

func omits(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, word := range unwanted {
		if strings.Contains(text, word) {
			t.Errorf("want no %q in:\n%s", word, text)
		}
	}
}
