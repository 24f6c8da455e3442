package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

// addChart adds a chart of some files to a repository, and returns its HelmRelease.
func addChart(files map[string]string, at, version, spec string, chart map[string]string) string {
	_, name, _ := strings.Cut(at, "/")
	files[name+"/Chart.yaml"] = fmt.Sprintf("{apiVersion: v2, name: %s, version: %s}", name, version)
	for file, content := range chart {
		files[name+"/"+file] = content
	}
	return strings.Replace(releaseDoc(at, spec), "./app", "./"+name, 1)
}

func hookDoc(name, event, data string) string {
	return doc("v1", "ConfigMap//"+name, "annotations: {helm.sh/hook: "+event+"}", "data: {"+data+"}")
}

// planOfWhatFluxRefuses plans a first install, with one Kustomization for each case.
func planOfWhatFluxRefuses(t *testing.T, s *planSite) {
	badService := doc("v1", "Service//bad", "", "spec: {ports: [{port: 80800}]}")
	widget := func(group string) string { return doc(group+".example.test/v1", "Widget/default/one", "", "") }
	unknownField := workloadDoc("/typo", "a", "image: web, imagePullPolice: Never")
	cases := map[string]struct {
		// entry is more of the blueprint's entry. objects lie in the Kustomization, and
		// templates in its chart, whose HelmRelease has more spec.
		entry, objects, templates, spec, crds string
		// err and warning are parts of the row's. creates is an object that it must have.
		err, warning, creates string
	}{
		"invalid":       {templates: badService, err: "Service/default/bad"},
		"new-namespace": {objects: namespaceDoc("faults-new"), templates: badService, spec: "targetNamespace: faults-new", err: "80800"},
		"no-chart":      {objects: strings.Replace(badService, `""`, "faults-new", 1), err: "Service/faults-new/bad"},
		"hook":          {templates: hookDoc("bad", "post-install", "no such key: x"), err: "ConfigMap/default/bad"},
		"idle-hook":     {templates: hookDoc("idle", "pre-upgrade", "no such key: x") + configDoc("/idle-hook", ""), creates: "ConfigMap/default/idle-hook"},
		"beside-hook":   {templates: hookDoc("fine", "pre-install", "") + badService, spec: "targetNamespace: kube-public", err: "80800"},
		"mended-by-hook": {
			templates: hookDoc("mends", "pre-install", "") + configDoc("faults-by-hook/late", ""),
			warning:   "unless a hook", creates: "ConfigMap/faults-by-hook/late",
		},
		"typo":         {templates: unknownField, err: "imagePullPolice"},
		"dropped-typo": {templates: unknownField, spec: "targetNamespace: kube-public, install: {serverSideApply: false}", creates: "Deployment/kube-public/typo"},
		"taken":        {templates: configDoc("/faults-taken", ""), spec: "install: {disableTakeOwnership: true}", err: "exists already"},
		"crd-too-late": {templates: crdDoc("late.example.test", "") + widget("late"), err: "move it to the crds folder"},
		"crd-in-time":  {crds: crdDoc("early.example.test", ""), templates: widget("early"), creates: "Widget/default/one"},
		"old-version":  {objects: strings.Replace(widget("early"), "/v1", "/v1beta1", 1), err: "the release's CRD does not serve"},

		"operator":     {objects: workloadDoc("default/faults-operator", "a", "image: operator"), creates: "Deployment/default/faults-operator"},
		"registered":   {entry: "dependsOn: [faults-operator]", objects: widget("registered"), warning: "Kustomization/flux-system/faults-operator", creates: "Widget/default/one"},
		"unregistered": {objects: widget("unregistered"), err: "does not serve Widget"},
		"removed-flux-api": {
			entry: "dependsOn: [faults-operator]", err: "Flux does not serve Alert",
			objects: doc("notification.toolkit.fluxcd.io/v1alpha1", "Alert/default/old", "", ""),
		},
		"removed-api": {entry: "dependsOn: [faults-operator]", objects: doc("batch/v1beta1", "CronJob/default/old", "", ""), err: "does not serve CronJob"},

		"variable": {entry: "postBuild: {substituteFrom: [{kind: ConfigMap, name: faults-site}]}", objects: configDoc("default/variable", ""), err: `"ca.crt" from ConfigMap/flux-system/faults-site`},
	}
	blueprint, files := carryNoImages+"kustomize:\n", map[string]string{}
	for name, c := range cases {
		if c.templates != "" {
			c.objects += addChart(files, "default/faults-"+name, "1.0.0", c.spec, map[string]string{"templates/all.yaml": c.templates, "crds/all.yaml": c.crds})
		}
		files["apps/"+name+"/all.yaml"] = c.objects
		blueprint += fmt.Sprintf("- {name: faults-%s, path: ./apps/%[1]s, %s}\n", name, c.entry)
	}
	s.Kubectl(t, configDoc("flux-system/faults-site", "ca.crt: none")+configDoc("default/faults-taken", ""), "apply", "-f", "-")

	p := s.plan(t, 1, s.push(t, "faults", "1.0.0", blueprint, files))
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		c, row := cases[name], p.row(t, "faults-"+name)
		if (row.Error == "") != (c.err == "") || (len(row.Warnings) == 0) != (c.warning == "") {
			t.Errorf("%s has the error %q and the warnings %q", name, row.Error, row.Warnings)
		}
		mentions(t, row.Error, c.err)
		mentions(t, row.warnings(), c.warning)
		if c.creates != "" {
			mentions(t, strings.Join(row.actions(), "\n"), "create "+c.creates)
		}
	}
}

