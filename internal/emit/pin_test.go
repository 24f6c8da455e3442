package emit_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/pack"
	"github.com/bundle/bundle/pkg/release"
)

// imageSite is a registry that serves as the upstream, and under /site as the site's.
type imageSite struct {
	*lab.Registry
	client *oci.Client
	// web and tool are the digests of shop/web:1 and shop/tool:latest, and older that of an earlier shop/web:1.
	web, tool, older string
}

func newImageSite(t *testing.T) imageSite {
	t.Helper()
	s := imageSite{Registry: lab.NewRegistry(t, lab.RegistryOptions{})}
	s.older = s.PushImage(t, "docker.io/shop/web:1", lab.ImageOptions{Seed: "older"}).Digest
	s.web = s.PushImage(t, "docker.io/shop/web:1", lab.ImageOptions{}).Digest
	s.tool = s.PushImage(t, "docker.io/shop/tool:latest", lab.ImageOptions{}).Digest
	s.PushImage(t, "docker.io/shop/web:1.1", lab.ImageOptions{})
	via, err := oci.ParseVia("docker.io=" + s.Host + "/docker.io")
	must(t, err)
	s.client, err = oci.NewClient(oci.ClientOptions{Via: []oci.Via{via}})
	must(t, err)
	return s
}

func (s imageSite) pack(t *testing.T, body string, files map[string]string) *release.Release {
	t.Helper()
	files = maps.Clone(files)
	files["blueprint.yaml"] = "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: 1.0.0}\n" + body
	bp, err := blueprint.Load(lab.WriteFiles(t, files), blueprint.LoadOptions{})
	must(t, err)
	packed, err := pack.Build(t.Context(), bp, pack.Options{Client: s.client, CacheDir: t.TempDir()})
	must(t, err)
	return seal(t, packed.Draft)
}

// workload is an object of some kind with a container for each image.
func workload(kind, metadata string, names ...string) string {
	var containers []string
	for i, name := range names {
		containers = append(containers, fmt.Sprintf("{name: c%d, image: %q}", i, name))
	}
	apiVersion := map[string]string{"Job": "batch/v1", "Deployment": "apps/v1"}[kind]
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: shop, %s}\nspec: {template: {spec: {containers: [%s]}}}",
		apiVersion, kind, metadata, strings.Join(containers, ", "))
}

func chartOf(name string, templates ...string) map[string]string {
	return map[string]string{
		name + "/Chart.yaml":         "{apiVersion: v2, name: " + name + ", version: 1.0.0}",
		name + "/templates/all.yaml": documents(templates...),
	}
}

func helmReleaseOf(chart string) string {
	return "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: " + chart + ", namespace: shop}\n" +
		"spec: {interval: 1h, chart: {spec: {chart: ./" + chart + ", sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}}"
}

func kustomizationOf(name, spec string) string {
	return "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: " + name + ", namespace: flux-system}\n" +
		"spec: {interval: 1h, prune: true, path: ./" + name + ", sourceRef: {kind: GitRepository, name: flux-system}, " + spec + "}"
}

func imageRefs(t *testing.T, names ...string) (refs []oci.Reference) {
	t.Helper()
	for _, name := range names {
		ref, err := oci.ParseImage(name)
		must(t, err)
		refs = append(refs, ref)
	}
	return refs
}

func readerOf(t *testing.T, texts ...string) emit.ObjectReader {
	t.Helper()
	parsed, err := object.Parse(strings.NewReader(documents(texts...)))
	must(t, err)
	return func(_ context.Context, id object.ID) (*object.Object, error) {
		for _, o := range parsed {
			if object.IDOf(o) == id {
				return object.New(o), nil
			}
		}
		return nil, nil
	}
}

