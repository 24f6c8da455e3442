package e2e

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
	"github.com/bundle/bundle/pkg/oci"
)

// blueprintWith is a folder with a blueprint that carries the images and runs the objects.
func blueprintWith(t *testing.T, objects string, images ...string) string {
	t.Helper()
	return lab.WriteFiles(t, map[string]string{
		"blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: 1.0.0}\nkustomize: [{name: apps, path: ./apps}]\n" +
			"images: {include: [" + strings.Join(images, ", ") + "]}\n",
		"apps/all.yaml": "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n" + objects,
	})
}

// executioner stands before a registry, and kills an import at one point of its work.
type executioner struct {
	next http.Handler
	kill func()
	// The point is a count of steps, of which each request has two, or else of bytes.
	atStep, atByte int64
	steps, bytes   atomic.Int64
	// finished has the digest of each blob that the registry took.
	finished sync.Map
}

func (e *executioner) step() {
	if e.steps.Add(1) == e.atStep {
		e.kill()
	}
}

func (e *executioner) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.step()
	r.Body = io.NopCloser(io.TeeReader(r.Body, e))
	answer := httptest.NewRecorder()
	e.next.ServeHTTP(answer, r)
	if sum := r.URL.Query().Get("digest"); sum != "" && answer.Code == http.StatusCreated {
		e.finished.Store(sum, true)
	}
	e.step()
	for name, values := range answer.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

func (e *executioner) Write(p []byte) (int, error) {
	if after := e.bytes.Add(int64(len(p))); after >= e.atByte && after-int64(len(p)) < e.atByte {
		e.kill()
	}
	return len(p), nil
}

func TestAnImportKilledAtAnyPointIsFinishedByTheNext(t *testing.T) {
	parallel(t)
	upstream, site, u := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{}), newUser(t)
	upstream.PushImage(t, "a.test/one:1", lab.ImageOptions{Base: "debian", LayerSize: 1100 << 10})
	upstream.PushImage(t, "a.test/two:1", lab.ImageOptions{Base: "debian", LayerSize: 1100 << 10, Platforms: []string{"linux/amd64"}})
	archive, _ := u.pack(t, blueprintWith(t, "", "a.test/one:1", "a.test/two:1"), "--via", upstream.Via())

	// run gives each import a process that only its own executioner can kill.
	run := func(prefix string, e *executioner) error {
		ctx, kill := context.WithCancel(t.Context())
		defer kill()
		dead := make(chan struct{})
		defer close(dead)
		e.kill = func() { kill(); <-dead }
		site.Wrap(func(next http.Handler) http.Handler { e.next = next; return e })
		cmd := exec.CommandContext(ctx, lab.Binary(t), "import", archive, "oci://"+site.Host+"/"+prefix, "--key", u.pub)
		cmd.Env = append([]string{"HOME=" + u.dir}, u.env...)
		if output, err := cmd.CombinedOutput(); err != nil && ctx.Err() == nil {
			t.Fatalf("%s: %v\n%s", prefix, err, output)
		}
		return ctx.Err()
	}
	var whole executioner
	_ = run("whole", &whole)
	wantWhole := func(prefix string) { u.run(t, "verify", "oci://"+site.Host+"/"+prefix+"/shop:1.0.0", "--key", u.pub) }

	random, killed := rand.New(rand.NewPCG(6, 50)), 0
	for point := 0; killed < 50; point++ {
		prefix, first := fmt.Sprint("point", point), &executioner{}
		switch point % 5 {
		case 0:
			first.atByte = 1 + random.Int64N(whole.bytes.Load())
		case 1: // the end, where the signatures and tags are written
			first.atStep = whole.steps.Load() - random.Int64N(30)
		default:
			first.atStep = 1 + random.Int64N(whole.steps.Load())
		}
		if run(prefix, first) != nil {
			killed++
		} else if point > 100 {
			t.Fatalf("only %d of %d imports were killed", killed, point)
		}
		if site.Digest(t, prefix+"/shop:1.0.0") != "" {
			wantWhole(prefix)
		}
		var finished []any
		first.finished.Range(func(sum, _ any) bool { finished = append(finished, sum); return true })
		var second executioner
		_ = run(prefix, &second)
		for _, sum := range finished {
			if _, again := second.finished.Load(sum); again {
				t.Errorf("%s: %s had finished, and was uploaded again", prefix, sum)
			}
		}
		wantWhole(prefix)
	}
}

