package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/pack"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// TestChartsKeepTheirVersion shares one cluster, with a blueprint and a namespace for each subtest.
func TestChartsKeepTheirVersion(t *testing.T) {
	parallel(t)
	w := newWindow(t)
	for name, test := range map[string]func(*testing.T, *window){
		"an adoption from Git":      anAdoptionChangesNoPodTemplate,
		"after a format-1 release":  aFormat1SiteChangesNoPodTemplate,
		"a channel, after format 1": aFormat1ChannelChangesNoPodTemplate,
		"expressions":               expressionsHoldAtTheSite,
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			test(t, w)
		})
	}
}

// databaseChart has the chart's label where a change restarts pods, and where the API server refuses one.
func databaseChart(t *testing.T, version string) lab.Chart {
	t.Helper()
	const label = `helm.sh/chart: '{{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}'`
	return lab.NewChart(t, map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: db, version: " + version + "}",
		"templates/db.yaml": `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Release.Name }}, labels: {raw: '{{ if .Values.raw }}{{ .Chart.Version }}{{ end }}'}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }} }}
  template:
    metadata: {labels: {app: {{ .Release.Name }}, ` + label + `}}
    spec: {containers: [{name: db, image: registry.example.test/shop/db:1}]}
  {{- if .Values.claim }}
  volumeClaimTemplates:
    - metadata: {name: data, labels: {` + label + `}}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  {{- end }}
`,
	})
}

// chartsIn is a namespace with the HelmRepository "charts".
func chartsIn(namespace string, charts *lab.HelmRepository) string {
	return namespaceDoc(namespace) + doc("source.toolkit.fluxcd.io/v1", "HelmRepository/"+namespace+"/charts", "", "spec: {interval: 1h, url: '"+charts.URL+"'}")
}

// installs is a HelmRelease, at namespace/name, of a version of the database chart from "charts".
func installs(at, version, more string) string {
	return doc("helm.toolkit.fluxcd.io/v2", "HelmRelease/"+at, "",
		fmt.Sprintf("spec: {interval: 1h, chart: {spec: {chart: db, version: '%s', sourceRef: {kind: HelmRepository, name: charts}}}, %s}", version, more))
}

// pinSpecs gives a check that workloads have the specs that they have now.
func (w *window) pinSpecs(t *testing.T, addresses ...string) (same func()) {
	t.Helper()
	specs := map[string]string{}
	for _, address := range addresses {
		specs[address] = string(encode(t, w.Get(t, address).Object["spec"]))
	}
	sameObjects := w.pin(t, addresses...)
	return func() {
		t.Helper()
		sameObjects()
		for address, spec := range specs {
			if now := string(encode(t, w.Get(t, address).Object["spec"])); now != spec {
				t.Errorf("the spec of %s was\n%s\nand is\n%s", address, spec, now)
			}
		}
	}
}

func (w *window) podLabelOf(t *testing.T, address string) string {
	t.Helper()
	return cluster.Field(w.Get(t, address), "spec", "template", "metadata", "labels", "helm.sh/chart")
}

