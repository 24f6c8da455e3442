package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// TestRunsThatAreDisturbed shares one cluster, with a blueprint for each subtest.
func TestRunsThatAreDisturbed(t *testing.T) {
	parallel(t)
	w := newWindow(t)
	for name, test := range map[string]func(*testing.T, *window){
		"the second run waits":         theSecondRunWaits,
		"Ctrl-C gives up the Lease":    anInterruptGivesUpTheLease,
		"the Lease is lost":            aRunThatLosesItsLeaseStops,
		"another machine has it":       aLeaseFromAnotherMachine,
		"the API server is away":       theAPIServerIsAway,
		"rights are missing":           rightsAreCheckedFirst,
		"owners can't be checked":      ownersThatCannotBeChecked,
		"a new root is never made":     anApplyStopsBeforeANewRoot,
		"a rerun waits":                aRerunWaitsForFinalizers,
		"a channel is set back":        aChannelIsSetBack,
		"apply races apply many times": applyRacesApply,
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			test(t, w)
		})
	}
}

// background is a command that runs while the test goes on.
type background struct {
	cmd *exec.Cmd
	log string
}

func (w *window) background(t *testing.T, args ...string) *background {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	b := &background{lab.Command(t, lab.Binary(t), args...), log.Name()}
	b.cmd.Env, b.cmd.Stdout, b.cmd.Stderr = append(b.cmd.Env, w.env...), log, log
	if err := b.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.cmd.Process.Kill() })
	return b
}

func (b *background) said() string {
	data, _ := os.ReadFile(b.log)
	return string(data)
}

func (b *background) exitCode() int {
	_ = b.cmd.Wait()
	return b.cmd.ProcessState.ExitCode()
}

func (b *background) exits(t *testing.T, code int) string {
	t.Helper()
	if got := b.exitCode(); got != code {
		t.Fatalf("exit code %d, want %d:\n%s", got, code, b.said())
	}
	return b.said()
}

func (w *window) awaitOutput(t *testing.T, b *background, want string) {
	t.Helper()
	w.Eventually(t, func() error {
		if said := b.said(); !strings.Contains(said, want) {
			return fmt.Errorf("want %q in:\n%s", want, said)
		}
		return nil
	})
}

// gate holds up the first write to an object of some name.
type gate struct {
	kubeconfig      string
	reached, opened chan struct{}
}

func (w *window) gateAt(t *testing.T, name string) *gate {
	t.Helper()
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	reach := sync.OnceFunc(func() { close(g.reached) })
	g.kubeconfig = w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if isWrite(r) && path.Base(r.URL.Path) == name {
			reach()
			select {
			case <-g.opened:
			case <-t.Context().Done():
				return
			}
		}
		next.ServeHTTP(rw, r)
	})
	return g
}

func (g *gate) await(t *testing.T, b *background) {
	t.Helper()
	select {
	case <-g.reached:
	case <-time.After(2 * time.Minute):
		t.Fatalf("the run never got to the gate:\n%s", b.said())
	}
}

// publishParts pushes a release with a top-level Kustomization NAME-PART for each
// part. Each has a ConfigMap of the same name that holds the version.
func (w *window) publishParts(t *testing.T, name, version string, parts ...string) string {
	t.Helper()
	body, files := "kustomize:", map[string]string{}
	for _, part := range parts {
		body += fmt.Sprintf("\n- {name: %s-%s, path: ./%[2]s, wait: false}", name, part)
		files[part+"/all.yaml"] = aConfigMap(name+"-"+part, version)
	}
	return w.publish(t, name, version, body, files)
}

