package serve

import (
	"slices"
	"testing"

	"github.com/bundle/bundle/pkg/oci"
)

func TestADeleteTakesExactlyTheManifestsTags(t *testing.T) {
	host, _ := start(t, t.TempDir(), Options{})
	repository := oci.Reference{Registry: host, Repository: "app"}
	one, two, three := imageOf(layerOf("1", 9)), imageOf(layerOf("2", 9)), imageOf(layerOf("3", 9))
	tag := func(image oci.Artifact, tags ...string) {
		for _, name := range tags {
			graph := must(oci.Walk(t.Context(), []oci.Item{{Artifact: image, To: repository.WithTag(name)}}))
			must(client.Push(t.Context(), graph, oci.PushOptions{}))
		}
	}
	remove := func(image oci.Artifact, wantLeft ...string) {
		t.Helper()
		pinned := repository
		pinned.Digest = image.Descriptor.Digest
		must(0, client.Delete(t.Context(), pinned))
		if left := must(client.Tags(t.Context(), repository)); !slices.Equal(left, wantLeft) {
			t.Errorf("the tags are %v, want %v", left, wantLeft)
		}
	}
	tag(one, "a", "b")
	tag(two, "c", "moved")
	remove(one, "c", "moved")
	// These change after the first delete has read the repository's tags.
	tag(two, "added")
	tag(three, "moved")
	remove(two, "moved")
	remove(two, "moved")
}
