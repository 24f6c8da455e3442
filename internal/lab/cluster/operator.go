package cluster

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

const operatorProgram = "flux-operator"

// OperatorCRDs is the folder with the Flux Operator's CRDs.
func OperatorCRDs(t testing.TB) string { return operatorFolder(t, "crds") }

// OperatorData is what the Flux Operator's image has in /data: the manifests of each
// version of Flux in flux/, and the digests of their images in flux-images/.
func OperatorData(t testing.TB) string { return operatorFolder(t, "data") }

func operatorFolder(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(lab.Dir(), "operator", name)
	if _, err := os.Stat(dir); err != nil {
		lab.Missing(t, dir)
	}
	return dir
}

// StartOperator starts the Flux Operator, and first creates those of its CRDs, and its
// namespace, that are absent. The Deployments that a FluxInstance makes start no controller.
// Env has more variables for it, as NAME=value.
func (c *Cluster) StartOperator(t testing.TB, env ...string) {
	t.Helper()
	manifests := slices.Collect(maps.Values(lab.ReadFiles(t, OperatorCRDs(t))))
	c.install(t, append(manifests, "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+fluxNamespace+"}"))

	// By default it serves metrics, health and its web pages on every interface.
	health := lab.FreeAddress(t)
	cmd := lab.Command(c.owner, operatorProgram, "--health-addr="+health, "--metrics-addr=0", "--web-server-port=0",
		"--enable-leader-election=false", "--storage-path="+OperatorData(t),
		"--requeue-dependency=1s", "--min-retry-delay=200ms", "--max-retry-delay=2s")
	// It starts only in FIPS mode, and would send events to a notification-controller that does not run.
	cmd.Env = append(cmd.Env, "GODEBUG=fips140=on", "NOTIFICATIONS_DISABLED=true")
	cmd.Env = append(cmd.Env, env...)
	c.startCommand(cmd).Await(t, lab.Listening(health))
}
