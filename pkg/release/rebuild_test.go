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
	small := rebuild{target: layer.Descriptor(), single: graph.SplitByBlob()[layer.Descriptor().Digest]}
	huge := small
	huge.patch.Scratch = 1 << 58

	p := &publisher{opts: PublishOptions{CacheDir: t.TempDir()}}
	if err := p.checkScratch([]rebuild{small, small}); err != nil {
		t.Error(err)
	}
	err = p.checkScratch([]rebuild{small, huge})
	for _, want := range []string{"file model", "256 PiB", p.opts.CacheDir, "BUNDLE_CACHE"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, which lacks %q", err, want)
		}
	}
}