func theSecondRunWaits(t *testing.T, w *window) {
	older, newer := w.publishParts(t, "queue", "1.0.0", "a"), w.publishParts(t, "queue", "2.0.0", "a")
	g := w.gateAt(t, "queue-a")
	patch := aFile(t, "fix.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: queue-a, namespace: default}, data: {fix: kept}}")
	first := w.background(t, "apply", newer, "--key", w.pub, "--patch", patch, "--kubeconfig", g.kubeconfig)
	g.await(t, first)

	downgrade, again := w.background(t, "apply", older, "--key", w.pub), w.background(t, "apply", newer, "--key", w.pub)
	w.awaitOutput(t, downgrade, "waiting for `bundle apply`, run by admin")
	w.awaitOutput(t, again, fmt.Sprintf("(process %d)", first.cmd.Process.Pid))
	mentions(t, w.says(t, 1, "destroy", "queue", "--yes", "--timeout", "1s"), "Lease/flux-system/bundle-queue is still held by `bundle apply`")
	close(g.opened)

	// Both began before the first had installed anything, and both see all that it did.
	first.exits(t, 0)
	mentions(t, downgrade.exits(t, 2), "--allow-downgrade")
	again.exits(t, 0)
	w.holds(t, "ConfigMap/default/queue-a", "2.0.0", "data", "value")
	w.holds(t, "ConfigMap/default/queue-a", "kept", "data", "fix")
	w.lacks(t, "Lease/flux-system/bundle-queue")
	w.says(t, 0, "destroy", "queue", "--yes")
	w.lacks(t, "Lease/flux-system/bundle-queue")
}

func anInterruptGivesUpTheLease(t *testing.T, w *window) {
	g := w.gateAt(t, "interrupt-a")
	run := w.background(t, "apply", w.publishParts(t, "interrupt", "1.0.0", "a"), "--key", w.pub, "--kubeconfig", g.kubeconfig)
	g.await(t, run)
	w.pin(t, "Lease/flux-system/bundle-interrupt")
	if err := run.cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	mentions(t, run.exits(t, 1), "interrupted")
	w.lacks(t, "Lease/flux-system/bundle-interrupt")
}

func aLease(blueprint string, seconds int, renewed string) string {
	return fmt.Sprintf("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: bundle-%s, namespace: flux-system}, "+
		"spec: {holderIdentity: another-machine, leaseDurationSeconds: %d, renewTime: %q}}", blueprint, seconds, renewed+"-01-01T00:00:00.000000Z")
}

func aRunThatLosesItsLeaseStops(t *testing.T, w *window) {
	g := w.gateAt(t, "lost-a")
	run := w.background(t, "apply", w.publishParts(t, "lost", "1.0.0", "a", "b"), "--key", w.pub, "--kubeconfig", g.kubeconfig)
	g.await(t, run)
	w.Kubectl(t, "", "-n", "flux-system", "delete", "lease", "bundle-lost")
	w.Kubectl(t, aLease("lost", 600, "2000"), "create", "-f", "-")
	mentions(t, run.exits(t, 1), "has lost its Lease")
	w.lacks(t, "Kustomization/flux-system/lost-b")
	w.holds(t, "Lease/flux-system/bundle-lost", "another-machine", "spec", "holderIdentity")
}

// The time in a Lease is another clock's, and decides nothing.
func aLeaseFromAnotherMachine(t *testing.T, w *window) {
	ref := w.publishParts(t, "clock", "1.0.0", "a")
	w.Kubectl(t, aLease("clock", 600, "2000"), "apply", "-f", "-")
	mentions(t, w.apply(t, 1, ref, "--timeout", "1s"), "still held by another-machine")
	w.lacks(t, "ConfigMap/flux-system/bundle-site-clock")
	w.Kubectl(t, aLease("clock", 1, "2999"), "apply", "-f", "-")
	w.apply(t, 0, ref)
	w.lacks(t, "Lease/flux-system/bundle-clock")
}

func theAPIServerIsAway(t *testing.T, w *window) {
	// An outage lasts for some requests, of which every other is cut off and the rest get a 503.
	var failures atomic.Int32
	var hasFailedAWrite, hasLostAnAnswer atomic.Bool
	kubeconfig := w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if isWrite(r) && path.Base(r.URL.Path) == "away-a" && !hasFailedAWrite.Swap(true) {
			failures.Store(40) // long enough for the Lease's last renewal to go stale
		}
		if r.Method == http.MethodPut && path.Base(r.URL.Path) == "bundle-site-away" && !hasLostAnAnswer.Swap(true) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		switch left := failures.Add(-1); {
		case left < 0:
			next.ServeHTTP(rw, r)
		case left%2 == 0:
			panic(http.ErrAbortHandler)
		default:
			http.Error(rw, "restarting", http.StatusServiceUnavailable)
		}
	})
	ref := w.publishParts(t, "away", "1.0.0", "a")
	failures.Store(100)
	w.says(t, 1, "status", "away", "--wait", "--timeout", "1s", "--kubeconfig", kubeconfig)
	for _, args := range [][]string{
		{"apply", ref, "--key", w.pub}, {"status", "away", "--wait"}, {"notify", "away", "--wait"}, {"destroy", "away", "--yes"},
	} {
		failures.Store(6)
		w.says(t, 0, append(args, "--timeout", "3m", "--kubeconfig", kubeconfig)...)
	}
	w.lacks(t, "ConfigMap/default/away-a", "Lease/flux-system/bundle-away")
}

