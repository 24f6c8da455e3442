package emit

import (
	"cmp"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// FollowerName names the objects with which a cluster follows a channel. It is
// the same for every channel, so a cluster that changes channels keeps its inventory.
func FollowerName(blueprint string) string { return blueprint + "-channel" }

// Follower describes an OCIRepository on a channel's tag, and a Kustomization
// that applies whatever was last promoted there.
type Follower struct {
	Blueprint, Channel string
	Tag                oci.Reference
	// Folder is the folder of the promotion's artifact that the Kustomization applies.
	Folder string
	// Impersonate makes the Kustomization name a ServiceAccount, which it needs
	// where Flux runs with --default-service-account.
	Impersonate bool
}

// Objects makes the follower's objects, in the order in which to apply them. Flux
// will verify each promotion with the given keys.
func (f Follower) Objects(site Site, keys sign.PublicKeys) []*unstructured.Unstructured {
	// The follower's Secrets are named after it, and not after the blueprint, so
	// that no promotion ever changes or prunes them.
	name, namespace := FollowerName(f.Blueprint), site.NamespaceOrDefault()
	b := newBuilder(Release{Record: release.Record{Name: name}}, site, keys)
	metadata := b.metadata(namespace, name)

	source := b.ociRepository(metadata, f.Tag, nil)
	source.Spec.Reference = &sourcev1.OCIRepositoryRef{Tag: f.Tag.Tag}
	source.Spec.Interval = metav1.Duration{Duration: time.Minute}

	metadata.Annotations = map[string]string{ChannelAnnotation: f.Channel}
	kustomization := &kustomizev1.Kustomization{
		TypeMeta:   metav1.TypeMeta{APIVersion: kustomizev1.GroupVersion.String(), Kind: object.Kustomization},
		ObjectMeta: metadata,
		// It has no health checks, or a broken app would hold up its own fix.
		Spec: kustomizev1.KustomizationSpec{
			SourceRef:          kustomizev1.CrossNamespaceSourceReference{Kind: object.OCIRepository, Name: name},
			Path:               "./" + f.Folder,
			Prune:              true,
			DeletionPolicy:     kustomizev1.DeletionPolicyOrphan, // deleting the follower deletes no workload
			Interval:           metav1.Duration{Duration: 10 * time.Minute},
			RetryInterval:      &metav1.Duration{Duration: 30 * time.Second},
			ServiceAccountName: site.ServiceAccount,
		},
	}
	if f.Impersonate {
		kustomization.Spec.ServiceAccountName = cmp.Or(site.ServiceAccount, fluxServiceAccount)
	}

	objects := append(b.trustSecrets(namespace), Unstructured(source), Unstructured(kustomization))
	for _, o := range objects {
		o.SetLabels(map[string]string{FollowsLabel: f.Blueprint})
	}
	if namespace != DefaultNamespace {
		objects = slices.Insert(objects, 0, BareNamespace(namespace))
	}
	return objects
}
