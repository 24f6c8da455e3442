package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

const (
	// trialLabel marks a trial Pod. Its value tells one run's from another's.
	trialLabel = "bundle/doctor"
	// sandboxGrace outlasts a network plugin that fails once.
	sandboxGrace  = 10 * time.Second
	trialInterval = 250 * time.Millisecond
	// leftoverAge is when a trial Pod can only be that of a run that was killed.
	leftoverAge = 10 * time.Minute

	// noImage is never pulled. A Pod that gets as far as missing it has had its pause image.
	noImage = "bundle.invalid/none"
	// noProgram is in no image, so nothing of a pulled image ever runs.
	noProgram = "/bundle-doctor-runs-nothing"
)

// trialSpec is a Pod that pulls some images on one node, and runs nothing. It passes the
// strictest level of Pod security, and reserves nothing, so that it fits on a full node.
func trialSpec(node string, images []string) corev1.PodSpec {
	spec := corev1.PodSpec{
		NodeName:                      node,
		RestartPolicy:                 corev1.RestartPolicyNever,
		ActiveDeadlineSeconds:         new(int64(2 * trialLimit / time.Second)), // in case this program is killed
		TerminationGracePeriodSeconds: new(int64(0)),
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	policy := corev1.PullAlways // an image that the node has already proves nothing
	if len(images) == 0 {
		images, policy = []string{noImage}, corev1.PullNever
	}
	for i, image := range images {
		spec.Containers = append(spec.Containers, corev1.Container{
			Name: fmt.Sprint("pull-", i), Image: image, ImagePullPolicy: policy, Command: []string{noProgram},
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}},
				Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
			},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				ReadOnlyRootFilesystem:   new(true),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		})
	}
	return spec
}

// trial is one run's Pods.
type trial struct {
	kube *kube.Client
	id   string
	// namespace is set once a Pod may have been created in it.
	namespace string
}

// start creates the Pods in the first namespace that takes them, and in which the user can read and delete them again.
func (t *trial) start(ctx context.Context, candidates []namespace, specs []corev1.PodSpec) (refusal error) {
	for _, candidate := range candidates {
		create := func(i int, spec corev1.PodSpec, opts ...client.CreateOption) error {
			spec.ImagePullSecrets = candidate.pullSecrets
			return t.kube.Create(ctx, &corev1.Pod{Spec: spec, ObjectMeta: metav1.ObjectMeta{
				Namespace: candidate.name, Name: fmt.Sprintf("bundle-doctor-%s-%d", t.id, i),
				// The second label keeps Istio from adding containers that would run.
				Labels: map[string]string{trialLabel: t.id, "sidecar.istio.io/inject": "false"},
			}}, opts...)
		}
		err := t.kube.CheckRights(ctx, kube.RightsTo(object.NewID("Pod", candidate.name, ""), "create", "list", "delete"))
		if err != nil {
			refusal = fmt.Errorf("you may not create, list and delete Pods in %s", candidate.name)
			continue
		}
		err = create(0, specs[0], client.DryRunAll)
		if err == nil {
			t.namespace = candidate.name
			return kube.Each(specs, func(i int, spec corev1.PodSpec) error { return create(i, spec) })
		}
		if refusal == nil || !apierrors.IsNotFound(err) {
			refusal = err
		}
	}
	return refusal
}

// cleanUp deletes this run's Pods, even after Ctrl-C, and those that a killed run has left.
func (t *trial) cleanUp(ctx context.Context) {
	if t.namespace == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerLimit)
	defer cancel()
	var list corev1.PodList
	_ = t.kube.List(ctx, &list, client.InNamespace(t.namespace), client.HasLabels{trialLabel}) // what stays ends at its deadline
	_ = kube.Each(list.Items, func(_ int, pod corev1.Pod) error {
		if pod.Labels[trialLabel] != t.id && time.Since(pod.CreationTimestamp.Time) < leftoverAge {
			return nil
		}
		return t.kube.Delete(ctx, &pod)
	})
}

// outcome is how one node's trial stands.
type outcome struct {
	isOver   bool
	failures []pods.Finding
	// hosts are the registries of the images that it was given.
	hosts []string
	// unknown says why a trial that is over has shown nothing.
	unknown string
}

// await gives the outcomes by node, once all are over or the time is up.
func (t *trial) await(ctx context.Context, limit time.Duration) (map[string]outcome, error) {
	began := time.Now()
	for {
		listing, err := pods.List(ctx, t.kube, []string{t.namespace}, client.MatchingLabels{trialLabel: t.id})
		if err != nil {
			return nil, err
		}
		outcomes, allOver := map[string]outcome{}, true
		for _, pod := range listing.Pods {
			o := outcomeOf(pod, listing.Events[pod.UID], time.Since(began))
			outcomes[pod.Spec.NodeName] = o
			allOver = allOver && o.isOver
		}
		if allOver || time.Since(began) > limit {
			return outcomes, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(trialInterval):
		}
	}
}

func outcomeOf(pod *corev1.Pod, events []corev1.Event, elapsed time.Duration) outcome {
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return outcome{isOver: true, unknown: "it turned the trial Pod away: " + pod.Status.Reason}
	}
	listing := pods.Listing{Pods: []*corev1.Pod{pod}, Events: map[types.UID][]corev1.Event{pod.UID: events}}
	failures := listing.Failures(time.Now())
	if len(failures) > 0 && failures[0].Container == "" { // the Pod has got no sandbox
		if failures[0].Problem == pods.CannotPull || elapsed > sandboxGrace {
			return outcome{isOver: true, failures: failures}
		}
		return outcome{}
	}

	o := outcome{isOver: true}
	for _, container := range pod.Spec.Containers {
		if !slices.Contains(container.Command, noProgram) {
			continue // a webhook has added it
		}
		i := slices.IndexFunc(failures, func(f pods.Finding) bool { return f.Container == container.Name })
		// The kubelet writes the status only once it has tried every container, and an event for each at once.
		j := slices.IndexFunc(events, func(event corev1.Event) bool {
			return strings.HasPrefix(event.Message, fmt.Sprintf("Failed to pull image %q", container.Image))
		})
		switch host, _, _ := strings.Cut(container.Image, "/"); {
		case container.Image == noImage:
			o.isOver = i >= 0 || pod.Status.Phase == corev1.PodRunning
		case i >= 0 && failures[i].Problem == pods.CannotPull:
			o.failures = append(o.failures, failures[i])
		case j >= 0:
			o.failures = append(o.failures, pods.Finding{
				Problem: pods.CannotPull, Container: container.Name, Image: container.Image, Reason: "ErrImagePull", Message: events[j].Message,
			})
		case i >= 0 || pod.Status.Phase == corev1.PodRunning: // it was pulled, and has no program to start
			o.hosts = append(o.hosts, host)
		default:
			o.isOver = false
		}
	}
	return o
}
