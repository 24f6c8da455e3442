package pack

import (
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

func TestAnImageThatLacksAPlatform(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const index, single = "registry.example.test/shop/index:1", "registry.example.test/shop/single:1"
	pushed := o.registry.PushImage(t, index, lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm/v6"}, Attestations: true})
	o.registry.PushImage(t, single, lab.ImageOptions{})
	tree := func(platforms, manifests string) files {
		return files{"blueprint.yaml": oneRoot + "platforms: [" + platforms + "]\n", "root/a.yaml": manifests}
	}
	for _, image := range []string{index, index + "@" + pushed.Digest, single} {
		o.refuses(t, tree("linux/s390x", pod("a", image)), image, "no image for linux/s390x, only for linux/amd64")
		mentions(t, o.pack(t, tree("linux/amd64, linux/s390x", pod("a", image))).said(), image+" (no linux/s390x)")
	}
	omits(t, o.pack(t, tree("linux/amd64/v3, linux/arm/v7", pod("a", index))).said(), "`platforms`")
	mentions(t, o.pack(t, tree("linux/s390x", configMap("a", "{image: '"+single+"'}"))).said(), single+" (no linux/s390x)")
}