// planOverTheHelmCLI takes over a release whose next chart drops a Namespace that is in use.
func planOverTheHelmCLI(t *testing.T, s *planSite) {
	s.Kubectl(t, namespaceDoc("cli"), "apply", "-f", "-")
	old := lab.WriteFiles(t, map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: cli-db, version: 1.0.0}", "templates/all.yaml": configDoc("/db", "") + configDoc("/dropped", "") + namespaceDoc("cli-data"),
	})
	lab.Run(t, "helm", "install", "cli-db", old, "-n", "cli", "--kubeconfig", s.Kubeconfig)
	s.Kubectl(t, configDoc("cli-data/precious", ""), "apply", "-f", "-")

	files := map[string]string{}
	files["apps/all.yaml"] = addChart(files, "cli/cli-db", "2.0.0", "", map[string]string{
		"templates/all.yaml": configDoc("/db", "") + hookDoc("installing", "pre-install", "") + hookDoc("upgrading", "pre-upgrade", ""),
	})
	ref := s.push(t, "cli", "1.0.0", "kustomize: [{name: cli, path: ./apps}]", files)
	row := s.plan(t, 0, ref).row(t, "cli")
	row.does(t, "create HelmRelease/cli/cli-db", "update ConfigMap/cli/db", "delete ConfigMap/cli/dropped")
	mentions(t, strings.Join(row.Notes, "\n"), "Namespace/cli-data stays", "which it did not install")
	if len(row.Hooks) != 1 || row.Hooks[0].Address != "ConfigMap/cli/upgrading" {
		t.Errorf("the hooks are %v", row.Hooks)
	}

	s.settle(t, "cli", ref)
	s.WaitGone(t, "ConfigMap/cli/dropped")
	if namespace := s.Get(t, "Namespace/cli-data"); namespace == nil || namespace.GetDeletionTimestamp() != nil {
		t.Error("the Namespace that is in use was deleted")
	}
	s.plan(t, 0, ref, "--exit-code")

	// helm-controller upgrades after any revision that it did not make.
	lab.Run(t, "helm", "upgrade", "cli-db", old, "-n", "cli", "--force-conflicts", "--kubeconfig", s.Kubeconfig)
	mentions(t, strings.Join(s.plan(t, 0, ref).row(t, "cli").actions(), "\n"), "delete ConfigMap/cli/dropped")
}

// planAfterAFailedUpgrade has an upgrade that fails before it has changed anything.
func planAfterAFailedUpgrade(t *testing.T, s *planSite) {
	push := func(version, templates string) string {
		files := map[string]string{}
		files["apps/all.yaml"] = namespaceDoc("failed") + addChart(files, "failed/failed-web", version, "", map[string]string{"templates/all.yaml": templates})
		return s.push(t, "failed", version, "kustomize: [{name: failed, path: ./apps, wait: false}]", files)
	}
	s.settle(t, "failed", push("1.0.0", configDoc("/web", "v: a")+configDoc("/dropped", "")))
	broken := push("2.0.0", configDoc("/web", "v: b")+hookDoc("migrate", "pre-upgrade", "no such key: x"))
	s.Kubectl(t, s.run(t, "emit", broken, "--key", s.pub), "apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f", "-")
	s.WaitCondition(t, "HelmRelease/failed/failed-web", "Stalled", "True")

	row := s.plan(t, 1, broken).row(t, "failed")
	row.does(t)
	mentions(t, row.Error, "Flux does not try the same chart and values again")

	row = s.upgrade(t, "failed", push("2.0.1", configDoc("/web", "v: b"))).row(t, "failed")
	mentions(t, strings.Join(row.actions(), "\n"), "update ConfigMap/failed/web", "delete ConfigMap/failed/dropped")
}

