package diff

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

func parse(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	objects, err := object.Parse(strings.NewReader(fields))
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

func TestDiff(t *testing.T) {
	const (
		thing    = "apiVersion: example.test/v1\nkind: Thing\n"
		secret   = "apiVersion: v1\nkind: Secret\n"
		release  = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n"
		child    = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n"
		redirect = `{patch: "- {op: add, path: /spec/sourceRef, value: {\"kind\":\"OCIRepository\",\"name\":\"shop-`
	)
	for _, c := range []struct{ name, kind, before, after, want string }{
		{"what the server keeps", thing, "status: {a: 1}\nmetadata: {generation: 1}", "status: {a: 2}\nmetadata: {generation: 2}", ""},
		{"a number that turns into text", thing, "spec: {a: 1}", "spec: {a: '1'}", "  spec.a\n-   1\n+   \"1\"\n"},
		{"a key with dots", thing, "", "metadata: {labels: {a.b/c: d}}", "  metadata.labels[\"a.b/c\"]\n+   d\n"},
		{"an item before the others", thing, "l: [{name: b, v: 1}]", "l: [{name: a}, {name: b, v: 2}]", "  l[a]\n+   name: a\n  l[b].v\n-   1\n+   2\n"},
		{"items that swap", thing, "l: [a, b]", "l: [b, a]", "  l[0]\n+   b\n  l[1]\n-   b\n"},
		{"one line of a long text", thing, `t: "1\n2\n3\n4\n5"`, `t: "1\n2\n3\n4\nfive"`, "  t\n    3\n    4\n-   5\n+   five\n"},
		{"a Secret", secret, `data: {a: YQ==}`, "data: {a: Yg==}\nstringData: {b: \"x\\ny\"}", "  data.a\n-   ***\n+   ***\n  stringData\n+   b: ***\n"},
		{"a Secret's annotations", secret, "metadata: {annotations: {copy: a}}", "metadata: {annotations: {copy: b}}", "  metadata.annotations.copy\n-   ***\n+   ***\n"},
		{"a known secret within a value", thing, "a: b", "a: db://u:long-secret@h", "  a\n-   b\n+   db://u:***@h\n"},
		{"a known secret in base64", thing, "", "a: bG9uZy1zZWNyZXQ=", "  a\n+   ***\n"},
		{"values that sound secret", release, "spec: {values: {apiToken: a, size: a}}", "spec: {values: {apiToken: b, size: b}}", "  spec.values.apiToken\n-   ***\n+   ***\n  spec.values.size\n-   a\n+   b\n"},
		{"redirects", child, "spec: {patches: [" + redirect + `1"}]}`, "spec: {patches: [" + redirect + `2"}]}`, "  (its redirects or site patches change)\n"},
		{"a patch of the user's", child, "spec: {patches: [{patch: a}]}", "spec: {patches: [{patch: b}]}", "  spec.patches[0].patch\n-   a\n+   b\n"},
		{"a patch for a Secret", child, "spec: {patches: [{patch: a, target: {kind: Secret}}]}", "spec: {patches: [{patch: b, target: {kind: Secret}}]}", "  spec.patches[0].patch\n-   ***\n+   ***\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var secrets Secrets
			secrets.LearnValue("long-secret")
			pair := Pair{Old: parse(t, c.kind+c.before), New: parse(t, c.kind+c.after)}
			if got := secrets.Diff(pair); got != c.want || pair.Differs() != (c.want != "") {
				t.Errorf("got\n%s\nwant\n%s", got, c.want)
			}
		})
	}
}

func TestScrambleKeepsTheShape(t *testing.T) {
	for text, want := range map[string]string{
		"Pass-90fz": "Qbtt-17ag", "пароль": "777777", "!!!": "x!!!", "true": "true", "": "",
		"db: {port: 5432, tls: true, hosts: [ab]}": `{"db":{"hosts":["bc"],"port":6543,"tls":true}}`,
	} {
		if got := Scramble(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
