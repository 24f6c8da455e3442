package pack

import (
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// anySite stands for a site's registry where only names are needed.
var anySite = oci.Prefix{Registry: "site.invalid"}

// A top-level Kustomization holds the redirects of all below it, and kubectl's
// client-side apply copies an object into an annotation.
const (
	maxAnnotations = 256 << 10
	largeHeading   = "these top-level Kustomizations are too large for `kubectl apply` without --server-side, and etcd stores none above 1536 KiB"
)

// prove renders the objects that a site would apply, from the draft's own bytes
// alone, and compares that with the render of the repository.
func (j *job) prove(ctx context.Context, clusters []*cluster, record release.Record, layers map[digest.Digest][]byte) error {
	tree := digest.FromBytes(layers[""])
	// The manifest's digest is not known yet, and any will do.
	carried := emit.Release{Record: record, Digest: tree, Tree: tree, Layer: func(_ context.Context, artifact digest.Digest) ([]byte, error) {
		return layers[artifact], nil
	}}
	renderer := j.renderer.From(emit.NewFetcher(carried, anySite))
	faults, errs := make([][]render.Fault, len(clusters)), make([]error, len(clusters))
	large := make([][]string, len(clusters))
	each(clusters, func(i int) {
		in := emit.New(carried, record.Clusters[i], emit.Site{Registry: anySite}, nil).Input()
		in.Site, in.StandIns = clusters[i].input.Site, true
		var redirected *render.Result
		if redirected, errs[i] = renderer.Render(ctx, in); errs[i] == nil {
			faults[i] = redirect.Prove(clusters[i].Result, redirected)
			for _, root := range redirected.Roots {
				if size := len(root.Object.JSON()); size > maxAnnotations {
					large[i] = append(large[i], fmt.Sprintf("%s (%d KiB)", root.ID.Name, size>>10))
				}
			}
		}
	})
	for i, c := range clusters {
		if errs[i] != nil {
			return errs[i]
		}
		j.faults.add(c, faults[i]...)
		for _, item := range large[i] {
			j.report.list(largeHeading, item)
		}
	}
	return j.faults.err(ctx)
}