func TestImagesPullAtTheSiteAsTheyWereWritten(t *testing.T) {
	parallel(t)
	upstream, u := lab.NewReferrersRegistry(t, lab.RegistryOptions{}), newUser(t)
	index := upstream.PushImage(t, "a.test/multi:1", lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64"}, Attestations: true})
	older, newer := upstream.PushImage(t, "a.test/twice:1", lab.ImageOptions{}), upstream.PushImage(t, "a.test/twice:2", lab.ImageOptions{})
	schema2 := upstream.PushImage(t, "a.test_5000/docker:1", lab.ImageOptions{Docker: true, Platforms: []string{"linux/amd64"}})

	windows := []byte("a layer that only its vendor serves")
	vendor := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(windows) }), lab.ServerOptions{})
	odd := pushOddLayers(t, upstream, ocispec.Descriptor{
		MediaType: "application/vnd.oci.image.layer.nondistributable.v1.tar", Digest: digest.FromBytes(windows), Size: int64(len(windows)), URLs: []string{vendor.URL + "/layer"},
	})
	want := map[string]string{
		"a.test/multi:1@" + index.Digest: index.Digest, "a.test/twice@" + older.Digest: older.Digest, "a.test/twice@" + newer.Digest: newer.Digest,
		"a.test:5000/docker:1": schema2.Digest, "a.test/odd:1": odd,
	}
	var names []string
	for name := range want {
		names = append(names, `"`+name+`"`)
	}
	archive, _ := u.pack(t, blueprintWith(t, "", names...), "--via", upstream.Via())
	upstream.Stop()
	vendor.Stop()

	site := lab.FreeAddress(t)
	lab.StartProcess(t, lab.Command(t, lab.Binary(t), "serve", t.TempDir(), "--listen", site)).Await(t, lab.Listening(site))
	u.run(t, "verify", strings.TrimSpace(u.run(t, "import", archive, "oci://"+site, "--key", u.pub)), "--key", u.pub)
	for name, sum := range want {
		at := site + "/" + strings.Replace(name, ":5000", "_5000", 1)
		if got := strings.TrimSpace(lab.Run(t, "crane", "digest", at)); got != sum {
			t.Errorf("%s is %s at the site, want %s", name, got, sum)
		}
		lab.Run(t, "crane", "pull", "--format", "oci", at, t.TempDir())
	}
	if got := lab.Run(t, "crane", "blob", site+"/a.test/odd@"+digest.FromBytes(windows).String()); !strings.Contains(got, string(windows)) {
		t.Errorf("the foreign layer is %q", got)
	}

	// A stock distribution refuses a manifest that names a layer by its URL.
	_, stderr := u.exits(t, 1, "import", archive, "oci://"+lab.NewRegistry(t, lab.RegistryOptions{}).Host, "--key", u.pub)
	mentions(t, stderr, "a.test/odd:1", "validation.manifests.urls.allow")
}

// pushOddLayers publishes a.test/odd:1, with a layer of no bytes and a foreign one, and gives its digest.
func pushOddLayers(t *testing.T, upstream *lab.Registry, foreign ocispec.Descriptor) string {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	config, empty := oci.Blob{MediaType: ocispec.MediaTypeImageConfig, Data: []byte("{}")}, oci.Blob{MediaType: ocispec.MediaTypeImageLayer}
	local, err := oci.NewArtifact(config, []oci.Blob{empty}, nil)
	check(err)
	image, err := oci.Assemble(ocispec.Manifest{Config: config.Descriptor(), Layers: []ocispec.Descriptor{foreign, empty.Descriptor()}}, nil)
	check(err)
	client, err := oci.NewClient(oci.ClientOptions{})
	check(err)
	to := oci.Reference{Registry: upstream.Host, Repository: "a.test/odd"}
	graph, err := oci.Walk(t.Context(), []oci.Item{{Artifact: local, To: to}})
	check(err)
	_, err = client.Push(t.Context(), graph, oci.PushOptions{})
	check(err)
	check(client.Put(t.Context(), to.WithTag("1"), image))
	return image.Descriptor.Digest.String()
}

const twoCharts = `---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: shop}
spec: {url: %q, interval: 1h}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: plain, namespace: shop}
spec: {interval: 1h, chart: {spec: {chart: plain, sourceRef: {kind: HelmRepository, name: charts}}}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: label, namespace: shop}
spec: {interval: 1h, chart: {spec: {chart: label, sourceRef: {kind: HelmRepository, name: charts}}}}
`

func TestFluxRunsAFlatLayoutUnderAnotherName(t *testing.T) {
	parallel(t)
	charts, u := lab.NewHelmRepository(t), newUser(t)
	// The label makes its chart travel with a plain copy.
	for name, labels := range map[string]string{"plain": "{}", "label": "{chart: 'label-{{ .Chart.Version }}'}"} {
		charts.Add(t, lab.NewChart(t, map[string]string{
			"Chart.yaml":       "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n",
			"templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + ", labels: " + labels + "}\n",
		}))
	}
	archive, _ := u.pack(t, blueprintWith(t, fmt.Sprintf(twoCharts, charts.URL)))
	charts.Stop()

	var behind http.Handler
	site := lab.NewRegistry(t, lab.RegistryOptions{Wrap: func(next http.Handler) http.Handler {
		behind = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if segments := strings.Split(r.URL.Path, "/"); len(segments) > 4 && !slices.Contains([]string{"blobs", "manifests", "tags", "referrers"}, segments[4]) {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			next.ServeHTTP(w, r)
		})
		return behind
	}})
	_, stderr := u.exits(t, 1, "import", archive, "oci://"+site.Host+"/site", "--key", u.pub)
	mentions(t, stderr, "add --flat")
	ref := strings.TrimSpace(u.run(t, "import", archive, "oci://"+site.Host+"/site", "--key", u.pub, "--flat"))

	inside, c := lab.NewServer(t, behind, lab.ServerOptions{}), cluster.Start(t, cluster.Options{})
	emitted := u.install(t, c, ref, "--registry", inside.Host+"/site")
	site.Stop()
	mentions(t, emitted, "oci://"+inside.Host+"/site/shop.charts.plain", "oci://"+inside.Host+"/site/shop.charts.label")
	c.WaitReady(t, "Kustomization/flux-system/apps", "HelmRelease/shop/plain", "HelmRelease/shop/label")
	mentions(t, c.Kubectl(t, "", "-n", "shop", "get", "configmap", "label", "-o", "yaml"), "chart: label-1.0.0\n")
}