func anAdoptionChangesNoPodTemplate(t *testing.T, w *window) {
	git, charts := lab.NewGitServer(t), lab.NewHelmRepository(t)
	charts.Add(t, databaseChart(t, "1.0.0"))
	created := filepath.Join(t.TempDir(), "web")
	lab.Run(t, "helm", "create", created)
	files := map[string]string{"adopted/all.yaml": chartsIn("adopted", charts) + installs("adopted/db", "1.0.0", "values: {claim: true}") +
		doc("helm.toolkit.fluxcd.io/v2", "HelmRelease/adopted/web", "",
			"spec: {interval: 1h, chart: {spec: {chart: ./web, sourceRef: {kind: GitRepository, name: adopted, namespace: flux-system}}}}")}
	for name, content := range lab.ReadFiles(t, created) {
		files["web/"+name] = content
	}
	git.Commit(t, "adopted", "main", files)
	w.Kubectl(t, doc("source.toolkit.fluxcd.io/v1", "GitRepository/flux-system/adopted", "", "spec: {interval: 1h, ref: {branch: main}, url: '"+git.URL+"/adopted'}")+
		doc("kustomize.toolkit.fluxcd.io/v1", "Kustomization/flux-system/adopted", "", "spec: {interval: 1h, prune: true, path: ./adopted, sourceRef: {kind: GitRepository, name: adopted}}"),
		"apply", "-f", "-")
	w.WaitReady(t, "HelmRelease/adopted/db", "HelmRelease/adopted/web")

	// Two more were made by hand, so their spec.chart belongs to the field manager "flux".
	byHand := installs("adopted/manual", "1.0.0", "") + installs("adopted/paused", "1.0.0", "")
	w.Kubectl(t, byHand, "create", "--field-manager=flux", "-f", "-")
	w.WaitReady(t, "HelmRelease/adopted/manual", "HelmRelease/adopted/paused")
	w.Kubectl(t, "", "patch", "helmrelease", "paused", "-n", "adopted", "--field-manager=flux", "--type=merge", "-p", `{"spec": {"suspend": true}}`)
	files["adopted/manual.yaml"] = byHand
	same := w.pinSpecs(t, "Deployment/adopted/web", "StatefulSet/adopted/db", "StatefulSet/adopted/manual")

	ref := w.publish(t, "adopted", "1.0.0", "self: [GitRepository/flux-system/adopted]\nkustomize: [{name: adopted, path: ./adopted, wait: false}]", files)
	if plan := w.says(t, 0, "plan", ref, "--key", w.pub, "--adopt"); strings.Contains(plan, "StatefulSet") || strings.Contains(plan, "Deployment") {
		t.Errorf("the plan changes a workload:\n%s", plan)
	}
	w.apply(t, 0, ref, "--adopt")
	for _, name := range []string{"web", "db", "manual"} {
		w.awaitChartFromRelease(t, "HelmRelease/adopted/"+name)
	}
	same()
	w.holds(t, "HelmRelease/adopted/paused", "true", "spec", "suspend")
	w.holds(t, "HelmRelease/adopted/paused", "OCIRepository", "spec", "chartRef", "kind")
}

// awaitChartFromRelease waits until Helm has deployed the chart of the OCIRepository that a HelmRelease names.
func (w *window) awaitChartFromRelease(t *testing.T, address string) {
	t.Helper()
	w.Eventually(t, func() error {
		o := w.Get(t, address)
		name := cluster.Field(o, "spec", "chartRef", "name")
		ending := name[strings.LastIndex(name, "-")+1:]
		if version := cluster.Field(o, "status", "lastAttemptedRevision"); name == "" || !strings.Contains(version, "+"+ending) {
			return fmt.Errorf("%s names %q, and has tried %q", address, name, version)
		}
		return nil
	})
	w.WaitReady(t, address)
}

// publishInFormat1 pushes version 1.0.0 as the first release of bundle made it: with no plain
// copies, and with a HelmChart for the HelmRelease "tagged".
func (w *window) publishInFormat1(t *testing.T, name, body string, files map[string]string) string {
	t.Helper()
	files = maps.Clone(files)
	files["blueprint.yaml"] = fmt.Sprintf("apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: %s, version: 1.0.0}\nimages: {ignore: ['*']}\n%s\n", name, body)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	bp, err := blueprint.Load(lab.WriteFiles(t, files), blueprint.LoadOptions{})
	check(err)
	client, err := oci.NewClient(oci.ClientOptions{})
	check(err)
	packed, err := pack.Build(t.Context(), bp, pack.Options{Client: client, CacheDir: t.TempDir()})
	check(err)

	record := packed.Draft.Record
	originals := map[digest.Digest]*release.Chart{}
	for i, chart := range record.Charts {
		originals[chart.PlainCopy.Digest] = &record.Charts[i]
		record.Charts[i].PlainCopy = release.Manifest{}
	}
	var revert func([]release.Redirect)
	revert = func(redirects []release.Redirect) {
		for i, r := range redirects {
			revert(r.Children)
			if r.Action != release.UseChart {
				continue
			}
			redirects[i].Artifact = originals[r.Artifact].Digest
			if r.Target.Name == "tagged" {
				redirects[i].Action = release.UseHelmChart
				originals[r.Artifact].ByVersion = true
			}
		}
	}
	for _, redirects := range record.Redirects {
		revert(redirects)
	}

	key, err := os.ReadFile(w.key)
	check(err)
	signer, err := sign.LoadSigner(key, []byte("secret"))
	check(err)
	sealed, err := release.Seal(t.Context(), packed.Draft, signer)
	check(err)
	if format := sealed.Record().Format; format != 1 {
		t.Fatalf("the release has format %d", format)
	}
	_, err = release.Publish(t.Context(), sealed, client, oci.Prefix{Registry: w.registry.Host, Path: "site"}, release.PublishOptions{})
	check(err)
	return "oci://" + w.registry.Host + "/site/" + name + ":1.0.0"
}

