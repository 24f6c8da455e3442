package release_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func TestVerifyReadsASharedLayerInEachRepository(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	names := []string{"ghcr.io/shop/api:1", "ghcr.io/shop/web:1"}
	for _, name := range names {
		w.setImage(name, lab.ImageOptions{Base: "shared"})
	}
	ref := w.publish(w.sealWith("shop", "1.0.0", names...), site, release.PublishOptions{}).Ref
	for _, name := range names {
		damaged := "/v2/site/" + strings.TrimSuffix(name, ":1") + "/blobs/" + w.images[names[0]].Layers[0]
		intercept(site, func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
			if r.URL.Path != damaged {
				return false
			}
			answer := httptest.NewRecorder()
			next.ServeHTTP(answer, r)
			answer.Body.Bytes()[20] ^= 1
			must(w.Write(answer.Body.Bytes()))
			return true
		})
		wantError(t, w.verify(ref, keysOf(vendor())), release.ErrUnverified, "image "+name)
	}
}

func TestASignatureThatFluxIgnoresDoesNotCount(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	ref := w.publish(w.sealWith("shop", "1.0.0"), site, release.PublishOptions{}).Ref
	hex := ref.Digest.Encoded()

	// With no bundle at all, the tag format counts.
	deleteTags(t, site, "site/shop", "sha256-"+hex)
	must(0, w.verify(ref, keysOf(vendor())))

	// Another key's bundle hides it.
	other := lab.NewRegistry(t, lab.RegistryOptions{})
	draft := w.draft
	draft.Record = release.Record{Name: "shop", Version: "1.0.0"}
	w.publish(must(release.Seal(t.Context(), draft, stranger())), other, release.PublishOptions{})
	lab.Run(t, "crane", "copy", other.Host+"/site/shop:sha256-"+hex, site.Host+"/site/shop:sha256-"+hex)
	wantError(t, w.verify(ref, keysOf(vendor())), release.ErrUnverified, "Flux ignores", "bundle sign")
	opened := must(release.Open(t.Context(), w.client, ref, keysOf(vendor())))
	wantError(t, opened.CheckFluxVerifies(t.Context()), release.ErrUnverified, "Flux ignores")

	// The advice mends it.
	must(release.Countersign(t.Context(), w.client, ref, keysOf(vendor()), vendor()))
	must(0, w.verify(ref, keysOf(vendor())))
}

// inspectInMemory reads a release that has the record, and whatever else is given, with no server.
func inspectInMemory(t *testing.T, record string, more ...oci.Item) (release.Unverified, error) {
	root := must(oci.NewArtifact(oci.Blob{MediaType: release.ConfigMediaType, Data: []byte(record)}, []oci.Blob{{MediaType: release.LayerMediaType}}, nil))
	layout := release.ImageLayout{Index: ocispec.Index{Manifests: []ocispec.Descriptor{root.Descriptor}}, Store: &heap{artifacts: append(more, oci.Item{Artifact: root})}}
	return release.InImageLayout(layout).Inspect(t.Context())
}

func TestARecordPastItsLimitsIsRefusedBeforeItIsDecoded(t *testing.T) {
	nulls := func(n int) string { return "[" + strings.Repeat("null,", n) + "null]" }
	for limit, fields := range map[string]string{
		"100000 kustomizations": `"clusters":[{"kustomizations":` + nulls(100_000) + `}]`,
		"10000 clusters":        `"CLUSTERS":` + nulls(10_000) + `,"clusters":[]`,
		"100000 images":         `"images":` + nulls(100_000),
		"500000 entries":        `"redirects":{"a":` + nulls(500_000) + `}`,
		"2000000 values":        `"redirects":{` + strings.Repeat(`"":null,`, 2_000_000) + `"":null}`,
	} {
		_, err := inspectInMemory(t, `{"format":1,"name":"shop","version":"1.0.0",`+fields+`}`)
		wantError(t, err, release.ErrInvalid, "more than "+limit)
	}
	_, err := inspectInMemory(t, `{"format":1,"name":"shop","version":"1.0.0","images":`+nulls(999)+`}`)
	wantError(t, err, release.ErrInvalid, "and 990 more")
}

func TestManifestsPastTheirLimitsAreDamage(t *testing.T) {
	sizes := func(manifest ocispec.Manifest, times int) error {
		artifact := must(oci.Assemble(manifest, nil))
		source := fmt.Sprintf(`{"name":"s","mediaType":%q,"digest":%q,"size":%d}`, artifact.Descriptor.MediaType, artifact.Descriptor.Digest, artifact.Descriptor.Size)
		record := `{"format":1,"name":"shop","version":"1.0.0","sources":[` + strings.Repeat(source+",", times-1) + source + `]}`
		return second(must(inspectInMemory(t, record, oci.Item{Artifact: artifact})).Sizes(t.Context()))
	}
	padded := func(size int) ocispec.Manifest {
		return ocispec.Manifest{Config: oci.Blob{}.Descriptor(), Annotations: map[string]string{"a": strings.Repeat("x", size)}}
	}
	wantError(t, sizes(padded(4<<20), 1), release.ErrUnverified, "limit of 4 MiB")
	wantError(t, sizes(ocispec.Manifest{Layers: make([]ocispec.Descriptor, 60_000)}, 1), release.ErrUnverified, "50000 entries")
	if err := sizes(padded(3<<20), 11); err == nil || !strings.Contains(err.Error(), "more than 32 MiB") {
		t.Errorf("got %v", err)
	}
}
