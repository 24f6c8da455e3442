package pack

import (
	"cmp"
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/oci"
)

// These are the most that an archive needs for the things that a comparison does not read or make.
const (
	// archiveAllowance is for the archive's own entries.
	archiveAllowance = 16 << 10
	// signatureAllowance is for the signatures of the release, of a chart or of a source: two keys', in both formats.
	signatureAllowance = 16 << 10
	// entryAllowance is for an artifact's entries in index.json and in the record.
	entryAllowance = 2 << 10
	// downloadAllowance is for the manifest of an unchanged download, with its entries.
	downloadAllowance = 8 << 10
	// plainCopyAllowance is for all of a chart's plain copy but the chart's own bytes.
	plainCopyAllowance = signatureAllowance + entryAllowance + 6<<10
)

// unreadImageAllowance is a guess, for the manifests and signatures of an unchanged image that could not be looked up.
const unreadImageAllowance = 64 << 10

// DeltaSize is the most that an archive of To would weigh for a site that has From. It reads only
// manifests. Patches, and layers that an unchanged image of several platforms has too, make it less.
func (s *Sides) DeltaSize(ctx context.Context) (int64, error) {
	gained, kept := s.To.itemsAgainst(s.From)
	lost, _ := s.From.itemsAgainst(s.To)

	var bound airgap.SizeBound
	kept, err := addUnreadIndexes(ctx, &bound, kept)
	if err != nil {
		return 0, err
	}
	keptGraph, err := oci.Walk(ctx, kept)
	if err != nil {
		return 0, err
	}
	gainedGraph, err := oci.Walk(ctx, gained)
	if err != nil {
		return 0, err
	}
	atSite := blobsOf(ctx, lost)
	for _, blob := range keptGraph.Blobs() {
		atSite[blob.Digest] = true
	}
	bound.AddGraph(keptGraph, atSite)
	bound.AddGraph(gainedGraph, atSite)
	return bound.Size() + s.To.allowances(), ctx.Err()
}

// itemsAgainst lists the artifacts that another side lacks, and those that it has too.
func (s *Side) itemsAgainst(other *Side) (own, shared []oci.Item) {
	for sum, artifact := range s.artifacts {
		item := oci.Item{Artifact: artifact, Name: "manifest " + sum.String()}
		if _, isShared := other.artifacts[sum]; isShared {
			shared = append(shared, item)
		} else {
			own = append(own, item)
		}
	}
	return own, shared
}

// addUnreadIndexes weighs each unchanged index by the sizes that it lists, and returns the other items.
// That saves a request for each platform, which a registry may count as a pull.
func addUnreadIndexes(ctx context.Context, bound *airgap.SizeBound, kept []oci.Item) (others []oci.Item, err error) {
	children := make([][]ocispec.Descriptor, len(kept))
	errs := make([]error, len(kept))
	inParallel(kept, func(i int) { children[i], errs[i] = kept[i].Children(ctx) })
	for i, item := range kept {
		if len(children[i]) == 0 || slices.ContainsFunc(children[i], oci.IsIndex) {
			others = append(others, item)
			continue
		}
		for _, manifest := range append(children[i], item.Descriptor) {
			bound.AddUnchangedImage(manifest)
		}
	}
	return others, cmp.Or(errs...)
}

// blobsOf passes over an item that can't be read, as an old image may be gone from its registry.
func blobsOf(ctx context.Context, items []oci.Item) map[digest.Digest]bool {
	blobs := make([][]ocispec.Descriptor, len(items))
	inParallel(items, func(i int) {
		if graph, err := oci.Walk(ctx, items[i:i+1]); err == nil {
			blobs[i] = graph.Blobs()
		}
	})
	found := map[digest.Digest]bool{}
	for _, blob := range slices.Concat(blobs...) {
		found[blob.Digest] = true
	}
	return found
}

// allowances is the most that an archive of the side holds beside the content of its artifacts.
func (s *Side) allowances() int64 {
	record := s.Contents.Record
	signed := 1 + len(record.Charts) + len(record.Sources)
	for _, chart := range record.Charts {
		if chart.PlainCopy.Digest != "" {
			signed++
		}
	}
	return s.unlisted + int64(archiveAllowance+signed*signatureAllowance+len(s.artifacts)*entryAllowance)
}

// allowForPlainCopies allows for the copies of charts that a release may need, and that a render as
// written does not make. A copy is new to the site only if a HelmRelease of its chart has changed.
func (f *folderSide) allowForPlainCopies(earlier *folderSide) {
	earlierByName := map[string]*cluster{}
	for _, c := range earlier.found.clusters {
		earlierByName[c.Name] = c
	}
	sizes := map[digest.Digest]int{}
	for _, c := range f.found.clusters {
		before := earlierByName[c.Name]
		for n := range c.All() {
			if n.Chart == nil || n.Source.Kind == object.OCIRepository {
				continue
			}
			size := plainCopyAllowance
			if before == nil || !isSameRelease(n, before.Counterpart(n)) {
				size += len(n.Chart.Data)
			}
			chart := n.Chart.Artifact.Descriptor.Digest
			sizes[chart] = max(sizes[chart], size)
		}
	}
	for _, size := range sizes {
		f.side.unlisted += int64(size)
	}
}

// isSameRelease reports whether another node, which may be nil, makes the same objects from the same chart.
func isSameRelease(n, other *render.Node) bool {
	hasSameChart := other != nil && other.Chart != nil && other.Chart.Artifact.Descriptor.Digest == n.Chart.Artifact.Descriptor.Digest
	return hasSameChart && n.Object.Equal(other.Object) && slices.EqualFunc(n.Objects, other.Objects, (*object.Object).Equal)
}
