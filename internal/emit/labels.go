package emit

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// The labels by which later commands find what was emitted. Clusters store them,
// so their names must not change.
const (
	// BlueprintLabel holds the blueprint's name. It is on every object that
	// belongs to that blueprint alone.
	BlueprintLabel = "bundle/blueprint"
	// FollowsLabel holds the blueprint's name. It is on the objects that a cluster
	// has only in order to follow a channel.
	FollowsLabel = "bundle/follows"
	// PullSecretLabel marks a pull secret that bundle wrote. apply copies only
	// such a Secret into new namespaces.
	PullSecretLabel = "bundle/pull-secret"
)

// The annotations that later commands read. Their names must not change either.
const (
	// VersionAnnotation holds the release's version, on each top-level
	// Kustomization. Sources lack it, so that an upgrade leaves unchanged ones alone.
	VersionAnnotation = "bundle/version"
	// DigestAnnotation holds the release's digest, beside VersionAnnotation.
	DigestAnnotation = "bundle/digest"
	// CopyOfAnnotation holds [release.Record.CopyOf], beside VersionAnnotation.
	CopyOfAnnotation = "bundle/copy-of-blueprint"
	// DestroyAnnotation is "false" on a Kustomization that destroy skips, and
	// "only" on one that only destroy runs.
	DestroyAnnotation = "bundle/destroy"
	// DestroyOnlyAnnotation is on a source. It holds, as JSON, the Kustomizations
	// that destroy runs from that source, so destroy needs neither release nor key.
	DestroyOnlyAnnotation = "bundle/destroy-only"
	// DeletionPolicyAnnotation holds the release's own deletionPolicy, on a top-level
	// Kustomization whose spec says Orphan. apply and destroy go by it.
	DeletionPolicyAnnotation = "bundle/deletion-policy"
	// ChannelAnnotation holds the channel and its tag, on the Kustomization that
	// follows the channel.
	ChannelAnnotation = "bundle/channel"
	// patchesAnnotation lists the site patches as JSON, on each top-level Kustomization.
	patchesAnnotation = "bundle/patches"
)

// PatchesOf lists the site patches that a top-level Kustomization's annotations name.
func PatchesOf(annotations map[string]string) []string {
	text := annotations[patchesAnnotation]
	if text == "" {
		return nil
	}
	var labels []string
	if json.Unmarshal([]byte(text), &labels) != nil {
		return []string{text} // edited by hand, and still worth showing
	}
	return labels
}

// Annotated returns a copy of an object with one more annotation.
func Annotated(o *unstructured.Unstructured, key, value string) *unstructured.Unstructured {
	annotated := object.WithMetadata([]*object.Object{object.New(o)}, nil, map[string]string{key: value})
	return annotated[0].Unstructured
}
