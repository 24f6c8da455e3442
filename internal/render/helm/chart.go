package helm

import (
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/budget"
)

// Chart is a chart that has been read once, for any number of renders side by side.
type Chart struct {
	Traits Traits
	loaded *chartv2.Chart
	pool   *object.Pool
	// crds holds the parsed files of the crds folders, by name.
	crds memo.Map[string, []*object.Object]
	// listed holds the images in the annotations, by the values of a release.
	listed memo.Map[string, listing]
}

// Load reads a packaged chart. What it renders shares its content through the pool.
func Load(archive []byte, pool *object.Pool) (*Chart, error) {
	loaded, err := chart.Load(archive)
	if err != nil {
		return nil, err
	}
	traits := Traits{}.withChart(loaded)
	traits.Version = readsOwnVersion(loaded)
	instrument(loaded, pool)
	return &Chart{Traits: traits, loaded: loaded, pool: pool}, nil
}

// Parsed is the chart as Helm holds it. Don't change it.
func (c *Chart) Parsed() *chartv2.Chart { return c.loaded }

// instrument makes the templates of a chart and of its subcharts count their work. It also
// frees what no render needs: the templates as they were, the slack in Helm's buffers, and
// the files that another version or copy of the chart has too.
func instrument(c *chartv2.Chart, pool *object.Pool) {
	c.Raw = nil
	for _, file := range c.Files {
		file.Data = pool.ShareFile(slices.Clone(file.Data))
	}
	for i, file := range c.Templates {
		text := budget.Instrument(string(file.Data), "{{", "}}")
		c.Templates[i] = &common.File{Name: file.Name, ModTime: file.ModTime, Data: pool.ShareFile([]byte(text))}
	}
	for _, subchart := range c.Dependencies() {
		instrument(subchart, pool)
	}
}

// copyForRender copies the parts of a chart that Helm changes when it enables and
// renames subcharts. Helm copies the values by itself, and only reads the files.
func copyForRender(c *chartv2.Chart) *chartv2.Chart {
	metadata := *c.Metadata
	metadata.Dependencies = slices.Clone(metadata.Dependencies)
	for i, dependency := range metadata.Dependencies {
		metadata.Dependencies[i] = new(*dependency)
	}
	copied := *c
	copied.Metadata = &metadata
	copied.SetDependencies()
	for _, subchart := range c.Dependencies() {
		copied.AddDependency(copyForRender(subchart))
	}
	return &copied
}
