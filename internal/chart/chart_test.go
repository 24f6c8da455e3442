package chart_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
)

const showValues = `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Chart.Name }}}
data:
  version: {{ .Chart.Version }}
  values: {{ toJson .Values | quote }}
  files: "{{ range $name, $_ := .Files }}{{ $name }} {{ end }}"
`

func chartFiles(folder, name, version, more string) map[string]string {
	return map[string]string{
		folder + "Chart.yaml":          "apiVersion: v2\nname: " + name + "\nversion: " + version + "\n" + more,
		folder + "values.yaml":         "image: {name: " + name + ", tag: old}\n",
		folder + "templates/show.yaml": showValues,
	}
}

func merge(all ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, files := range all {
		maps.Copy(merged, files)
	}
	return merged
}

func tree(files map[string]string, modified time.Time) fs.FS {
	fsys := fstest.MapFS{}
	for name, content := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(content), ModTime: modified}
	}
	return fsys
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func template(t *testing.T, c *source.Chart) string {
	t.Helper()
	return lab.Run(t, "helm", "template", "x", filepath.Join(lab.WriteFiles(t, map[string]string{"c.tgz": string(c.Data)}), "c.tgz"))
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)      { return m, nil }
func (rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

func TestHelmPullsTheOriginalBytes(t *testing.T) {
	original := lab.NewChart(t, lab.ChartFiles(t, "app", "1.2.3")).Archive
	c := must(chart.FromArchive(original))
	registry := lab.NewRegistry(t, lab.RegistryOptions{})
	ref := registry.Reference(t, "charts/app:1.2.3")

	raw := must(oci.ReadAll(t.Context(), c.Artifact.Store, c.Artifact.Descriptor))
	var manifest ocispec.Manifest
	if err := json.Unmarshal(raw, &manifest); err != nil {
		t.Fatal(err)
	}
	for _, desc := range append(manifest.Layers, manifest.Config) {
		if err := remote.WriteLayer(ref.Context(), static.NewLayer(must(oci.ReadAll(t.Context(), c.Artifact.Store, desc)), "")); err != nil {
			t.Fatal(err)
		}
	}
	if err := remote.Put(ref, rawManifest(raw)); err != nil {
		t.Fatal(err)
	}

	into := t.TempDir()
	lab.Run(t, "helm", "pull", "--plain-http", "oci://"+registry.Host+"/charts/app", "--version", "1.2.3", "-d", into)
	if !bytes.Equal(must(os.ReadFile(filepath.Join(into, "app-1.2.3.tgz"))), original) {
		t.Error("helm pulled other bytes")
	}
}

func TestFolderRendersAsHelmPackagesIt(t *testing.T) {
	repository := lab.NewHelmRepository(t)
	cache := lab.NewChart(t, chartFiles("", "cache", "2.1.0", ""))
	repository.Add(t, cache)
	files := merge(
		chartFiles("charts/shop/", "shop", "1.0.0", `dependencies:
- {name: common, version: ^0.1.0, repository: "file://../common"}
- {name: cache, version: 2.x, repository: "`+repository.URL+`", alias: sessions}
- {name: cache, version: 2.x, repository: "`+repository.URL+`", alias: pages}
- {name: cache, version: 2.x, repository: "`+repository.URL+`", alias: "off-one", condition: wanted}
`),
		chartFiles("charts/common/", "common", "0.1.4", ""),
		map[string]string{
			"charts/shop/values.yaml":          "wanted: false\npages: {image: {tag: new}}\n",
			"charts/shop/.helmignore":          "*.key\nci/\n",
			"charts/shop/secret.key":           "x",
			"charts/shop/ci/values.yaml":       "x",
			"charts/shop/files/kept.txt":       "x",
			"charts/shop/templates/.draft.swp": "{{",
		})
	opts := chart.PathOptions{Dependency: func(_ context.Context, url, name, versions string) (*source.Chart, error) {
		if url != repository.URL || name != "cache" || versions != "2.x" {
			t.Errorf("asked for %s %s from %s", name, versions, url)
		}
		return chart.FromArchive(cache.Archive)
	}}
	ours := must(chart.FromPath(t.Context(), tree(files, time.Time{}), "./charts/shop", opts))

	dir := lab.WriteFiles(t, files)
	lab.Run(t, "helm", "package", "--dependency-update", filepath.Join(dir, "charts", "shop"), "-d", dir)
	got, want := template(t, ours), lab.Run(t, "helm", "template", "x", filepath.Join(dir, "shop-1.0.0.tgz"))
	if got != want {
		t.Errorf("ours:\n%s\nhelm's:\n%s", got, want)
	}
	contains(t, got, "name: sessions", "name: pages", "name: common", "files/kept.txt")

	for day := range 5 {
		again := must(chart.FromPath(t.Context(), tree(files, time.Now().AddDate(0, 0, day)), "charts/shop", opts))
		if again.Artifact.Descriptor.Digest != ours.Artifact.Descriptor.Digest {
			t.Fatal("the same files gave another digest")
		}
	}
}

func TestChartLockDecidesAndVendoredSubchartsStay(t *testing.T) {
	files := merge(
		chartFiles("", "shop", "1.0.0", "dependencies:\n- {name: cache, version: 2.x, repository: oci://charts.test}\n- {name: db, version: 1.x, repository: oci://charts.test}\n"),
		map[string]string{
			"Chart.lock":          "dependencies:\n- {name: cache, version: 2.0.5, repository: oci://charts.test}\n- {name: db, version: 1.0.0, repository: oci://charts.test}\n",
			"charts/db-1.0.0.tgz": string(lab.NewChart(t, chartFiles("", "db", "1.0.0", "")).Archive),
		})
	c := must(chart.FromPath(t.Context(), tree(files, time.Time{}), "./", chart.PathOptions{
		Dependency: func(_ context.Context, _, name, versions string) (*source.Chart, error) {
			if name != "cache" {
				t.Errorf("fetched %s, which is vendored", name)
			}
			return chart.FromArchive(lab.NewChart(t, chartFiles("", name, versions, "")).Archive)
		},
	}))
	contains(t, template(t, c), "version: 2.0.5", "name: db")
}

func TestAliasesKeepTheirOwnVersions(t *testing.T) {
	files := chartFiles("", "shop", "1.0.0", `dependencies:
- {name: cache, version: 2.0.0, repository: oci://charts.test}
- {name: cache, repository: oci://charts.test, alias: newer}
`)
	c := must(chart.FromPath(t.Context(), tree(files, time.Time{}), ".", chart.PathOptions{
		Dependency: func(_ context.Context, _, name, versions string) (*source.Chart, error) {
			return chart.FromArchive(lab.NewChart(t, chartFiles("", name, cmp.Or(versions, "2.9.0"), "")).Archive)
		},
	}))
	contains(t, template(t, c), "{name: cache}\ndata:\n  version: 2.0.0", "{name: newer}\ndata:\n  version: 2.9.0")
}

func TestValuesFilesReplaceTheDefaults(t *testing.T) {
	files := merge(chartFiles("", "shop", "1.0.0+build", ""), map[string]string{"env/prod.yaml": "image: {tag: prod}\n"})
	packaged := must(chart.FromArchive(lab.NewChart(t, files).Archive))

	contains(t, template(t, must(chart.WithValuesFiles(packaged, []string{"values.yaml", "./env/prod.yaml"}, false))),
		`{\"name\":\"shop\",\"tag\":\"prod\"}`, "version: 1.0.0+build")
	contains(t, template(t, must(chart.WithValuesFiles(packaged, []string{"env/prod.yaml"}, false))), `{\"image\":{\"tag\":\"prod\"}}`)
	for _, same := range [][]string{nil, {"./values.yaml"}, {"values.yaml", "absent.yaml"}} {
		if must(chart.WithValuesFiles(packaged, same, true)) != packaged {
			t.Errorf("%q made a new chart", same)
		}
	}
	if _, err := chart.WithValuesFiles(packaged, []string{"absent.yaml"}, false); err == nil || !strings.Contains(err.Error(), "ignoreMissingValuesFiles") {
		t.Errorf("a missing file: %v", err)
	}

	fsys := tree(map[string]string{"dist/shop.tgz": string(packaged.Data), "site.yaml": "from: root\n"}, time.Time{})
	if !bytes.Equal(must(chart.FromPath(t.Context(), fsys, "dist/shop.tgz", chart.PathOptions{})).Data, packaged.Data) {
		t.Error("an archive in a tree was packaged again")
	}
	c := must(chart.FromPath(t.Context(), fsys, "dist/shop.tgz", chart.PathOptions{ValuesFiles: []string{"site.yaml"}, VersionMetadata: "abc.1"}))
	contains(t, template(t, c), `{\"from\":\"root\"}`, "version: 1.0.0+abc.1")
}

func TestFromPathNamesEveryFault(t *testing.T) {
	fsys := tree(merge(chartFiles("common/", "common", "0.1.0", ""), chartFiles("shop/", "shop", "1.0.0", `dependencies:
- {name: common, version: 9.x, repository: "file://../common"}
- {name: outside, version: 1.x, repository: "file://../../outside"}
- {name: nicknamed, version: 1.x, repository: "@stable"}
`)), time.Time{})
	for name, wanted := range map[string][]string{
		"shop":           {`has version 0.1.0, and "9.x"`, "outside: file does not exist", `"@stable"`, `"prod.yaml"`, "source's root"},
		"../shop":        {`has version 0.1.0, and "9.x"`}, // as in Flux, the path stops at the root
		"shop/templates": {"no chart"},
		"absent":         {"does not exist"},
	} {
		_, err := chart.FromPath(t.Context(), fsys, name, chart.PathOptions{ValuesFiles: []string{"prod.yaml"}})
		if err == nil {
			t.Fatalf("%s was packaged", name)
		}
		contains(t, err.Error(), wanted...)
	}
}
