package diff

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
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
		thing   = "apiVersion: example.test/v1\nkind: Thing\n"
		secret  = "apiVersion: v1\nkind: Secret\n"
		release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n"
		child   = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n"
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
		{"a short secret on both sides", thing, "a: u:Zq7@old", "a: Zq7 Zq77", "  a\n-   u:***@old\n+   *** Zq77\n"},
		{"values that sound secret", release, "spec: {values: {apiToken: a, size: a}}", "spec: {values: {apiToken: b, size: b}}", "  spec.values.apiToken\n-   ***\n+   ***\n  spec.values.size\n-   a\n+   b\n"},
		{"a patch of the user's", child, "spec: {patches: [{patch: a}]}", "spec: {patches: [{patch: b}]}", "  spec.patches[0].patch\n-   a\n+   b\n"},
		{"a patch for a Secret", child, "spec: {patches: [{patch: a, target: {kind: Secret}}]}", "spec: {patches: [{patch: b, target: {kind: Secret}}]}", "  spec.patches[0].patch\n-   ***\n+   ***\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var origins redact.Origins
			origins.Secrets.AddData(map[string]string{"long": "long-secret", "short": "Zq7"}, false)
			pair := Pair{Old: parse(t, c.kind+c.before), New: parse(t, c.kind+c.after)}
			if got := pair.Text(&origins); got != c.want || pair.Differs() != (c.want != "") {
				t.Errorf("got\n%s\nwant\n%s", got, c.want)
			}
		})
	}
}

// A Secret gave the PIN 1 until yesterday, and gives 5 now. Both numbers also
// stand in fields that no Secret fills.
func TestAShortNumberIsHiddenOnlyWhereASecretGaveIt(t *testing.T) {
	version := func(pin, replicas string) *object.Object {
		return object.New(parse(t, "{apiVersion: example.test/v1, kind: Thing, metadata: {name: a}, spec: {pin: "+pin+", replicas: "+replicas+"}}"))
	}
	origins := redact.Origins{DistrustOld: true}
	origins.Secrets.Add("5")
	for _, replicas := range []string{"1", "5"} { // the installed release, and the new one
		scrambled := []*object.Object{version("6", replicas)}
		origins.AddPublic(redact.Output{Objects: scrambled})
		origins.AddActual(redact.Output{Objects: []*object.Object{version("5", replicas)}}, scrambled)
	}
	pair := Pair{Old: version("1", "1").Unstructured, New: version("5", "5").Unstructured}
	if got, want := pair.Text(&origins), "  spec.pin\n-   ***\n+   ***\n  spec.replicas\n-   1\n+   5\n"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
