package e2e

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// iacSite is a site at which a tool owns the list that `emit --json` prints.
type iacSite struct {
	*window
	// up gives the tool a list, and returns when Flux has acted on it.
	up func(list string) (said string, err error)
}

const aClaim = "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: orders, namespace: shop}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n"

// release publishes a top-level Kustomization with a Namespace, a claim, a ConfigMap that holds
// the version, and more manifests. others are further entries of the blueprint.
func (s iacSite) release(t *testing.T, version, name, more string, others ...string) string {
	t.Helper()
	entries := append([]string{"{name: " + name + ", path: ./apps, wait: false}"}, others...)
	return s.publish(t, "shop", version, "kustomize: ["+strings.Join(entries, ", ")+"]", map[string]string{
		"apps/all.yaml":  namespaceDoc("shop") + aClaim + aConfigMap("version", version) + more,
		"child/all.yaml": aConfigMap("of-child", ""), "extra/all.yaml": aConfigMap("of-extra", ""), "local/all.yaml": aConfigMap("of-local", ""),
	})
}

func (s iacSite) emit(t *testing.T, code int, ref string, flags ...string) (list, said string) {
	t.Helper()
	return s.exits(t, code, append([]string{"emit", ref, "--key", s.pub, "--context", "lab", "--json"}, flags...)...)
}

// upgrade gives what emit said.
func (s iacSite) upgrade(t *testing.T, ref string, flags ...string) string {
	t.Helper()
	list, said := s.emit(t, 0, ref, flags...)
	output, err := s.up(list)
	t.Log(output)
	if err != nil {
		t.Fatal(err)
	}
	s.holds(t, "ConfigMap/default/version", ref[strings.LastIndex(ref, ":")+1:], "data", "value")
	return said
}

// installUpgradeAndRename ends at the version 1.2.0, and gives a check that nothing has been deleted since the install.
func (s iacSite) installUpgradeAndRename(t *testing.T) (intact func()) {
	t.Helper()
	const extra = "{name: extra, path: ./extra, wait: false, dependsOn: [{name: apps}]}"
	// The list has the Namespace only for as long as a top-level Kustomization stands in it.
	first := s.release(t, "1.0.0", "apps", "", extra, "{name: local, namespace: shop, path: ./local, wait: false}")
	list, _ := s.emit(t, 0, first)
	mentions(t, list, `"kind": "Namespace"`)
	s.upgrade(t, first)
	kept := []string{"Namespace/shop", "PersistentVolumeClaim/shop/orders", "ConfigMap/default/version", "ConfigMap/default/of-extra"}
	same := s.pin(t, kept...)
	intact = func() {
		t.Helper()
		same()
		for _, address := range kept {
			s.holds(t, address, "", "metadata", "deletionTimestamp")
		}
	}

	second := s.release(t, "1.1.0", "apps", "", extra)
	list, _ = s.emit(t, 0, second)
	omits(t, list, `"kind": "Namespace"`)
	s.upgrade(t, second)
	intact()

	said := s.upgrade(t, s.release(t, "1.2.0", "workloads", ""))
	mentions(t, said, "will go on running", "ConfigMap/default/of-extra")
	omits(t, said, "orders")
	s.WaitGone(t, "Kustomization/flux-system/apps", "Kustomization/flux-system/extra")
	intact()
	return intact
}

// renameAChild is an upgrade that only apply can make.
func (s iacSite) renameAChild(t *testing.T) {
	t.Helper()
	s.upgrade(t, s.release(t, "2.0.0", "workloads", aChild("child", "")))
	s.WaitReady(t, "Kustomization/flux-system/child")
	same := s.pin(t, "ConfigMap/default/of-child")
	kid := strings.Replace(aChild("child", ""), "name: child", "name: kid", 1)
	renamed := s.release(t, "2.1.0", "workloads", kid, "{name: local, path: ./local, wait: false, namePrefix: old-}")
	list, said := s.emit(t, 1, renamed)
	omits(t, list, "Kustomization")
	mentions(t, said, "ConfigMap/default/of-child would be deleted, though it moves to another owner", "bundle apply")
	s.apply(t, 0, renamed)
	s.upgrade(t, renamed)
	_, said = s.emit(t, 1, s.release(t, "2.2.0", "workloads", kid, "{name: local, path: ./local, wait: false}"))
	mentions(t, said, "Kustomization/flux-system/local would keep spec.namePrefix, which apply wrote")
	s.upgrade(t, s.release(t, "2.3.0", "workloads", kid))
	same()
}

