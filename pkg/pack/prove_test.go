package pack

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/release"
)

func TestTheProofCatchesABrokenRedirect(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "other", files{"templates/a.yaml": configMap("other", "{}")})
	bp := load(t, files{
		"root/all.yaml":  child("child", "./child") + configMap("keep", "{a: b}"),
		"child/all.yaml": charts + helmRelease("app", "app") + helmRelease("other", "other"),
	})
	// The child's redirects are those of charts, app and other, in this order.
	for name, c := range map[string]struct {
		sabotage func(child *release.Redirect, layers map[digest.Digest][]byte)
		want     string
	}{
		"nothing":                     {func(*release.Redirect, map[digest.Digest][]byte) {}, ""},
		"a Kustomization is missed":   {func(r *release.Redirect, _ map[digest.Digest][]byte) { r.Target.Name = "chlid" }, "nothing in the tree defines GitRepository"},
		"a source stays":              {func(r *release.Redirect, _ map[digest.Digest][]byte) { r.Children[0].Target.Namespace = "other" }, "it would reach the site"},
		"a HelmRelease is missed":     {func(r *release.Redirect, _ map[digest.Digest][]byte) { r.Children[1].Target.Name = "ap" }, "HelmRelease/flux-system/app"},
		"the wrong chart":             {func(r *release.Redirect, _ map[digest.Digest][]byte) { r.Children[1].Artifact = r.Children[2].Artifact }, "it gets another chart than app 1.0.0"},
		"a bystander is removed":      {func(r *release.Redirect, _ map[digest.Digest][]byte) { r.Children[2].Action = release.Remove }, "it is lost"},
		"a file differs in the layer": {changeLayer(t, "{a: b}", "{a: c}"), "ConfigMap/flux-system/keep (root/all.yaml:13): the release would not be faithful: its data.a changes"},
	} {
		t.Run(name, func(t *testing.T) {
			p := must(newPacker(bp, o.options, upstream.Options{}))
			found := must(p.resolve(t.Context()))
			draft := must(p.provenDraft(t.Context(), found))
			sealed := must(release.Seal(t.Context(), draft, testSigner()))
			layers := map[digest.Digest][]byte{"": draft.Tree}
			for _, chart := range draft.Record.Charts {
				layers[chart.Digest] = must(sealed.Layer(t.Context(), chart.Digest))
			}
			for _, redirects := range draft.Record.Redirects {
				c.sabotage(&redirects[0], layers)
			}
			err := p.prove(t.Context(), found.clusters, draft.Record, &contents{ownLayer: layers[""], layers: layers})
			err = errors.Join(err, p.faults.err(t.Context()))
			if (err == nil) != (c.want == "") {
				t.Fatalf("the proof gave %v", err)
			}
			mentions(t, fmt.Sprint(err), c.want)
		})
	}
}

func changeLayer(t *testing.T, from, to string) func(*release.Redirect, map[digest.Digest][]byte) {
	return func(_ *release.Redirect, layers map[digest.Digest][]byte) {
		changed := source.Selection{Files: map[string][]byte{}}
		for name, content := range (packed{Result: &Result{Draft: release.Draft{Tree: layers[""]}}}).tree(t) {
			changed.Files[name] = []byte(strings.ReplaceAll(content, from, to))
		}
		layers[""] = must(changed.Layer())
	}
}

// randomTree grows a repository, and keeps its own account of what it should yield.
type randomTree struct {
	*rand.Rand
	files     files
	count     int
	consumers int
	// messages are those that the charts' Deployments must show.
	messages []string
}

func (r *randomTree) chance() bool { return r.IntN(2) == 0 }

