package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// unfitImages has, for each image that some nodes can't run, the platforms of those nodes.
type unfitImages map[oci.Reference][]string

// findUnfitImages starts to compare the release's images with the cluster's nodes, and
// returns a function that waits for the result. c may be nil.
func findUnfitImages(ctx context.Context, c *cluster.Cluster, r *release.Release) func() unfitImages {
	result := sync.OnceValue(func() unfitImages {
		nodes := nodePlatforms(ctx, c)
		if len(nodes) == 0 {
			return nil
		}
		carried := r.Record().Images
		built := make([][]ocispec.Platform, len(carried))
		_ = kube.Each(carried, func(i int, _ release.Image) error {
			built[i], _ = r.ImagePlatforms(ctx, i) // another check reports an image that the registry has lost
			return nil
		})
		unfit := unfitImages{}
		for i, image := range carried {
			unfit[image.Ref] = unfitFor(nodes, built[i])
		}
		return unfit
	})
	go result()
	return result
}

// nodePlatforms gives the platforms of the cluster's nodes by name, or none if the user may not list nodes.
func nodePlatforms(ctx context.Context, c *cluster.Cluster) map[string]ocispec.Platform {
	var nodes corev1.NodeList
	if c == nil || c.Kube.List(ctx, &nodes) != nil {
		return nil
	}
	platforms := map[string]ocispec.Platform{}
	for _, node := range nodes.Items {
		platform := ocispec.Platform{OS: node.Status.NodeInfo.OperatingSystem, Architecture: node.Status.NodeInfo.Architecture}
		if platform.OS != "" && platform.Architecture != "" {
			platforms[oci.PlatformNames(platform)] = platform
		}
	}
	return platforms
}

// unfitFor names the nodes' platforms that an image lacks. Pods for Linux are kept off Windows
// nodes anyway, so nodes of another operating system count only where no node has the image's.
func unfitFor(nodes map[string]ocispec.Platform, built []ocispec.Platform) []string {
	if len(built) == 0 {
		return nil
	}
	candidates := maps.Clone(nodes)
	maps.DeleteFunc(candidates, func(_ string, node ocispec.Platform) bool {
		return !slices.ContainsFunc(built, func(platform ocispec.Platform) bool { return platform.OS == node.OS })
	})
	if len(candidates) == 0 {
		candidates = nodes
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(candidates)), func(name string) bool { return len(oci.PulledBy(nodes[name], built)) > 0 })
}

// unfitInUse gives, for each platform of the nodes, the images that lack it and that this cluster's objects name.
func (p *planner) unfitInUse() map[string][]string {
	unfit := p.unfit()
	maps.DeleteFunc(unfit, func(_ oci.Reference, platforms []string) bool { return len(platforms) == 0 })
	if len(unfit) == 0 {
		return nil
	}
	byPlatform := map[string][]string{}
	for n := range p.result.All() {
		for _, o := range n.Objects {
			for _, mention := range images.Find(o.Unstructured) {
				ref, _ := oci.ParseImage(mention.Text) // what is no image is not among the unfit
				pinnedByTag := ref
				pinnedByTag.Digest = ""
				for _, platform := range slices.Concat(unfit[ref], unfit[pinnedByTag]) {
					byPlatform[platform] = append(byPlatform[platform], p.live.secrets.Name(pinnedByTag.String()))
				}
			}
		}
	}
	for platform, names := range byPlatform {
		byPlatform[platform] = slices.Compact(slices.Sorted(slices.Values(names)))
	}
	return byPlatform
}

// warnOfUnfitImages warns once for each platform.
func (p *planner) warnOfUnfitImages() {
	byPlatform := p.unfitInUse()
	for _, platform := range slices.Sorted(maps.Keys(byPlatform)) {
		names := byPlatform[platform]
		heading := fmt.Sprintf("the cluster has %s nodes, and the release has these images only for other platforms; "+
			"keep their Pods off those nodes, or pack again with it under `platforms`", platform)
		p.warnf("%s (%d):\n  %s", heading, len(names), strings.Join(names, "\n  "))
	}
}