func itemsOf(t *testing.T, list string) []unstructured.Unstructured {
	t.Helper()
	var parsed unstructured.UnstructuredList
	if err := parsed.UnmarshalJSON([]byte(list)); err != nil {
		t.Fatal(err)
	}
	return parsed.Items
}

// TestAToolOwnsTheList plays the tool with kubectl, in the worst order: it deletes first.
func TestAToolOwnsTheList(t *testing.T) {
	parallel(t)
	s := iacSite{window: newWindow(t)}
	var owned []string
	s.up = func(list string) (string, error) {
		var listed, awaited []string
		for _, o := range itemsOf(t, list) {
			address := o.GetKind() + "/" + o.GetNamespace() + "/" + o.GetName()
			if o.GetKind() != "Namespace" {
				listed = append(listed, address)
			}
			if o.GetAnnotations()["pulumi.com/waitFor"] == "condition=Ready" {
				awaited = append(awaited, address)
			}
		}
		for _, address := range owned {
			if parts := strings.Split(address, "/"); !slices.Contains(listed, address) {
				s.Kubectl(t, "", "delete", parts[0], parts[2], "-n", parts[1], "--ignore-not-found")
			}
		}
		owned = listed
		said, err := s.TryKubectl(t, list, "apply", "--server-side", "--field-manager=tool", "--force-conflicts", "-f", "-")
		s.WaitReady(t, awaited...)
		return said, err
	}
	s.installUpgradeAndRename(t)
	s.renameAChild(t)

	s.upgrade(t, s.release(t, "3.0.0", "workloads", namespaceDoc("scratch")))
	s.Kubectl(t, "", "create", "configmap", "by-hand", "-n", "scratch")
	_, said := s.emit(t, 1, s.release(t, "3.1.0", "workloads", ""))
	mentions(t, said, "Namespace/scratch would be deleted, though it holds ConfigMap/scratch/by-hand")

	s.says(t, 0, "destroy", "shop", "--yes")
	s.lacks(t, "ConfigMap/default/version")
}

// manualProgram writes the manual's program in a language to a new folder. It skips the test outside `make test-iac`.
func manualProgram(t *testing.T, language, name string) (dir string) {
	t.Helper()
	if os.Getenv("BUNDLE_TEST_IAC") == "" {
		t.Skip("`make test-iac` runs this test")
	}
	block := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(projectFile(t, "docs/fleets.md"))
	if block == nil {
		t.Fatalf("docs/fleets.md has no program in %s", language)
	}
	return lab.WriteFiles(t, map[string]string{name: block[1]})
}

// runIn runs a tool in its program's folder.
func runIn(t *testing.T, dir string, env []string, name string, args ...string) (string, error) {
	t.Helper()
	cmd := lab.Command(t, name, args...)
	cmd.Dir, cmd.Env = dir, append(cmd.Env, env...)
	said, err := cmd.CombinedOutput()
	return string(said), err
}

