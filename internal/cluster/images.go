package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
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
// workloads that have no Pod just now, such as a CronJob between two runs.
func (c *Cluster) Images(ctx context.Context) ([]RunningImage, error) {
	running := []RunningImage{}
	seen := map[oci.Reference]bool{}
	for _, kind := range workloadKinds {
		found, err := c.Kube.Find(ctx, kind)
		if err != nil {
			return nil, err
		}
		for _, o := range found {
			for _, ref := range imagesOf(o) {
				if !seen[ref] {
					seen[ref] = true
					running = append(running, RunningImage{Ref: ref, Address: o.Address()})
				}
			}
		}
	}
	slices.SortFunc(running, func(a, b RunningImage) int { return strings.Compare(a.Ref.String(), b.Ref.String()) })
	return running, nil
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
