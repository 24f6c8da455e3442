package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/pack"
)

// RunningImage is an image that a cluster runs.
type RunningImage struct {
	Ref oci.Reference `json:"ref"`
	// Address is that of one workload or Pod that names it.
	Address string `json:"address"`
}

// ServedBy reports whether an image that a release carries is the one that a node
// would pull for i. If i names a digest, its tag does not matter.
func (i RunningImage) ServedBy(carried oci.Reference) bool {
	if i.Ref.Digest == "" {
		return carried == i.Ref
	}
	return carried.Digest == i.Ref.Digest && carried.Name() == i.Ref.Name()
}

// workloadKinds has Pods last, so that an image is reported under its workload's name.
var workloadKinds = []object.ID{
	{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"},
	{Group: "batch", Kind: "CronJob"}, {Group: "batch", Kind: "Job"}, {Kind: "Pod"},
}

// Images lists, sorted, the images of the whole cluster's Pods. It includes those of
// workloads that have no Pod just now, such as a CronJob between two runs. It also
// lists which of them run for a custom resource.
func (c *Cluster) Images(ctx context.Context) (running []RunningImage, started []pack.Started, err error) {
	running = []RunningImage{}
	seen := map[oci.Reference]bool{}
	owners := ownerFinder{kube: c.Kube, known: map[object.ID]*object.Object{}}
	for _, kind := range workloadKinds {
		found, err := c.Kube.Find(ctx, kind)
		if err != nil {
			return nil, nil, err
		}
		for _, o := range found {
			above := owners.customOwnersOf(ctx, o)
			for _, ref := range imagesOf(o) {
				if !seen[ref] {
					seen[ref] = true
					running = append(running, RunningImage{Ref: ref, Address: o.Address()})
				}
				if len(above) > 0 {
					started = append(started, pack.Started{Image: ref, Owners: above})
				}
			}
		}
	}
	slices.SortFunc(running, func(a, b RunningImage) int { return strings.Compare(a.Ref.String(), b.Ref.String()) })
	return running, started, nil
}

// ownerFinder follows owner references, and reads each owner once.
type ownerFinder struct {
	kube  *kube.Client
	known map[object.ID]*object.Object
}

// customOwnersOf lists the custom resources that own a workload, the topmost first. It stops
// at an owner of one of Kubernetes' own kinds, since that one is listed itself.
func (f ownerFinder) customOwnersOf(ctx context.Context, o *object.Object) (owners []object.ID) {
	namespace := o.GetNamespace()
	for o != nil && len(o.GetOwnerReferences()) > 0 {
		reference := o.GetOwnerReferences()[0]
		group, _, _ := strings.Cut(reference.APIVersion, "/")
		id := object.ID{Group: group, Kind: reference.Kind, Namespace: namespace, Name: reference.Name}
		if !images.IsCustom(group) || slices.Contains(owners, id) {
			break
		}
		owners = slices.Insert(owners, 0, id)
		if _, isRead := f.known[id]; !isRead {
			// An owner that we may not read ends the chain. The image is still listed.
			f.known[id], _ = f.kube.Read(ctx, id)
		}
		o = f.known[id]
	}
	return owners
}

// imagesOf lists the images that an object's spec names for certain.
func imagesOf(o *object.Object) []oci.Reference {
	var refs []oci.Reference
	for _, mention := range images.Find(o.Unstructured) {
		if mention.Guess || !strings.HasPrefix(mention.Field, "spec") {
			continue
		}
		if ref, err := oci.ParseImage(mention.Text); err == nil {
			refs = append(refs, ref)
		}
	}
	return refs
}