// grow fills a folder, and gives the spec of the Kustomization that builds it.
// above says that the parent substitutes, and so reads every "$" in that spec.
func (r *randomTree) grow(folder string, depth int, above bool) (spec []string) {
	substitutes, patched := r.chance(), r.chance()
	var manifests string
	for range 1 + r.IntN(3) {
		r.count++
		name := fmt.Sprint([]string{"a", "b.x", "c-"}[r.IntN(3)], r.count)
		if substitutes && r.chance() {
			name += "-${v}"
		}
		r.consumers++
		if depth < 4 && r.IntN(5) < 2 {
			below := fmt.Sprint("tree/", r.count)
			manifests += child(name, "./"+below, r.grow(below, depth+1, substitutes)...)
			continue
		}
		message := fmt.Sprint("m", r.count)
		written, chart := message+" ${kept}", "chartRef: {kind: OCIRepository, name: app, namespace: sources}"
		if substitutes {
			written = message + " $${kept}"
		}
		if r.chance() {
			chart = "chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts, namespace: sources}}}"
		}
		values := "values: {message: '" + written + "'}"
		if r.chance() {
			values += "\npostRenderers: [{kustomize: {patches: [" + fmt.Sprintf(markPatch, "x") + "]}}]"
		}
		manifests += helmReleaseWith(name, chart, values)
		r.messages = append(r.messages, message+" ${kept}")
	}
	r.count++
	manifests += fluxSource("HelmRepository", fmt.Sprint("unused", r.count), "url: https://unused.example.test")

	renames := func(fields ...string) (chosen []string) {
		for _, field := range fields {
			if r.IntN(3) == 0 {
				chosen = append(chosen, fmt.Sprintf("%s: n%d", field, r.IntN(3)))
			}
		}
		return chosen
	}
	switch r.IntN(3) {
	case 0:
		r.files[folder+"/deep/all.yml"] = manifests
	case 1:
		r.files[folder+"/all.yaml"] = manifests
		r.files[folder+"/kustomization.yaml"] = strings.Join(append(renames("namePrefix", "namespace"), "resources: [all.yaml]"), "\n")
	default:
		r.files[folder+"-base/all.yaml"] = manifests
		r.files[folder+"-base/kustomization.yaml"] = strings.Join(append(renames("nameSuffix", "namespace"), "resources: [all.yaml]"), "\n")
		r.files[folder+"/kustomization.yaml"] = strings.Join(append(renames("namePrefix"), "resources: [../"+path.Base(folder)+"-base]"), "\n")
	}
	spec = renames("namePrefix", "nameSuffix", "targetNamespace")
	if substitutes {
		value := "own"
		if above {
			value = "${v}"
		}
		spec = append(spec, "postBuild: {substitute: {v: '"+value+"'}}")
	}
	if patched {
		spec = append(spec, `patches: [{target: {kind: HelmRelease}, patch: '[{"op": "add", "path": "/spec/timeout", "value": "7m"}]'}]`)
	}
	return spec
}

func TestTheProofHoldsOnRandomTrees(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.registry.PushChart(t, "registry.example.test/charts", lab.NewChart(t, lab.ChartFiles(t, "app", "1.0.0")))
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := &randomTree{Rand: rand.New(rand.NewPCG(seed, 1)), files: files{}}
			spec := r.grow("tree/top", 0, false)
			r.files["root/all.yaml"] = child("top", "./tree/top", spec...) +
				fluxSource("HelmRepository", "sources/charts", "url: https://charts.example.test") +
				fluxSource("OCIRepository", "sources/app", "url: oci://registry.example.test/charts/app", "ref: {semver: 1.x}")
			if r.chance() {
				r.files["blueprint.yaml"] = head + "kustomize: [{name: root, path: ./root, substitute: {unused: x}}]\n"
			}

			consumers, shown := 0, ""
			for address, o := range o.pack(t, r.files).atSite(t, "") {
				switch id, _ := o.ID(""); {
				case id.IsSource():
					t.Errorf("%s reaches the site", address)
				case id.Kind == "Kustomization" || id.Kind == "HelmRelease":
					consumers++
					if name := o.Text("spec", "sourceRef", "name") + o.Text("spec", "chartRef", "name"); !strings.HasPrefix(name, "shop-") {
						t.Errorf("%s reads from %q", address, name)
					}
				case o.GetKind() == "Deployment":
					shown += o.JSON()
				}
			}
			if consumers != r.consumers+1 {
				t.Errorf("the site has %d consumers, want %d", consumers, r.consumers+1)
			}
			mentions(t, shown, r.messages...)
		})
	}
}
