package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/ui"
)

func TestAChangedHelmValueShowsAsTheDeploymentOfOneCluster(t *testing.T) {
	parallel(t)
	upstreams := lab.PublishCorpus(t)
	u := newUser(t)
	const values = "apps/production/podinfo-values.yaml"
	base := copyOfCorpus(t, helmExample, nil)
	changed := strings.Replace(lab.ReadFiles(t, base)[values], "  values:\n", "  values:\n    replicaCount: 3\n", 1)
	head := copyOfCorpus(t, helmExample, map[string]string{values: changed})
	for _, dir := range []string{base, head} {
		u.run(t, "init", dir, "--name", "example")
	}
	filesBefore := lab.ReadFiles(t, head)
	baseArchive, _ := u.pack(t, base, upstreams.Flags()...)
	headArchive, _ := u.pack(t, head, upstreams.Flags()...)
	delta, _ := u.pack(t, head, append(upstreams.Flags(), "--since", baseArchive)...)
	deltaSize := sure(os.Stat(delta)).Size()

	for name, sides := range map[string][]string{
		"two folders": {base, head}, "two releases": {baseArchive, headArchive}, "a release and a delta": {baseArchive, delta},
		"a release and a folder": {baseArchive, head}, "a folder and a release": {base, headArchive},
	} {
		t.Run(name, func(t *testing.T) {
			printed, _ := u.exits(t, 4, append([]string{"diff", sides[0], sides[1], "--json", "--exit-code"}, upstreams.Flags()...)...)
			var found ui.Difference
			if err := json.Unmarshal([]byte(printed), &found); err != nil {
				t.Fatal(err)
			}
			if len(found.Groups) != 1 || len(found.Groups[0].Kustomizations) != 1 || len(found.Groups[0].Direct) > 0 {
				t.Fatalf("want changes in one Kustomization, but got\n%s", printed)
			}
			if found.DeltaSize < deltaSize {
				t.Errorf("a delta is to weigh at most %d bytes, but weighs %d", found.DeltaSize, deltaSize)
			}
			assertEqual(t, "the clusters that change", found.Groups[0].Clusters, []string{"production"})
			assertEqual(t, "the other clusters", found.Unchanged, []string{"staging"})
			assertEqual(t, "the changes", found.Groups[0].Kustomizations[0].Changes, []plan.Change{
				{Address: "HelmRelease/podinfo/podinfo", Action: plan.Update, Diff: "  spec.values.replicaCount\n+   3\n"},
				{Address: "Deployment/podinfo/podinfo", Action: plan.Update, HelmRelease: "HelmRelease/podinfo/podinfo", Diff: "  spec.replicas\n-   1\n+   3\n"},
			})
		})
	}
	if !maps.Equal(lab.ReadFiles(t, head), filesBefore) {
		t.Error("the folder was written to")
	}
}