func aFormat1SiteChangesNoPodTemplate(t *testing.T, w *window) {
	charts := lab.NewHelmRepository(t)
	charts.Add(t, databaseChart(t, "1.0.0"), databaseChart(t, "2.0.0"))
	const body = "kustomize: [{name: old, path: ./old}]"
	// The HelmRelease "db" is two levels down, and has another name there than in the cluster.
	tree := func(version, more string) map[string]string {
		return map[string]string{
			"old/all.yaml":      chartsIn("old", charts) + installs("old/tagged", "1.0.0", "values: {raw: true, claim: true}") + more + aChild("old-apps", "targetNamespace: old"),
			"old-apps/all.yaml": installs("elsewhere/db", version, ""),
		}
	}
	first := w.publishInFormat1(t, "old", body, tree("1.0.0", installs("old/later", "1.0.0", "")))
	w.apply(t, 0, first)
	w.holds(t, "HelmRelease/old/tagged", "HelmChart", "spec", "chartRef", "kind")
	mentions(t, w.podLabelOf(t, "StatefulSet/old/db"), "db-1.0.0_")
	sameDB, sameTagged := w.pinSpecs(t, "StatefulSet/old/db"), w.pinSpecs(t, "StatefulSet/old/tagged")

	// "new" has never run, and "later" gets values under which the suffix would break a label.
	second := w.publish(t, "old", "1.1.0", body, tree("1.0.0", installs("old/new", "1.0.0", "")+installs("old/later", "1.0.0", "values: {raw: true}")))
	if plan := w.says(t, 0, "plan", second, "--key", w.pub); strings.Contains(plan, "StatefulSet/old/db") || strings.Contains(plan, "StatefulSet/old/tagged") {
		t.Errorf("the plan changes a workload:\n%s", plan)
	}
	emitted := w.run(t, "emit", second, "--key", w.pub, "--kubeconfig", w.Kubeconfig)
	mentions(t, emitted, "name: "+cluster.Field(w.Get(t, "HelmRelease/old/db"), "spec", "chartRef", "name"))
	w.apply(t, 0, second)
	w.awaitChartFromRelease(t, "HelmRelease/old/tagged")
	sameDB()
	sameTagged()
	assertEqual(t, "the labels", []string{w.podLabelOf(t, "StatefulSet/old/new"), w.podLabelOf(t, "StatefulSet/old/later")}, []string{"db-1.0.0", "db-1.0.0"})
	assertEqual(t, "the sources of format 1", w.labelled(t, "bundle/blueprint", "old", "HelmChart", "HelmRepository"), nil)
	w.says(t, 0, "plan", second, "--key", w.pub, "--exit-code")

	w.apply(t, 0, w.publish(t, "old", "2.0.0", body, tree("2.0.0", "")))
	assertEqual(t, "the label of a changed chart", []string{w.podLabelOf(t, "StatefulSet/old/db")}, []string{"db-2.0.0"})

	w.apply(t, 0, first, "--allow-downgrade")
	sameTagged()
	w.says(t, 0, "destroy", "old", "--yes")
	w.lacks(t, "StatefulSet/old/tagged")
	assertEqual(t, "what destroy left", w.labelled(t, "bundle/blueprint", "old", "HelmChart", "HelmRepository", "OCIRepository"), nil)
}