// asUserWho gives a kubeconfig whose user has the given RBAC rules, and counts that user's writes.
func (w *window) asUserWho(t *testing.T, name, rules string) (kubeconfig string, writes *atomic.Int32) {
	t.Helper()
	w.Kubectl(t, fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [%s]}", name, rules), "apply", "-f", "-")
	w.Kubectl(t, "", "create", "clusterrolebinding", name, "--clusterrole", name, "--user", name)
	w.Eventually(t, func() error {
		_, err := w.TryKubectl(t, "", "auth", "can-i", "get", "configmaps", "--as", name)
		return err
	})
	writes = &atomic.Int32{}
	return w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if isWrite(r) {
			writes.Add(1)
		}
		r.Header.Set("Impersonate-User", name)
		next.ServeHTTP(rw, r)
	}), writes
}

func rightsAreCheckedFirst(t *testing.T, w *window) {
	w.apply(t, 0, w.publishParts(t, "rights", "1.0.0", "a", "b"))
	next := w.publishParts(t, "rights", "2.0.0", "a", "c")
	const (
		reads  = "{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}"
		leases = "{apiGroups: [coordination.k8s.io], resources: [leases], verbs: ['*']}"
		edits  = "{apiGroups: ['*'], resources: ['*'], verbs: [create, update, patch]}"
	)
	for name, test := range map[string]struct {
		rules   []string
		missing []string
	}{
		"reader": {[]string{reads}, []string{
			"create, delete, patch leases.coordination.k8s.io in the namespace flux-system",
			"create, delete, patch kustomizations.kustomize.toolkit.fluxcd.io in the namespace flux-system", "update configmaps",
		}},
		"editor": {[]string{reads, leases, edits}, []string{"delete kustomizations.kustomize.toolkit.fluxcd.io", "delete ocirepositories.source.toolkit.fluxcd.io"}},
	} {
		kubeconfig, writes := w.asUserWho(t, name, strings.Join(test.rules, ", "))
		mentions(t, w.apply(t, 1, next, "--kubeconfig", kubeconfig), append(test.missing, name+" is forbidden to")...)
		if writes.Load() > 0 {
			t.Errorf("the %s made %d writes", name, writes.Load())
		}
		w.lacks(t, "Lease/flux-system/bundle-rights")
	}

	kubeconfig, _ := w.asUserWho(t, "operator", reads+", "+leases+
		", {apiGroups: ['', kustomize.toolkit.fluxcd.io, source.toolkit.fluxcd.io], resources: [configmaps, secrets, kustomizations, ocirepositories], verbs: [create, update, patch, delete]}")
	w.apply(t, 0, next, "--kubeconfig", kubeconfig)
	w.lacks(t, "ConfigMap/default/rights-b")
}

