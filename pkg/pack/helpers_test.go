package pack

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

type files = map[string]string

const (
	head = "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: 1.0.0}\n"
	// oneRoot builds ./root, and is the blueprint of a test that brings none.
	oneRoot = head + "kustomize: [{name: root, path: ./root}]\n"

	appImage     = "registry.example.test/shop/app:1.0.0"
	migrateImage = "registry.example.test/shop/migrate:1.0.0"
	selfRef      = "sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var testSigner = sync.OnceValue(func() *sign.Signer { return must(sign.LoadSigner(must(sign.GenerateKeyPair(nil)).Private, nil)) })

// outside is the internet: charts.example.test, git.example.test and every
// registry. It has the chart app 1.0.0 and its images.
type outside struct {
	registry *lab.Registry
	helm     *lab.HelmRepository
	git      *lab.GitServer
	options  Options
}

func newOutside(t *testing.T, images ...string) *outside {
	t.Helper()
	o := &outside{registry: lab.NewRegistry(t, lab.RegistryOptions{}), helm: lab.NewHelmRepository(t), git: lab.NewGitServer(t)}
	o.helm.Add(t, lab.NewChart(t, lab.ChartFiles(t, "app", "1.0.0")))
	for _, image := range append(images, appImage, migrateImage) {
		o.registry.PushImage(t, image, lab.ImageOptions{})
	}
	var via []oci.Via
	for _, rule := range []string{o.registry.Via(), "https://charts.example.test=" + o.helm.URL, "https://git.example.test=" + o.git.URL} {
		via = append(via, must(oci.ParseVia(rule)))
	}
	o.options = Options{Client: must(oci.NewClient(oci.ClientOptions{Via: via})), CacheDir: t.TempDir()}
	return o
}

// addChart publishes a chart of version 1.0.0 that has these files.
func (o *outside) addChart(t *testing.T, name string, content files) {
	t.Helper()
	o.helm.Add(t, lab.NewChart(t, with(files{"Chart.yaml": chartYAML(name)}, content)))
}

func chartYAML(name string) string { return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n" }

func with(base files, more ...files) files {
	merged := maps.Clone(base)
	for _, added := range more {
		maps.Copy(merged, added)
	}
	return merged
}

func load(t *testing.T, tree files) *blueprint.Blueprint {
	t.Helper()
	bp, err := blueprint.Load(lab.WriteFiles(t, with(files{"blueprint.yaml": oneRoot}, tree)), blueprint.LoadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return bp
}

// packed is a release that passed the proof.
type packed struct {
	*Result
	release *release.Release
}

func (o *outside) pack(t *testing.T, tree files) packed {
	t.Helper()
	return o.packBlueprint(t, load(t, tree))
}

func (o *outside) packBlueprint(t *testing.T, bp *blueprint.Blueprint) packed {
	t.Helper()
	result, err := Build(t.Context(), bp, o.options)
	if err != nil {
		t.Fatal(err)
	}
	sealed, err := release.Seal(t.Context(), result.Draft, testSigner())
	if err != nil {
		t.Fatal(err)
	}
	return packed{result, sealed}
}

// refuses wants a fault of the input, and gives its text.
func (o *outside) refuses(t *testing.T, tree files, wanted ...string) string {
	t.Helper()
	_, err := Build(t.Context(), load(t, tree), o.options)
	if !errors.Is(err, blueprint.ErrInvalid) {
		t.Fatalf("got %v, want bad input", err)
	}
	t.Log(err)
	mentions(t, err.Error(), wanted...)
	return err.Error()
}

// site is what a cluster gets from a release, by address.
type site map[string]*object.Object

func (p packed) atSite(t *testing.T, cluster string) site {
	t.Helper()
	rendered, _, err := RenderRelease(t.Context(), p.release.Claims(), RenderOptions{Cluster: cluster, Helm: true})
	if err != nil {
		t.Fatal(err)
	}
	return byAddress(rendered)
}

func byAddress(rendered []Rendered) site {
	objects := site{}
	for _, k := range rendered {
		for _, content := range k.Resources {
			objects[object.New(content).Address()] = object.New(content)
		}
	}
	return objects
}

// has checks one field of an object, given as a path with dots.
func (s site) has(t *testing.T, address, path, want string) {
	t.Helper()
	if s[address] == nil {
		t.Errorf("there is no %s among %v", address, slices.Sorted(maps.Keys(s)))
	} else if got := s[address].Text(strings.Split(path, ".")...); got != want {
		t.Errorf("%s has %s = %q, want %q", address, path, got, want)
	}
}

func (p packed) carries(t *testing.T, images ...string) {
	t.Helper()
	var got []string
	for _, image := range p.Draft.Record.Images {
		got = append(got, image.Ref.String())
	}
	if slices.Sort(images); !slices.Equal(got, images) {
		t.Errorf("the images are\n     %v\nwant %v", got, images)
	}
}

// tree lists the files of the release's own layer.
func (p packed) tree(t *testing.T) files {
	t.Helper()
	unpacked, found := must(source.Untar(p.Draft.Tree)), files{}
	if err := fs.WalkDir(unpacked, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found[name] = string(must(unpacked.ReadFile(name)))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return found
}

func (p packed) said() string {
	said := slices.Concat(p.Warnings, p.Notes)
	for _, list := range p.Lists {
		said = append(said, list.Heading+": "+strings.Join(list.Items, ", "))
	}
	return strings.Join(said, "\n")
}

func mentions(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func omits(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, word := range unwanted {
		if strings.Contains(text, word) {
			t.Errorf("want no %q in:\n%s", word, text)
		}
	}
}

// manifest is one YAML document. name may be namespace/name, and is in
// flux-system otherwise. Each part is a line of the spec.
func manifest(apiVersion, kind, name string, spec ...string) string {
	namespace, base, found := strings.Cut(name, "/")
	if !found {
		namespace, base = "flux-system", name
	}
	text := "---\napiVersion: " + apiVersion + "\nkind: " + kind + "\nmetadata:\n  name: " + base + "\n  namespace: " + namespace + "\n"
	if len(spec) > 0 {
		text += "spec:\n  " + strings.ReplaceAll(strings.Join(spec, "\n"), "\n", "\n  ") + "\n"
	}
	return text
}

func fluxSource(kind, name string, spec ...string) string {
	return manifest("source.toolkit.fluxcd.io/v1", kind, name, append(spec, "interval: 1h")...)
}

// child is a Kustomization of the tree itself, unless it names a source.
func child(name, path string, spec ...string) string {
	if !strings.Contains(strings.Join(spec, ""), "sourceRef: ") {
		spec = append(spec, selfRef)
	}
	return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, append(spec, "path: "+path, "interval: 1h", "prune: true")...)
}

var charts = fluxSource("HelmRepository", "charts", "url: https://charts.example.test")

// helmRelease installs a chart of the repository charts.
func helmRelease(name, chart string, spec ...string) string {
	return helmReleaseWith(name, append(spec, "chart: {spec: {chart: "+chart+", sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}}}")...)
}

func helmReleaseWith(name string, spec ...string) string {
	return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, append(spec, "interval: 1h")...)
}

func configMap(name, data string) string {
	return manifest("v1", "ConfigMap", name) + "data: " + data + "\n"
}
func secret(name, data string) string {
	return manifest("v1", "Secret", name) + "stringData: " + data + "\n"
}

func pod(name, image string) string {
	return manifest("v1", "Pod", name, "containers: [{name: main, image: '"+image+"'}]")
}

// encrypted looks as SOPS leaves a Secret with these keys.
func encrypted(name string, keys ...string) string {
	text := manifest("v1", "Secret", name) + "stringData:\n"
	for _, key := range keys {
		text += "  " + key + ": ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]\n"
	}
	return text + "sops:\n  version: 3.9.0\n  mac: ENC[AES256_GCM,data:bWFj,iv:aXY=,tag:dGFn,type:str]\n"
}
