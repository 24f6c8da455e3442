package pack

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
)

// resolved is all that a blueprint calls for, with every range, branch and tag
// pinned to a digest or a commit.
type resolved struct {
	// clusters hold, on their nodes, the sources and charts that the render fetched.
	clusters []*cluster
	// sound has those of them whose Flux objects have no fault, and so can be redirected and proved.
	sound []*cluster
	// isWhole is false if a fault may have kept something from being found.
	isWhole bool
	images  []pinnedImage
	files   []pinnedFile
	// extraCharts are those that the blueprint lists under `charts`. One that could
	// not be fetched is nil.
	extraCharts []*source.Chart
}

const staleDigestHeading = "these charts are not the archives whose digests their repositories' index.yaml lists, " +
	"and are taken as served, as Helm and Flux take them; ask each publisher whether it was built again"

// resolve renders every cluster, checks the result, and pins the images and files. What is
// wrong with the repository is no error here: it is added to the packer's faults.
func (p *packer) resolve(ctx context.Context) (resolved, error) {
	clusters, err := p.renderClusters(ctx, p.blueprint.Clusters, render.AsCarried)
	if err != nil {
		return resolved{}, err
	}
	found := resolved{clusters: clusters, extraCharts: p.fetchExtraCharts(ctx)}
	for _, name := range p.upstream.StaleDigests() {
		p.report.warnInList(staleDigestHeading, p.hideSecrets(name, found))
	}
	checks := newChecker(p)
	for _, c := range clusters {
		p.faults.add(c, c.Faults()...)
		checks.checkCluster(c)
		if !p.faults.has(c) {
			found.sound = append(found.sound, c)
		}
	}
	images := p.findImages(ctx, clusters)
	for _, c := range clusters {
		p.checkFluxImagesKnown(c)
	}
	p.askAboutOperators()
	p.startEvidenceSearch(ctx, found, images)
	found.images = p.pinImages(ctx, images)
	found.files = p.pinFiles(ctx, p.blueprint.Files)
	found.isWhole = !p.faults.any()
	return found, ctx.Err()
}

func (p *packer) fetchExtraCharts(ctx context.Context) []*source.Chart {
	charts := make([]*source.Chart, len(p.blueprint.Charts))
	inParallel(charts, func(i int) {
		wanted := p.blueprint.Charts[i]
		url, name := wanted.URL, wanted.Name
		if name == "" { // an oci:// URL ends in the chart's name
			lastSlash := strings.LastIndex(url, "/")
			url, name = url[:lastSlash], url[lastSlash+1:]
		}
		chart, err := p.fetcher.Chart(ctx, name, render.RepositoryAt(url), name, wanted.Version)
		if err != nil {
			p.faults.inBlueprint(p.extraChartField(i))(err)
			return
		}
		charts[i] = chart
	})
	return charts
}

func (p *packer) extraChartField(i int) string {
	return fmt.Sprintf("%s: charts[%d]", p.blueprint.File, i)
}

// holdsPrivate reports whether text has a value of a Secret or a stand-in in it,
// and so must stay out of the release.
func (r resolved) holdsPrivate(text string) bool {
	return slices.ContainsFunc(r.clusters, func(c *cluster) bool { return c.HoldsPrivate(text) })
}