func ownersThatCannotBeChecked(t *testing.T, w *window) {
	w.apply(t, 0, w.publish(t, "billing", "1.0.0", "kustomize: [{name: billing, path: ./app}]", map[string]string{"app/all.yaml": aConfigMap("rates", "billing's")}))
	rival := w.publish(t, "rival", "1.0.0", "kustomize: [{name: rival, path: ./app}]", map[string]string{"app/all.yaml": aConfigMap("rates", "the rival's")})

	operator := *w.user
	operator.env = append(slices.Clone(w.env), "TMPDIR="+filepath.Join(t.TempDir(), "absent"))
	withoutTemp := &window{&operator, w.Cluster, w.registry}
	for _, flags := range [][]string{nil, {"--adopt"}} {
		mentions(t, withoutTemp.apply(t, 1, rival, flags...), "can't be checked for other owners", "Kustomization/flux-system/rival")
	}

	// Only a ConfigMap that the site lacks says which object this is.
	unnamed := w.publish(t, "unnamed", "1.0.0", "kustomize: [{name: unnamed, path: ./app, postBuild: {substituteFrom: [{kind: ConfigMap, name: unnamed-site}]}}]",
		map[string]string{"app/all.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${which}\n  namespace: default\n"})
	mentions(t, w.apply(t, 1, unnamed), "ConfigMap/flux-system/unnamed-site", "--allow-unchecked")
	w.lacks(t, "Kustomization/flux-system/rival", "Kustomization/flux-system/unnamed")
	w.holds(t, "ConfigMap/default/rates", "billing's", "data", "value")

	run := w.background(t, "apply", unnamed, "--key", w.pub, "--allow-unchecked", "--timeout", "3m")
	w.awaitOutput(t, run, "Kustomization/flux-system/unnamed")
	w.Kubectl(t, "", "-n", "flux-system", "create", "configmap", "unnamed-site", "--from-literal=which=named")
	mentions(t, run.exits(t, 0), "not checked for other owners")
	w.pin(t, "ConfigMap/default/named")
}

func anApplyStopsBeforeANewRoot(t *testing.T, w *window) {
	w.apply(t, 0, w.publishParts(t, "root", "1.0.0", "m"))
	// The first is killed after all other roots have switched, and the second before any has.
	for _, step := range []struct {
		version, added string
		parts          []string
	}{{"2.0.0", "z", []string{"m", "z"}}, {"3.0.0", "a", []string{"a", "m", "z"}}} {
		ref := w.publishParts(t, "root", step.version, step.parts...)
		g := w.gateAt(t, "root-"+step.added)
		run := w.background(t, "apply", ref, "--key", w.pub, "--kubeconfig", g.kubeconfig)
		g.await(t, run)
		_ = run.cmd.Process.Kill()
		run.exitCode()

		mentions(t, w.says(t, 1, "status", "root", "--wait"), "Kustomization/flux-system/root-"+step.added, "the apply of "+step.version+" has not reached it")
		w.apply(t, 0, ref)
		w.says(t, 0, "status", "root")
	}
}

