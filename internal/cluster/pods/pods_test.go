package pods

import (
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// podOf has the containers init and main, and is given the rest as YAML.
func podOf(t *testing.T, metadata, restartPolicy, status string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	text := "{metadata: {name: web, namespace: shop, uid: u, " + metadata + "}, status: {" + status + "}, spec: {restartPolicy: " + restartPolicy +
		", initContainers: [{name: init, image: 'init:1'}], containers: [{name: main, image: 'web:1'}]}}"
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestFailures(t *testing.T) {
	main := func(phase, fields string) string {
		return "phase: " + phase + ", containerStatuses: [{name: main, image: 'web:1', " + fields + "}]"
	}
	unreadySince := func(clock string) string {
		return "phase: Running, conditions: [{type: Ready, status: 'False', reason: ContainersNotReady, lastTransitionTime: '2026-01-01T" + clock + "Z'}]"
	}
	creating := main("Pending", "state: {waiting: {reason: ContainerCreating}}")
	noSandbox := corev1.Event{Reason: "FailedCreatePodSandBox", Message: `failed to get sandbox image "pause:3.10"`}
	for name, tt := range map[string]struct {
		status, want string
		ofJob        bool
		events       []corev1.Event
	}{
		"running":  {status: main("Running", "ready: true, state: {running: {}}")},
		"starting": {status: creating},
		"a pull":   {status: main("Pending", "state: {waiting: {reason: ErrImagePull, message: no such host}}"), want: "can't pull web:1: ErrImagePull: no such host"},
		"a back-off whose cause is in an event": {
			status: main("Pending", `state: {waiting: {reason: ImagePullBackOff, message: 'Back-off pulling image "web:1"'}}`),
			events: []corev1.Event{{Message: `Failed to pull image "web:1": 401`}, {Message: "Error: ErrImagePull"}},
			want:   `can't pull web:1: ImagePullBackOff: Failed to pull image "web:1": 401`,
		},
		"no sandbox image":        {status: creating, events: []corev1.Event{noSandbox}, want: "can't pull the node's sandbox image: FailedCreatePodSandBox: " + noSandbox.Message},
		"a sandbox that has come": {status: creating, events: []corev1.Event{noSandbox, {Reason: "Pulling"}}},
		"no volume":               {status: creating, events: []corev1.Event{{Reason: "FailedMount", Message: "no Secret"}}, want: "can't start: FailedMount: no Secret"},
		"no node":                 {status: "phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]", want: "can't start: Unschedulable"},
		"no Secret":               {status: main("Pending", "state: {waiting: {reason: CreateContainerConfigError}}"), want: "can't start its container main: CreateContainerConfigError"},
		"a crash loop": {
			status: main("Running", "state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, reason: Error, message: no config}}"),
			want:   "crashes in its container main: CrashLoopBackOff: Error, exit code 1: no config",
		},
		"just crashed":        {status: main("Running", "state: {terminated: {exitCode: 137, reason: OOMKilled}}"), want: "crashes in its container main: OOMKilled: exit code 137"},
		"a server that exits": {status: main("Running", "state: {terminated: {exitCode: 0, reason: Completed}}"), want: "crashes in its container main: Completed: exit code 0"},
		"between crashes": {
			status: main("Running", "restartCount: 4, state: {running: {}}, lastState: {terminated: {exitCode: 2}}"), want: "crashes in its container main: Error: exit code 2",
		},
		"recovered":             {status: main("Running", "ready: true, restartCount: 4, state: {running: {}}, lastState: {terminated: {exitCode: 2}}")},
		"after a reboot":        {status: main("Running", "restartCount: 4, state: {terminated: {exitCode: 255, reason: Unknown}}")},
		"evicted":               {status: main("Failed", "state: {terminated: {exitCode: 137}}")},
		"a Job that is done":    {ofJob: true, status: main("Running", "state: {terminated: {exitCode: 0}}")},
		"a Job's failed try":    {ofJob: true, status: main("Failed", "state: {terminated: {exitCode: 3}}"), want: "crashes in its container main: Error: exit code 3"},
		"init is done":          {status: "phase: Pending, initContainerStatuses: [{name: init, state: {terminated: {exitCode: 0}}}]"},
		"init crashes":          {status: "phase: Pending, initContainerStatuses: [{name: init, state: {waiting: {reason: CrashLoopBackOff}}}]", want: "crashes in its container init: CrashLoopBackOff"},
		"not ready yet":         {status: unreadySince("11:59:00")},
		"not ready for an hour": {status: unreadySince("11:00:00"), want: "is not ready: ContainersNotReady"},
	} {
		restartPolicy := "Always"
		if tt.ofJob {
			restartPolicy = "Never"
		}
		listing := Listing{Pods: []*corev1.Pod{podOf(t, "", restartPolicy, tt.status)}, Events: map[types.UID][]corev1.Event{"u": tt.events}}
		var got []string
		for _, f := range listing.Failures(noon) {
			got = append(got, f.Description())
		}
		if strings.Join(got, "\n") != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestDigestIn(t *testing.T) {
	sum := digest.FromString("image")
	for imageID, want := range map[string]digest.Digest{
		"registry.test:5000/web@" + sum.String(): sum, "docker-pullable://web@" + sum.String(): sum,
		sum.String(): sum, "docker://" + sum.String(): sum, sum.Encoded(): sum,
		"": "", "registry.test/web:1": "",
	} {
		if got := digestIn(imageID); got != want {
			t.Errorf("%q has the digest %q, want %q", imageID, got, want)
		}
	}
}

func TestOwners(t *testing.T) {
	const (
		ofApps  = "labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: shop}"
		ofChart = "labels: {helm.toolkit.fluxcd.io/name: ready, helm.toolkit.fluxcd.io/namespace: shop}"
		hook    = "annotations: {helm.sh/hook: pre-upgrade}"
	)
	ownedBy := func(apiVersion, kind, name string) string {
		return "ownerReferences: [{apiVersion: " + apiVersion + ", kind: " + kind + ", name: " + name + ", uid: u, controller: true}]"
	}
	doc := func(apiVersion, kind, name, metadata, rest string) string {
		return "---\n{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: " + name + ", namespace: shop, generation: 1, " + metadata + "}, " + rest + "}\n"
	}
	template := func(image string) string { return "spec: {template: {spec: {containers: [{image: " + image + "}]}}}" }
	parsed, err := object.Parse(strings.NewReader(
		doc("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", "", "") +
			doc("helm.toolkit.fluxcd.io/v2", "HelmRelease", "ready", "", "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}") +
			doc("helm.toolkit.fluxcd.io/v2", "HelmRelease", "upgrading", "", "") +
			doc("apps/v1", "Deployment", "web", ofApps, template("new")) +
			doc("apps/v1", "ReplicaSet", "new", ownedBy("apps/v1", "Deployment", "web"), template("new")) +
			doc("apps/v1", "ReplicaSet", "old", ownedBy("apps/v1", "Deployment", "web"), template("old")) +
			doc("db.test/v1", "Database", "orders", ofChart, "") +
			doc("apps/v1", "StatefulSet", "orders", ownedBy("db.test/v1", "Database", "orders"), "status: {updateRevision: b}") +
			doc("batch/v1", "Job", "failing", ofApps, "") +
			doc("batch/v1", "Job", "done", ofApps, "status: {completionTime: noon}") +
			doc("batch/v1", "CronJob", "nightly", ofApps, "") +
			doc("batch/v1", "Job", "nightly", ownedBy("batch/v1", "CronJob", "nightly"), "") +
			doc("batch/v1", "Job", "old-hook", ofChart+", "+hook, "") +
			doc("batch/v1", "Job", "bare-hook", hook, "") +
			doc("apps/v1", "ReplicaSet", "circle", ownedBy("apps/v1", "ReplicaSet", "circle"), "")))
	if err != nil {
		t.Fatal(err)
	}
	cluster := map[object.ID]*object.Object{}
	var fluxObjects []*object.Object
	for _, o := range parsed {
		cluster[object.IDOf(o)] = object.New(o)
		if strings.Contains(o.GetAPIVersion(), "fluxcd") {
			fluxObjects = append(fluxObjects, object.New(o))
		}
	}
	tree := kube.NewTree("shop", fluxObjects)

	for _, tt := range []struct{ metadata, phase, want string }{
		{"", "Running", "Pod/shop/web"},
		{ofApps, "Failed", "Pod/shop/web of apps"},
		{ownedBy("apps/v1", "ReplicaSet", "new"), "Running", "Deployment/shop/web of apps"},
		{ownedBy("apps/v1", "ReplicaSet", "old"), "Running", "Deployment/shop/web of apps, outdated"},
		{ownedBy("apps/v1", "ReplicaSet", "gone"), "Running", "Pod/shop/web"},
		{ownedBy("apps/v1", "ReplicaSet", "circle"), "Running", "ReplicaSet/shop/circle"},
		{ownedBy("apps/v1", "StatefulSet", "orders") + ", labels: {controller-revision-hash: b}", "Running", "Database/shop/orders of ready"},
		{ownedBy("apps/v1", "StatefulSet", "orders") + ", labels: {controller-revision-hash: a}", "Running", "Database/shop/orders of ready, outdated"},
		{ownedBy("batch/v1", "Job", "failing"), "Failed", "Job/shop/failing of apps"},
		{ownedBy("batch/v1", "Job", "done"), "Failed", "history"},
		{ownedBy("batch/v1", "Job", "nightly"), "Failed", "history"},
		{ownedBy("batch/v1", "Job", "nightly"), "Pending", "CronJob/shop/nightly of apps"},
		{ownedBy("batch/v1", "Job", "old-hook"), "Pending", "history"},
		{ownedBy("batch/v1", "Job", "bare-hook"), "Failed", "Job/shop/bare-hook of upgrading"},
	} {
		pod := podOf(t, tt.metadata, "Never", "phase: "+tt.phase)
		chain, err := ownersOf(pod, func(id object.ID) (*object.Object, error) { return cluster[id], nil })
		if err != nil {
			t.Fatal(err)
		}
		owner := chain.owner(tree)
		got := owner.Workload.String()
		if owner.Node != nil {
			got += " of " + owner.Node.ID.Name
		}
		if owner.Outdated {
			got += ", outdated"
		}
		if chain.isHistory(pod, owner.Node) {
			got = "history"
		}
		if got != tt.want {
			t.Errorf("a %s Pod with %s is %q, want %q", tt.phase, tt.metadata, got, tt.want)
		}
	}
}
