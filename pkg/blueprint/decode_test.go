package blueprint

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/bundle/bundle/internal/yamlfile"
)

const cleanText = `metadata:
  name: shop
  version: 1.4.0
kustomize:
  - name: a
    path: ./apps/my shop
    wait: false
    substitute: {v: "1.10", face: "😀"}
    patches:
      - patch: |
          kind: A
          spec: {}
charts: [{url: "oci://example.test/c"}]
platforms: [linux/amd64]
`

func savedForms() map[string]string {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanText) }
	utf16 := func(order unicode.Endianness) string {
		return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(replace("\n", "\r\n")))
	}
	return map[string]string{
		"CRLF":             replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"BOM":              "\ufeff" + cleanText,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"markers":          "---\n# empty\n---\n" + cleanText + "...\n---\n",
		"directive":        "%YAML 1.2\n---\n" + cleanText,
		"anchors":          "x-name: &n a\nx-base: &base {wait: false, path: other}\n" + replace("name: a", "name: *n", "wait: false", "<<: *base"),
		"backslashes":      replace("./apps/my shop", `.\apps\my shop\`),
		"slashes":          replace("./apps/my shop", "apps//my shop/", "oci://example.test/c", "example.test/c/"),
		"v":                replace("1.4.0", "v1.4.0"),
		"bare number":      replace(`"1.10"`, "1.10"),
		"YAML 1.1 boolean": replace("false", "No"),
		"empty fields":     cleanText + "clusters:\nimages:\nself:\n",
		"uname":            replace("amd64", "x86_64"),
		"JSON": `{
	"metadata":	{"name":"shop","version":"1.4.0"},
	"kustomize": [{"name": "a", "path": ".\/apps\\my shop", "wait": false,
		"substitute": {"v": 1.10, "face": "\ud83d\ude00"}, "patches": [{"patch": "kind: A\nspec: {}\n"}]}],
	"charts": [{"url": "oci://example.test/c"}], "platforms": ["linux/amd64"]
}`,
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := must(readText(cleanText))
	for name, text := range savedForms() {
		t.Run(name, func(t *testing.T) {
			got, err := readText(text)
			if err != nil {
				t.Fatal(err)
			}
			got.Clusters[0].Kustomizations[0].Line = want.Clusters[0].Kustomizations[0].Line
			wantEqual(t, "blueprint", got, want)
		})
	}
}

func TestVariablesKeepTheirSpelling(t *testing.T) {
	for _, spelling := range []string{"1.10", "010", "0x1F", "1e3", "1_000", "yes", "No", "true", "2024-01-02", "12:30", ".inf", ""} {
		b := must(readText(header + "kustomize:\n- name: a\n  substitute:\n    on: " + spelling))
		wantEqual(t, spelling, b.Clusters[0].Kustomizations[0].Spec.PostBuild.Substitute, map[string]string{"on": spelling})
	}
}

func TestUTF16NeedsItsByteOrderMark(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		_, err := readText(must(unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(cleanText)))
		wantInvalid(t, err, "blueprint.yaml:1: the text is not UTF-8, nor UTF-16 with a byte order mark: save the file as UTF-8")
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range savedForms() {
		f.Add([]byte(text))
	}
	f.Add(must(os.ReadFile("testdata/shop/blueprint.yaml")))
	f.Add(must(os.ReadFile("testdata/windsor/contexts/plant/blueprint.yaml")))
	f.Add([]byte("a: &a {<<: *a}"))
	f.Fuzz(checkRead)
}

// Checks walk the decoded values and the nodes side by side, which a value of
// the wrong shape must not put out of step.
func TestAnyShapeInAnyPlace(t *testing.T) {
	for _, file := range []string{"testdata/shop/blueprint.yaml", "testdata/windsor/contexts/plant/blueprint.yaml"} {
		root := must(yamlfile.Documents(must(os.ReadFile(file))))[0]
		var visit func(parent *yaml.Node)
		visit = func(parent *yaml.Node) {
			for i, child := range parent.Content {
				if parent.Kind == yaml.MappingNode && i%2 == 0 {
					continue
				}
				for _, shape := range []string{"null", `""`, "../x", "[]", "[null, [x]]", "{}", "{name: {x: y}}"} {
					parent.Content[i] = must(yamlfile.Documents([]byte("- " + shape)))[0].Content[0]
					checkRead(t, must(yaml.Marshal(root)))
				}
				parent.Content[i] = child
				visit(child)
			}
		}
		visit(root)
	}
}

// checkRead wants a sound blueprint, or faults with their lines.
func checkRead(t *testing.T, data []byte) {
	b, err := read(FileName, data, LoadOptions{})
	if err != nil {
		if !errors.Is(err, ErrInvalid) || !strings.HasPrefix(err.Error(), FileName+":") {
			t.Fatalf("not a fault with a line: %v", err)
		}
		return
	}
	if b.Name == "" || b.Version == "" || len(b.Clusters) == 0 {
		t.Fatalf("incomplete: %+v from\n%s", b, data)
	}
	for _, cluster := range b.Clusters {
		for _, k := range cluster.Kustomizations {
			if !kustomizationName.valid(k.Name) || !fs.ValidPath(path.Clean(k.Spec.Path)) || k.Spec.Interval.Duration <= 0 {
				t.Fatalf("accepted %+v from\n%s", k, data)
			}
		}
	}
}
