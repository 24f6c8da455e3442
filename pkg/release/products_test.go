package release_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// play starts a played product as the site, and logs in to it.
func (w *world) play(product string, optional ...string) *lab.Front {
	site := lab.NewFront(w.t, product, optional...)
	w.client = must(oci.NewClient(oci.ClientOptions{LoginHost: site.Host, Username: site.Username, Password: site.Password}))
	return site
}

func (w *world) tryPublish(r *release.Release, site *lab.Front, opts release.PublishOptions) error {
	return second(release.Publish(w.t.Context(), r, w.client, prefixOf(site.Registry), opts))
}

// streamed packs the draft, and opens the archive as one that comes through a pipe.
func (w *world) streamed() *release.Release {
	origin := must(airgap.OpenStream(bytes.NewReader(must(os.ReadFile(w.pack()))), "the pipe"))
	return must(origin.Open(w.t.Context(), keysOf(vendor())))
}

func wantMentions(t *testing.T, err error, mentions ...string) {
	t.Helper()
	if err == nil {
		t.Fatal("there was no error")
	}
	wantError(t, err, err, mentions...)
}

func TestARefusalGivesItsReasonAndOnlyAdviceThatHelps(t *testing.T) {
	t.Parallel()
	all := []string{"Create these", "\n  site/bundles\n", "\n  site/shop\n", "\n  site/docker.io/library/redis\n", "\n  site/shop/sources/platform"}
	for _, tt := range []struct {
		product  string
		optional []string
		want     []string
	}{
		{"Harbor", []string{"over quota"}, []string{"upper limit of 10 GiB", "bundle prune"}},
		{"Harbor", []string{"read-only"}, []string{"read only mode"}},
		{"Quay", []string{"over quota"}, []string{"Quota has been exceeded", "bundle prune"}},
		{"Quay", []string{"read-only"}, []string{"currently read-only"}},
		{"zot", []string{"default settings"}, []string{shopImage, "mediaType: application/vnd.docker.distribution.manifest.v2+json", "docker2s2", "ghcr.io/shop/legacy:1"}},
		{"GitLab", nil, []string{"--flat", "\n  site/docker.io/library/redis\n", "\n  site/shop/charts/app\n"}},
		{"ECR", nil, all},
		{"ECR", []string{"hangs up"}, all},
	} {
		t.Run(fmt.Sprint(tt.product, tt.optional), func(t *testing.T) {
			w := newWorld(t)
			w.setImage("ghcr.io/shop/legacy:1", lab.ImageOptions{Docker: true})
			site := w.play(tt.product, tt.optional...)
			err := w.tryPublish(w.seal(), site, release.PublishOptions{})
			if err == nil || site.Digest(t, "site/shop:1.4.0_build.7") != "" {
				t.Fatalf("the release was published (%v)", err)
			}
			wantMentions(t, err, tt.want...)
			for _, advice := range []string{"docker login", "--flat", "--repair", "bundle prune"} {
				if strings.Contains(err.Error(), advice) && !slices.Contains(tt.want, advice) {
					t.Errorf("it advises %s", advice)
				}
			}
		})
	}
}

func TestEveryRepositoryThatTheLoginLacksIsNamed(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	site.Wrap(answering(http.StatusForbidden, func(r *http.Request) bool {
		return strings.Contains(r.URL.Path, "/library/") || strings.Contains(r.URL.Path, "/charts/")
	}))
	_, err := release.Publish(t.Context(), w.seal(), w.client, prefixOf(site), release.PublishOptions{})
	wantError(t, err, oci.ErrDenied, ":\n  site/docker.io/library/redis\n  site/shop/charts/app\nLet this login push")
}

func TestAReferrerWaitsForItsSubjectWithinAnIndex(t *testing.T) {
	w := newWorld(t)
	site := w.play("GitLab")
	empty := oci.Blob{MediaType: ocispec.MediaTypeEmptyJSON, Data: []byte("{}")}
	subject := must(oci.NewArtifact(empty, []oci.Blob{{MediaType: ocispec.MediaTypeImageLayer, Data: make([]byte, 2<<20)}}, nil))
	referrer := must(oci.Assemble(ocispec.Manifest{Config: empty.Descriptor(), Layers: []ocispec.Descriptor{}, Subject: &subject.Descriptor}, []oci.Blob{empty}))
	index := oci.Blob{MediaType: ocispec.MediaTypeImageIndex, Data: must(json.Marshal(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: []ocispec.Descriptor{referrer.Descriptor, subject.Descriptor},
	}))}
	store := must(oci.Assemble(ocispec.Manifest{}, []oci.Blob{index})).WithFallback(referrer.WithFallback(subject.Store).Store).Store
	item := oci.Item{Artifact: oci.Artifact{Descriptor: index.Descriptor(), Store: store}, To: prefixOf(site.Registry).Repository("app").WithTag("1")}
	must(w.client.Push(t.Context(), must(oci.Walk(t.Context(), []oci.Item{item})), oci.PushOptions{}))
	manifests := slices.DeleteFunc(site.Writes(), func(r lab.Request) bool { return !strings.Contains(r.Path, "/manifests/") })
	if len(manifests) != 3 || !strings.HasSuffix(manifests[0].Path, subject.Descriptor.Digest.String()) {
		t.Errorf("the manifests came as %v", manifests)
	}
}

