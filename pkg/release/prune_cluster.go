package release

import (
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/oci"
)

// clusterUse answers whether a cluster uses a manifest or a tag of the registry.
// Each answer names one user, such as "Pod/shop/web-0", and is "" if there is none.
type clusterUse struct {
	usersByDigest map[digest.Digest]string
	// imagesByTag has the images that are named without a digest, by their tag.
	imagesByTag map[string][]RunningImage
}

func newClusterUse(opts PruneOptions) clusterUse {
	use := clusterUse{usersByDigest: map[digest.Digest]string{}, imagesByTag: map[string][]RunningImage{}}
	for _, sum := range opts.Running {
		use.usersByDigest[sum] = "the cluster"
	}
	for _, image := range opts.RunningImages {
		if image.Ref.Digest == "" {
			use.imagesByTag[image.Ref.Tag] = append(use.imagesByTag[image.Ref.Tag], image)
		} else if use.usersByDigest[image.Ref.Digest] == "" {
			use.usersByDigest[image.Ref.Digest] = image.User
		}
	}
	return use
}

// userOfTag looks for an image name that leads to a tag under the prefix. The name may be
// the upstream's, which the nodes' mirror settings map to the prefix, or the registry's own.
func (u clusterUse) userOfTag(tag oci.Reference, prefix oci.Prefix) string {
	// The cluster may reach the registry under another host and path, so only the part below the prefix is compared.
	belowPrefix := "/" + strings.TrimPrefix(tag.Name(), prefix.String()+"/")
	for _, image := range u.imagesByTag[tag.Tag] {
		nested := Layout{Prefix: prefix}.Image(Image{Ref: image.Ref})
		flat := Layout{Prefix: prefix, Flat: true}.Image(Image{Ref: image.Ref})
		isUpstreamName := nested == tag || flat == tag
		if isUpstreamName || strings.HasSuffix(image.Ref.Name(), belowPrefix) {
			return image.User
		}
	}
	return ""
}