func aRerunWaitsForFinalizers(t *testing.T, w *window) {
	w.apply(t, 0, w.publishParts(t, "rerun", "1.0.0", "a", "b"))
	next := w.publishParts(t, "rerun", "2.0.0", "a")
	w.Kubectl(t, "", "patch", "configmap", "rerun-b", "-p", `{"metadata": {"finalizers": ["example.test/slow"]}}`)
	for range 2 {
		run := w.background(t, "apply", next, "--key", w.pub)
		w.awaitOutput(t, run, "ConfigMap/default/rerun-b: it is terminating")
		_ = run.cmd.Process.Kill()
		run.exitCode()
	}
	w.Kubectl(t, "", "patch", "configmap", "rerun-b", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	w.apply(t, 0, next)
}

func aChannelIsSetBack(t *testing.T, w *window) {
	refs := map[string]string{}
	for _, version := range []string{"1.0.0", "1.5.0", "2.0.0"} {
		refs[version] = w.publishParts(t, "back", version, "a")
	}
	promote := func(code int, version string, flags ...string) (promotion, said string) {
		t.Helper()
		stdout, stderr := w.exits(t, code, append([]string{"promote", refs[version], "--channel", "stable", "--key", w.pub, "--sign-key", w.key}, flags...)...)
		_, promotion, _ = strings.Cut(strings.TrimSpace(stdout), "@")
		return promotion, stderr
	}
	runs := func(version string, code int) string {
		t.Helper()
		w.says(t, 0, "notify", "back", "--wait", "--timeout", "2m")
		awaitValue(t, w.Cluster, "default/back-a", version)
		return w.says(t, code, "status", "back", "--wait", "--timeout", "2m")
	}
	first, _ := promote(0, "1.0.0")
	promote(0, "2.0.0")
	w.Kubectl(t, w.run(t, "emit", "oci://"+w.registry.Host+"/site/back", "--follow", "stable", "--key", w.pub), "apply", "-f", "-")
	awaitValue(t, w.Cluster, "default/back-a", "2.0.0")
	runs("2.0.0", 0)

	lab.Run(t, "crane", "tag", "--insecure", w.registry.Host+"/site/back/channels/stable@"+first, "default")
	mentions(t, runs("1.0.0", 1), "the channel was set back", "of 2.0.0")
	mentions(t, w.says(t, 1, "status", "back", "back-a"), "set back")
	_, said := promote(2, "1.5.0")
	mentions(t, said, "from back 2.0.0 to 1.5.0", "points at an earlier promotion")
	promote(0, "2.0.0")
	runs("2.0.0", 0)

	promote(0, "1.0.0", "--allow-downgrade")
	runs("1.0.0", 0)
	promote(0, "1.5.0")
	runs("1.5.0", 0)
	if kept := w.labelled(t, "bundle/follows", "back", "ConfigMap"); len(kept) != 4 {
		t.Errorf("want the settings, the current stamp and the last two numbered ones, and got %v", kept)
	}
	w.says(t, 0, "destroy", "back", "--yes")
	assertEqual(t, "what is left", w.labelled(t, "bundle/follows", "back", "ConfigMap"), nil)
}

// applyRacesApply runs 50 races, on five blueprints side by side. Each must end as
// it would have if one apply had run after the other.
func applyRacesApply(t *testing.T, w *window) {
	partsOf := map[string][]string{"1.0.0": {"a", "b"}, "2.0.0": {"a"}, "3.0.0": {"a", "b", "c"}}
	versions := []string{"1.0.0", "2.0.0", "3.0.0"}
	type racer struct {
		version        string
		allowDowngrade bool
	}
	// alone gives the exit code of one apply, and the version after it.
	alone := func(r racer, installed string) (int, string) {
		if r.version < installed && !r.allowDowngrade {
			return 2, installed
		}
		return 0, r.version
	}
	for seed := range uint64(5) {
		name := fmt.Sprint("race", seed)
		t.Run(name, func(t *testing.T) {
			parallel(t)
			refs := map[string]string{}
			for _, version := range versions {
				refs[version] = w.publishParts(t, name, version, partsOf[version]...)
			}
			start := func(r racer) *background {
				return w.background(t, "apply", refs[r.version], "--key", w.pub, fmt.Sprint("--allow-downgrade=", r.allowDowngrade), "--timeout", "5m")
			}
			random, installed := rand.New(rand.NewPCG(seed, 11)), ""
			for round := range 10 {
				order := random.Perm(len(versions))
				a, b := racer{versions[order[0]], random.IntN(2) == 0}, racer{versions[order[1]], random.IntN(2) == 0}
				runA := start(a)
				time.Sleep(time.Duration(random.IntN(3)*random.IntN(150)) * time.Millisecond)
				runB := start(b)
				codeA, codeB := runA.exitCode(), runB.exitCode()
				now := cluster.Field(w.Get(t, "ConfigMap/default/"+name+"-a"), "data", "value")

				aFirst, between := alone(a, installed)
				bSecond, afterAB := alone(b, between)
				bFirst, between := alone(b, installed)
				aSecond, afterBA := alone(a, between)
				got := fmt.Sprint(codeA, codeB, now)
				if got != fmt.Sprint(aFirst, bSecond, afterAB) && got != fmt.Sprint(aSecond, bFirst, afterBA) {
					t.Fatalf("round %d: from %q, %v and %v ended with %s:\n%s\n%s", round, installed, a, b, got, runA.said(), runB.said())
				}
				for _, part := range partsOf["3.0.0"] {
					if slices.Contains(partsOf[now], part) {
						w.holds(t, "ConfigMap/default/"+name+"-"+part, now, "data", "value")
						w.holds(t, "Kustomization/flux-system/"+name+"-"+part, now, "metadata", "annotations", "bundle/version")
					} else {
						w.lacks(t, "ConfigMap/default/"+name+"-"+part, "Kustomization/flux-system/"+name+"-"+part)
					}
				}
				assertEqual(t, "held", w.labelled(t, "bundle/held-for", name, "Kustomization"), nil)
				w.lacks(t, "Lease/flux-system/bundle-"+name)
				installed = now
			}
			w.says(t, 0, "status", name)
		})
	}
}
