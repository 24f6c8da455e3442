package pack

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
)

const (
	theInstance = "FluxInstance/flux-system/flux"
	theOperator = "Deployment/flux-system/flux-operator"
	fluxImage   = "registry.example.test/flux/source-controller:"
)

// fluxManifests has a source-controller for each version of Flux, with that version as its tag.
func fluxManifests(folder string, versions ...string) files {
	content := files{}
	for _, version := range versions {
		content[folder+"flux/"+version+"/source-controller.yaml"] = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: source-controller}\n" +
			"spec: {template: {spec: {containers: [{name: manager, image: 'fluxcd/source-controller:" + version + "'}]}}}\n"
	}
	return content
}

func operatorOf(image, pod string) string {
	return manifest("apps/v1", "Deployment", "flux-operator", fmt.Sprintf("template: {metadata: {labels: {a: b}}, spec: {%s containers: [{name: manager, image: %q}]}}", pod, image))
}

// at renders the release as a site with these settings would run it.
func (p packed) at(t *testing.T, settings emit.Site) site {
	t.Helper()
	result := must(must(emit.NewDesired(t.Context(), p.release, settings, nil)).Render(t.Context()))
	if faults := result.Faults(); len(faults) > 0 {
		t.Fatal(faults)
	}
	objects := site{}
	for n := range result.All() {
		for _, o := range n.Objects {
			objects[o.Address()] = o
		}
	}
	return objects
}

func TestFluxComesFromTheOperatorsImage(t *testing.T) {
	t.Parallel()
	const current, older = "registry.example.test/flux-operator:2", "registry.example.test/flux-operator:1"
	o := newOutside(t, fluxImage+"v2.9.1", fluxImage+"v2.9.0", fluxImage+"v2.8.0", "registry.example.test/own/source:1")
	o.registry.PushFiles(t, current, nil, fluxManifests("data/", "v2.8.0", "v2.9.0", "v2.9.1"))
	o.registry.PushFiles(t, older, nil, fluxManifests("data/", "v2.8.0", "v2.9.0"))
	o.registry.PushFluxArtifact(t, "registry.example.test/flux/manifests:latest", fluxManifests("", "v2.9.0", "v2.9.1"))
	instance := func(version, more string, spec ...string) string {
		return fluxInstance(append(spec, "distribution: {version: "+version+", registry: registry.example.test/flux, "+more+"}")...)
	}
	including := func(image string) files {
		return files{"blueprint.yaml": oneRoot + "images: {include: ['" + image + "']}\n"}
	}

	t.Run("with no artifact", func(t *testing.T) {
		o.pack(t, files{"root/a.yaml": instance("2.x", "") + operatorOf(current, "")}).carries(t, current, fluxImage+"v2.9.1")
		o.pack(t, with(including(older), files{"root/a.yaml": instance("2.8.x", "")})).carries(t, older, fluxImage+"v2.8.0")
		patched := instance("2.x", "", `kustomize: {patches: [{target: {name: source-controller}, patch: `+
			`'[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "registry.example.test/own/source:1"}]'}]}`)
		o.pack(t, files{"root/a.yaml": patched + operatorOf(current, "")}).carries(t, current, "registry.example.test/own/source:1")
		o.refuses(t, files{"root/a.yaml": instance("2.9.1", "") + operatorOf(older, "")}, theInstance, "no Flux in the operator's image matches", "v2.8.0 to v2.9.0")
	})

	withArtifact := instance("2.x", "artifact: 'oci://registry.example.test/flux/manifests'")
	registry := oci.Prefix{Registry: "registry.plant.example"}
	privateCA := emit.Site{Registry: registry, CA: []byte("the site's\nauthority\n")}
	pulls := func(t *testing.T, objects site, want bool) {
		t.Helper()
		if got := objects[theInstance].Text("spec", "distribution", "artifact"); strings.HasPrefix(got, "oci://") != want {
			t.Errorf("the instance has the artifact %q", got)
		}
	}

	t.Run("where the operator can't pull the artifact", func(t *testing.T) {
		p := o.pack(t, files{"root/a.yaml": withArtifact + operatorOf(current, "")})
		pulls(t, p.at(t, emit.Site{Registry: registry}), true)
		pulls(t, p.at(t, emit.Site{Registry: oci.Prefix{Registry: "10.0.0.5:5000"}, PlainHTTP: true}), true)
		pulls(t, p.at(t, emit.Site{Registry: registry, PlainHTTP: true}), false)
		pulls(t, p.at(t, emit.Site{Registry: registry, Provider: "aws"}), false)
		objects := p.at(t, privateCA)
		pulls(t, objects, false)
		objects.has(t, theInstance, "spec.distribution.version", "2.x")
		omits(t, objects[theOperator].JSON(), "site-ca")

		objects = o.pack(t, files{"root/a.yaml": withArtifact}).at(t, privateCA)
		pulls(t, objects, false)
		objects.has(t, theInstance, "spec.distribution.version", "2.9.1")
	})

	t.Run("an operator with another Flux gets the CA", func(t *testing.T) {
		o.addChart(t, "operator", files{"templates/a.yaml": operatorOf(older, "volumes: [{name: temp, emptyDir: {}}],")})
		for name, operator := range map[string]string{
			"in the tree": operatorOf(older, ""),
			"in a chart":  charts + helmRelease("operator", "operator"),
		} {
			p := o.pack(t, files{"root/a.yaml": withArtifact + operator})
			omits(t, p.at(t, emit.Site{Registry: registry})[theOperator].JSON(), "site-ca")
			objects := p.at(t, privateCA)
			pulls(t, objects, true)
			objects.has(t, theOperator, "spec.template.metadata.annotations.bundle/site-ca", string(privateCA.CA))
			mentions(t, objects[theOperator].JSON(), `"mountPath":"/etc/ssl/certs/bundle-site-ca.pem"`, "downwardAPI")
			if kept := strings.Contains(objects[theOperator].JSON(), "emptyDir"); kept != (name == "in a chart") {
				t.Errorf("%s: the volumes are %s", name, object.Key(objects[theOperator].Field("spec", "template", "spec", "volumes")))
			}
		}
		mentions(t, o.pack(t, with(including(older), files{"root/a.yaml": withArtifact})).said(), "must be made to trust that CA", theInstance)
	})
}

