package release

import (
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

func TestARebuildNeedsRoomForItsLargestLayer(t *testing.T) {
	layer := oci.Blob{MediaType: ocispec.MediaTypeImageLayer, Data: []byte("layer")}
	_, artifact, err := NewFile("model", layer.Descriptor(), nil)
	if err != nil {
		t.Fatal(err)
	}
	graph, err := oci.Walk(t.Context(), []oci.Item{{Artifact: artifact, Name: "file model"}})
	if err != nil {
		t.Fatal(err)
	}
	small := &rebuild{target: layer.Descriptor(), single: graph.SplitByBlob()[layer.Descriptor().Digest]}
	huge := *small
	huge.patch.Blob.Size = 1 << 58

	r := &rebuilder{rebuilds: []*rebuild{small, small}}
	r.kept.Dir = t.TempDir()
	if err := r.checkRoom(false); err != nil {
		t.Error(err)
	}
	twin := huge
	r.rebuilds = []*rebuild{small, &huge, &twin}
	if err := r.checkRoom(true); err == nil || !strings.Contains(err.Error(), "512 PiB") {
		t.Errorf("a stream needs room for both patches, and got %v", err)
	}
	err = r.checkRoom(false)
	for _, want := range []string{"file model", "256 PiB", r.kept.Dir, "BUNDLE_CACHE"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, which lacks %q", err, want)
		}
	}
}
