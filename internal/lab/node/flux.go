package node

import (
	"path"
	"regexp"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

// fluxKustomization leaves Flux as it installs, but for its probes: on a busy
// machine the kubelet would kill a controller that took a second to answer.
const fluxKustomization = `resources: [install.yaml]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: remove, path: /spec/template/spec/containers/0/livenessProbe}
      - {op: add, path: /spec/template/spec/containers/0/readinessProbe/periodSeconds, value: 1}
      - {op: add, path: /spec/template/spec/containers/0/readinessProbe/timeoutSeconds, value: 60}
      - {op: add, path: /spec/template/spec/containers/0/readinessProbe/failureThreshold, value: 600}
`

var fluxImage = regexp.MustCompile(`image: ((\S+):\S+)`)

// PublishFlux publishes what a bare node needs to run Flux: the PauseImage, and
// the lab's source- and kustomize-controller under the names of Flux's images.
// It returns the files of a folder that installs these two.
func PublishFlux(t testing.TB, upstream *lab.Registry) map[string]string {
	t.Helper()
	upstream.PushRunnable(t, PauseImage, map[string]string{"sleep": lab.Program(t, "busybox")}, "/sleep", "inf")
	manifests := lab.Run(t, "flux", "install", "--export", "--components=source-controller,kustomize-controller", "--network-policy=false")
	for _, match := range fluxImage.FindAllStringSubmatch(manifests, -1) {
		image, program := match[1], path.Base(match[2])
		upstream.PushRunnable(t, image, map[string]string{program: lab.Program(t, program)}, "/"+program)
	}
	return map[string]string{"install.yaml": manifests, "kustomization.yaml": fluxKustomization}
}
