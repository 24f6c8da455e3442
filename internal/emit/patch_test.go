package emit_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/pkg/blueprint"
)

const (
	helmRelease = "apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web}"
	topLevel    = "apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps}"
	child       = "apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: team}"
)

// The secret value in these tests is "hunter2".
var hunter2InBase64 = base64.StdEncoding.EncodeToString([]byte("hunter2"))

func showsSecret(text string) bool {
	return strings.Contains(text, "hunter2") || strings.Contains(text, hunter2InBase64)
}

func TestAPatchWithNoSecretValuesGoesToFlux(t *testing.T) {
	t.Parallel()
	r := packShop(t, shopBlueprint, shopFiles)
	for _, tt := range []struct{ name, patch, address, field, want string }{
		{"a ConfigMap", "{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {region: south}}", "ConfigMap/shop/db", "data.region", "south"},
		{"inside a chart", `{target: {kind: ConfigMap, name: web}, patch: '[{op: add, path: /data/greeting, value: "${HOME} $$"}]'}`, "ConfigMap/team/web", "data.greeting", "${HOME} $$"},
		{"a Helm value that a ConfigMap shows", "{" + helmRelease + ", spec: {values: {greeting: welcome}}}", "ConfigMap/team/web", "data.greeting", "welcome"},
		{"a variable that a ConfigMap shows", "{" + topLevel + ", spec: {postBuild: {substitute: {REGION: south}}}}", "ConfigMap/shop/db", "data.region", "south"},
		{"a top-level Kustomization", "{" + topLevel + ", spec: {timeout: 7m}}", "Kustomization/flux-system/apps", "spec.timeout", "7m0s"},
		{"a Secret's label", "{apiVersion: v1, kind: Secret, metadata: {name: db, labels: {team: red}}}", "Secret/shop/db", "metadata.labels.team", "red"},
		{"a Secret loses a key", "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: null}}", "Secret/shop/db", "stringData.password", ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			d, err := desirePatched(t, r, tt.patch)
			must(t, err)
			must(t, d.RefuseSecretPatches())
			objects := rendered(t, d)
			if got := objects[tt.address].Text(strings.Split(tt.field, ".")...); got != tt.want {
				t.Errorf("%s of %s is %q, want %q", tt.field, tt.address, got, tt.want)
			}
			if labels := emit.PatchesOf(d.Kustomizations[0].Annotations); !slices.Equal(labels, []string{d.Site.Patches[0].String()}) {
				t.Errorf("the top-level Kustomization lists the patches %q", labels)
			}
		})
	}
}

var hashSuffix = regexp.MustCompile(`-[a-z0-9]{10}$`)

func TestSecretValuesStayInSecrets(t *testing.T) {
	t.Parallel()
	r := packShop(t, shopBlueprint, shopFiles)
	for _, tt := range []struct {
		name, patch string
		// written is what apply writes itself, and viaFlux what Flux puts into the release's Secrets.
		written, viaFlux []string
	}{
		{
			name: "stringData", patch: "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2, added: hunter2}}",
			written: []string{"shop/db added=hunter2", "shop/db password=hunter2"},
		},
		{
			name: "data over stringData", patch: "{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: " + hunter2InBase64 + "}}",
			written: []string{"shop/db password=hunter2"},
		},
		{
			name:    "JSON 6902, with a test and a later entry",
			patch:   documents(`{target: {kind: Secret, name: db}, patch: '[{op: replace, path: /stringData, value: {password: hunter2-a}}]'}`, `{target: {kind: Secret, name: db}, patch: '[{op: test, path: /stringData/password, value: hunter2-a}, {op: replace, path: /stringData/password, value: hunter2-b}]'}`),
			written: []string{"shop/db password=hunter2-b"},
		},
		{
			name: "a selector, into a child and a chart", patch: `{target: {labelSelector: rotate=yes}, patch: '{apiVersion: v1, kind: Secret, metadata: {name: any}, stringData: {password: hunter2}}'}`,
			written: []string{"shop/db password=hunter2", "team/api password=hunter2", "team/web password=hunter2"},
		},
		{
			name: "a generated Secret", patch: "{apiVersion: v1, kind: Secret, metadata: {name: generated}, stringData: {password: hunter2}}",
			written: []string{"team/generated password=hunter2"},
		},
		{
			name: "variables are filled in as Flux would", patch: "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: 'hunter2-${REGION}-$$'}}",
			written: []string{"shop/db password=hunter2-north-$"},
		},
		{
			name: "a Secret that a child takes variables from", patch: "{apiVersion: v1, kind: Secret, metadata: {name: vars}, stringData: {TOKEN: hunter2}}",
			written: []string{"flux-system/vars TOKEN=hunter2"}, viaFlux: []string{"team/api token=hunter2"},
		},
		{
			name: "a Helm value that ends in a Secret", patch: "{" + helmRelease + ", spec: {values: {dsn: 'db://hunter2', greeting: welcome}}}",
			viaFlux: []string{"team/web dsn=db://hunter2"},
		},
		{
			name: "a Helm value in a list", patch: `{target: {kind: HelmRelease}, patch: '[{op: add, path: /spec/values/users, value: [{pin: hunter2}]}]'}`,
			viaFlux: []string{`team/web users=[{"pin":"hunter2"}]`},
		},
		{name: "a Helm value that the chart hashes", patch: "{" + helmRelease + ", spec: {values: {loginPassword: hunter2}}}"},
		{
			name: "a top-level Kustomization's variable", patch: "{" + topLevel + ", spec: {postBuild: {substitute: {MAIL: hunter2}}}}",
			viaFlux: []string{"shop/mail url=smtp://hunter2@mail"},
		},
		{
			name: "a child's variable that passes through Helm values", patch: "{" + child + ", spec: {postBuild: {substitute: {ADMIN_PASSWORD: hunter2}}}}",
			viaFlux: []string{"team/web admin=hunter2"},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			d, err := desirePatched(t, r, tt.patch)
			must(t, err)
			if err := d.RefuseSecretPatches(); !errors.Is(err, blueprint.ErrInvalid) || !strings.Contains(err.Error(), "bundle apply --patch fix.yaml") {
				t.Errorf("emit and promote would say %v", err)
			}
			if label := d.Site.Patches[0].String(); strings.Contains(label, "sha256") {
				t.Errorf("the patch is listed with a digest of its values: %s", label)
			}

			objects := rendered(t, d)
			var written, viaFlux []string
			for _, secret := range d.PatchedSecrets {
				applied := objects[secret.ID.String()]
				if applied == nil {
					t.Fatalf("Flux applies no %s", secret.ID)
				}
				forBootstrap := d.WithPatchedValues([]*unstructured.Unstructured{applied.Unstructured})[0]
				for key, value := range secret.Values {
					if got := redact.PlainData(forBootstrap)[key]; got != string(value) {
						t.Errorf("a bootstrap would give %s of %s the value %q", key, secret.ID, got)
					}
					written = append(written, fmt.Sprintf("%s/%s %s=%s", secret.ID.Namespace, hashSuffix.ReplaceAllString(secret.ID.Name, ""), key, value))
					if applied.Field("data", key) != nil || applied.Field("stringData", key) != nil {
						t.Errorf("Flux would overwrite %s in %s", key, secret.ID)
					}
				}
			}
			for address, o := range objects {
				if o.GetKind() != object.Secret && showsSecret(o.JSON()) {
					t.Errorf("%s shows the value: %s", address, o.JSON())
				}
				for key, value := range redact.PlainData(o.Unstructured) {
					if showsSecret(value) && o.GetLabels()[emit.BlueprintLabel] == "" {
						viaFlux = append(viaFlux, fmt.Sprintf("%s/%s %s=%s", o.GetNamespace(), o.GetName(), key, value))
					}
				}
			}
			slices.Sort(written)
			if !slices.Equal(written, tt.written) || !slices.Equal(viaFlux, tt.viaFlux) {
				t.Errorf("apply writes %q and Flux %q; want %q and %q", written, viaFlux, tt.written, tt.viaFlux)
			}
		})
	}
}

