package plan

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

const (
	deployments = 100
	replicas    = 10
	images      = 50
	statusLimit = time.Second
)

// BenchmarkStatusOfManyPods measures the processor time of `bundle status` when all
// Pods run their signed images, and when all crash, which makes it find each one's owner.
func BenchmarkStatusOfManyPods(b *testing.B) {
	registry, c, key := lab.NewRegistry(b, lab.RegistryOptions{}), cluster.Start(b, cluster.Options{}), filepath.Join(b.TempDir(), "bench")
	bundle := func(code int, args ...string) (stdout string, cpu time.Duration) {
		var out, aside strings.Builder
		cmd := lab.Command(b, lab.Binary(b), args...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "COSIGN_PASSWORD=bench", "KUBECONFIG="+c.Kubeconfig), &out, &aside
		if err := cmd.Run(); cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != code {
			b.Fatalf("bundle %s: %v\n%s", args[0], err, &aside)
		}
		return strings.TrimSpace(out.String()), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}

	files := map[string]string{
		"blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: many, version: 1.0.0}\nkustomize: [{name: apps, path: ./apps, wait: false}]\n",
	}
	digests := map[string]string{}
	for i := range deployments {
		image := fmt.Sprint("registry.example.test/app:", i%images)
		if digests[image] == "" {
			digests[image] = registry.PushImage(b, image, lab.ImageOptions{}).Digest
		}
		files["apps/"+name(i)+".yaml"] = fmt.Sprintf(app, name(i), fmt.Sprint(i%images))
	}
	bundle(0, "keygen", "-o", key)
	ref, _ := bundle(0, "push", lab.WriteFiles(b, files), "oci://"+registry.Host+"/site", "--key", key+".key", "--via", registry.Via())
	bundle(0, "apply", ref, "--key", key+".pub")
	pods := makePods(b, c)

	measure := func(state corev1.ContainerState, code, findings int) time.Duration {
		setContainers(b, c, pods, state, digests)
		out, cpu := bundle(code, "status", "many", "--json")
		var status struct{ Pods, Warnings []any }
		if err := json.Unmarshal([]byte(out), &status); err != nil || len(status.Pods) != findings || len(status.Warnings) > 0 {
			b.Fatalf("want %d findings and no warning, got %d and %v (%v)", findings, len(status.Pods), status.Warnings, err)
		}
		if cpu > statusLimit {
			b.Errorf("status with %d findings took %s of processor time, more than %s", findings, cpu, statusLimit)
		}
		return cpu
	}
	var running, crashing time.Duration
	for b.Loop() {
		running += measure(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}, 0, 0)
		crashing += measure(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}, 1, len(pods))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(running.Seconds()/float64(b.N), "cpu-s/status")
	b.ReportMetric(crashing.Seconds()/float64(b.N), "cpu-s/status-all-crashing")
}

// makePods gives each Deployment its ReplicaSet and Pods, as the controller manager would.
func makePods(b *testing.B, c *cluster.Cluster) []*corev1.Pod {
	var list appsv1.DeploymentList
	if err := c.Client.List(b.Context(), &list); err != nil || len(list.Items) != deployments {
		b.Fatalf("the cluster has %d Deployments: %v", len(list.Items), err)
	}
	var pods []*corev1.Pod
	for _, deployment := range list.Items {
		template := deployment.Spec.Template
		below := func(owner metav1.Object, kind string) metav1.ObjectMeta {
			reference := metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))
			return metav1.ObjectMeta{Namespace: owner.GetNamespace(), GenerateName: owner.GetName() + "-", Labels: template.Labels, OwnerReferences: []metav1.OwnerReference{*reference}}
		}
		set := &appsv1.ReplicaSet{ObjectMeta: below(&deployment, "Deployment"), Spec: appsv1.ReplicaSetSpec{Selector: deployment.Spec.Selector, Template: template}}
		if err := c.Client.Create(b.Context(), set); err != nil {
			b.Fatal(err)
		}
		for range replicas {
			pods = append(pods, &corev1.Pod{ObjectMeta: below(set, "ReplicaSet"), Spec: *template.Spec.DeepCopy()})
		}
	}
	forEach(b, pods, func(pod *corev1.Pod) error { return c.Client.Create(b.Context(), pod) })
	return pods
}

// setContainers writes the status that a kubelet would.
func setContainers(b *testing.B, c *cluster.Cluster, pods []*corev1.Pod, state corev1.ContainerState, digests map[string]string) {
	forEach(b, pods, func(pod *corev1.Pod) error {
		container := pod.Spec.Containers[0]
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = nil
		for _, reached := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: reached, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: container.Name, Image: container.Image, ImageID: "registry.example.test/app@" + digests[container.Image],
			Ready: state.Running != nil, State: *state.DeepCopy(),
		}}
		return c.Client.Status().Update(b.Context(), pod)
	})
}

func forEach(b *testing.B, pods []*corev1.Pod, write func(*corev1.Pod) error) {
	var writes errgroup.Group
	writes.SetLimit(8)
	for _, pod := range pods {
		writes.Go(func() error { return write(pod) })
	}
	if err := writes.Wait(); err != nil {
		b.Fatal(err)
	}
}
