package helm

import (
	"bytes"
	"slices"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
)

// Chart is read once, for any number of renders side by side.
type Chart struct {
	Traits Traits
	loaded *chartv2.Chart
	crds   memo.Map[string, []*object.Object]
}

// Load reads a packaged chart.
func Load(archive []byte) (*Chart, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	return &Chart{Traits: Traits{}.withChart(loaded), loaded: loaded}, nil
}

// scratchCopy copies what Helm changes as it settles dependencies. Values it
// copies by itself, and files it only reads.
func scratchCopy(chart *chartv2.Chart) *chartv2.Chart {
	copied, metadata := *chart, *chart.Metadata
	copied.Metadata, metadata.Dependencies = &metadata, slices.Clone(metadata.Dependencies)
	for i, dependency := range metadata.Dependencies {
		own := *dependency
		metadata.Dependencies[i] = &own
	}
	copied.SetDependencies()
	for _, subchart := range chart.Dependencies() {
		copied.AddDependency(scratchCopy(subchart))
	}
	return &copied
}
