package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/node"
)

// TestDoctorOnARealNode has the faults that only a kubelet shows. Each step starts from where the last has left the site.
func TestDoctorOnARealNode(t *testing.T) {
	parallel(t)
	s := newStory(t)
	trust := []string{"--key", s.pub, "--ca", s.Certificate.CAFile}
	// doctor asks again while a trial has run out of time, as it may on a busy machine.
	doctor := func(t *testing.T, args ...string) (found diagnosis) {
		t.Helper()
		s.Eventually(t, func() error {
			stdout, failure := lab.Output(s.Command(t, lab.Binary(t), append([]string{"doctor", "--json"}, args...)...))
			found = parseDiagnosis(t, stdout)
			if (failure != nil) != (len(found.Findings) > 0) {
				t.Fatalf("doctor has ended with %v, and printed:\n%s", failure, stdout)
			}
			if strings.Contains(stdout, "in time") {
				return fmt.Errorf("the trial is undecided:\n%s", stdout)
			}
			return nil
		})
		return found
	}
	assertSound := func(t *testing.T, found diagnosis) {
		t.Helper()
		if len(found.Findings)+len(found.Unchecked) > 0 {
			t.Fatalf("on a sound site: %+v", found)
		}
		mentions(t, strings.Join(found.Checked, "\n"), "have the pause image, and pull", "ghcr.io", "registry.example.test")
	}
	writeMirrors := func(t *testing.T, ref string) {
		t.Helper()
		s.atSite(t, 0, slices.Concat([]string{"nodes", ref, "--format", "containerd", "-o", s.Mirrors}, trust)...)
	}
	// editMirror changes a file of the node's settings until the step ends.
	editMirror := func(t *testing.T, name string, edit func(string) string) {
		t.Helper()
		file := filepath.Join(s.Mirrors, name)
		before := sure(os.ReadFile(file))
		t.Cleanup(func() { _ = os.WriteFile(file, before, 0o600) })
		if err := os.WriteFile(file, []byte(edit(string(before))), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s.buildWeb(t, webImage, "exec /busybox httpd -f -p 8080")
	var ref string
	before := func() []string { return append([]string{ref}, trust...) }

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"no pause image", func(t *testing.T) {
			archive, _ := s.pack(t, lab.WriteFiles(t, map[string]string{
				"blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop}\nkustomize: [{name: apps, path: ./apps}]\n",
				"apps/web.yaml":  fmt.Sprintf(storyApp, webImage),
			}), "--version", "0.1.0", "--via", s.upstream.Via())
			s.atSite(t, 0, append([]string{"import", archive, "oci://" + storyRegistry + "/site"}, trust...)...)
			ref = "oci://" + storyRegistry + "/site/shop:0.1.0"
			writeMirrors(t, ref)
			doctor(t, before()...).assertFirst(t, "pauseImage", "lacks the pause image "+node.PauseImage, "images.include")
			doctor(t).assertFirst(t, "pauseImage", node.PauseImage)
		}},
		{"no mirror settings", func(t *testing.T) {
			ref = s.ship(t, "1.0.0", webImage)
			doctor(t, before()...).assertFirst(t, "mirror", "no mirror settings for registry.k8s.io", "bundle nodes "+ref)
		}},
		{"sound before the install", func(t *testing.T) {
			writeMirrors(t, ref)
			found := doctor(t, before()...)
			assertSound(t, found)
			mentions(t, strings.Join(found.Warnings, "\n"), "--bootstrap")
		}},
		{"a node with another CA", func(t *testing.T) {
			_, ca := serverWith(t, node.Address, 0, node.Patience, 0)
			editMirror(t, "registry.example.test/ca.crt", func(string) string { return string(sure(os.ReadFile(ca))) })
			doctor(t, before()...).assertFirst(t, "mirror", "A node does not trust")
		}},
		{"a node with the wrong port", func(t *testing.T) {
			editMirror(t, "registry.example.test/hosts.toml", func(text string) string { return strings.ReplaceAll(text, ":5000", ":5001") })
			doctor(t, before()...).assertFirst(t, "mirror", "A node can't reach the registry")
		}},
		{"sound after the install", func(t *testing.T) {
			s.atSite(t, 0, slices.Concat([]string{"apply", "--bootstrap", patiently}, before())...)
			s.assertHealthy(t, "1.0.0")
			found := doctor(t)
			assertSound(t, found)
			mentions(t, strings.Join(found.Checked, "\n"), "all of it runs", "Flux runs")
		}},
		{"a Pod crashes, and its log quotes a Secret", func(t *testing.T) {
			s.Kubectl(t, "create", "secret", "generic", "db", "-n", "shop", "--from-literal", "PASSWORD=the-databases-password")
			s.Kubectl(t, "patch", "deployment", "web", "-n", "shop", "-p", `{"spec": {"template": {"spec": {"containers": [{"name": "web",
				"command": ["/busybox", "sh", "-c", "echo no login with $PASSWORD; exit 3"],
				"envFrom": [{"secretRef": {"name": "db"}}], "terminationMessagePolicy": "FallbackToLogsOnError"}]}}}}`)
			var found diagnosis
			s.Eventually(t, func() error {
				if found = doctor(t, "shop"); len(found.Findings) == 0 {
					return fmt.Errorf("nothing is found: %+v", found)
				}
				return nil
			})
			found.assertFirst(t, "pod", "Deployment/shop/web", "exit code 3: no login with ***", "kubectl logs")
		}},
		{"no trial Pod is left", func(t *testing.T) {
			omits(t, s.Kubectl(t, "get", "pods", "--all-namespaces"), "bundle-doctor")
		}},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}