func TestPinsReachEveryPodTemplate(t *testing.T) {
	t.Parallel()
	s := newImageSite(t)
	const web, forced = "shop/web:1", "annotations: {kustomize.toolkit.fluxcd.io/force: enabled}"
	pinned, older := web+"@"+s.web, web+"@"+s.older
	files := map[string]string{
		"apps/all.yaml": documents(
			workload("Deployment", "name: plain", "shop/web:1.1", web, "docker.io/"+web, "shop/tool", older),
			workload("Deployment", "name: variable", "shop/web:${TAG}"),
			workload("Job", "name: new", web), workload("Job", "name: done", web), workload("Job", "name: done-pinned", web), workload("Job", "name: mirrored", web),
			workload("Job", "name: forced, "+forced, web), workload("Job", "name: forced-anew, "+forced, web, "shop/web:1.1"),
			kustomizationOf("retagged", "namePrefix: a-"), kustomizationOf("by-flux", `images: [{name: shop/web, newTag: "1"}]`),
			helmReleaseOf("outer"), helmReleaseOf("odd")),
		"retagged/kustomization.yaml": "resources: [all.yaml]\nimages: [{name: shop/web, newTag: '1'}]",
		"retagged/all.yaml":           documents(workload("Deployment", "name: retagged", "shop/web"), workload("Job", "name: done", "shop/web")),
		"by-flux/all.yaml":            workload("Deployment", "name: by-flux", "shop/web:0"),
	}
	maps.Copy(files, chartOf("outer", helmReleaseOf("inner"),
		workload("Deployment", "name: chart", "shop/web:1.1", web, older, "shop/tool"), workload("Job", "name: chart-done", web),
		workload("Job", "name: hook, annotations: {helm.sh/hook: pre-install}", web)))
	maps.Copy(files, chartOf("inner", workload("Deployment", "name: inner", web)))
	maps.Copy(files, chartOf("odd", workload("Deployment", "name: beside-odd", web),
		"{apiVersion: example.com/v1, kind: Odd, metadata: {name: odd}, spec: {containers: [first]}}"))
	r := s.pack(t, "kustomize: [{name: apps, path: ./apps, substitute: {TAG: '1'}}]\n", files)

	existing := readerOf(t, workload("Job", "name: done", web), workload("Job", "name: done-pinned", older), workload("Job", "name: a-done", web),
		workload("Job", "name: mirrored", "mirror.internal/"+web),
		workload("Job", "name: chart-done", web), workload("Job", "name: hook", web), workload("Job", "name: forced", web), workload("Job", "name: forced-anew", web))
	names := imageRefs(t, "shop/tool", web)
	d, err := emit.NewDesired(t.Context(), r, emit.Site{Registry: sitePrefix, PinnedImages: names}, nil)
	must(t, err)
	must(t, d.PinImages(t.Context(), existing))

	objects := rendered(t, d)
	for address, want := range map[string][]string{
		"Deployment/shop/plain":      {"shop/web:1.1", pinned, "docker.io/" + pinned, "shop/tool:latest@" + s.tool, older},
		"Deployment/shop/variable":   {pinned},
		"Deployment/shop/a-retagged": {pinned},
		"Deployment/shop/by-flux":    {pinned},
		"Deployment/shop/chart":      {"shop/web:1.1", pinned, older, "shop/tool:latest@" + s.tool},
		"Deployment/shop/inner":      {pinned},
		"Deployment/shop/beside-odd": {pinned},
		"Job/shop/new":               {pinned},
		"Job/shop/hook":              {pinned},
		"Job/shop/forced-anew":       {pinned, "shop/web:1.1"},
		"Job/shop/forced":            {web},
		"Job/shop/done":              {web},
		"Job/shop/mirrored":          {web},
		"Job/shop/a-done":            {web},
		"Job/shop/chart-done":        {web},
		"Job/shop/done-pinned":       {older},
	} {
		var got []string
		for _, mention := range images.Find(objects[address].Unstructured) {
			got = append(got, mention.Text)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s runs %q, want %q", address, got, want)
		}
	}
	if labels := emit.PatchesOf(d.Kustomizations[0].Annotations); len(labels) > 0 {
		t.Errorf("pins are listed as the unsigned patches %q", labels)
	}
	uses, err := d.TagUses(t.Context(), names, existing)
	must(t, err)
	if len(uses) != 1 || !uses[0].InHook {
		t.Errorf("want only the hook to depend on the tag, got %+v", uses)
	}
}

