package pack

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/release"
)

// RenderOptions adjust [Render] and [RenderRelease].
type RenderOptions struct {
	// Options concern a blueprint's upstreams. A release has none.
	Options
	// Cluster may be empty where there is only one.
	Cluster string
	// Names picks Kustomizations, at any depth, as name or namespace/name.
	Names []string
	// Helm adds what each HelmRelease and ResourceSet would apply, after it.
	Helm bool
}

func (o RenderOptions) charts() render.ChartMode {
	if o.Helm {
		return render.AsWritten
	}
	return render.NoCharts
}

// Rendered is what one Kustomization would apply.
type Rendered struct {
	Kustomization string                       `json:"kustomization"`
	Namespace     string                       `json:"namespace"`
	Resources     []*unstructured.Unstructured `json:"resources"`
}

// Render builds a blueprint's Kustomizations and those that they make, parents
// first, as the repository has them: with no redirects.
func Render(ctx context.Context, bp *blueprint.Blueprint, opts RenderOptions) ([]Rendered, Report, error) {
	wanted, err := bp.Cluster(opts.Cluster)
	if err != nil {
		return nil, Report{}, err
	}
	j, err := newJob(bp, opts.Options, upstream.Options{Frozen: opts.Locked})
	if err != nil {
		return nil, Report{}, err
	}
	clusters, err := j.render(ctx, []blueprint.Cluster{wanted}, opts.charts())
	if err != nil {
		return nil, Report{}, err
	}
	rendered, err := pick(ctx, clusters[0].Result, opts)
	return rendered, j.report.done(), err
}

// RenderRelease builds a release as a site would, with its redirects, from its
// own content alone. A variable that only the site can fill stays as it is.
func RenderRelease(ctx context.Context, r release.Unverified, opts RenderOptions) ([]Rendered, Report, error) {
	result, err := renderRelease(ctx, r, opts.Cluster, opts.charts())
	if err != nil {
		return nil, Report{}, err
	}
	var report reporter
	report.nodes(result)
	rendered, err := pick(ctx, result, opts)
	return rendered, report.done(), err
}

func renderRelease(ctx context.Context, r release.Unverified, cluster string, charts render.ChartMode) (*render.Result, error) {
	wanted, err := emit.ClusterOf(r.Record, cluster)
	if err != nil {
		return nil, err
	}
	in := emit.New(emit.Of(r), wanted, emit.Site{Registry: anySite}, nil).Input()
	in.Charts = charts
	return render.New(marking{emit.NewFetcher(emit.Of(r), anySite)}).Render(ctx, in)
}

// pick fails only for faults in what was asked for.
func pick(ctx context.Context, result *render.Result, opts RenderOptions) ([]Rendered, error) {
	var faults faultList
	rendered := []Rendered{}
	unmatched := slices.Clone(opts.Names)
	var choices []string
	for n := range result.All() {
		if n.ID.Kind != object.Kustomization || n.CopyOf != nil {
			continue
		}
		choices = append(choices, n.ID.Name)
		isNamed := func(name string) bool { return name == n.ID.Name || name == n.ID.Namespace+"/"+n.ID.Name }
		if len(opts.Names) > 0 && !slices.ContainsFunc(opts.Names, isNamed) {
			continue
		}
		unmatched = slices.DeleteFunc(unmatched, isNamed)
		entry := Rendered{Kustomization: n.ID.Name, Namespace: n.ID.Namespace, Resources: []*unstructured.Unstructured{}}
		var add func(n *render.Node)
		add = func(n *render.Node) {
			faults.add(nil, result.FaultsOf(n)...)
			for _, o := range n.Objects {
				entry.Resources = append(entry.Resources, o.Unstructured)
				if i := slices.IndexFunc(n.Children, func(child *render.Node) bool { return child.Object == o }); opts.Helm && i >= 0 && n.Children[i].ID.Kind != object.Kustomization {
					add(n.Children[i])
				}
			}
		}
		add(n)
		rendered = append(rendered, entry)
	}
	if len(opts.Names) == 0 || len(unmatched) > 0 {
		faults.add(nil, result.Faults()...)
	}
	if err := faults.err(ctx); err != nil {
		return nil, err
	}
	if len(unmatched) > 0 {
		slices.Sort(choices)
		return nil, invalid{fmt.Errorf("no Kustomization is named %s; there are: %s", strings.Join(unmatched, " or "), strings.Join(slices.Compact(choices), ", "))}
	}
	return rendered, nil
}
