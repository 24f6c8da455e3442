package emit

import (
	"cmp"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

const (
	// FollowsLabel has the blueprint's name on all that a cluster has only in
	// order to follow a channel.
	FollowsLabel = "bundle/follows"
	// ChannelAnnotation names the channel and its tag, on the follower.
	ChannelAnnotation = "bundle/channel"
)

// FollowerName is the same for every channel, so that a cluster that changes
// channels keeps its inventory.
func FollowerName(blueprint string) string { return blueprint + "-channel" }

// Follower is what makes a cluster apply a folder of the artifact under a moving tag.
type Follower struct {
	Blueprint, Channel string
	Tag                oci.Reference
	Folder             string
	// Impersonate is for a Flux that may have a default service account.
	Impersonate bool
}

// Objects lists them in the order in which to apply them.
func (f Follower) Objects(site Site, keys sign.PublicKeys) []*unstructured.Unstructured {
	site.Namespace = cmp.Or(site.Namespace, DefaultNamespace)
	// Under a name of their own, its Secrets are never the channel's to change or prune.
	name := FollowerName(f.Blueprint)
	names := &sources{release: Release{Record: release.Record{Name: name}}, site: site, trusted: keys}
	metadata := names.metadata(site.Namespace, name)
	source := names.ociRepository(metadata, f.Tag, nil)
	spec := source.Object["spec"].(map[string]any)
	spec["ref"], spec["interval"] = map[string]any{"tag": f.Tag.Tag}, time.Minute.String()

	metadata.Annotations = map[string]string{ChannelAnnotation: f.Channel}
	follower := &kustomizev1.Kustomization{
		TypeMeta: metav1.TypeMeta{APIVersion: kustomizev1.GroupVersion.String(), Kind: object.Kustomization}, ObjectMeta: metadata,
		// It waits for nothing, or a broken app would hold up its own fix.
		Spec: kustomizev1.KustomizationSpec{
			SourceRef: kustomizev1.CrossNamespaceSourceReference{Kind: object.OCIRepository, Name: name},
			Path:      "./" + f.Folder, Prune: true, DeletionPolicy: kustomizev1.DeletionPolicyOrphan,
			Interval: metav1.Duration{Duration: 10 * time.Minute}, RetryInterval: &metav1.Duration{Duration: 30 * time.Second},
			ServiceAccountName: site.ServiceAccount,
		},
	}
	if f.Impersonate {
		follower.Spec.ServiceAccountName = cmp.Or(site.ServiceAccount, defaultServiceAccount)
	}
	objects := append(names.trust(site.Namespace), source, Unstructured(follower))
	for _, o := range objects {
		o.SetLabels(map[string]string{FollowsLabel: f.Blueprint})
	}
	if site.Namespace != DefaultNamespace {
		objects = append([]*unstructured.Unstructured{BareNamespace(site.Namespace)}, objects...)
	}
	return objects
}
