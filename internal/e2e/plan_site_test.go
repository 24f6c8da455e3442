package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

func (s *planSite) warnings(t *testing.T, ref string) string {
	t.Helper()
	return strings.Join(s.plan(t, 0, ref).Warnings, "\n")
}

// planComparesNodes can't run beside other tests, which would see its Node.
func planComparesNodes(t *testing.T, s *planSite) {
	s.upstream.PushImage(t, "example.test/both:1", lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64"}})
	s.upstream.PushImage(t, "example.test/plain:1", lab.ImageOptions{})
	push := func(version, blueprint string) string {
		return s.push(t, "fit", version, blueprint+"kustomize: [{name: fit, path: ./fit}]", map[string]string{
			"fit/all.yaml": workloadDoc("default/both", "a", "image: 'example.test/both:1'") + workloadDoc("default/plain", "a", "image: 'example.test/plain:1'"),
		})
	}
	whole, narrowed := push("1.0.0", ""), push("1.0.1", "platforms: [linux/amd64]\n")
	addNode := func(os, architecture string) {
		name := os + "-" + architecture
		s.Kubectl(t, doc("v1", "Node//"+name, "", fmt.Sprintf("status: {nodeInfo: {operatingSystem: %s, architecture: %s}}", os, architecture)), "create", "-f", "-")
		t.Cleanup(func() { s.Kubectl(t, "", "delete", "node", name) })
	}

	addNode("linux", "amd64")
	addNode("windows", "amd64")
	if got := s.warnings(t, narrowed); strings.Contains(got, "platforms") {
		t.Errorf("the nodes fit, and plan warns: %s", got)
	}
	addNode("linux", "arm64")
	mentions(t, s.warnings(t, narrowed), "has linux/arm64 nodes", "(2):\n  example.test/both:1\n  example.test/plain:1")
	mentions(t, s.warnings(t, whole), "has linux/arm64 nodes", "(1):\n  example.test/plain:1")
}

func planShowsOverriddenVersions(t *testing.T, s *planSite) {
	s.upstream.PushFluxArtifact(t, "example.test/versioned:v1.0", map[string]string{"all.yaml": configDoc("default/versioned", "")})
	ref := s.push(t, "versions", "1.0.0", "kustomize: [{name: versions, path: ./top, postBuild: {substituteFrom: [{kind: ConfigMap, name: versions}]}}]", map[string]string{
		// The root passes the site's value on, or else the default.
		"top/all.yaml": childDoc("flux-system/versions-below", "./below", "postBuild: {substitute: {TAG: 'v${VERSION:=1.0}'}}"),
		"below/all.yaml": doc("source.toolkit.fluxcd.io/v1", "OCIRepository/flux-system/versioned", "", `spec: {interval: 1h, url: "oci://example.test/versioned", ref: {tag: "${TAG}"}}`) +
			doc("kustomize.toolkit.fluxcd.io/v1", "Kustomization/flux-system/versioned", "", "spec: {interval: 1h, prune: true, sourceRef: {kind: OCIRepository, name: versioned}}"),
	})
	for _, data := range []string{"OTHER: a", "VERSION: '1.0'"} {
		s.Kubectl(t, configDoc("flux-system/versions", data), "apply", "-f", "-")
		if got := s.warnings(t, ref); strings.Contains(got, "other versions") {
			t.Errorf("with %s, plan warns: %s", data, got)
		}
	}
	s.Kubectl(t, configDoc("flux-system/versions", "VERSION: '2.0'"), "apply", "-f", "-")
	mentions(t, s.warnings(t, ref), "OCIRepository/flux-system/versioned: spec.ref.tag is ${TAG}, which gives v2.0 here, and the release holds v1.0")
}
