package prune

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// usage is what a cluster may pull from the registry.
type usage struct {
	// artifacts are the blueprint's releases, charts and sources that Flux uses.
	// In the middle of an upgrade, those of both releases are there.
	artifacts []digest.Digest
	// images are those of all Pods and workloads, whichever blueprint they belong to, if any.
	images []release.RunningImage
}

var (
	fluxKinds = []object.ID{object.NewID(object.Kustomization, "", ""), object.NewID(object.OCIRepository, "", ""), object.NewID(object.FluxInstance, "", "")}
	// podKinds has the workloads too, since one may have no Pod just now and start one later.
	podKinds = []object.ID{
		{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"},
		{Group: "batch", Kind: "CronJob"}, {Group: "batch", Kind: "Job"},
		{Group: "apps", Kind: "ReplicaSet"}, {Kind: "ReplicationController"}, {Kind: "Pod"},
	}
)

// readUsage looks in every namespace. If a kind can't be listed it goes on, and
// returns what it has found together with the first error.
func readUsage(ctx context.Context, cluster *kube.Client, blueprint string) (usage, error) {
	// Find returns no objects, and no error, for a kind that the server does not know. A
	// server that answers 404 to everything would thus look like a cluster that uses
	// nothing. Every real cluster knows Pods, so those are listed first as a check.
	var firstErr error
	if err := cluster.List(ctx, &corev1.PodList{}, client.Limit(1)); err != nil {
		firstErr = fmt.Errorf("list the cluster's Pods: %w", err)
		if !apierrors.IsForbidden(err) {
			return usage{}, firstErr
		}
	}
	var used usage
	for _, kind := range fluxKinds {
		found, err := cluster.Find(ctx, kind)
		firstErr = cmp.Or(firstErr, err)
		for _, o := range found {
			// An object with no label was written by hand, and may use a release too.
			if cmp.Or(o.GetLabels()[emit.BlueprintLabel], blueprint) == blueprint {
				used.artifacts = append(used.artifacts, artifactsOf(o)...)
			}
		}
	}
	for _, kind := range podKinds {
		found, err := cluster.Find(ctx, kind)
		firstErr = cmp.Or(firstErr, err)
		for _, o := range found {
			used.images = append(used.images, imagesOf(o)...)
		}
	}
	return used, firstErr
}

// artifactsOf returns the digests that a Kustomization, an OCIRepository or a FluxInstance wants, and those that it last had.
func artifactsOf(o *object.Object) []digest.Digest {
	var digests []digest.Digest
	for _, text := range []string{
		o.GetAnnotations()[emit.DigestAnnotation], o.Text("spec", "ref", "digest"),
		o.Text("status", "artifact", "revision"), o.Text("status", "lastAppliedRevision"),
		o.Text("spec", "distribution", "artifact"), o.Text("status", "lastArtifactRevision"),
	} {
		if sum, ok := trailingDigest(text); ok {
			digests = append(digests, sum)
		}
	}
	return digests
}

// imagesOf returns the images that a Pod or a workload names, and for a Pod also those that its containers run.
func imagesOf(o *object.Object) []release.RunningImage {
	if isRolloutHistory(o) || isEndingPod(o) {
		return nil
	}
	var used []release.RunningImage
	for _, mention := range images.Find(o.Unstructured) {
		ref, err := oci.ParseImage(mention.Text)
		isInPodSpec := !mention.Guess && strings.HasPrefix(mention.Field, "spec")
		if err == nil && isInPodSpec {
			used = append(used, release.RunningImage{Ref: ref, User: o.Address()})
		}
	}
	// A container's tag may have been moved since it started. Its imageID says what it runs.
	for _, field := range []string{"containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"} {
		statuses, _ := o.Field("status", field).([]any)
		for _, status := range statuses {
			fields, _ := status.(map[string]any)
			imageID, _ := fields["imageID"].(string)
			if sum, ok := trailingDigest(imageID); ok {
				used = append(used, release.RunningImage{Ref: oci.Reference{Digest: sum}, User: o.Address()})
			}
		}
	}
	return used
}

// isRolloutHistory is true of the empty ReplicaSets that a Deployment keeps of
// its earlier versions. They start no Pod, and would keep ten releases for good.
func isRolloutHistory(o *object.Object) bool {
	isOwnedReplicaSet := o.GetKind() == "ReplicaSet" && len(o.GetOwnerReferences()) > 0
	return isOwnedReplicaSet && o.Field("spec", "replicas") == int64(0)
}

// isEndingPod is true of a workload's Pod that is being deleted, as just after a destroy. It pulls
// nothing more, and a workload that replaces it counts by itself.
func isEndingPod(o *object.Object) bool {
	if o.GetKind() != "Pod" || o.GetDeletionTimestamp() == nil {
		return false
	}
	controller := metav1.GetControllerOf(o)
	return controller == nil || slices.ContainsFunc(podKinds, func(kind object.ID) bool { return kind.Kind == controller.Kind })
}

// trailingDigest reads "sha256:…" or "anything@sha256:…".
func trailingDigest(text string) (digest.Digest, bool) {
	sum, err := digest.Parse(text[strings.LastIndex(text, "@")+1:])
	return sum, err == nil
}
