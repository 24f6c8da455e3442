package render

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
)

// chartOf gives the chart that a HelmRelease names under spec.chart or spec.chartRef.
func (p *pass) chartOf(ctx context.Context, n *Node) (*source.Chart, error) {
	if n.Object.Field("spec", "chartRef") == nil {
		template, ok := n.Object.Field("spec", "chart").(map[string]any)
		if !ok {
			return nil, errors.New("it names no chart: give it a chart or a chartRef")
		}
		if err := checkValueDecided(n.Parent, "spec.chart.spec", template["spec"]); err != nil {
			return nil, err
		}
		return p.chartFromSpec(ctx, n.ID, n.Source, template["spec"])
	}
	if err := checkDecided(n.Parent, n.Object, "chartRef"); err != nil {
		return nil, err
	}
	switch n.Source.Kind {
	case object.HelmChart:
		return p.namedHelmChart(ctx, n.Source)
	case object.OCIRepository:
		layer, err := p.ociLayer(ctx, n.Source, new(sourcev1.OCIRepositorySpec))
		if err != nil {
			return nil, err
		}
		found, err := p.charts.Get(object.Key(layer.Artifact.Descriptor.Digest, layer.MediaType), func() (*source.Chart, error) { return chart.FromLayer(layer) })
		return found, about(n.Source, err)
	}
	tree, err := p.tree(ctx, n.Source, nil)
	if err != nil {
		return nil, err
	}
	return p.chartFromTree(ctx, n.Source, tree, sourcev1.HelmChartSpec{Chart: chartFolder(tree)})
}

// chartFolder finds the chart in an artifact. It lies at the top, or else in the only
// folder, as it does in a packaged chart.
func chartFolder(tree *source.Tree) string {
	entries, _ := tree.ReadDir(".") // packaging the chart reports an error
	if len(entries) != 1 {
		return "."
	}
	if _, err := fs.Stat(tree, path.Join(entries[0].Name(), "Chart.yaml")); err != nil {
		return "."
	}
	return entries[0].Name()
}

func (p *pass) namedHelmChart(ctx context.Context, id object.ID) (*source.Chart, error) {
	found, err := findSource(p, id, new(sourcev1.HelmChartSpec))
	if err != nil {
		return nil, err
	}
	named, err := p.helmChart(ctx, id, found)
	return named, about(id, err)
}

func (p *pass) helmChart(ctx context.Context, id object.ID, found definition) (*source.Chart, error) {
	if err := checkDecided(found.by, found.object, "chart", "version", "sourceRef", "valuesFiles"); err != nil {
		return nil, err
	}
	return p.chartFromSpec(ctx, id, sourceOf(found.object, id), found.object.Field("spec"))
}

// chartFromSpec does what source-controller does for a HelmChart. by is the object that
// asks, from is the chart's source, and fields is the HelmChart's spec.
func (p *pass) chartFromSpec(ctx context.Context, by, from object.ID, fields any) (*source.Chart, error) {
	var spec struct {
		sourcev1.HelmChartSpec
		// ValuesFile exists only in older API versions.
		ValuesFile string `json:"valuesFile"`
	}
	if err := decode(fields, &spec); err != nil {
		return nil, err
	}
	if spec.ValuesFile != "" {
		spec.ValuesFiles = append([]string{spec.ValuesFile}, spec.ValuesFiles...)
	}
	// A HelmRelease's HelmChart is made in its source's namespace.
	written, _ := fields.(map[string]any)
	asked := Fetched{By: by, Namespace: from.Namespace, Verify: written["verify"]}
	if from.Kind != object.HelmRepository {
		if asked.Verify != nil {
			recordFetched(ctx, asked)
		}
		tree, err := p.tree(ctx, from, nil)
		if err != nil {
			return nil, err
		}
		return p.chartFromTree(ctx, from, tree, spec.HelmChartSpec)
	}

	var repository sourcev1.HelmRepositorySpec
	if _, err := findSource(p, from, &repository); err != nil {
		return nil, err
	}
	fetched, err := p.fetcher.Chart(ctx, by.Name, repository, spec.Chart, spec.Version)
	if err != nil {
		return nil, about(from, err)
	}
	asked.Pin = fetched.Pin
	asked.Layer = &fetched.Layer
	recordFetched(ctx, asked)
	if len(spec.ValuesFiles) == 0 {
		return fetched, nil
	}
	return p.charts.Get(object.Key(fetched.Artifact.Descriptor.Digest, spec.ValuesFiles, spec.IgnoreMissingValuesFiles), func() (*source.Chart, error) {
		return chart.WithValuesFiles(fetched, spec.ValuesFiles, spec.IgnoreMissingValuesFiles)
	})
}

// chartFromTree packages a chart that lies in a source's files. source-controller may add
// the source's revision to the version. We don't, because at the site Flux adds the
// chart's own digest there.
func (p *pass) chartFromTree(ctx context.Context, from object.ID, tree *source.Tree, spec sourcev1.HelmChartSpec) (*source.Chart, error) {
	folder := source.Clean(spec.Chart)
	key := fmt.Sprintf("%p %s", tree, object.Key(folder, spec.ValuesFiles, spec.IgnoreMissingValuesFiles, p.in.IsForeign != nil))
	packaged, err := p.charts.Get(key, func() (*source.Chart, error) {
		return chart.FromPath(ctx, tree, folder, chart.PathOptions{
			ValuesFiles:              spec.ValuesFiles,
			IgnoreMissingValuesFiles: spec.IgnoreMissingValuesFiles,
			IsForeign:                p.in.IsForeign,
			Dependency: func(ctx context.Context, url, name, versions string) (*source.Chart, error) {
				return p.fetcher.Chart(ctx, name, RepositoryAt(url), name, versions)
			},
		})
	})
	return packaged, about(from, err)
}

// RepositoryAt is the HelmRepository for a bare URL.
func RepositoryAt(url string) sourcev1.HelmRepositorySpec {
	if strings.HasPrefix(url, sourcev1.OCIRepositoryPrefix) {
		return sourcev1.HelmRepositorySpec{URL: url, Type: sourcev1.HelmRepositoryTypeOCI}
	}
	return sourcev1.HelmRepositorySpec{URL: url}
}
