//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

func TestFluxRunsAServedArchiveAndPruneKeepsWhatItRuns(t *testing.T) {
	v := newVendor(t, 1<<10)
	operator, site, c := v.atSite(), lab.NewRegistry(t, lab.RegistryOptions{}), cluster.Start(t, cluster.Options{})
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		v.edit(t, version, "shade-"+version)
		archive, _ := v.pack(t, v.repo)
		if operator.deliver(t, archive, site); version == "1.0.0" {
			operator.install(t, c, serving(t, operator, archive, "--key", v.pub))
		}
	}
	c.WaitReady(t, "Kustomization/flux-system/apps")
	assertSealed(t, c)

	prune := []string{"prune", "oci://" + site.Host + "/site/shop", "--keep", "1", "--yes"}
	mentions(t, operator.run(t, append(prune, "--kubeconfig", c.Kubeconfig)...), "keep: the cluster runs it", "Deleted 1 release")
	operator.run(t, "verify", site.Host+"/site/shop:1.0.0", "--key", v.pub)

	// What can't be checked counts as in use, whether the cluster was named or is the default one.
	stopped := lab.NewServer(t, nil, lab.ServerOptions{})
	stopped.Stop()
	config := strings.ReplaceAll(string(sure(os.ReadFile(c.Kubeconfig))), c.Config.Host, "https://"+stopped.Host)
	unreachable := filepath.Join(lab.WriteFiles(t, map[string]string{"config": config}), "config")
	operator.exits(t, 1, append(prune, "--kubeconfig", unreachable)...)
	operator.env = append(operator.env, "KUBECONFIG="+unreachable)
	_, stderr := operator.exits(t, 1, prune...)
	mentions(t, stderr, "nothing was deleted", "--ignore-cluster-errors")
	_, stderr = operator.exits(t, 2, append(prune, "--kubeconfig", unreachable+".missing", "--ignore-cluster-errors")...)
	mentions(t, stderr, "names no file")
	stdout, stderr := operator.exits(t, 0, append(prune, "--ignore-cluster-errors")...)
	mentions(t, stdout+stderr, "did not say all that it runs", "Deleted 1 release")
}
