package pack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/serve"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

const (
	signedImage = "ghcr.io/shop/web:2"
	signedChart = "ghcr.io/shop/charts/plain:1.0.0"
	spdx        = "application/spdx+json"
)

type registryKind = func(testing.TB, lab.RegistryOptions) *lab.Registry

var registryKinds = map[string]registryKind{"without the referrers API": lab.NewRegistry, "with the referrers API": lab.NewReferrersRegistry}

// newVendor has an image for two platforms and a chart, as yet with no evidence.
func newVendor(t *testing.T, kind registryKind) *outside {
	t.Helper()
	o := &outside{registry: kind(t, lab.RegistryOptions{})}
	o.registry.PushImage(t, signedImage, lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64"}, Attestations: true})
	o.registry.PushChart(t, "ghcr.io/shop/charts", lab.NewChart(t, files{"Chart.yaml": chartYAML("plain")}))
	o.options = Options{Client: must(oci.NewClient(oci.ClientOptions{Via: []oci.Via{must(oci.ParseVia(o.registry.Via()))}})), CacheDir: t.TempDir()}
	return o
}

// vendorTree uses both. The lines go into the chart's source.
func vendorTree(more string, spec ...string) files {
	return files{"blueprint.yaml": oneRoot + more, "root/a.yaml": pod("web", signedImage) + helmReleaseWith("plain", "chartRef: {kind: OCIRepository, name: plain}") +
		fluxSource("OCIRepository", "plain", append(spec, "url: oci://ghcr.io/shop/charts/plain", "ref: {tag: 1.0.0}")...)}
}

func ourKeys() sign.PublicKeys { return sign.PublicKeys{testSigner().Public()} }

func publish(t *testing.T, r *release.Release, site *lab.Registry) release.Published {
	t.Helper()
	published, err := release.Publish(t.Context(), r, plainClient, oci.Prefix{Registry: site.Host, Path: "site"}, release.PublishOptions{})
	succeeds(t, err)
	return published
}

func viaArchive(t *testing.T, r *release.Release) *release.Release {
	t.Helper()
	path := filepath.Join(t.TempDir(), "release.tar")
	must(airgap.Write(t.Context(), r, path, airgap.WriteOptions{}))
	archive := must(airgap.Open(path))
	t.Cleanup(func() { _ = archive.Close() })
	return must(archive.Origin().Open(t.Context(), ourKeys()))
}

func cosign(t *testing.T, args ...string) string {
	t.Helper()
	cmd := lab.Command(t, "cosign", append(args, "--allow-http-registry")...)
	cmd.Env = append(cmd.Env, "COSIGN_PASSWORD=")
	out, err := lab.Output(cmd)
	if err != nil {
		t.Error(err)
	}
	return out
}

func TestCosignVerifiesTheVendorsEvidenceAtTheSite(t *testing.T) {
	t.Parallel()
	dir := lab.WriteFiles(t, files{"vendor.key": string(vendorKeys().Private), "vendor.pub": string(vendorKeys().Public), "facts.json": `{"builder": "shop"}`})
	const predicate = "https://shop.example.test/facts"
	o := newVendor(t, lab.NewRegistry)
	image, chart := at(t, o.registry, signedImage), at(t, o.registry, signedChart)
	for _, format := range []string{"--new-bundle-format=false", "--new-bundle-format=true"} {
		offline := []string{format, "-y", "--key", filepath.Join(dir, "vendor.key"), "--use-signing-config=false", "--tlog-upload=false"}
		cosign(t, append([]string{"sign", image.at.String(), chart.at.String(), image.child(1).at.String()}, offline...)...)
		cosign(t, append([]string{"attest", image.at.String(), "--predicate", filepath.Join(dir, "facts.json"), "--type", predicate}, offline...)...)
	}
	cosign(t, "attach", "sbom", "--sbom", filepath.Join(dir, "facts.json"), image.at.String())
	image.signTag(testSigner())
	built := o.pack(t, with(vendorTree("verify: [{image: 'ghcr.io/shop/*', key: vendor.pub}]"), files{"vendor.pub": string(vendorKeys().Public)}))
	carried := viaArchive(t, built.release)
	o.registry.Stop()

	judge := func(t *testing.T, prefix string) {
		web := prefix + "/" + signedImage
		// cosign falls back from one format to the other, so the claim's type shows which it read.
		for format, claim := range map[string]string{"false": "cosign container image signature", "true": sign.PredicateType} {
			trust := []string{"--key", filepath.Join(dir, "vendor.pub"), "--insecure-ignore-tlog", "--new-bundle-format=" + format}
			for _, ref := range []string{web, prefix + "/ghcr.io/shop/web@" + image.child(1).at.Digest.String(), prefix + "/shop/charts/plain:1.0.0"} {
				mentions(t, cosign(t, append([]string{"verify", ref}, trust...)...), claim)
			}
			mentions(t, cosign(t, append([]string{"verify-attestation", web, "--type", predicate}, trust...)...), "payload")
		}
		mentions(t, cosign(t, "download", "sbom", web), `"builder": "shop"`)
	}
	// Each place gets the release from the one before.
	with, without := lab.NewReferrersRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	for _, site := range []*lab.Registry{with, without} {
		ref := publish(t, carried, site).Ref
		carried = must(release.Open(t.Context(), plainClient, ref, ourKeys()))
		judge(t, site.Host+"/site")
		if got := len(must(plainClient.Referrers(t.Context(), at(t, site, "site/shop/charts/plain:1.0.0").at))); got != 2 {
			t.Errorf("the chart has %d referrers, want the vendor's and ours", got)
		}
		if site.ResetRequests(); publish(t, carried, site).Changed || len(site.Writes()) > 0 {
			t.Errorf("a second import wrote %v", site.Writes())
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	server := must(serve.ListenRelease(ctx, viaArchive(t, carried), serve.Options{Address: "127.0.0.1:0"}))
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(ctx) })
	defer serving.Wait()
	defer stop()
	judge(t, server.Address().String())
}

func attachmentsOf(p packed) (found []string) {
	for _, a := range p.Draft.Record.Images[0].Attachments {
		found = append(found, a.Subject.String()+" "+a.Suffix)
	}
	return found
}

func TestEvidenceIsFoundWhereverItHangs(t *testing.T) {
	t.Parallel()
	for name, kind := range registryKinds {
		t.Run(name, func(t *testing.T) {
			o := newVendor(t, kind)
			image := at(t, o.registry, signedImage)
			amd64, arm64 := image.child(0), image.child(1)
			image.signTag(vendorSigner())
			arm64.signBundle(vendorSigner())
			sbom := amd64.refer(spdx, []byte("{}"))
			sbom.signTag(vendorSigner())
			onAmd64 := []string{amd64.at.Digest.String() + " ", sbom.at.Digest.String() + " sig"}
			wants := func(p packed, want ...string) {
				t.Helper()
				if slices.Sort(want); !slices.Equal(attachmentsOf(p), want) {
					t.Errorf("the attachments are on\n     %v\nwant %v", attachmentsOf(p), want)
				}
			}
			whole := o.pack(t, vendorTree(""))
			wants(whole, append(onAmd64, image.at.Digest.String()+" sig", arm64.at.Digest.String()+" ")...)

			narrow := o.pack(t, with(vendorTree("platforms: [linux/amd64]\nverify: [{image: 'ghcr.io/shop/*', key: vendor.pub}]"), files{"vendor.pub": string(vendorKeys().Public)}))
			wants(narrow, onAmd64...)
			record := narrow.Draft.Record
			if record.Checks[0].Revision != image.at.Digest.String() || record.Images[0].NarrowedFrom != image.at.Digest {
				t.Errorf("the upstream's digest is not in %+v and %+v", record.Checks, record.Images)
			}
			if entries := must(narrow.Draft.Content[record.Images[0].Digest].Children(t.Context())); len(entries) != 2 || entries[1].Platform.OS != "unknown" {
				t.Errorf("want the image and its attestation entry, got %+v", entries)
			}

			// Neither a list that goes on nor one that is refused may read as "no tags".
			for _, list := range []http.HandlerFunc{
				func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Link", `</more>; rel="next"`)
					fmt.Fprint(w, `{"tags": ["2", "1.0.0"]}`)
				},
				func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"tags": ["1.0.0"]}`) },
				func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) },
			} {
				answer(o.registry, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/tags/list") }, list)
				wants(o.pack(t, vendorTree("")), attachmentsOf(whole)...)
			}
		})
	}
}

// answer takes some requests away from a registry.
func answer(registry *lab.Registry, when func(*http.Request) bool, with http.HandlerFunc) {
	registry.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if when(r) {
				with(w, r)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	})
}

func TestABusyRegistryIsNotUnsigned(t *testing.T) {
	t.Parallel()
	for _, route := range []string{".sig", "/referrers/"} {
		o := newVendor(t, lab.NewReferrersRegistry)
		at(t, o.registry, signedImage).signTag(vendorSigner())
		at(t, o.registry, signedImage).signBundle(vendorSigner())
		var refusals atomic.Int32
		answer(o.registry, func(r *http.Request) bool { return strings.Contains(r.URL.Path, route) && refusals.Add(1) == 1 },
			func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
		if got := attachmentsOf(o.pack(t, vendorTree(""))); len(got) != 2 || refusals.Load() < 2 {
			t.Errorf("after one 500 for %s, the attachments are %v", route, got)
		}
		answer(o.registry, func(r *http.Request) bool { return strings.Contains(r.URL.Path, route) }, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		})
		_, err := Build(t.Context(), load(t, vendorTree("")), o.options)
		if err == nil || errors.Is(err, sign.ErrUnverified) || errors.Is(err, blueprint.ErrInvalid) {
			t.Fatalf("a 429 for %s gave %v", route, err)
		}
		mentions(t, err.Error(), "429", signedImage)
	}
}

func TestADeniedListOfReferrersIsNotUnsigned(t *testing.T) {
	t.Parallel()
	deny := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }
	signed := func(kind registryKind) *outside {
		o := newVendor(t, kind)
		at(t, o.registry, signedImage).signTag(vendorSigner())
		at(t, o.registry, signedImage).signBundle(vendorSigner())
		return o
	}

	o := signed(lab.NewReferrersRegistry)
	answer(o.registry, func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/web/referrers/") }, deny)
	_, buildErr := Build(t.Context(), load(t, vendorTree("")), o.options)
	_, lockErr := Lock(t.Context(), load(t, vendorTree("")), LockOptions{Options: o.options})
	for _, err := range []error{buildErr, lockErr} {
		mentions(t, fmt.Sprint(err), "denies the list of referrers", "403", `{image: "`+signedImage+`", waive: REASON}`)
	}
	if got := attachmentsOf(o.pack(t, vendorTree("verify: [{image: '"+signedImage+"', waive: a proxy blocks it}]"))); len(got) != 1 {
		t.Errorf("with a waiver, the attachments are %v", got)
	}

	// This one lacks the API, and denies every route that it does not know.
	o = signed(lab.NewRegistry)
	knownRoute := regexp.MustCompile(`^/v2/$|/(manifests|blobs|tags)/`)
	answer(o.registry, func(r *http.Request) bool { return !knownRoute.MatchString(r.URL.Path) }, deny)
	if got := attachmentsOf(o.pack(t, vendorTree(""))); len(got) != 2 {
		t.Errorf("with no such API, the attachments are %v", got)
	}
}

func TestTheLockPinsEvidence(t *testing.T) {
	t.Parallel()
	o := newVendor(t, lab.NewRegistry)
	image, chart := at(t, o.registry, signedImage), at(t, o.registry, signedChart)
	for _, s := range []signable{image, chart} {
		s.signTag(vendorSigner())
		s.signBundle(vendorSigner())
	}
	bp := load(t, vendorTree(""))
	unlocked := o.packBlueprint(t, bp)
	must(Lock(t.Context(), bp, LockOptions{Options: o.options}))
	image.signTag(testSigner())
	image.refer(spdx, []byte("{}"))

	o.options.CacheDir = t.TempDir()
	for _, cache := range []string{"cold", "warm"} {
		o.registry.ResetRequests()
		if o.packBlueprint(t, bp).release.Digest() != unlocked.release.Digest() {
			t.Errorf("with a %s cache, the lock did not hold the release's digest", cache)
		}
		omits(t, fmt.Sprint(o.registry.Requests()), "/tags/", "/referrers/", ".att", ".sbom")
	}
	omits(t, fmt.Sprint(o.registry.Requests()), "sha256-")
	if changes := must(Lock(t.Context(), bp, LockOptions{Options: o.options})).Changes; len(changes) > 0 {
		t.Errorf("without an update, the lock changed: %v", changes)
	}
	mentions(t, fmt.Sprint(must(Lock(t.Context(), bp, LockOptions{Options: o.options, Update: true, Names: []string{"web"}})).Changes), "+2 attached →", "+4 attached")

	succeeds(t, plainClient.Delete(t.Context(), at(t, o.registry, "ghcr.io/shop/web:"+image.signatureTag().Tag).at))
	o.options.CacheDir = t.TempDir()
	_, err := Build(t.Context(), bp, o.options)
	mentions(t, fmt.Sprint(err), "withdrawn", "bundle lock --update web")
}

func TestSetsAreMergedAtTheSiteAndPrunedWithTheirSubject(t *testing.T) {
	t.Parallel()
	o, site := newVendor(t, lab.NewRegistry), lab.NewRegistry(t, lab.RegistryOptions{})
	image, chart := at(t, o.registry, signedImage), at(t, o.registry, signedChart)
	for _, s := range []signable{image, image.child(0), chart, image.refer(spdx, []byte("{}"))} {
		s.signTag(vendorSigner())
		s.signBundle(vendorSigner())
	}
	version := func(number string, tree files) *release.Release {
		tree["blueprint.yaml"] = strings.Replace(oneRoot, "1.0.0", number, 1)
		return viaArchive(t, o.pack(t, tree).release)
	}
	publish(t, version("1.0.0", vendorTree("")), site)
	there := at(t, site, "site/ghcr.io/shop/web@"+image.at.Digest.String())
	there.signTag(testSigner())
	image.addToSet([]byte("{}"), map[string]string{sign.TagSignatureAnnotation: "bGF0ZXI="})
	// The second comes as a delta, through a pipe.
	var stream bytes.Buffer
	since := must(release.ReadRegistryContents(t.Context(), plainClient, oci.Prefix{Registry: site.Host, Path: "site"}))
	must(airgap.WriteStream(t.Context(), version("2.0.0", vendorTree("")), &stream, airgap.WriteOptions{Since: []release.RegistryContents{since}}))
	second := publish(t, must(must(airgap.OpenStream(&stream, "stdin")).Open(t.Context(), ourKeys())), site)
	prune := func() {
		succeeds(t, must(release.PlanPrune(t.Context(), plainClient, second.Ref.WithTag(""), release.PruneOptions{Keep: 1})).Run(t.Context()))
	}
	prune()
	if got := len(there.signatures()); got != 3 {
		t.Errorf("the set has %d signatures, want the vendor's two and the site's", got)
	}
	audit := func() error {
		_, err := release.InRegistry(plainClient, second.Ref).Verify(t.Context(), ourKeys(), release.VerifyOptions{})
		return err
	}
	succeeds(t, audit())
	succeeds(t, plainClient.Delete(t.Context(), there.signatureTag()))
	if err := audit(); !errors.Is(err, release.ErrUnverified) || !strings.Contains(err.Error(), "evidence for image "+signedImage) {
		t.Errorf("without the set, the audit gave %v", err)
	}
	publish(t, version("2.0.0", vendorTree("")), site)
	succeeds(t, audit())

	publish(t, version("3.0.0", files{"root/a.yaml": configMap("alone", "{}")}), site)
	prune()
	for _, repository := range []string{"site/ghcr.io/shop/web", "site/shop/charts/plain"} {
		if left, _ := plainClient.Tags(t.Context(), must(oci.ParseReference(site.Host+"/"+repository))); len(left) > 0 {
			t.Errorf("prune left %v in %s", left, repository)
		}
	}
}

func TestImmutableTagsTakeBothSignersInOneWrite(t *testing.T) {
	t.Parallel()
	o, site := newVendor(t, lab.NewRegistry), lab.NewRegistry(t, lab.RegistryOptions{})
	for _, path := range []string{signedImage, signedChart} {
		at(t, o.registry, path).signTag(vendorSigner())
		at(t, o.registry, path).signBundle(vendorSigner())
	}
	var written sync.Map
	answer(site, func(r *http.Request) bool {
		if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/manifests/sha256-") {
			return false
		}
		_, again := written.LoadOrStore(r.URL.Path, true)
		return again
	}, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusConflict) })
	published := publish(t, o.pack(t, vendorTree("")).release, site)
	chart := at(t, site, "site/shop/charts/plain:1.0.0")
	if len(published.Unlisted)+len(published.PartlySigned) > 0 || len(chart.signatures()) != 2 || len(must(plainClient.Referrers(t.Context(), chart.at))) != 2 {
		t.Errorf("the chart lacks a signature: %+v", published)
	}
	at(t, o.registry, signedImage).signTag(testSigner())
	later := publish(t, o.pack(t, with(vendorTree(""), files{"blueprint.yaml": strings.Replace(oneRoot, "1.0.0", "2.0.0", 1)})).release, site)
	if !slices.Equal(later.Unlisted, []string{"evidence for image " + signedImage}) {
		t.Errorf("unlisted are %v", later.Unlisted)
	}
}
