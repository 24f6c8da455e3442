package airgap

import (
	"cmp"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

const (
	// minPatchedSize is the size below which a layer is not worth a patch.
	minPatchedSize = 16 << 10
	// maxSizeRatio is how far apart the sizes of a layer and its base may be.
	maxSizeRatio = 16
)

// A pair is a layer that the site lacks, and the one there that is most likely its earlier version.
type pair struct {
	target ocispec.Descriptor
	// part is the image or file that has the target.
	part release.PartBlobs
	// base is the zero value if the site has no such layer.
	base ocispec.Descriptor
	// baseStores may have the base, the likeliest first.
	baseStores []oci.Store
	distance   float64
}

// siteLayer is a layer that the site has.
type siteLayer struct {
	ocispec.Descriptor
	place oci.Place
	part  *release.PartBlobs
	// age counts the newer versions of its part that the site has.
	age int
}

// pairLayers finds a base for each layer of parts that isChanged accepts. It returns the largest first.
func pairLayers(parts []release.PartBlobs, since []release.RegistryContents, isChanged func(ocispec.Descriptor) bool) []pair {
	candidates, stores := indexSiteLayers(since)
	best := map[digest.Digest]pair{}
	for _, part := range parts {
		for _, target := range part.Blobs {
			if target.Size < minPatchedSize || !isChanged(target) {
				continue
			}
			if _, isListed := best[target.Digest]; !isListed {
				best[target.Digest] = pair{target: target, part: part, distance: math.Inf(1)}
			}
			for _, layer := range candidates[seriesOf(part.Name)] {
				if d := distance(part, target, layer); d < best[target.Digest].distance {
					baseStores := append(slices.Clone(stores[layer.Digest]), part.Store)
					best[target.Digest] = pair{target, part, layer.asBaseFor(part), baseStores, d}
				}
			}
		}
	}
	return slices.SortedFunc(maps.Values(best), func(a, b pair) int {
		return cmp.Or(cmp.Compare(b.target.Size, a.target.Size), cmp.Compare(a.target.Digest, b.target.Digest))
	})
}

// indexSiteLayers lists the site's layers by series, and the earlier releases at hand that have each.
func indexSiteLayers(since []release.RegistryContents) (bySeries map[string][]siteLayer, stores map[digest.Digest][]oci.Store) {
	bySeries, stores = map[string][]siteLayer{}, map[digest.Digest][]oci.Store{}
	for _, site := range since {
		versions := map[string]int{}
		for i, part := range site.Parts {
			series, repository := seriesOf(part.Name), withoutVersion(part.Name)
			for _, blob := range part.Blobs {
				if place, isLayer := part.Places[blob.Digest]; isLayer {
					bySeries[series] = append(bySeries[series], siteLayer{blob, place, &site.Parts[i], versions[repository]})
				}
				if part.Store != nil {
					stores[blob.Digest] = append(stores[blob.Digest], part.Store)
				}
			}
			versions[repository]++
		}
	}
	return bySeries, stores
}

// withoutVersion drops the tag and the digest from the name of an image.
func withoutVersion(name string) string {
	image, isImage := strings.CutPrefix(name, "image ")
	if ref, err := oci.ParseReference(image); isImage && err == nil {
		return "image " + ref.Name()
	}
	return name
}

// seriesOf is the same for all versions of an image or a file, also where the name has the version in it.
func seriesOf(name string) string {
	return strings.Join(strings.FieldsFunc(withoutVersion(name), func(r rune) bool { return unicode.IsDigit(r) || r == '.' }), "")
}

// distance says how unlikely it is that layer is the earlier version of target. Its unit is a doubling of the size.
func distance(part release.PartBlobs, target ocispec.Descriptor, layer siteLayer) float64 {
	place := part.Places[target.Digest]
	_, isStillUsed := part.Places[layer.Digest]
	isForOtherPlatform := place.Platform != layer.place.Platform && place.Platform != "" && layer.place.Platform != ""
	d := math.Abs(math.Log2(float64(target.Size) / float64(max(layer.Size, 1))))
	if isStillUsed || isForOtherPlatform || d > math.Log2(maxSizeRatio) {
		return math.Inf(1)
	}
	if place.Position != layer.place.Position {
		d += 0.5
	}
	if layer.part.Name != part.Name && withoutVersion(layer.part.Name) != withoutVersion(part.Name) {
		d += 0.5
	}
	return d + min(0.1*float64(layer.age), 0.4)
}

// asBaseFor gives a downloaded file its earlier URL. A receipt is not signed, so that must be on the same server.
func (l siteLayer) asBaseFor(part release.PartBlobs) ocispec.Descriptor {
	base := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: l.Digest, Size: l.Size}
	earlier, earlierErr := url.Parse(l.part.URL)
	now, err := url.Parse(part.URL)
	if err == nil && earlierErr == nil && now.Host != "" && earlier.Scheme == now.Scheme && earlier.Host == now.Host {
		base.URLs = []string{l.part.URL}
	}
	return base
}