func TestEvidenceVerifiesWhileTheListOfReferrersIsCached(t *testing.T) {
	w := newWorld(t)
	site, image := w.play("Quay"), &w.draft.Record.Images[0]
	empty, subject := oci.Blob{MediaType: ocispec.MediaTypeEmptyJSON, Data: []byte("{}")}, image.Descriptor()
	w.publish(w.seal(), site.Registry, release.PublishOptions{})
	must(w.client.Referrers(t.Context(), w.seal().Layout(prefixOf(site.Registry)).Image(*image)))

	sbom := must(oci.Assemble(ocispec.Manifest{ArtifactType: "text/spdx", Config: empty.Descriptor(), Layers: []ocispec.Descriptor{empty.Descriptor()}, Subject: &subject}, []oci.Blob{empty}))
	image.Attachments = []release.Attachment{{Manifest: w.hold(sbom), Subject: subject.Digest}}
	w.draft.Record.Version = "1.5.0"
	w.wantWhole(w.publish(w.seal(), site.Registry, release.PublishOptions{}).Ref)
}

func TestALayoutIsFoundWhereItsMarkerIsWithheld(t *testing.T) {
	w := newWorld(t)
	site := w.play("Harbor", "signed only")
	w.publish(w.seal(), site.Registry, release.PublishOptions{Flat: true})
	if !must(release.FindLayout(t.Context(), w.client, prefixOf(site.Registry), "shop")).Flat {
		t.Error("the layout was taken for the nested one")
	}
	// The images are unsigned. They can be imported again, and verify says that nodes won't get them.
	ref := w.publish(w.seal(), site.Registry, release.PublishOptions{}).Ref
	wantError(t, w.verify(ref, keysOf(vendor())), oci.ErrWithheld, redis, "not signed by cosign")
}

func TestBlobsOutliveTheirCollection(t *testing.T) {
	// The images share a base, and together take four hours of the played link.
	withImages := func(t *testing.T) (*world, *lab.Front) {
		w := newWorld(t)
		for n := range 10 {
			w.setImage(fmt.Sprintf("ghcr.io/shop/app%d:1", n), lab.ImageOptions{Base: "debian", Layers: 2, LayerSize: 1 << 20})
		}
		return w, w.play("zot", "slow link")
	}
	t.Run("from a file", func(t *testing.T) {
		w, site := withImages(t)
		published := must(release.Publish(oci.WithJobs(t.Context(), 2), w.seal(), w.client, prefixOf(site.Registry), release.PublishOptions{}))
		w.wantWhole(published.Ref)
		if site.Collected() == 0 {
			t.Error("no blob was collected, so this shows nothing")
		}
	})
	t.Run("and a stream that can't says why", func(t *testing.T) {
		w, site := withImages(t)
		wantMentions(t, w.tryPublish(w.streamed(), site, release.PublishOptions{}), "from a file")
	})
}

func TestALargeLayerFromAStream(t *testing.T) {
	w := newWorld(t)
	// One chunk is 64 MiB.
	layer := oci.Blob{MediaType: ocispec.MediaTypeImageLayer, Data: make([]byte, 66<<20)}
	image := must(oci.NewArtifact(oci.Blob{MediaType: ocispec.MediaTypeImageConfig, Data: []byte("{}")}, []oci.Blob{layer}, nil))
	w.draft.Record.Images = []release.Image{{Ref: must(oci.ParseImage("ghcr.io/shop/large:1")), Manifest: w.hold(image)}}

	site := w.play("Google Artifact Registry")
	w.wantWhole(w.publish(w.streamed(), site.Registry, release.PublishOptions{}).Ref)

	for _, product := range []string{"Harbor", "Artifactory"} {
		site := w.play(product)
		var chunks atomic.Int32
		intercept(site.Registry, func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
			next.ServeHTTP(w, r)
			if r.ContentLength > 1<<20 && chunks.Add(1) == 1 {
				site.LapseTokens()
			}
			return true
		})
		if w.publish(w.streamed(), site.Registry, release.PublishOptions{}); chunks.Load() != 2 {
			t.Errorf("with a token that lapses, %s got %d chunks", product, chunks.Load())
		}
	}
}

func TestAMarkerOfFormat1StaysAsItIs(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	empty := oci.Blob{MediaType: ocispec.MediaTypeEmptyJSON, Data: []byte("{}")}
	marker := must(oci.Assemble(ocispec.Manifest{
		ArtifactType: "application/vnd.bundle.marker.v1", Config: empty.Descriptor(), Layers: []ocispec.Descriptor{empty.Descriptor()},
		Annotations: map[string]string{ocispec.AnnotationTitle: "shop", "bundle/layout": "flat"},
	}, []oci.Blob{empty}))
	must(0, w.client.Put(t.Context(), prefixOf(site).Repository("bundles").WithTag("shop"), marker))
	ref := w.publish(w.seal(), site, release.PublishOptions{}).Ref
	if digest.Digest(site.Digest(t, "site/bundles:shop")) != marker.Descriptor.Digest || site.Digest(t, "site/docker.io__library__redis:8") == "" {
		t.Error("the marker was replaced, or its layout ignored")
	}
	w.wantWhole(ref)
}
