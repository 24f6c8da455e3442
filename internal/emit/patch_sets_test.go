package emit_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
)

// setFiles has a set of each form. Only "teams" makes Flux objects, and so is written out by pack.
var setFiles = map[string]string{
	"apps/all.yaml": documents(`apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: teams, namespace: flux-system}
spec:
  inputs: [{team: red}, {team: blue}]
  resources:
    - apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      metadata: {name: << inputs.team >>, namespace: flux-system}
      spec: {interval: 1h, prune: true, path: ./team, targetNamespace: << inputs.team >>, sourceRef: {kind: GitRepository, name: flux-system}}`,
		`apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: plain, namespace: flux-system}
spec:
  commonMetadata: {labels: {made: here}}
  inputs: [{team: red}, {team: blue}]
  resourcesTemplate: |
    ---
    {apiVersion: v1, kind: ConfigMap, metadata: {name: "in-${REGION}", namespace: << inputs.team >>}, data: {size: small, region: "${REGION}"}}
    ---
    {apiVersion: v1, kind: Secret, metadata: {name: db, namespace: << inputs.team >>}, stringData: {password: old}}
    ---
    {apiVersion: v1, kind: ConfigMap, metadata: {name: copy, namespace: << inputs.team >>, annotations: {fluxcd.controlplane.io/copyFrom: default/original}}}`,
		`apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: stepped, namespace: flux-system}
spec:
  inputs: [{name: late}]
  steps:
    - {name: first, resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: early, namespace: red}}]}
    - name: second
      resources:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: << inputs.name >>, namespace: red}
          spec: {template: {spec: {containers: [{name: a, image: a}, {name: b, image: b}]}}}`,
		`apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: typed, namespace: flux-system}
spec:
  resourcesTemplate: |
    ---
    {apiVersion: v1, kind: ConfigMap, metadata: {name: beside, namespace: red}}
    ---
    {apiVersion: v1, kind: ConfigMap, metadata: {name: typed, namespace: red}, data: {port: "${PORT}"}}`,
		`apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: provided, namespace: flux-system}
spec:
  inputsFrom: [{kind: ResourceSetInputProvider, name: inputs}]
  resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: provided, namespace: red}}]`,
		`{apiVersion: fluxcd.controlplane.io/v1, kind: ResourceSetInputProvider, metadata: {name: inputs, namespace: flux-system}, spec: {type: Static, defaultValues: {a: b}}}`),
	"team/all.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {size: small}}",
}

func TestAPatchReachesIntoResourceSets(t *testing.T) {
	t.Parallel()
	r := packShop(t, "kustomize: [{name: apps, path: ./apps, substitute: {REGION: north, PORT: '80'}}]\n", setFiles)
	configMap := func(namespace, name, rest string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", namespace: " + namespace + "}, " + rest + "}"
	}
	for _, tt := range []struct {
		name, patch string
		// want has a field's JSON by "address path". An object that is gone has null.
		want map[string]string
	}{{
		"below a Kustomization that a set makes", configMap("red", "web", "data: {size: '<< ${HOME} >>'}"),
		map[string]string{"ConfigMap/red/web data.size": object.Key("<< ${HOME} >>"), "ConfigMap/blue/web data.size": `"small"`},
	}, {
		"a Kustomization that a set makes", "{target: {kind: Kustomization, name: blue}, patch: '[{op: add, path: /spec/timeout, value: 7m}]'}",
		map[string]string{"Kustomization/flux-system/blue spec.timeout": `"7m"`, "Kustomization/flux-system/red spec.timeout": "null"},
	}, {
		"one input's object in a template, with a variable in its name", configMap("blue", "in-north", "data: {size: <<large>>}"),
		map[string]string{
			"ConfigMap/blue/in-north data": object.Key(map[string]string{"region": "north", "size": "<<large>>"}), "ConfigMap/red/in-north data.size": `"small"`,
			"ConfigMap/blue/in-north metadata.labels": `{"made":"here"}`,
		},
	}, {
		"an object is deleted, and a later one patched",
		documents(configMap("red", "in-north", "$patch: delete"), `{target: {name: db, namespace: blue}, patch: '[{op: add, path: /metadata/labels/a, value: b}]'}`),
		map[string]string{"ConfigMap/red/in-north data": "null", "Secret/blue/db metadata.labels.a": `"b"`, "Secret/red/db metadata.labels.a": "null"},
	}, {
		"containers merge by name, in a later step",
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: late}, spec: {replicas: 0, template: {spec: {containers: [{name: b, tty: true}]}}}}",
		map[string]string{
			"Deployment/red/late spec.replicas":                 "0",
			"Deployment/red/late spec.template.spec.containers": `[{"image":"b","name":"b","tty":true},{"image":"a","name":"a"}]`,
		},
	}} {
		t.Run(tt.name, func(t *testing.T) {
			d, err := desirePatched(t, r, tt.patch)
			must(t, err)
			objects := rendered(t, d)
			for place, want := range tt.want {
				address, path, _ := strings.Cut(place, " ")
				got := "null"
				if o := objects[address]; o != nil {
					got = object.Key(o.Field(strings.Split(path, ".")...))
				}
				if got != want {
					t.Errorf("%s is %s, want %s", place, got, want)
				}
			}
		})
	}

	t.Run("a secret value stays out of the set", func(t *testing.T) {
		d, err := desirePatched(t, r, documents(
			"{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: blue}, stringData: {password: hunter2}}",
			configMap("red", "in-north", "$patch: delete")))
		must(t, err)
		if len(d.PatchedSecrets) != 1 || string(d.PatchedSecrets[0].Values["password"]) != "hunter2" || d.PatchedSecrets[0].ID.Namespace != "blue" {
			t.Errorf("apply would write %v", d.PatchedSecrets)
		}
		for address, o := range rendered(t, d) {
			if showsSecret(o.JSON()) {
				t.Errorf("%s shows the value", address)
			}
		}
	})

	for want, patch := range map[string]string{
		"fills it from ConfigMap/default/original": configMap("red", "copy", "data: {a: b}"),
		"its providers may give it other inputs":   configMap("red", "provided", "data: {a: b}"),
		"would also change ConfigMap/red/typed":    configMap("red", "beside", "data: {a: b}"),
		"changes a source":                         "{target: {kind: Kustomization, name: red}, patch: '[{op: replace, path: /spec/sourceRef/name, value: other}]'}",
	} {
		if _, err := desirePatched(t, r, patch); !errors.Is(err, blueprint.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}
