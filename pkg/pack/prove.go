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

// placeholderRegistry stands for a site's registry in a render that contacts none.
var placeholderRegistry = oci.Prefix{Registry: "site.invalid"}

// maxAnnotations is Kubernetes' limit on an object's annotations. A top-level
// Kustomization holds the redirects of all below it, and kubectl's client-side
// apply copies the whole object into an annotation.
const maxAnnotations = 256 << 10

const tooLargeHeading = "these top-level Kustomizations are too large for `kubectl apply` without --server-side, " +
	"and etcd stores none above 1536 KiB; split each into several in the blueprint"

// prove shows that the site will run what the repository would have run. A redirect
// is a patch, and a patch that misses its target does so silently. So prove renders
// the objects that a site would apply, with nothing but the release to fetch from,
// and compares the result with the render of the repository.
func (p *packer) prove(ctx context.Context, clusters []*cluster, record release.Record, content *contents) error {
	draft := content.unsealed(record)
	// This renderer shares the first one's work, so a chart's random values are the same in both.
	renderer := p.renderer.From(emit.NewFetcher(draft, placeholderRegistry))

	// Of each render only these are kept, since a fleet may have hundreds of clusters.
	tooLarge := make([][]string, len(clusters))
	faults := make([][]render.Fault, len(clusters))
	errs := make([]error, len(clusters))
	inParallelUpTo(maxParallelClusters, clusters, func(i int) {
		input := emit.NewSet(draft, record.Clusters[i], emit.Site{Registry: placeholderRegistry}, nil).Input()
		input.Site, input.StandIns = clusters[i].input.Site, clusters[i].input.StandIns
		input.Upgrades = clusters[i].Upgraded != nil
		atSite, err := renderer.Render(ctx, input)
		if err != nil {
			errs[i] = err
			return
		}
		faults[i] = redirect.Prove(clusters[i].Result, atSite)
		tooLarge[i] = tooLargeRoots(atSite.Roots)
	})
	for i, c := range clusters {
		if errs[i] != nil {
			return errs[i]
		}
		p.faults.add(c, faults[i]...)
		for _, root := range tooLarge[i] {
			p.report.warnInList(tooLargeHeading, root)
		}
	}
	return nil
}

// unsealed describes the release for a render, before it is signed.
func (c *contents) unsealed(record release.Record) emit.Release {
	// The release's own digest is known only once it is sealed. Any digest will do here.
	anyDigest := digest.FromBytes(c.ownLayer)
	return emit.Release{
		Record: record, Digest: anyDigest, Tree: anyDigest,
		Layer: func(_ context.Context, artifact digest.Digest) ([]byte, error) {
			if artifact == "" {
				return c.ownLayer, nil
			}
			return c.layers[artifact], nil
		},
	}
}

func tooLargeRoots(roots []*render.Node) (names []string) {
	for _, root := range roots {
		if size := len(root.Object.JSON()); size > maxAnnotations {
			names = append(names, fmt.Sprintf("%s (%d KiB)", root.ID.Name, size>>10))
		}
	}
	return names
}
