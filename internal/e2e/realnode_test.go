package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/node"
)

// The health check of apps lasts far longer than any wait in the test. So a
// command that sat it out would fail the test, and no step needs a stopwatch.
const storyBlueprint = `apiVersion: bundle/v1
kind: Blueprint
metadata: {name: shop}
kustomize:
  - {name: flux, path: ./flux, retryInterval: 5s}
  - {name: apps, path: ./apps, retryInterval: 5s, timeout: 2h}
images:
  include: [` + node.PauseImage + `]
files:
  - {name: install.sh, path: install.sh}
`

const storyApp = `apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: %s
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 60}
`

const (
	webImage      = "registry.example.test/shop/web:1.0"
	crashingImage = "registry.example.test/shop/web:2.0"
	storyRegistry = node.Address + ":5000"
	tutorial      = "docs/bare-site.md"
)

// TestTheLifeOfASiteOnARealNode follows one blueprint from a bare cluster to its
// removal. The vendor packs on the machine. The site's commands, its registry
// and Flux run in the node's network, from which the upstream can't be reached.
func TestTheLifeOfASiteOnARealNode(t *testing.T) {
	parallel(t)
	s := newBareStory(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the tutorial", s.followTheTutorial},
		{"upgrade to a rebuilt tag", s.upgradeToARebuiltTag},
		{"status finds the old build", s.runTheOldBuild},
		{"a release crashes", s.shipACrash},
		{"roll back", s.rollBack},
		{"reboot", s.reboot},
		{"destroy", s.destroy},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

// followTheTutorial takes every command from the page.
func (s *story) followTheTutorial(t *testing.T) {
	s.buildWeb(t, webImage, "echo first build; exec /busybox httpd -f -p 8080")
	s.lastArchive = filepath.Join(s.Disk, "shop.tar")
	repository := s.repository(t, webImage)
	for _, command := range commandsUnder(t, "Fill the stick", s.places) {
		command[slices.Index(command, "shop")] = repository
		s.run(t, append(command, "--via", s.upstream.Via())...)
	}

	withoutKubernetes := commandsUnder(t, "A site with no Kubernetes", s.places)
	commands := slices.Concat(withoutKubernetes, commandsUnder(t, "At the site", s.places))
	if len(commands) > 6 {
		t.Errorf("the site needs %d commands, and six at most are promised", len(commands))
	}
	for _, command := range commands {
		if flag := slices.Index(command, "--bootstrap"); flag >= 0 {
			refusal := s.atSite(t, 1, slices.Delete(slices.Clone(command), flag, flag+1)...)
			mentions(t, refusal.String(), "add --bootstrap")
		}
		if command[0] == "import" {
			s.importFlags = command[slices.Index(command, "--key"):]
		}
		if command[0] == "serve" {
			s.serve = command
			s.startRegistry(t)
		} else {
			s.atSite(t, 0, command...)
		}
	}
	s.assertWeb(t, webImage, "first build")
	s.assertHealthy(t, "1.0.0")
	mentions(t, lab.ReadFiles(t, filepath.Join(s.Disk, "files"))["install.sh"], "install Kubernetes")
}

func (s *story) upgradeToARebuiltTag(t *testing.T) {
	s.rebuilt = s.buildWeb(t, webImage, "echo second build; exec /busybox httpd -f -p 8080")
	s.atSite(t, 0, "apply", s.ship(t, "1.1.0", webImage), "--key", s.pub, patiently)
	s.assertWeb(t, webImage+"@"+s.rebuilt, "second build")
	s.assertHealthy(t, "1.1.0")
}

// runTheOldBuild shows why the digest was needed: on this node the bare tag still means the first build.
func (s *story) runTheOldBuild(t *testing.T) {
	s.Kubectl(t, "run", "by-hand", "-n", "shop", "--image", webImage)
	s.Kubectl(t, "wait", "pod/by-hand", "-n", "shop", "--for=condition=Ready", patiently)
	s.assertOutput(t, "by-hand", "first build")
	s.awaitProblems(t, map[string]string{"Pod/shop/by-hand": "image"})
	s.Kubectl(t, "delete", "pod/by-hand", "-n", "shop", "--now")
}

func (s *story) shipACrash(t *testing.T) {
	s.buildWeb(t, crashingImage, "echo no database; exit 3")
	said := s.atSite(t, 1, "apply", s.ship(t, "2.0.0", crashingImage), "--key", s.pub)

	podOf := map[string]string{}
	for _, pod := range s.webPods(t) {
		podOf[pod.Spec.Containers[0].Image] = "Pod/shop/" + pod.Name
	}
	crashing, previous := podOf[crashingImage], podOf[webImage+"@"+s.rebuilt]
	mentions(t, said.String(), "failing  "+crashing+": crashes in its container web", "exit code 3")
	// The previous Pod still serves, with an image that this release does not have.
	s.awaitProblems(t, map[string]string{crashing: "crash", previous: "image"})

	// The tutorial's doctor names the cause, and its report is the base of the next archive.
	mentions(t, s.atSite(t, 1, commandsUnder(t, "If it does not run", s.places)[0]...).String(), "Deployment/shop/web", "exit code 3")
	next := s.run(t, "pack", s.repository(t, webImage), "--via", s.upstream.Via(), "--version", "2.0.1", "--since", filepath.Join(s.Disk, "site.report"), "--dry-run")
	mentions(t, next, "It is a delta")
}

func (s *story) rollBack(t *testing.T) {
	mentions(t, s.Kubectl(t, "get", "kustomization/apps", "-n", "flux-system", "-o", "yaml"), "Running health checks")
	said := s.atSite(t, 0, "rollback", "shop", "--key", s.pub, patiently)
	mentions(t, said.String(), "shop 1.1.0 is ready, in place of 2.0.0")
	s.assertWeb(t, webImage+"@"+s.rebuilt, "second build")
	s.assertHealthy(t, "1.1.0")
}

func (s *story) reboot(t *testing.T) {
	s.registry.Stop()
	s.Reboot(t)
	s.startRegistry(t)

	// Until the kubelet has started them again, Pods have their status from before.
	s.Eventually(t, func() error {
		pods, err := s.pods(t, "--all-namespaces")
		for _, pod := range pods {
			if !runsSince(pod, s.Booted) {
				return fmt.Errorf("%s has not come back", pod.Name)
			}
		}
		return err
	})
	// Flux's objects have their status from before too, until it handles a request.
	s.atSite(t, 0, "notify", "shop", "--wait", patiently)
	s.assertWeb(t, webImage+"@"+s.rebuilt, "second build")
	s.assertHealthy(t, "1.1.0")
}

func runsSince(pod corev1.Pod, since time.Time) bool {
	if len(pod.Status.ContainerStatuses) == 0 {
		return false
	}
	container := pod.Status.ContainerStatuses[0]
	return container.Ready && container.State.Running != nil && container.State.Running.StartedAt.After(since)
}

func (s *story) destroy(t *testing.T) {
	said := s.atSite(t, 0, "destroy", "shop", "--yes", patiently)
	mentions(t, said.String(), "a part of Flux")
	if left := s.Kubectl(t, "get", "namespace/shop", "--ignore-not-found", "-o", "name"); left != "" {
		t.Errorf("destroy has left %s", left)
	}
	if left := s.Kubectl(t, "get", "kustomizations,ocirepositories", "--all-namespaces", "-o", "name"); left != "" {
		t.Errorf("destroy has left %s", left)
	}
	pods, err := s.pods(t, "--all-namespaces")
	if err != nil {
		t.Fatal(err)
	}
	var apps []string
	for _, pod := range pods {
		apps = append(apps, pod.Labels["app"])
	}
	assertEqual(t, "Pods that are left", apps, []string{"kustomize-controller", "source-controller"})
}

// patiently keeps a command from giving up over what a busy machine causes.
var patiently = "--timeout=" + node.Patience.String()

// story is a vendor, and a site that is one real node.
type story struct {
	*user
	*node.Node
	// owner is the test of which the steps are subtests.
	owner    *testing.T
	upstream *lab.Registry
	// serve is the command that starts the site's registry, and importFlags let import write to it.
	serve, importFlags []string
	registry           *lab.Process
	// places turns the tutorial's addresses and paths into the node's.
	places *strings.Replacer
	// flux holds the files that install Flux.
	flux map[string]string
	// lastArchive is the base of the next one, which leaves out Flux's large images.
	lastArchive string
	// rebuilt is the digest of webImage's second build.
	rebuilt string
}

// newStory has a registry already, with the node's certificate and no login.
func newStory(t *testing.T) *story {
	t.Helper()
	s := newBareStory(t)
	s.serve = []string{
		"serve", filepath.Join(s.Disk, "registry"),
		"--listen", storyRegistry, "--tls-cert", s.Certificate.CertFile, "--tls-key", s.Certificate.KeyFile, "--anonymous-push",
	}
	s.importFlags = []string{"--key", s.pub, "--ca", s.Certificate.CAFile}
	s.startRegistry(t)
	return s
}

func newBareStory(t *testing.T) *story {
	t.Helper()
	s := &story{Node: node.Start(t), user: newUser(t), owner: t, upstream: lab.NewRegistry(t, lab.RegistryOptions{})}
	s.flux = node.PublishFlux(t, s.upstream)
	s.places = strings.NewReplacer(
		"192.168.1.10", node.Address, "/srv/registry", filepath.Join(s.Disk, "registry"), "/etc/containerd/certs.d", s.Mirrors,
		"shop.tar", filepath.Join(s.Disk, "shop.tar"), "vendor.key", s.key, "vendor.pub", s.pub)
	return s
}

func (s *story) startRegistry(t *testing.T) {
	t.Helper()
	s.registry = lab.StartProcess(s.owner, s.Command(s.owner, lab.Binary(t), s.serve...))
	s.registry.Await(t, func() error {
		_, err := lab.Output(s.Command(t, "busybox", "nc", node.Address, "5000"))
		return err
	})
}

// buildWeb publishes an image that runs a shell script, and gives its digest.
func (s *story) buildWeb(t *testing.T, image, script string) string {
	t.Helper()
	files := map[string]string{"busybox": lab.Program(t, "busybox"), "start.sh": script}
	return s.upstream.PushRunnable(t, image, files, "/busybox", "sh", "/start.sh").Digest
}

// repository writes the vendor's repository, with a Deployment that runs image.
func (s *story) repository(t *testing.T, image string) string {
	t.Helper()
	files := map[string]string{"blueprint.yaml": storyBlueprint, "install.sh": "echo install Kubernetes", "apps/web.yaml": fmt.Sprintf(storyApp, image)}
	for name, content := range s.flux {
		files["flux/"+name] = content
	}
	return lab.WriteFiles(t, files)
}

// ship packs a version, imports it at the site, and gives its REF.
func (s *story) ship(t *testing.T, version, image string) string {
	t.Helper()
	archive := filepath.Join(s.Disk, version+".tar")
	args := []string{"pack", s.repository(t, image), "--version", version, "--key", s.key, "--via", s.upstream.Via(), "-o", archive}
	if s.lastArchive != "" {
		args = append(args, "--since", s.lastArchive)
	}
	s.run(t, args...)
	s.lastArchive = archive
	s.atSite(t, 0, append([]string{"import", archive, "oci://" + storyRegistry + "/site"}, s.importFlags...)...)
	return "oci://" + storyRegistry + "/site/shop:" + version
}

// transcript is all that a command has printed.
type transcript struct {
	strings.Builder
	start time.Time
	// timed is the same, with the seconds after which each piece came.
	timed strings.Builder
}

func (tr *transcript) Write(text []byte) (int, error) {
	fmt.Fprintf(&tr.timed, "%5.1fs  %s", time.Since(tr.start).Seconds(), text)
	return tr.Builder.Write(text)
}

// atSite runs the program in the node's network, and fails the test unless it ends with the code.
func (s *story) atSite(t *testing.T, code int, args ...string) *transcript {
	t.Helper()
	said := &transcript{start: time.Now()}
	cmd := s.Command(t, lab.Binary(t), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Disk, said, said
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	hung := time.AfterFunc(node.Patience+time.Minute, func() { _ = cmd.Process.Kill() })
	defer hung.Stop()
	_ = cmd.Wait()
	t.Logf("$ bundle %s (%.1fs)\n%s", strings.Join(args, " "), time.Since(said.start).Seconds(), &said.timed)
	if got := cmd.ProcessState.ExitCode(); got != code {
		t.Fatalf("exit code %d, want %d", got, code)
	}
	return said
}

// assertHealthy checks that status has nothing to say against a version, the running images included.
func (s *story) assertHealthy(t *testing.T, version string) {
	t.Helper()
	said := s.atSite(t, 0, "status", "shop", "--wait", patiently).String()
	mentions(t, said, "shop "+version)
	omits(t, said, "warning")
}

// awaitProblems waits until status fails over just these Pods, each with its problem.
func (s *story) awaitProblems(t *testing.T, want map[string]string) {
	t.Helper()
	s.Eventually(t, func() error {
		out, failure := lab.Output(s.Command(t, lab.Binary(t), "status", "shop", "--json"))
		var status struct {
			Pods []struct{ Address, Problem string }
		}
		if err := json.Unmarshal([]byte(out), &status); err != nil {
			return errors.Join(failure, err)
		}
		got := map[string]string{}
		for _, pod := range status.Pods {
			got[pod.Address] = pod.Problem
		}
		if failure == nil || !maps.Equal(got, want) {
			return fmt.Errorf("want status to fail over %v, and it says:\n%s", want, out)
		}
		return nil
	})
}

// assertWeb checks that web has one Pod, with this image and this output.
func (s *story) assertWeb(t *testing.T, image, output string) {
	t.Helper()
	pods := s.webPods(t)
	if len(pods) != 1 {
		t.Fatalf("web has %d Pods, want 1", len(pods))
	}
	if got := pods[0].Spec.Containers[0].Image; got != image {
		t.Errorf("web names the image %s, want %s", got, image)
	}
	s.assertOutput(t, pods[0].Name, output)
}

func (s *story) assertOutput(t *testing.T, pod, want string) {
	t.Helper()
	var got string
	s.Eventually(t, func() (err error) {
		got, err = s.TryKubectl(t, "logs", "-n", "shop", pod)
		if err == nil && got == "" {
			return fmt.Errorf("%s has printed nothing", pod)
		}
		return err
	})
	if strings.TrimSpace(got) != want {
		t.Fatalf("%s prints %q, want %q", pod, got, want)
	}
}

func (s *story) webPods(t *testing.T) []corev1.Pod {
	t.Helper()
	pods, err := s.pods(t, "-n", "shop", "-l", "app=web")
	if err != nil {
		t.Fatal(err)
	}
	return pods
}

// pods lists the Pods that kubectl's flags select, less those that are being deleted.
func (s *story) pods(t *testing.T, flags ...string) ([]corev1.Pod, error) {
	t.Helper()
	out, err := s.TryKubectl(t, append([]string{"get", "pods", "-o", "json"}, flags...)...)
	if err != nil {
		return nil, err
	}
	var list corev1.PodList
	err = json.Unmarshal([]byte(out), &list)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), err
}
