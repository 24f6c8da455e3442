package olm

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/oci"
)

func TestRead(t *testing.T) {
	type files = map[string]string
	registry := lab.NewRegistry(t, lab.RegistryOptions{})
	client, err := oci.NewClient(oci.ClientOptions{})
	if err != nil {
		t.Fatal(err)
	}
	read := func(pushed lab.Artifact, dir string) (Catalog, error) {
		ref, _ := oci.ParseReference(pushed.Ref)
		image, err := client.Resolve(t.Context(), ref)
		if err != nil {
			t.Fatal(err)
		}
		return Read(t.Context(), image, dir)
	}
	asJSON := func(name string) string { return `{"schema": "olm.package", "name": "` + name + `"}` + "\n" }
	asYAML := func(name string) string { return "---\nschema: olm.package\nname: " + name + "\n" }
	lower := files{"configs/a/index.json": asJSON("a") + asJSON("b"), "configs/c/index.yaml": asYAML("c") + asYAML("d"), "configs2/e.json": asJSON("e"), "bin/opm": "\x7fELF"}

	for _, tt := range []struct {
		name, dir string
		upper     files
		want      string
	}{
		{"JSON and YAML", "", files{"configs/x.yaml": "schema: other.test\n"}, "a b c d"},
		{"a replaced file", "", files{"configs/a/index.json": asJSON("z")}, "c d z"},
		{"a removed file", "", files{"configs/a/.wh.index.json": ""}, "c d"},
		{"a removed folder", "", files{"configs/.wh.c": ""}, "a b"},
		{"an opaque folder", "", files{"configs/.wh..wh..opq": "", "configs/c/new.json": asJSON("z")}, "z"},
		{"a file in a folder's place", "", files{"configs/a": asJSON("z")}, "c d z"},
		{"ignored files", "", files{"configs/.indexignore": "# prose\n*.md\nc/\n", "configs/a/README.md": "# a\n\nnot: a: catalog", "configs/a/.indexignore": "/old\n", "configs/a/old": asJSON("z")}, "a b"},
		{"another folder", "configs2/", files{"etc/x": ""}, "e"},
		{"the whole catalog removed", "", files{".wh.configs": ""}, "/configs holds no package"},
		{"a broken file", "", files{"configs/bad.json": `{"schema": "olm.bundle", "name": "x", "image": 7}`}, "/configs/bad.json: olm.bundle x"},
		{"a link", "", files{"configs/e.json": lab.Symlink("../configs2/e.json")}, "it is a link"},
	} {
		catalog, err := read(registry.PushFiles(t, "catalog:1", lab.CatalogLabels, lower, tt.upper), tt.dir)
		if got := strings.Join(sortedKeys(catalog), " "); err == nil && got != tt.want || err != nil && (!errors.Is(err, ErrNoCatalog) || !strings.Contains(err.Error(), ": "+tt.want)) {
			t.Errorf("%s: got %q, %v; want %s", tt.name, got, err, tt.want)
		}
	}

	pushed := registry.PushFiles(t, "catalog:2", lab.CatalogLabels, lower)
	data, err := os.ReadFile(registry.BlobFile(pushed.Layers[0]))
	if err != nil {
		t.Fatal(err)
	}
	data[4] ^= 1 // gzip's timestamp, which only the digest covers
	if err := os.WriteFile(registry.BlobFile(pushed.Layers[0]), data, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := read(pushed, ""); !errors.Is(err, oci.ErrCorrupt) {
		t.Errorf("a damaged layer gave %v", err)
	}
}
