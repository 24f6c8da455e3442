package inspect

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func sumOf(digit string) digest.Digest { return digest.Digest("sha256:" + strings.Repeat(digit, 64)) }

func withEvidence() release.Unverified {
	pinned := func(digit string) release.Manifest { return release.Manifest{Digest: sumOf(digit)} }
	redis := oci.Reference{Registry: "docker.io", Repository: "library/redis", Tag: "8"}
	commit := release.Upstream{URL: "https://git.example.test/shop/more", Revision: strings.Repeat("c", 40)}
	return release.Unverified{Digest: sumOf("0"), Record: release.Record{
		Name: "shop", Version: "1.0.0+build",
		Images: []release.Image{
			{Ref: redis, Manifest: pinned("1"), NarrowedFrom: sumOf("2"), Attachments: make([]release.Attachment, 2)},
			{Ref: redis.WithTag("8.0"), Manifest: pinned("1")},
		},
		Charts: []release.Chart{
			{Name: "app", Version: "1.0.0", Manifest: pinned("3"), Upstream: release.Upstream{URL: "https://charts.example.test/app", Revision: sumOf("4").String()}},
			{Name: "web", Version: "2.0.0", Manifest: pinned("5"), Upstream: release.Upstream{URL: "oci://ghcr.io/shop/web", Revision: sumOf("5").String()}},
			{Name: "own", Version: "0.1.0", Manifest: pinned("6")},
		},
		Sources: []release.Source{{Name: "more", Manifest: pinned("7"), Upstream: commit}},
		Checks: []release.Check{
			{Subject: "image docker.io/library/redis:8", Method: "cosign key", Signer: sumOf("8").String()},
			{Subject: "GitRepository/flux-system/more", Waived: "signed\nwith SSH"},
		},
	}}
}

// cycloneDX compiles the format's own schema, as the module that we write it with ships it.
func cycloneDX(t *testing.T) *jsonschema.Schema {
	t.Helper()
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/CycloneDX/cyclonedx-go").Output()
	if err != nil {
		t.Fatal(err)
	}
	const home = "http://cyclonedx.org/schema/"
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	for name, pattern := range map[string]string{"bom-1.6.schema.json": "bom-1.6.*.json", "spdx.schema.json": "spdx.*.json", "jsf-0.82.schema.json": "jsf-0.82.*.json"} {
		found, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), "schema", pattern))
		if len(found) != 1 {
			t.Fatalf("%s matches %v", pattern, found)
		}
		data, err := os.ReadFile(found[0])
		if err == nil {
			err = compiler.AddResource(home+name, parseJSON(t, string(data)))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return compiler.MustCompile(home + "bom-1.6.schema.json")
}

func parseJSON(t *testing.T, text string) any {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestTheSBOMPassesTheSchema(t *testing.T) {
	printed := func(r release.Unverified) string {
		var out bytes.Buffer
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(SBOM(r)); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	schema, text := cycloneDX(t), printed(withEvidence())
	for _, document := range []string{text, printed(release.Unverified{Digest: sumOf("0"), Record: release.Record{Name: "bare", Version: "1.0.0"}})} {
		if err := schema.Validate(parseJSON(t, document)); err != nil {
			t.Errorf("%v\n%s", err, document)
		}
	}
	if schema.Validate(parseJSON(t, strings.Replace(text, `"container"`, `"image"`, 1))) == nil {
		t.Error("the schema passes a type that the format lacks")
	}
	if text != printed(withEvidence()) {
		t.Error("one release has two bills")
	}
	for _, want := range []string{
		"pkg:oci/redis@" + sumOf("2").String() + "?repository_url=docker.io%2Flibrary%2Fredis&tag=8",
		"pkg:generic/app@1.0.0?checksum=" + sumOf("4").String() + "&repository_url=https:%2F%2Fcharts.example.test",
		"pkg:oci/web@" + sumOf("5").String() + "?repository_url=ghcr.io%2Fshop%2Fweb",
		"pkg:generic/own@0.1.0?checksum=" + sumOf("6").String(),
		"vcs_url=git%2Bhttps:%2F%2Fgit.example.test%2Fshop%2Fmore%40" + strings.Repeat("c", 40),
		sumOf("1").Encoded(), sumOf("7").Encoded(),
	} {
		if !strings.Contains(text, want+`"`) {
			t.Errorf("want %s in:\n%s", want, text)
		}
	}
}