func TestPulumi(t *testing.T) {
	parallel(t)
	dir := manualProgram(t, "ts", "index.mjs")
	if err := os.Symlink(filepath.Join(lab.Dir(), "iac", "node_modules"), filepath.Join(dir, "node_modules")); err != nil {
		t.Fatal(err)
	}
	s := iacSite{window: newWindow(t)}
	// Pulumi deletes in the foreground, which only the garbage collector finishes.
	lab.StartProcess(t, lab.Command(t, "kube-controller-manager", "--kubeconfig", s.Kubeconfig, "--controllers=garbage-collector-controller", "--leader-elect=false", "--secure-port=0"))
	env := []string{
		"PATH=" + filepath.Dir(lab.Tool(t, "pulumi")) + string(os.PathListSeparator) + os.Getenv("PATH"), "KUBECONFIG=" + s.Kubeconfig,
		"PULUMI_BACKEND_URL=file://" + t.TempDir(), "PULUMI_CONFIG_PASSPHRASE=secret",
		"PULUMI_SKIP_UPDATE_CHECK=true", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true",
	}
	s.up = func(list string) (string, error) {
		if err := os.WriteFile(filepath.Join(dir, "shop.json"), []byte(list), 0o600); err != nil {
			return "", err
		}
		return runIn(t, dir, env, "node", "--input-type=module", "--eval", projectFile(t, "internal/e2e/testdata/pulumi-up.mjs"))
	}
	intact := s.installUpgradeAndRename(t)

	// Pulumi replaces a Secret that changes, and must not replace what depends on it.
	same := s.pin(t, "Kustomization/flux-system/workloads")
	for i, password := range []string{"one", "two"} {
		login := aFile(t, "pull.json", fmt.Sprintf(`{"auths": {%q: {"username": "flux", "password": %q}}}`, s.registry.Host, password))
		s.upgrade(t, s.release(t, fmt.Sprint("1.3.", i), "workloads", ""), "--secret-ref", "pull", "--pull-secret", login)
	}
	same()

	list, _ := s.emit(t, 0, s.release(t, "1.4.0", "apps", ""))
	said, err := s.up(withWrongKey(t, list))
	t.Log(said)
	if err == nil {
		t.Error("pulumi up succeeded with a wrong key")
	}
	mentions(t, said, "OCIRepository", "timed out")
	if sources := s.List(t, "OCIRepository"); !slices.ContainsFunc(sources, failsToVerify) {
		t.Errorf("no source failed to verify: %v", sources)
	}
	s.holds(t, "ConfigMap/default/version", "1.3.1", "data", "value")
	same()
	intact()

	s.renameAChild(t)
	intact()
}

// withWrongKey puts a stranger's key into a list, which emit itself would refuse. It also shortens the wait.
func withWrongKey(t *testing.T, list string) string {
	t.Helper()
	stranger := newUser(t)
	items := itemsOf(t, strings.ReplaceAll(list, `"pulumi.com/timeoutSeconds": "180"`, `"pulumi.com/timeoutSeconds": "20"`))
	var objects []map[string]any
	for _, o := range items {
		if o.GetKind() == "Secret" {
			o.Object["data"] = map[string]any{"other.pub": base64.StdEncoding.EncodeToString([]byte(lab.ReadFiles(t, stranger.dir)["vendor.pub"]))}
		}
		objects = append(objects, o.Object)
	}
	text, err := json.Marshal(map[string]any{"items": objects})
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func failsToVerify(source unstructured.Unstructured) bool {
	for _, condition := range cluster.Conditions(&source) {
		if condition.Type == "SourceVerified" {
			return condition.Status == "False"
		}
	}
	return false
}

func TestTerraform(t *testing.T) {
	parallel(t)
	dir := manualProgram(t, "hcl", "main.tf")
	s := iacSite{window: newWindow(t)}
	tofu := func(args ...string) (string, error) {
		return runIn(t, dir, []string{"KUBE_CONFIG_PATH=" + s.Kubeconfig, "NO_COLOR=1"}, "tofu", args...)
	}
	// OpenTofu would look for the provider under its own registry's name.
	required := `terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
}`
	if err := os.WriteFile(filepath.Join(dir, "providers.tf"), []byte(required), 0o600); err != nil {
		t.Fatal(err)
	}
	if said, err := tofu("init", "-plugin-dir", filepath.Join(lab.Dir(), "iac", "conda", "plugins")); err != nil {
		t.Fatal(said)
	}
	refusals := 0
	s.up = func(list string) (string, error) {
		if err := os.WriteFile(filepath.Join(dir, "shop.json"), []byte(list), 0o600); err != nil {
			return "", err
		}
		said, err := tofu("apply", "-auto-approve", "-no-color")
		if err != nil && strings.Contains(said, "prevent_destroy") {
			refusals++
			_, forgetErr := tofu("state", "rm", `kubernetes_manifest.namespaces["Namespace//shop"]`)
			said, err = tofu("apply", "-auto-approve", "-no-color")
			err = errors.Join(forgetErr, err)
		}
		if err == nil {
			s.run(t, "status", "shop", "--wait")
		}
		return said, err
	}
	s.installUpgradeAndRename(t)
	if refusals != 1 {
		t.Errorf("%d plans were refused, want the one that lost a Namespace", refusals)
	}
}
