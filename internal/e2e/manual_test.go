package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

func projectFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(lab.Root(), name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// shell runs a script that finds bundle on its PATH, and gives all that it printed.
func shell(t *testing.T, dir string, env []string, script string) string {
	t.Helper()
	cmd := lab.Command(t, "bash", "-euo", "pipefail", "-c", script)
	cmd.Env = append(append(cmd.Env, env...), "PATH="+filepath.Dir(lab.Binary(t))+string(os.PathListSeparator)+os.Getenv("PATH"))
	cmd.Dir = dir
	said, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, said)
	}
	return string(said)
}

// tutorialPrelude gives only the connected side's commands a way to the
// upstreams, and lets the registry start as it would while a person types.
const tutorialPrelude = `
trap 'kill $(jobs -p) 2>/dev/null' EXIT
bundle() {
	case $1 in
	images | lock | pack) BUNDLE_VIA=$UPSTREAMS command bundle "$@" ;;
	serve) exec bundle "$@" ;;
	import) until (: </dev/tcp/${SITE/://}) 2>/dev/null; do kill -0 $!; sleep 0.1; done; command bundle "$@" ;;
	*) command bundle "$@" ;;
	esac
}
`

func TestTheTutorialRuns(t *testing.T) {
	parallel(t)
	const podinfo = "https://stefanprodan.github.io/podinfo"
	charts, images := lab.NewHelmRepository(t), lab.NewRegistry(t, lab.RegistryOptions{})
	charts.ChartPrefix = podinfo + "/"
	charts.Add(t, lab.NewChart(t, lab.ChartFiles(t, "podinfo", "6.9.1")))
	images.PushImage(t, "ghcr.io/stefanprodan/podinfo:6.9.1", lab.ImageOptions{})
	c := cluster.Start(t, cluster.Options{Kubelet: true})

	script := tutorialPrelude
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(projectFile(t, "docs/first-release.md"), -1) {
		script += block[1]
	}
	site := regexp.MustCompile(`(?m)^SITE=.*$`)
	if !site.MatchString(script) {
		t.Fatal("the tutorial no longer sets SITE, so it can't be kept on loopback")
	}
	script = site.ReplaceAllString(script, "SITE="+lab.FreeAddress(t))
	said := shell(t, t.TempDir(), append(c.Env(), "COSIGN_PASSWORD=secret", "UPSTREAMS="+images.Via()+"\n"+podinfo+"="+charts.URL), script)
	t.Log(said)
	mentions(t, said, "ghcr.io/stefanprodan/podinfo:6.9.1", "Deployment/default/podinfo", "spec.replicas")
	c.WaitGone(t, "Kustomization/flux-system/apps", "Deployment/default/podinfo")
	if hosts := c.Dialled(); len(hosts) > 0 {
		t.Errorf("the cluster dialled %v", hosts)
	}
}