func aFormat1ChannelChangesNoPodTemplate(t *testing.T, w *window) {
	charts := lab.NewHelmRepository(t)
	charts.Add(t, databaseChart(t, "1.0.0"))
	const body = "kustomize: [{name: followed, path: ./followed}]"
	tree := func(version string) map[string]string {
		return map[string]string{"followed/all.yaml": chartsIn("followed", charts) + installs("followed/db", "1.0.0", "values: {claim: true}") + fleetMap("followed", "release", version)}
	}
	promote := func(ref string) {
		t.Helper()
		w.run(t, "promote", ref, "--channel", "stable", "--key", w.pub, "--sign-key", w.key)
	}
	promote(w.publishInFormat1(t, "followed", body, tree("1.0.0")))
	w.Kubectl(t, w.run(t, "emit", "oci://"+w.registry.Host+"/site/followed", "--follow", "stable", "--key", w.pub), "apply", "-f", "-")
	w.WaitReady(t, "HelmRelease/followed/db")
	same := w.pinSpecs(t, "StatefulSet/followed/db", "HelmRelease/followed/db")

	for _, version := range []string{"1.1.0", "1.2.0"} {
		promote(w.publish(t, "followed", version, body, tree(version)))
		w.run(t, "notify", "followed", "--wait", "--timeout", "2m")
		awaitValue(t, w.Cluster, "followed/release", version)
		same()
	}
}

// The real kustomize-controller evaluates each of these, and so does a real helm-controller.
func expressionsHoldAtTheSite(t *testing.T, w *window) {
	charts := lab.NewHelmRepository(t)
	charts.Add(t, databaseChart(t, "1.0.0"), databaseChart(t, "2.0.0"))
	const (
		lockstep = `dep.spec.chart.spec.version == self.spec.chart.spec.version && has(dep.spec.chart.spec.sourceRef) && !has(self.spec.chartRef) &&` +
			` dep.spec.?chart.spec.?chart.orValue('') == 'db' && dep.spec['chart'].spec.sourceRef.size() == 2 &&` +
			` dep.status.history.exists(h, h.status == 'deployed' && h.chartVersion == '${version}')`
		deployed = `has(status.history) && status.history[0].chartVersion == spec.chart.spec.version && status.?lastAttemptedRevision.orValue('').endsWith('.0.0') &&` +
			` status.helmChart.startsWith('waits/waits-') && !has(spec.chart.metadata) && spec.chart.spec.sourceRef.kind == 'HelmRepository'`
		fromGit = `dep.spec.sourceRef.kind == 'GitRepository' && dep.spec.sourceRef.name == self.spec.sourceRef.name && dep.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')`
	)
	w.apply(t, 0, w.publish(t, "waits", "1.0.0", "kustomize: [{name: waits, path: ./waits}]", map[string]string{
		"waits/all.yaml": chartsIn("waits", charts) +
			aChild("waits-charts", `wait: true, postBuild: {substitute: {version: 1.0.0}}, healthCheckExprs: [{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, current: "`+deployed+`"}]`) +
			aChild("waits-last", `dependsOn: [{name: waits-charts, readyExpr: "`+fromGit+`"}]`),
		"waits-charts/all.yaml": installs("waits/api", "1.0.0", "") + installs("waits/other", "2.0.0", "") +
			installs("waits/web", "1.0.0", `dependsOn: [{name: api, readyExpr: "`+lockstep+`"}]`),
		"waits-last/all.yaml": fleetMap("waits", "last", "ran"),
	}), "--timeout", "3m")
	awaitValue(t, w.Cluster, "waits/last", "ran")
	w.WaitReady(t, "HelmRelease/waits/web")
}
