package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

func parse(t *testing.T, format string, args ...any) *object.Object {
	t.Helper()
	objects, err := object.Parse(strings.NewReader(fmt.Sprintf(format, args...)))
	if err != nil {
		t.Fatal(err)
	}
	return object.New(objects[0])
}

func helmController(t *testing.T, tag, args string) *object.Object {
	t.Helper()
	return parse(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: helm-controller, namespace: flux-system},
		spec: {template: {spec: {containers: [{image: "ghcr.io/fluxcd/helm-controller:%s", args: [%s]}]}}}}`, tag, args)
}

func fluxWith(deployment *object.Object) cluster.Flux {
	return cluster.NewFlux([]*unstructured.Unstructured{deployment.Unstructured})
}

// rootWith is a render of one Kustomization that applies some objects.
func rootWith(t *testing.T, objects ...*object.Object) *render.Result {
	t.Helper()
	root := &render.Node{ID: object.NewID(object.Kustomization, "flux-system", "apps"), Object: parse(t, "{apiVersion: v1, kind: K}"), Objects: objects}
	return &render.Result{Roots: []*render.Node{root}}
}

func TestFluxVersions(t *testing.T) {
	for _, c := range []struct {
		tag, args            string
		serverSide, onlyCRDs bool
		account              string
	}{
		{tag: "v1.4.5", args: "--default-service-account, a", account: "a"},
		{tag: "v1.5.5", args: "--default-service-account=a, --default-service-account=b", serverSide: true, account: "b"},
		{tag: "v1.6.3", args: "--feature-gates=UseHelm3Defaults=true", onlyCRDs: true},
		{tag: "v1.30.0", serverSide: true, onlyCRDs: true},
		{tag: "v2.0.0", serverSide: true, onlyCRDs: true},
		{tag: "latest", serverSide: true, onlyCRDs: true},
	} {
		flux := fluxWith(helmController(t, c.tag, c.args))
		got := fmt.Sprint(flux.InstallsServerSide(), flux.AppliesOnlyCRDs(), flux.DefaultAccount(object.HelmRelease))
		if want := fmt.Sprint(c.serverSide, c.onlyCRDs, c.account); got != want {
			t.Errorf("%s %s: got %s, want %s", c.tag, c.args, got, want)
		}
	}
}

func TestCheckFlags(t *testing.T) {
	const denied, unwatched = "--no-cross-namespace-refs", "--watch-all-namespaces=false"
	for _, c := range []struct{ name, atSite, inRelease, sourceIn, want string }{
		{name: "no flag", sourceIn: "flux-system"},
		{name: "a source elsewhere", atSite: denied, sourceIn: "flux-system", want: denied},
		{name: "a source beside it", atSite: denied, sourceIn: "shop"},
		{name: "the flag turned off again", atSite: denied + "=true, " + denied + "=false", sourceIn: "flux-system"},
		{name: "the release takes the flag off", atSite: denied, inRelease: "--log-level=info", sourceIn: "flux-system"},
		{name: "the release sets the flag", inRelease: denied, sourceIn: "flux-system", want: denied},
		{name: "one namespace", atSite: unwatched, sourceIn: "shop", want: unwatched},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := rootWith(t)
			if c.inRelease != "" {
				result = rootWith(t, helmController(t, "v1.6.3", c.inRelease))
			}
			release := &render.Node{
				ID: object.NewID(object.HelmRelease, "shop", "web"), Object: parse(t, "{apiVersion: v1, kind: K}"), Source: object.NewID(object.OCIRepository, c.sourceIn, "chart"),
			}
			result.Roots[0].Children = []*render.Node{release}
			findings := fluxWith(helmController(t, "v1.6.3", c.atSite)).CheckFlags(result)
			isFound := len(findings) == 1 && strings.Contains(findings[0].Cause, c.want) && slices.Equal(findings[0].Objects, []object.ID{release.ID})
			if c.want == "" && len(findings) > 0 || c.want != "" && !isFound {
				t.Errorf("got %v", findings)
			}
		})
	}
}

func TestCheckFluxCRDs(t *testing.T) {
	crdWith := func(properties string) *object.Object {
		return parse(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: kustomizations.%s},
			spec: {group: %[1]s, names: {kind: Kustomization}, versions: [{name: v1, served: true, schema: {openAPIV3Schema: {properties: {spec: {properties: {
				labels: {additionalProperties: {type: string}}, values: {x-kubernetes-preserve-unknown-fields: true},
				dependsOn: {items: {properties: {%s}}}}}}}}}]}}`, object.KustomizeGroup, properties)
	}
	named := func(name string) *object.Object {
		return parse(t, `{apiVersion: %s/v1, kind: Kustomization, metadata: {name: %s, namespace: ns},
			spec: {labels: {a: b}, values: {a: {b: c}}, dependsOn: [{name: a, readyExpr: x}, {name: b, readyExpr: x}]}}`, object.KustomizeGroup, name)
	}
	old, newer := crdWith("name: {}"), crdWith("name: {}, readyExpr: {}, notInventedYet: {}")
	instance := parse(t, "{apiVersion: %s/v1, kind: FluxInstance, metadata: {name: flux}}", object.OperatorGroup)
	for _, c := range []struct {
		name      string
		atSite    *object.Object
		inRelease []*object.Object
		want      string
	}{
		{"a newer Flux", newer, nil, ""},
		{"an older Flux", old, nil, "[Kustomization/ns/top Kustomization/ns/child]"},
		{"the release brings the CRD", old, []*object.Object{newer}, "[Kustomization/ns/top]"},
		{"the Flux Operator brings the CRD", old, []*object.Object{instance}, "[Kustomization/ns/top]"},
		{"the release brings an older one", newer, []*object.Object{old}, "[Kustomization/ns/child]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := rootWith(t, append(c.inRelease, named("child"))...)
			got := ""
			for _, finding := range (cluster.FluxCRDs{object.Kustomization: c.atSite}).Check([]*unstructured.Unstructured{named("top").Unstructured}, result) {
				got += fmt.Sprint(finding.Objects)
			}
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
