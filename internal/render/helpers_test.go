package render

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
)

type files = map[string]string

// example is a repository with its upstreams. The root builds the folder "root".
type example struct {
	tree files
	// charts has the files of each chart, apart from a plain Chart.yaml.
	charts map[string]files
	// remote is what every Git repository holds, and the files at URLs, by base name.
	remote files
	// standIns is a YAML stream of the site's ConfigMaps and Secrets.
	standIns string
	mode     ChartMode
	// adjust, if set, changes the input.
	adjust func(*Input)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func inMemory(content files) *source.Files {
	all := source.NewFiles()
	for name, text := range content {
		all.Add(name, []byte(text))
	}
	return all
}

func tgz(folder string, content files) []byte {
	selection := source.Selection{Files: map[string][]byte{}}
	for name, text := range content {
		selection.Files[path.Join(folder, name)] = []byte(text)
	}
	return must(selection.Layer())
}

func chartTgz(name string, content files) []byte {
	all := files{"Chart.yaml": "{apiVersion: v2, version: 1.0.0, name: " + name + "}"}
	maps.Copy(all, content)
	return tgz(name, all)
}

func (e example) Git(context.Context, string, sourcev1.GitRepositorySpec) (*source.Snapshot, error) {
	return &source.Snapshot{Commit: "1", Files: inMemory(e.remote)}, nil
}

func (e example) OCI(context.Context, string, sourcev1.OCIRepositorySpec) (*source.Layer, error) {
	layer := &source.Layer{}
	layer.Data = tgz(".", e.remote)
	return layer, nil
}

func (e example) Chart(_ context.Context, _ string, _ sourcev1.HelmRepositorySpec, name, _ string) (*source.Chart, error) {
	if e.charts[name] == nil {
		return nil, fmt.Errorf("%w: chart %s", source.ErrNoMatch, name)
	}
	return chart.FromArchive(chartTgz(name, e.charts[name]))
}

func (e example) File(_ context.Context, url string) ([]byte, error) {
	return []byte(e.remote[path.Base(url)]), nil
}

func (e example) render(t *testing.T) *Result {
	t.Helper()
	standIns := must(object.Parse(strings.NewReader(e.standIns)))
	in := Input{
		Roots:    []Root{{Namespace: "ns", Name: "root", Spec: kustomizev1.KustomizationSpec{Path: "root"}}},
		Tree:     source.NewTree(inMemory(e.tree), source.TreeOptions{}),
		Self:     []object.ID{object.NewID(object.GitRepository, "ns", "self")},
		External: []object.ID{object.NewID(object.GitRepository, "ns", "site")},
		Charts:   max(e.mode, AsWritten), Upgrades: true,
		Site: func(_ context.Context, id object.ID) (*object.Object, error) {
			for _, standIn := range standIns {
				if object.IDOf(standIn) == id {
					return object.New(standIn), nil
				}
			}
			return nil, nil
		},
	}
	for _, standIn := range standIns {
		in.StandIns = append(in.StandIns, object.New(standIn))
	}
	if e.adjust != nil {
		e.adjust(&in)
	}
	result, err := NewSharing(e).Render(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// outputs lists the objects that [output] wrote, as "chain: value".
func outputs(result *Result) string {
	var lines []string
	for n := range result.All() {
		for _, o := range slices.Concat(n.Objects, n.OnUpgrade) {
			if o.GetKind() == "Output" {
				lines = append(lines, fmt.Sprintf("%s: %v", n.ID.Name, o.Field("value")))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), ", ")
}

// wantFault wants a single fault that holds text.
func wantFault(t *testing.T, result *Result, text string) {
	t.Helper()
	faults := result.Faults()
	if len(faults) != 1 || !strings.Contains(faults[0].Error(), text) {
		t.Fatalf("got the faults %.600v, want one with %q", faults, text)
	}
}

func manifest(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: ns}\n%s\n", apiVersion, kind, name, rest)
}

// output is an object whose value a test looks at.
func output(value string) string {
	return manifest("example.test/v1", "Output", "out", "value: "+value)
}

func configMap(name, data string) string { return manifest("v1", "ConfigMap", name, "data: "+data) }
func secret(name, data string) string    { return manifest("v1", "Secret", name, "stringData: "+data) }

func fluxSource(kind, name, spec string) string {
	return manifest("source.toolkit.fluxcd.io/v1", kind, name, "spec: {"+spec+"}")
}

// kustomization builds the folder of its own name, from the repository unless spec names a source.
func kustomization(name, spec string) string {
	if !strings.Contains(spec, "sourceRef") {
		spec = "sourceRef: {kind: GitRepository, name: self}, " + spec
	}
	return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "spec: {path: "+name+", "+spec+"}")
}

var helmRepository = fluxSource("HelmRepository", "charts", "url: https://charts.test")

// helmRelease installs the chart of its own name from helmRepository.
func helmRelease(name, spec string) string {
	return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name,
		"spec: {chart: {spec: {chart: "+name+", sourceRef: {kind: HelmRepository, name: charts}}}, "+spec+"}")
}

// installing is a repository with one HelmRelease, of the chart "app".
func installing(chartFiles files, spec string, more ...string) example {
	return example{
		tree:   files{"root/all.yaml": helmRepository + helmRelease("app", spec) + strings.Join(more, "")},
		charts: map[string]files{"app": chartFiles},
	}
}

func templates(text string) files { return files{"templates/all.yaml": text} }
