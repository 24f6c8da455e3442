package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

func markedDoc(at, mark, data string) string {
	return doc("v1", "ConfigMap/"+at, "annotations: {kustomize.toolkit.fluxcd.io/"+mark+"}", "data: {"+data+"}")
}

// planCase is one Kustomization: more of its spec, and its objects in two releases.
type planCase struct{ name, spec, before, after string }

var planCaseList = []planCase{
	{"fields", "", workloadDoc("cases/web", "web", "image: 'example.test/web:1', args: [a, c]"), workloadDoc("cases/web", "web", "image: 'quay.test/web:2', args: [a, b, c]")},
	{"unpruned", "prune: false", configDoc("cases/left", "") + configDoc("cases/left-too", ""), configDoc("cases/left-too", "")},
	{
		"marks", "",
		markedDoc("cases/shielded", "prune: disabled", "") + markedDoc("cases/seed", "ssa: IfNotPresent", "v: a") + configDoc("cases/pruned", "") + configDoc("cases/by-hand", "v: a"),
		markedDoc("cases/seed", "ssa: IfNotPresent", "v: b") + markedDoc("cases/ignored", "ssa: Ignore", "") + configDoc("cases/by-hand", "v: b"),
	},
	{"ignoring", "ignore: [{paths: [/data/v]}]", configDoc("cases/ignoring", "v: a"), configDoc("cases/ignoring", "v: b")},
	{"suspended", "", configDoc("cases/asleep", "v: a") + childDoc("cases/cases-below", "./below", ""), childDoc("cases/cases-below", "./below", "")},
	{"immutable", "", workloadDoc("cases/fixed", "a", "image: auto"), workloadDoc("cases/fixed", "b", "image: auto")},
	{"forced", "force: true", workloadDoc("cases/forced", "a", "image: auto"), workloadDoc("cases/forced", "b", "image: auto")},
	{
		"dropped", "", namespaceDoc("cases-old") + crdDoc("old.example.test", "") +
			doc("v1", "PersistentVolumeClaim/cases/data", "", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"), "",
	},
	{"orphaned", "deletionPolicy: Orphan", configDoc("cases/orphan", ""), ""},
	{
		"crd", "", crdDoc("cases.example.test", "size: {type: integer}") + doc("cases.example.test/v1", "Widget/cases/one", "", "spec: {size: 1}"),
		crdDoc("cases.example.test", "size: {type: integer}, tint: {type: string}") + doc("cases.example.test/v1", "Widget/cases/one", "", "spec: {size: 1, tint: red}"),
	},
	{"from", "", configDoc("cases/racing", "") + configDoc("cases/from", ""), configDoc("cases/from", "")},
	{"to", "", configDoc("cases/to", ""), configDoc("cases/racing", "") + configDoc("cases/to", "")},
	{"invalid", "", "", doc("v1", "Service/cases/bad", "", "spec: {ports: [{port: 99999}]}")},
	{"unserved", "", "", doc("nowhere.example.test/v1", "Gadget/cases/one", "", "")},
	{"lacking", "postBuild: {substituteFrom: [{kind: ConfigMap, name: cases-absent}]}", "", configDoc("cases/lacking", "v: '${V}'")},
	{"optional", "postBuild: {substituteFrom: [{kind: ConfigMap, name: cases-absent, optional: true}]}", "", configDoc("cases/optional", "v: '${V:=x}'")},
	{"site", "postBuild: {substituteFrom: [{kind: ConfigMap, name: cases-site}]}", "", workloadDoc("cases/site", "a", "image: 'example.test/web:${TAG:=1}', env: [{name: HELPER_IMAGE, value: 'example.test/no-image:1'}]")},
}

func pushCases(t *testing.T, s *planSite, version string, objects func(planCase) string) string {
	blueprint := "images: {ignore: [auto]}\nkustomize:\n"
	files := map[string]string{"below/all.yaml": configDoc("cases/below", "v: '"+version+"'")}
	for _, c := range planCaseList {
		if objects(c) != "" {
			blueprint += fmt.Sprintf("- {name: cases-%s, path: ./%[1]s, wait: false, %s}\n", c.name, c.spec)
			files[c.name+"/all.yaml"] = objects(c)
		}
	}
	return s.push(t, "cases", version, blueprint, files)
}

func planCases(t *testing.T, s *planSite) {
	s.upstream.PushImage(t, "example.test/web:1", lab.ImageOptions{})
	s.upstream.PushImage(t, "quay.test/web:2", lab.ImageOptions{})
	s.Kubectl(t, namespaceDoc("cases")+configDoc("flux-system/cases-site", "TAG: '7'"), "apply", "-f", "-")
	installed := pushCases(t, s, "1.0.0", func(c planCase) string { return c.before })
	s.settle(t, "cases", installed)
	s.Kubectl(t, "", "-n", "cases", "annotate", "configmap/by-hand", "kustomize.toolkit.fluxcd.io/reconcile=disabled")
	lab.Run(t, "flux", "--kubeconfig", s.Kubeconfig, "suspend", "kustomization", "cases-suspended")
	ref := pushCases(t, s, "2.0.0", func(c planCase) string { return c.after })

	p := s.plan(t, 1, ref, "--exit-code")
	row := func(name string) plannedRow { return p.row(t, "cases-"+name) }
	for name, want := range map[string][]string{
		"fields": {"update Deployment/cases/web"}, "marks": {"delete ConfigMap/cases/pruned"},
		"unpruned": nil, "ignoring": nil, "suspended": nil, "below": nil, "orphaned": nil, "from": nil,
		"immutable": {"update Deployment/cases/fixed"}, "forced": {"delete Deployment/cases/forced", "create Deployment/cases/forced"},
		"dropped": {"delete Namespace/cases-old", "delete CustomResourceDefinition/widgets.old.example.test", "delete PersistentVolumeClaim/cases/data"},
		"crd":     {"update CustomResourceDefinition/widgets.cases.example.test", "update Widget/cases/one"},
		"to":      {"update ConfigMap/cases/racing"}, "optional": {"create ConfigMap/cases/optional"}, "site": {"create Deployment/cases/site"},
	} {
		if row(name).does(t, want...); row(name).Error != "" {
			t.Errorf("%s failed: %s", name, row(name).Error)
		}
	}
	const container = "  spec.template.spec.containers[main]"
	if got, want := row("fields").diffOf("Deployment/cases/web"), container+".args[1]\n+   b\n"+container+".image\n-   example.test/web:1\n+   quay.test/web:2\n"; got != want {
		t.Errorf("got the diff\n%s\nwant\n%s", got, want)
	}
	if !row("suspended").Suspended || !row("below").Suspended || !row("dropped").Dropped || !row("site").New || row("fields").New {
		t.Error("a row has the wrong state")
	}
	mentions(t, row("immutable").warnings(), "Deployment/cases/fixed changes an immutable field (spec.selector)")
	mentions(t, row("dropped").warnings(), "Namespace/cases-old is deleted", "widgets.old.example.test is deleted", "PersistentVolumeClaim/cases/data is deleted")
	mentions(t, strings.Join(row("from").Notes, "\n"), "ConfigMap/cases/racing moves to cases-to, and apply keeps it")
	mentions(t, row("invalid").Error, "Service/cases/bad", "99999")
	mentions(t, row("unserved").Error, "does not serve Gadget")
	mentions(t, row("lacking").Error, "needs ConfigMap/flux-system/cases-absent")
	assertEqual(t, "missing images", p.MissingImages, []string{"example.test/web:7"})
	mentions(t, strings.Join(p.Warnings, "\n"), "new to the nodes: quay.test;")

	t.Run("named ones, in each form", func(t *testing.T) {
		named := []string{"plan", ref, "cases-fields", "flux-system/cases-marks", "--key", s.pub}
		const count = "0 to create, 1 to update, 1 to delete."
		mentions(t, s.run(t, named...), "cases 1.0.0 → 2.0.0", "~ Deployment/cases/web\n", "+   quay.test/web:2\n", "- ConfigMap/cases/pruned\n", count)
		mentions(t, strings.Join(strings.Fields(s.run(t, append(named, "--summary")...)), " "), "flux-system/cases-fields 0 1 0 flux-system/cases-marks 0 0 1", count)
		mentions(t, s.run(t, append(named, "--markdown")...), "| `flux-system/cases-fields` | 0 | 1 | 0 |", "```diff\n~ Deployment/cases/web\n", count)
	})
	t.Run("a site patch is unsigned", func(t *testing.T) {
		patch := lab.WriteFiles(t, map[string]string{"fix.yaml": doc("apps/v1", "Deployment/cases/web", "", "spec: {replicas: 5}")}) + "/fix.yaml"
		p := s.plan(t, 0, installed, "--patch", patch)
		mentions(t, p.row(t, "cases-fields").diffOf("Deployment/cases/web"), "spec.replicas\n-   1\n+   5\n")
		mentions(t, strings.Join(p.UnsignedPatches, "\n"), "fix.yaml")
	})
}

func planInsideHelm(t *testing.T, s *planSite) {
	push := func(version, chart, others string, templates map[string]string) string {
		templates["random.yaml"] = configDoc("/{{ .Release.Name }}-random", `token: "{{ randAlphaNum 16 }}", year: "{{ now | date "2006" }}"`)
		templates["kept.yaml"] = `{{ $old := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-kept") }}` + "\n" +
			doc("v1", "Secret//{{ .Release.Name }}-kept", "", `data: {password: "{{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}"}`)
		return s.push(t, "charts", version, carryNoImages+"kustomize: [{name: charts, path: ./apps, wait: false}]", withChart(t, map[string]string{
			"apps/all.yaml": namespaceDoc("charts") + releaseDoc("charts/charts-web", "") + others,
		}, chart, templates))
	}
	s.settle(t, "charts", push("1.0.0", "1.0.0", releaseDoc("charts/charts-old", ""), map[string]string{
		"policy.yaml": doc("v1", "ConfigMap//{{ .Release.Name }}-policy", "annotations: {helm.sh/resource-policy: keep}", ""),
	}))
	ref := push("1.1.0", "1.1.0", "", map[string]string{
		"cluster.yaml": `{{ if and .Release.IsUpgrade (.Capabilities.APIVersions.Has "helm.toolkit.fluxcd.io/v2/HelmRelease") }}` + "\n" + configDoc("/sees-cluster", "") + "{{ end }}",
	})
	r := s.upgrade(t, "charts", ref).row(t, "charts")
	mentions(t, strings.Join(r.actions(), "\n"), "delete Deployment/charts/charts-old", "create ConfigMap/charts/sees-cluster")
	mentions(t, r.diffOf("Deployment/charts/charts-web"), "-   registry.example.test/shop/app:1.0.0\n+   registry.example.test/shop/app:1.1.0\n")
	mentions(t, r.diffOf("ConfigMap/charts/charts-web-random"), "data.token\n-   ***\n+   (random on each render)\n")
	if len(r.Hooks) != 1 || r.Hooks[0].Address != "Job/charts/charts-web-migrate" {
		t.Errorf("the hooks are %v", r.Hooks)
	}
	for _, change := range r.Changes {
		if change.Address == "Deployment/charts/charts-web" && change.HelmRelease != "HelmRelease/charts/charts-web" {
			t.Errorf("the Deployment is put down to %q", change.HelmRelease)
		}
	}
}