func TestProvidersThatOnlyTheSiteHas(t *testing.T) {
	t.Parallel()
	const v1, blue, green = "fluxcd.controlplane.io/v1", "registry.example.test/team:blue", "registry.example.test/team:green"
	o := newOutside(t, blue, green)
	provider := func(name, rest string) string {
		return "---\n{apiVersion: " + v1 + ", kind: ResourceSetInputProvider, metadata: {name: " + name + ", labels: {kind: team}}, " + rest + "}\n"
	}
	standIns := files{
		"blueprint.yaml": oneRoot + "standIns: [site.yaml]\n",
		"site.yaml": provider("blue", "spec: {type: Static, defaultValues: {team: blue}}") +
			provider("live", "spec: {type: GitHubBranch}, status: {exportedInputs: [{team: green}]}"),
	}
	const pod = "resources: [{apiVersion: v1, kind: Pod, metadata: {name: '<< inputs.team >>', namespace: default}, " +
		"spec: {containers: [{name: main, image: 'registry.example.test/team:<< inputs.team >>'}]}}]"
	const selector = "inputsFrom: [{selector: {matchLabels: {kind: team}}}]"

	selecting := files{"root/a.yaml": manifest(v1, "ResourceSet", "teams", selector, pod)}
	o.refuses(t, selecting, "ResourceSet/flux-system/teams", "kind=team", "`standIns`", "`external`")
	p := o.pack(t, with(selecting, standIns))
	p.carries(t, blue, green)
	mentions(t, p.atSite(t, "")["ResourceSet/flux-system/teams"].JSON(), "inputsFrom")
	omits(t, object.Key(p.Draft.Record.Redirects, p.tree(t)), "blue")

	naming := files{"root/a.yaml": manifest(v1, "ResourceSet", "teams", "inputsFrom: [{name: blue}]", pod)}
	o.refuses(t, naming, "ResourceSetInputProvider/flux-system/blue", "`standIns`")
	o.pack(t, with(naming, standIns)).carries(t, blue)

	const release = "resources: [{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: '<< inputs.team >>', namespace: flux-system}, " +
		"spec: {interval: 1h, chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}}}]"
	o.refuses(t, with(standIns, files{"root/a.yaml": charts + manifest(v1, "ResourceSet", "teams", selector, release)}),
		"ResourceSet/flux-system/teams", "ResourceSetInputProvider/flux-system/blue would no longer count")
}

func TestAPolicyOnSourcesPassesOverTheReleases(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	policy := func(name, group, resource, more string) string {
		return fmt.Sprintf("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %s}, "+
			"spec: {%s matchConstraints: {resourceRules: [{apiGroups: [%q], resources: [%q]}]}}}", name, more, group, resource)
	}
	const own = "matchConditions: [{name: own, expression: 'true'}],"
	o.addChart(t, "policies", files{"templates/a.yaml": policy("charted", "*", "*", own)})
	p := o.pack(t, files{"root/a.yaml": charts + helmRelease("policies", "policies") +
		manifest("fluxcd.controlplane.io/v1", "ResourceSet", "set", "resources: ["+policy("made", object.SourceGroup, "ocirepositories", own)+"]") +
		"---\n" + policy("plain", object.SourceGroup, "*", "") + "\n---\n" + policy("git", object.SourceGroup, "gitrepositories", "") +
		"\n---\n{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: engine}, spec: {rules: [{match: {resources: {kinds: [OCIRepository]}}}]}}\n"})
	mentions(t, p.said(), "these policies judge OCIRepositories", "ClusterPolicy/engine")
	objects := p.atSite(t, "")
	for name, want := range map[string]int{"charted": 2, "made": 2, "plain": 1, "git": 0} {
		conditions, _ := objects["ValidatingAdmissionPolicy/"+name].Field("spec", "matchConditions").([]any)
		if len(conditions) != want || want > 0 && !strings.Contains(object.Key(conditions[want-1]), "oci://site.invalid/shop") {
			t.Errorf("the policy %s has the conditions %s", name, object.Key(conditions))
		}
	}
}
