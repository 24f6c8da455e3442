package render

import (
	"context"
	"fmt"
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/helm"
	"github.com/bundle/bundle/internal/source"
)

// At the site every chart comes from an OCIRepository, so helm-controller adds a suffix to
// its version: 1.2.3 becomes 1.2.3+<digest>. This file decides which charts need a
// [chart.PlainCopy], whose templates don't see that suffix.

// carry prepares a chart that the repository does not take from an OCIRepository. n.Objects
// is its render under plain, which has the chart's own version. carry returns the request
// whose render the site must equal.
func (p *pass) carry(ctx context.Context, n *Node, release *helmv2.HelmRelease, plain, suffixed helm.Request, traits helm.Traits) (helm.Request, error) {
	n.GainsSuffix = !p.tracksRevisions(n)
	showsSuffix := traits.Version || p.rendersDiffer(ctx, n.Chart, plain, suffixed, traits)
	if showsSuffix && n.GainsSuffix {
		return plain, p.usePlainCopy(n)
	}

	objects, err := p.release(ctx, n.Chart, release, suffixed)
	if err != nil || showsSuffix && SuffixBreaks(n.Objects, objects) {
		return plain, p.usePlainCopy(n)
	}
	n.Objects = objects
	if showsSuffix && slices.ContainsFunc(objects, isFollowed) {
		// A site may run this chart through a HelmChart, with no suffix. It can stay so.
		n.PlainCopy, err = p.plainCopy(n.Chart)
	}
	return suffixed, err
}

// tracksRevisions reports whether the repository's own Flux puts its source's revision on
// a chart's version. The suffix at the site then takes the place of that one.
func (p *pass) tracksRevisions(n *Node) bool {
	spec, from := n.Object.Field("spec", "chart", "spec"), n.Source
	switch n.Source.Kind {
	case object.ExternalArtifact:
		return true
	case object.HelmChart:
		named := p.peek(n.Source).object // chartOf has found it
		spec, from = named.Field("spec"), sourceOf(named, n.Source)
	}
	fields, _ := spec.(map[string]any)
	return from.Kind != object.HelmRepository && fields["reconcileStrategy"] == sourcev1.ReconcileStrategyRevision
}

// rendersDiffer finds a chart that reads its version in a way that [helm.Traits] misses.
func (p *pass) rendersDiffer(ctx context.Context, c *source.Chart, plain, suffixed helm.Request, traits helm.Traits) bool {
	output := func(req helm.Request) ([]*object.Object, error) {
		if !p.in.Upgrades || !traits.Upgrade {
			return p.chartOutput(ctx, c, req)
		}
		installed, upgraded, _ := p.upgradeOutput(ctx, c, req) // renderUpgrade reports a failure
		return slices.Concat(installed, upgraded), nil
	}
	before, _ := output(plain)
	after, err := output(suffixed)
	return err != nil || !slices.EqualFunc(before, after, (*object.Object).Equal)
}

func (p *pass) usePlainCopy(n *Node) (err error) {
	n.UsesPlainCopy = true
	n.PlainCopy, err = p.plainCopy(n.Chart)
	return err
}

func (p *pass) plainCopy(original *source.Chart) (*source.Chart, error) {
	return p.charts.Get(fmt.Sprint("copy of ", original.Artifact.Descriptor.Digest), func() (*source.Chart, error) {
		loaded, err := p.load(original)
		if err != nil {
			return nil, err
		}
		return chart.PlainCopy(original, loaded.Parsed())
	})
}

// ChartAtSite is the chart that a release gives the node's HelmRelease.
func (n *Node) ChartAtSite() *source.Chart {
	if n.UsesPlainCopy {
		return n.PlainCopy
	}
	return n.Chart
}

func isFollowed(o *object.Object) bool {
	id, _ := o.ID("")
	return becomesNode(id)
}

// SuffixBreaks compares what a chart renders under its own version with what it renders
// under the suffixed one. It reports whether the suffix changes which objects or images
// there are, or makes a name or a label invalid.
func SuffixBreaks(plain, suffixed []*object.Object) bool {
	return !slices.EqualFunc(plain, suffixed, func(before, after *object.Object) bool {
		if before.Equal(after) {
			return true
		}
		hasSameImages := slices.Equal(images.Find(before.Unstructured), images.Find(after.Unstructured))
		return hasSameImages && invalidNames(after) <= invalidNames(before)
	})
}

// invalidNames counts the faults in an object's name and in its labels.
func invalidNames(o *object.Object) int {
	return len(validation.IsDNS1123Subdomain(o.GetName())) + invalidLabels(o.Object)
}

// invalidLabels counts the bad values among labels and selectors at any depth.
func invalidLabels(value any) (count int) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			count += invalidLabels(item)
		}
	case map[string]any:
		for key, nested := range value {
			count += invalidLabels(nested)
			labels, _ := nested.(map[string]any)
			if !slices.Contains([]string{"labels", "matchLabels", "selector"}, key) {
				continue
			}
			for label := range maps.Values(labels) {
				if text, ok := label.(string); ok && len(validation.IsValidLabelValue(text)) > 0 {
					count++
				}
			}
		}
	}
	return count
}