func TestBadPatchesAreRefusedWithoutTheirValues(t *testing.T) {
	t.Parallel()
	r := packShop(t, shopBlueprint, shopFiles)
	postRenderer := func(patch string) string {
		return "{" + helmRelease + ", spec: {postRenderers: [{kustomize: {patches: [{target: {kind: Secret, name: web}, patch: '" + patch + "'}]}}]}}"
	}
	for want, patch := range map[string]string{
		"no valid YAML":              "stringData: {password: *hunter2}",
		"holds no patch":             "# nothing",
		"needs a `target`":           "- patch: '[{op: remove, path: /spec}]'",
		"matches nothing":            "{apiVersion: v1, kind: Secret, metadata: {name: absent}, stringData: {password: hunter2}}",
		"changes nothing":            "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: old}}",
		"with it, apps":              `{target: {kind: Secret, name: db}, patch: '[{op: test, path: /stringData/password, value: hunter2}]'}`,
		"changes a source":           "{" + child + ", spec: {sourceRef: {name: other}}}",
		"in OCIRepository":           "{target: {kind: OCIRepository}, patch: '[{op: remove, path: /spec/verify}]'}",
		"removes or renames":         "{target: {kind: Kustomization, name: apps}, patch: '[{op: remove, path: /metadata/labels}]'}",
		"add `kind: Secret`":         "{target: {name: db}, patch: '[{op: add, path: /data, value: {password: " + hunter2InBase64 + "}}]'}",
		"it sets stringdata":         "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringdata: {password: hunter2}}",
		"is not base64":              "{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: hunter2}}",
		"needs quotes":               "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {pin: 1234}}",
		"it is immutable":            "{apiVersion: v1, kind: Secret, metadata: {name: sealed}, stringData: {password: hunter2}}",
		"it is a Helm hook":          "{apiVersion: v1, kind: Secret, metadata: {name: hook}, stringData: {password: hunter2}}",
		"copies or moves one":        `{target: {kind: Secret, name: db}, patch: '[{op: add, path: /stringData/a, value: hunter2}, {op: copy, from: /stringData/a, path: /stringData/b}]'}`,
		"through spec.postRenderers": postRenderer("- {op: add, path: /data/password, value: " + hunter2InBase64 + "}"),
		"unable to parse":            postRenderer("[{op: add, path: /data/password, value: " + hunter2InBase64 + "}]"),
	} {
		_, err := desirePatched(t, r, patch)
		if !errors.Is(err, blueprint.ErrInvalid) {
			t.Errorf("%s: got %v, want a refusal", want, err)
			continue
		}
		if said := err.Error(); !strings.Contains(said, want) || !strings.Contains(said, "fix.yaml") || showsSecret(said) {
			t.Errorf("want %q and the file's name, and no secret value, in: %s", want, said)
		}
	}
}