func planOfEncryptedGenerators(t *testing.T, s *planSite) {
	encrypted := lab.ReadFiles(t, "testdata/sops")
	s.Kubectl(t, "", "create", "secret", "generic", "key-for-sops", "-n", "flux-system", "--from-file=testdata/sops/test.agekey")
	push := func(version, passwords, image string) string {
		files := map[string]string{
			"apps/kustomization.yaml": "resources: [all.yaml]\nconfigurations: [names.yaml]\n" +
				"secretGenerator: [{name: db, namespace: sops, envs: [db.env]}, {name: values, namespace: sops, files: [values.yaml]}]",
			"apps/names.yaml": "nameReference: [{kind: Secret, version: v1, fieldSpecs: [{kind: HelmRelease, path: spec/valuesFrom/name}]}]",
			"apps/db.env":     encrypted[passwords], "apps/values.yaml": encrypted["values.yaml"],
		}
		files["apps/all.yaml"] = namespaceDoc("sops") + workloadDoc("sops/web", "web", "image: '"+image+"', envFrom: [{secretRef: {name: db}}]") +
			addChart(files, "sops/sops-chart", version, "valuesFrom: [{kind: Secret, name: values}]", map[string]string{
				"templates/all.yaml": configDoc("/chart", "image: '"+image+"', message: '{{ .Values.message }}'"),
			})
		return s.push(t, "sops", version, carryNoImages+"kustomize: [{name: sops, path: ./apps, wait: false, decryption: {provider: sops, secretRef: {name: key-for-sops}}}]", files)
	}
	first := push("1.0.0", "first.env", "web:1")
	mentions(t, strings.Join(s.plan(t, 0, first).row(t, "sops").actions(), "\n"), "create Secret/sops/db-xxxxxxxxxx")
	s.settle(t, "sops", first, "--allow-unchecked")
	s.plan(t, 0, first, "--exit-code")

	row := s.upgrade(t, "sops", push("1.1.0", "first.env", "web:2")).row(t, "sops")
	mentions(t, row.diffOf("ConfigMap/sops/chart"), "+   web:2")
	omits(t, row.diffOf("Deployment/sops/web"), "envFrom")

	old := s.Kubectl(t, "", "get", "deployment/web", "-n", "sops", "--output=jsonpath={..secretRef.name}")
	row = s.plan(t, 0, push("1.2.0", "second.env", "web:2")).row(t, "sops")
	row.Changes = slices.DeleteFunc(row.Changes, func(c plannedChange) bool { return strings.HasPrefix(c.Address, "HelmRelease/") })
	row.does(t, "create Secret/sops/db-xxxxxxxxxx", "delete Secret/sops/"+old, "update Deployment/sops/web")
}

// planReadsTheSitesFlux changes the cluster's Flux for good, so it runs last.
func planReadsTheSitesFlux(t *testing.T, s *planSite) {
	runs := func(tag, flag string) {
		deployment := workloadDoc("flux-system/kustomize-controller", "flux", "image: 'ghcr.io/fluxcd/kustomize-controller:"+tag+"', args: ["+flag+"]")
		s.Kubectl(t, strings.Replace(deployment, `"kustomize-controller",`, `"kustomize-controller", labels: {app.kubernetes.io/part-of: flux}`, 1), "apply", "-f", "-")
	}
	ref := s.push(t, "site", "1.0.0", "fluxVersion: '2.8'\nkustomize: [{name: site-a, path: ./a}, {name: site-b, path: ./b, dependsOn: [site-a], substitute: {A: a}}]", map[string]string{
		"a/all.yaml": childDoc("default/site-child", "./child", ""), "child/all.yaml": configDoc("default/site-child", ""), "b/all.yaml": configDoc("default/site-b", "v: 'x${UNSET}'"),
	})
	isRefused := func(why ...string) {
		t.Helper()
		_, stderr := s.exits(t, 1, "apply", ref, "--key", s.pub)
		mentions(t, stderr, why...)
		for _, o := range slices.Concat(s.List(t, "Kustomization"), s.List(t, "OCIRepository"), s.List(t, "ConfigMap")) {
			if strings.HasPrefix(o.GetName(), "site-") || strings.HasSuffix(o.GetName(), "-site-site") {
				t.Errorf("apply wrote %s %s", o.GetKind(), o.GetName())
			}
		}
	}

	runs("v1.8.5", "")
	s.plan(t, 0, ref)
	runs("v1.42.0", "--feature-gates=StrictPostBuildSubstitutions=false")
	s.plan(t, 0, ref)
	runs("v1.42.0", "")
	mentions(t, s.plan(t, 1, ref).row(t, "site-b").Error, "nothing sets ${UNSET}")

	runs("v1.8.5", "--no-cross-namespace-refs")
	mentions(t, s.plan(t, 1, ref).row(t, "site-child").Error, "--no-cross-namespace-refs", "multiTenant: true")
	isRefused("--no-cross-namespace-refs", "Kustomization/default/site-child")

	runs("v1.6.1", "")
	const readyExpr = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/dependsOn/items/properties/readyExpr"
	s.Kubectl(t, "", "patch", "crd", "kustomizations.kustomize.toolkit.fluxcd.io", "--type=json", "-p", `[{"op": "remove", "path": "`+readyExpr+`"}]`)
	isRefused("no spec.dependsOn.readyExpr in Kustomization", "Kustomization/flux-system/site-b", "Flux 2.7")
	mentions(t, strings.Join(s.plan(t, 1, ref).Warnings, "\n"), "apply will refuse", "readyExpr")
}