func TestAnOlderFluxLeavesHooksUnpinned(t *testing.T) {
	t.Parallel()
	files := chartOf("chart", workload("Job", "name: hook, annotations: {helm.sh/hook: pre-upgrade}", "shop/web:1"))
	files["apps/all.yaml"] = helmReleaseOf("chart")
	r := newImageSite(t).pack(t, "kustomize: [{name: apps, path: ./apps}]\n", files)
	site := emit.Site{Registry: sitePrefix, PinnedImages: imageRefs(t, "shop/web:1")}
	d, err := emit.NewDesired(t.Context(), r, site, nil)
	must(t, err)
	d.Flux = &render.Flux{HooksUntouched: true}
	must(t, d.PinImages(t.Context(), nil))
	uses, err := d.TagUses(t.Context(), site.PinnedImages, nil)
	must(t, err)
	if len(uses) == 0 || uses[0].InHook || !strings.Contains(uses[0].Why, "Job/shop/hook") {
		t.Errorf("want the hook to need the tag for certain, got %+v", uses)
	}
}

func TestWhatPinsCannotReach(t *testing.T) {
	t.Parallel()
	s := newImageSite(t)
	const web, apps = "shop/web:1", "kustomize: [{name: apps, path: ./apps}]\n"
	onUpgrade := chartOf("chart", "{{ if .Release.IsUpgrade }}\n"+workload("Job", `name: "migrate-{{ .Release.Revision }}"`, web)+"\n{{ end }}")
	onUpgrade["apps/all.yaml"] = helmReleaseOf("chart")
	settings := "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}}"
	for _, tt := range []struct {
		name, body string
		files      map[string]string
		want       string
	}{
		{"an operator's field", apps, map[string]string{
			"apps/all.yaml": "{apiVersion: example.com/v1, kind: Shop, metadata: {name: one, namespace: shop}, spec: {image: 'docker.io/shop/web:1'}}",
		}, "Shop/shop/one of Kustomization/flux-system/apps names it in spec.image"},
		{"an operator's field under a registry that may not apply", apps + "images: {ignore: ['mirror.test/*']}", map[string]string{
			"apps/all.yaml": documents(workload("Deployment", "name: web", web),
				"{apiVersion: example.com/v1, kind: Shop, metadata: {name: one, namespace: shop}, spec: {registry: mirror.test, agent: {image: 'shop/web:1'}}}"),
		}, "Shop/shop/one of Kustomization/flux-system/apps names it in spec.agent.image"},
		{"what a ResourceSet makes", apps, map[string]string{
			"apps/all.yaml": "apiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\nmetadata: {name: set, namespace: shop}\nspec:\n  resources:\n  - " +
				strings.ReplaceAll(workload("Deployment", "name: made", web), "\n", "\n    "),
		}, "Deployment/shop/made of ResourceSet/shop/set"},
		{"a tag that only the cluster knows", "kustomize: [{name: apps, path: ./apps, postBuild: {substituteFrom: [{kind: ConfigMap, name: site}]}}]\n" +
			"standIns: [./site.yaml]", map[string]string{
			"apps/all.yaml": documents(workload("Deployment", "name: web", web), workload("Deployment", "name: open", "shop/web:${TAG}")),
			"site.yaml":     "{apiVersion: v1, kind: ConfigMap, metadata: {name: site, namespace: flux-system}, data: {TAG: '1'}}",
		}, "Deployment/shop/open"},
		{"an image that is only included", apps + "images: {include: ['shop/web:1']}", map[string]string{"apps/all.yaml": settings}, "no manifest names it"},
		{"another cluster's image", apps + "clusters: [{name: north}, {name: south, kustomize: [{name: apps, path: ./south}]}]",
			map[string]string{"apps/all.yaml": settings, "south/all.yaml": workload("Deployment", "name: web", web)}, ""},
		{"a Job that only an upgrade makes", apps, onUpgrade, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := s.pack(t, tt.body, tt.files)
			site := emit.Site{Registry: sitePrefix, Cluster: r.Record().Clusters[0].Name, PinnedImages: imageRefs(t, web)}
			d, err := emit.NewDesired(t.Context(), r, site, nil)
			must(t, err)
			must(t, d.PinImages(t.Context(), nil))
			uses, err := d.TagUses(t.Context(), site.PinnedImages, nil)
			must(t, err)
			if len(d.Pinned()) != 1 || (tt.want == "") != (len(uses) == 0) || !strings.Contains(fmt.Sprint(uses), tt.want) {
				t.Errorf("%v is pinned, with the uses %+v; want %q", d.Pinned(), uses, tt.want)
			}
		})
	}
}

