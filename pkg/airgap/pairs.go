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

// siteLayer is a layer that the site has, in one of its images or files.
type siteLayer struct {
	ocispec.Descriptor
	place oci.Place
	part  *release.PartBlobs
}

// siteVersion is one version of an image or a file that the site has.
type siteVersion struct {
	// words are those of its name, and unversioned is its name without tag and digest.
	words       []string
	unversioned string
	layers      []siteLayer
}

// pairLayers finds a base for each layer of parts that isChanged accepts. It returns the largest first.
func pairLayers(parts []release.PartBlobs, since []release.RegistryContents, isChanged func(ocispec.Descriptor) bool) []pair {
	bySeries, stores := indexSiteVersions(since), indexStores(since)
	best := map[digest.Digest]pair{}
	for _, part := range parts {
		versions := closestFirst(bySeries[seriesOf(part.Name)], part.Name)
		for _, target := range part.Blobs {
			if target.Size < minPatchedSize || !isChanged(target) {
				continue
			}
			found := pairLayer(part, target, versions)
			found.baseStores = append(slices.Clone(stores[found.base.Digest]), part.Store)
			// Of the images that share a layer, the one with the likeliest base decides.
			if other, isShared := best[target.Digest]; !isShared || found.distance < other.distance {
				best[target.Digest] = found
			}
		}
	}
	return slices.SortedFunc(maps.Values(best), func(a, b pair) int {
		return cmp.Or(cmp.Compare(b.target.Size, a.target.Size), cmp.Compare(a.target.Digest, b.target.Digest))
	})
}

// pairLayer takes the layer with the least [distance]. Each version that lies closer than the layer's own adds a little to that.
func pairLayer(part release.PartBlobs, target ocispec.Descriptor, versions []siteVersion) pair {
	best := pair{target: target, part: part, distance: math.Inf(1)}
	unversioned := withoutVersion(part.Name)
	for rank, version := range versions {
		penalty := min(0.1*float64(rank), 0.4)
		if version.unversioned != unversioned {
			penalty += 0.5
		}
		for _, layer := range version.layers {
			if d := penalty + distance(part, target, layer); d < best.distance {
				best.base, best.distance = layer.asBaseFor(part), d
			}
		}
	}
	return best
}

// indexSiteVersions lists the site's images and files by series. A receipt has the newest release first.
func indexSiteVersions(since []release.RegistryContents) map[string][]siteVersion {
	blobs := map[digest.Digest]ocispec.Descriptor{}
	var parts []release.PartBlobs
	for _, site := range since {
		parts = append(parts, site.Parts...)
	}
	for _, part := range parts {
		for _, blob := range part.Blobs {
			blobs[blob.Digest] = blob
		}
	}
	bySeries := map[string][]siteVersion{}
	for _, part := range parts {
		version := siteVersion{words: wordsOf(part.Name), unversioned: withoutVersion(part.Name)}
		for _, sum := range slices.Sorted(maps.Keys(part.Places)) {
			if blob, isAtSite := blobs[sum]; isAtSite {
				version.layers = append(version.layers, siteLayer{blob, part.Places[sum], &part})
			}
		}
		series := seriesOf(part.Name)
		bySeries[series] = append(bySeries[series], version)
	}
	return bySeries
}

// indexStores lists, for each blob, the earlier releases at hand that have it.
func indexStores(since []release.RegistryContents) map[digest.Digest][]oci.Store {
	stores := map[digest.Digest][]oci.Store{}
	for _, site := range since {
		for _, part := range site.Parts {
			for _, blob := range part.Blobs {
				if part.Store != nil {
					stores[blob.Digest] = append(stores[blob.Digest], part.Store)
				}
			}
		}
	}
	return stores
}

// closestFirst sorts by how many words each name begins with as name does. So for postgres:16.2, 16.1 comes before 17.0.
func closestFirst(versions []siteVersion, name string) []siteVersion {
	words := wordsOf(name)
	inCommon := func(v siteVersion) (n int) {
		for n < min(len(words), len(v.words)) && words[n] == v.words[n] {
			n++
		}
		return n
	}
	return slices.SortedStableFunc(slices.Values(versions), func(a, b siteVersion) int { return inCommon(b) - inCommon(a) })
}

func wordsOf(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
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
	return d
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
