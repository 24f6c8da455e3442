package pack

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

func fluxInstance(spec ...string) string {
	return manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", append(spec, "components: [source-controller]")...)
}

func TestAFluxInstanceTravelsWithItsManifestsAndImages(t *testing.T) {
	t.Parallel()
	const image = "registry.example.test/flux/source-controller:v2.9.1"
	o := newOutside(t, image)
	content := files{
		"flux/v2.9.1/source-controller.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: source-controller}\n" +
			"spec: {template: {spec: {containers: [{name: manager, image: 'fluxcd/source-controller:v2.9.1'}]}}}\n",
	}
	manifests := o.registry.PushFluxArtifact(t, "registry.example.test/flux/manifests:latest", content)
	instance := fluxInstance(
		"distribution: {version: 2.x, registry: registry.example.test/flux, artifact: 'oci://registry.example.test/flux/manifests', artifactPullSecret: vendor}",
		"sync: {kind: GitRepository, url: 'https://git.example.test/fleet', ref: refs/heads/main, path: root}",
		`kustomize: {patches: [{target: {kind: Kustomization}, patch: '[{"op": "add", "path": "/spec/decryption", "value": {"provider": "sops"}}]'}]}`)
	o.addChart(t, "instance", files{"templates/a.yaml": instance})

	for name, tree := range map[string]files{
		"in the tree":     {"root/a.yaml": instance},
		"made by a chart": {"root/a.yaml": charts + helmRelease("flux", "instance")},
	} {
		t.Run(name, func(t *testing.T) {
			p := o.pack(t, with(tree, files{"blueprint.yaml": head + "kustomize: [{name: flux-system, path: ./root}]\n"}))
			p.carries(t, image)
			mentions(t, p.said(), "the images of Flux v2.9.1 are carried")
			if !p.HasFlux || p.Draft.Record.Clusters[0].Kustomizations[0].Spec.Decryption == nil {
				t.Errorf("HasFlux is %v, and the root that replaces the sync is %s", p.HasFlux, object.Key(p.Draft.Record.Clusters))
			}
			objects := p.atSite(t, "")
			objects.has(t, "FluxInstance/flux-system/flux", "spec.distribution.artifact", "oci://site.invalid/shop/sources/flux@"+manifests.Digest)
			omits(t, objects["FluxInstance/flux-system/flux"].JSON(), `"sync"`, "artifactPullSecret")
		})
	}

	bare := files{"root/a.yaml": fluxInstance("distribution: {version: 2.9.1, registry: registry.example.test/flux}")}
	advice := o.refuses(t, bare, "FluxInstance/flux-system/flux", "spec.distribution.artifact", "images.include")
	o.registry.PushFluxArtifact(t, "ghcr.io/controlplaneio-fluxcd/flux-operator-manifests:latest", content)
	o.pack(t, with(bare, patchedAsAdvised(advice))).carries(t, image)
	o.pack(t, with(bare, files{"blueprint.yaml": oneRoot + "images: {include: ['" + image + "']}\n"})).carries(t, image)
}

func TestAWindsorBlueprintPacks(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.registry.PushFluxArtifact(t, "registry.example.test/core:v1", files{"kustomize/dns/a.yaml": charts + helmRelease("dns", "app", "values: {message: '${zone}'}")})
	p := o.pack(t, files{
		"kustomize/web/a.yaml": configMap("web", "{domain: '${domain}'}"),
		"blueprint.yaml": strings.TrimSpace(`
apiVersion: blueprints.windsorcli.dev/v1alpha1
kind: Blueprint
metadata: {name: local}
repository: {url: "https://git.example.test/local", ref: {branch: main}}
sources:
  - {name: core, url: "oci://registry.example.test/core:v1"}
  - {name: unused, url: "https://git.example.test/unused", ref: {branch: main}}
substitutions: {domain: plant.test}
kustomize:
  - {name: dns, source: core, substitutions: {zone: north}}
  - {name: web, dependsOn: [dns]}
`)})
	p.carries(t, appImage, migrateImage)
	objects := p.atSite(t, "")
	objects.has(t, "ConfigMap/flux-system/web", "data.domain", "plant.test")
	objects.has(t, "HelmRelease/flux-system/dns", "spec.values.message", "north")
	if sources := p.Draft.Record.Sources; len(sources) != 1 || sources[0].Name != "core" {
		t.Errorf("the sources are %v", sources)
	}
}