func TestAPatchMayNameOnlyImagesThatTheSiteHas(t *testing.T) {
	t.Parallel()
	s := newImageSite(t)
	atSite := s.PushImage(t, "site/docker.io/shop/web:0.9", lab.ImageOptions{}).Digest
	files := chartOf("chart", workload("Deployment", "name: chart", "shop/web:{{ .Values.tag | default 1 }}"))
	files["apps/all.yaml"] = documents(workload("Deployment", "name: web", "shop/web:1", "shop/tool"), helmReleaseOf("chart"))
	r := s.pack(t, "kustomize: [{name: apps, path: ./apps}]\nimages: {ignore: ['docker.io/site/*']}", files)
	runs := func(image string) string { return workload("Deployment", "name: web", image) }
	for patch, absent := range map[string]string{
		runs("shop/tool"):            "",
		runs("auto"):                 "",
		runs("shop/web:0.9"):         "",
		runs("shop/web@" + atSite):   "",
		runs("docker.io/site/own:1"): "",
		runs("registry.internal/site/docker.io/shop/web:0.9"): "",
		runs("registry.internal/site/docker.io/shop/web:0.8"): "web:0.8",
		runs("shop/web:l"):          "shop/web:l",
		runs("shop/other:1"):        "shop/other:1",
		runs("Shop/web:1 "):         "Shop/web:1",
		runs("shop/web@" + s.older): s.older,
		"{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: chart}, spec: {values: {tag: 2}}}": "shop/web:2",
	} {
		d, err := desirePatched(t, r, patch)
		must(t, err)
		err = d.CheckPatchedImages(t.Context(), s.client, oci.Prefix{Registry: s.Host, Path: "site"})
		isRefused := err != nil && strings.Contains(err.Error(), absent) && strings.Contains(err.Error(), "from fix.yaml")
		if absent == "" && err != nil || absent != "" && !isRefused {
			t.Errorf("%s\ngave %v, want a refusal of %q", patch, err, absent)
		}
	}
}

func TestWhichImagesAReleaseLacks(t *testing.T) {
	t.Parallel()
	files := map[string]string{"apps/all.yaml": workload("Deployment", "name: web", "shop/web:1")}
	r := newImageSite(t).pack(t, "kustomize: [{name: apps, path: ./apps}]\nimages: {ignore: ['docker.io/site/*']}", files)
	d, err := emit.NewDesired(t.Context(), r, emit.Site{Registry: sitePrefix}, nil)
	must(t, err)
	for mention, want := range map[images.Mention]bool{
		{Text: "shop/web:1"}:                                      false,
		{Text: "shop/web:2"}:                                      true,
		{Text: "docker.io/site/own:1"}:                            false,
		{Text: images.Placeholder}:                                false,
		{Text: "auto:1"}:                                          true,
		{Text: "mirror.test/shop/web:1"}:                          true,
		{Text: "mirror.test/shop/web:1", AsWritten: "shop/web:1"}: false,
		{Text: "mirror.test/shop/web:2", AsWritten: "shop/web:2"}: true,
	} {
		if got := d.Lacks(mention); got != want {
			t.Errorf("%+v: got %t, want %t", mention, got, want)
		}
	}
}
