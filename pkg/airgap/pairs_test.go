package airgap

import (
	"bytes"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// imageWith has one layer of this size, whose digest is that of the image's name.
func imageWith(name string, size int64) release.PartBlobs {
	layer := ocispec.Descriptor{Digest: digest.FromString(name), Size: size}
	return release.PartBlobs{
		Name: "image example.test/" + name, Blobs: []ocispec.Descriptor{layer},
		Places: map[digest.Digest]oci.Place{layer.Digest: {Position: 1, Platform: "linux/amd64"}},
	}
}

func TestALayerIsPairedWithItsEarlierVersion(t *testing.T) {
	sharing := imageWith("api:1.0", 0)
	sharing.Name, sharing.Blobs = "image example.test/web:1.0", nil
	for name, test := range map[string]struct {
		site      []release.PartBlobs
		new, want string
	}{
		"of the newest release": {[]release.PartBlobs{imageWith("web:1.9", 98_000), imageWith("web:1.1", 100_000)}, "web:1.10", "web:1.9"},
		"of the same major version": {
			[]release.PartBlobs{imageWith("postgres:15.4", 98_000), imageWith("postgres:16.1", 99_000)}, "postgres:16.2", "postgres:16.1",
		},
		"of the same variant":                        {[]release.PartBlobs{imageWith("web:1.0", 400_000), imageWith("web:1.0-slim", 99_000)}, "web:1.1-slim", "web:1.0-slim"},
		"that the receipt lists under another image": {[]release.PartBlobs{imageWith("api:1.0", 99_000), sharing}, "web:1.1", "api:1.0"},
		"unless that line is struck out":             {[]release.PartBlobs{sharing}, "web:1.1", ""},
		"and not with another image's":               {[]release.PartBlobs{imageWith("api:1.0", 99_000)}, "web:1.1", ""},
	} {
		var want digest.Digest
		if test.want != "" {
			want = digest.FromString(test.want)
		}
		site := release.RegistryContents{Parts: test.site}
		for _, text := range [][]byte{FormatReceipt(site), FormatReport("", &site)} {
			read, err := ReadReceipt(bytes.NewReader(text))
			if err != nil {
				t.Fatal(err)
			}
			parts := []release.PartBlobs{imageWith(test.new, 100_000)}
			pairs := pairLayers(parts, []release.RegistryContents{read}, func(ocispec.Descriptor) bool { return true })
			if !slices.EqualFunc(pairs, []digest.Digest{want}, func(p pair, base digest.Digest) bool { return p.base.Digest == base }) {
				t.Errorf("%s: the pairs are %+v, and the base should be that of %q", name, pairs, test.want)
			}
		}
	}
}
