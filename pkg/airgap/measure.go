package airgap

import (
	"cmp"
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// largestShown is the length of [Measured.Largest].
const largestShown = 10

// commonPlatforms are those that nearly all nodes have.
var commonPlatforms = []ocispec.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}}

// Measured describes an archive that has not been written.
type Measured struct {
	Size int64 `json:"size"`
	// AtMost says that patches may make it smaller, as only making them can tell.
	AtMost bool `json:"atMost"`
	// Parts is 1 for an archive in one file.
	Parts int `json:"parts"`
	// Omitted counts the blobs that a delta leaves out, and OmittedSize their bytes.
	Omitted     int   `json:"omitted"`
	OmittedSize int64 `json:"omittedSize"`
	// Largest has the ten largest images, charts and other items, by what the archive holds
	// of them. A layer that several share counts for each.
	Largest []ItemSize `json:"largest"`
	// Savings has each common platform whose nodes need less than half of the archive. It is
	// empty if the blueprint's `platforms` has narrowed an image already.
	Savings []Saving `json:"savings"`
}

// ItemSize is the size of an image, a chart or the like.
type ItemSize struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// Saving is how much smaller an archive would be with one entry under `platforms`.
type Saving struct {
	Platform string `json:"platform"`
	Size     int64  `json:"size"`
}

// Measure says what [Write] would write. It reads manifests, and no blob.
func Measure(ctx context.Context, r *release.Release, opts WriteOptions) (Measured, error) {
	content, err := readContents(ctx, r, opts)
	if err != nil {
		return Measured{}, markUnverified(err)
	}
	mayPatch := content.assumeNoGain()
	layout, fileSizes, err := planFiles(content, opts.Split)
	if err != nil {
		return Measured{}, err
	}
	measured := Measured{
		AtMost: mayPatch,
		Size:   layout.size, Parts: len(fileSizes), Omitted: len(content.delta.Omitted), OmittedSize: content.omittedSize,
		Largest: largestItems(content.graph), Savings: []Saving{},
	}
	if slices.ContainsFunc(r.Record().Images, func(image release.Image) bool { return image.NarrowedFrom != "" }) {
		return measured, nil
	}
	for _, platform := range commonPlatforms {
		saved, err := bytesSaved(ctx, r, content.graph, platform)
		if err != nil {
			return Measured{}, markUnverified(err)
		}
		if saved > measured.Size/2 {
			measured.Savings = append(measured.Savings, Saving{oci.PlatformNames(platform), saved})
		}
	}
	return measured, nil
}

// assumeNoGain lets every changed layer travel whole, and reports whether any might not.
func (c *contents) assumeNoGain() (mayPatch bool) {
	for _, pair := range c.pairs {
		const longestReason = release.BaseNotFound
		c.delta.Whole[pair.target.Digest] = cmp.Or(pair.hopeless(), longestReason)
		mayPatch = mayPatch || pair.hopeless() == ""
	}
	return mayPatch
}

func largestItems(graph *oci.Graph) []ItemSize {
	var items []ItemSize
	for name, size := range graph.ItemSizes() {
		items = append(items, ItemSize{name, size})
	}
	slices.SortFunc(items, func(a, b ItemSize) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Name, b.Name)) })
	return items[:min(len(items), largestShown)]
}

// bytesSaved adds up the carried blobs that only other platforms need. It is zero if an
// index has no image for the platform, since pack would then refuse it.
func bytesSaved(ctx context.Context, r *release.Release, carried *oci.Graph, platform ocispec.Platform) (int64, error) {
	_, items, err := r.Contents()
	if err != nil {
		return 0, err
	}
	narrowable := narrowableIndexes(r.Record())
	for i, item := range items {
		if !narrowable[item.Descriptor.Digest] {
			continue
		}
		built, err := item.Platforms(ctx)
		if err != nil || len(built) > 0 && len(oci.PulledBy(platform, built)) == 0 {
			return 0, err
		}
		items[i].Artifact, err = oci.Narrow(ctx, item.Artifact, []ocispec.Platform{platform})
		if err != nil {
			return 0, err
		}
	}
	narrowed, err := oci.Walk(ctx, items)
	if err != nil {
		return 0, err
	}
	needed := map[digest.Digest]bool{}
	for _, blob := range narrowed.Blobs() {
		needed[blob.Digest] = true
	}
	var saved int64
	for _, blob := range carried.Blobs() {
		if !needed[blob.Digest] {
			saved += blob.Size
		}
	}
	return saved, nil
}

// narrowableIndexes has the images' indexes, less those that a Pod asks for by digest and so needs whole.
func narrowableIndexes(record release.Record) map[digest.Digest]bool {
	indexes := map[digest.Digest]bool{}
	for _, image := range record.Images {
		indexes[image.Digest] = oci.IsIndex(image.Descriptor())
	}
	for _, image := range record.Images {
		delete(indexes, image.Ref.Digest)
	}
	return indexes
}
