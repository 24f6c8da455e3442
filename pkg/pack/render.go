package pack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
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

func (o RenderOptions) chartMode() render.ChartMode {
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
// first, as the repository has them: with no redirects. A Secret that the
// repository has committed is given as it is. Whatever came from a stand-in's
// Secret, or from one that is not committed, is replaced by ***.
func Render(ctx context.Context, bp *blueprint.Blueprint, opts RenderOptions) ([]Rendered, Report, error) {
	wanted, err := bp.Cluster(opts.Cluster)
	if err != nil {
		return nil, Report{}, err
	}
	p, err := newPacker(bp, opts.Options, upstream.Options{Frozen: opts.Locked})
	if err != nil {
		return nil, Report{}, err
	}
	p.installOnly = true
	clusters, err := p.renderClusters(ctx, []blueprint.Cluster{wanted}, opts.chartMode())
	if err != nil {
		return nil, Report{}, err
	}
	c := clusters[0]
	nodes, err := selectKustomizations(ctx, c.Result, opts)
	if err := errors.Join(p.faults.err(ctx), err); err != nil {
		return nil, p.report.finish(), err
	}
	mask, err := p.newRenderMask(ctx, c)
	if err != nil {
		return nil, p.report.finish(), err
	}
	rendered := listObjects(nodes, opts.Helm, mask)
	if mask.hidSomething {
		p.report.notef("%s stands for what came from a Secret that is a stand-in, or is not committed", redact.Hidden)
	}
	return rendered, p.report.finish(), nil
}

// RenderRelease builds a release as a site would, with its redirects, from its
// own content alone. A variable that only the site can fill stays as it is.
func RenderRelease(ctx context.Context, r release.Unverified, opts RenderOptions) ([]Rendered, Report, error) {
	wanted, err := emit.ClusterOf(r.Record, opts.Cluster)
	if err != nil {
		return nil, Report{}, err
	}
	input := emit.NewSet(emit.ReleaseOf(r), wanted, emit.Site{Registry: placeholderRegistry}, nil).Input()
	input.Charts = opts.chartMode()
	fetcher := newRecordingFetcher(emit.NewFetcher(emit.ReleaseOf(r), placeholderRegistry))
	result, err := render.New(fetcher).Render(ctx, input)
	if err != nil {
		return nil, Report{}, err
	}
	var report reporter
	report.addRemarksOf(result)
	nodes, err := selectKustomizations(ctx, result, opts)
	if err != nil {
		return nil, report.finish(), err
	}
	return listObjects(nodes, opts.Helm, &renderMask{}), report.finish(), nil
}

// selectKustomizations gives those that opts names, or all. If it names some, a
// fault in another is no error.
func selectKustomizations(ctx context.Context, result *render.Result, opts RenderOptions) ([]*render.Node, error) {
	var faults faultList
	var selected []*render.Node
	var choices []string
	unmatched := slices.Clone(opts.Names)
	for n := range result.All() {
		if n.ID.Kind != object.Kustomization || n.CopyOf != nil {
			continue
		}
		choices = append(choices, result.Secrets().Hide(n.ID.Name))
		matches := func(name string) bool { return name == n.ID.Name || name == n.ID.Namespace+"/"+n.ID.Name }
		if len(opts.Names) > 0 && !slices.ContainsFunc(opts.Names, matches) {
			continue
		}
		unmatched = slices.DeleteFunc(unmatched, matches)
		selected = append(selected, n)
		walkPrinted(n, opts.Helm, func(printed *render.Node) { faults.add(nil, result.FaultsOf(printed)...) }, nil)
	}
	// A name may be unmatched because the Kustomization that would make it has failed.
	if len(opts.Names) == 0 || len(unmatched) > 0 {
		faults.add(nil, result.Faults()...)
	}
	if err := faults.err(ctx); err != nil {
		return nil, err
	}
	if len(unmatched) > 0 {
		slices.Sort(choices)
		return nil, inputError{fmt.Errorf("no Kustomization is named %s; there are: %s", strings.Join(unmatched, " or "), strings.Join(slices.Compact(choices), ", "))}
	}
	return selected, nil
}

// walkPrinted visits a Kustomization and its objects in the order of printing. With
// helm, each HelmRelease and ResourceSet is followed by what it makes. Either
// visitor may be nil.
func walkPrinted(n *render.Node, helm bool, visitNode func(*render.Node), visitObject func(*object.Object)) {
	if visitNode != nil {
		visitNode(n)
	}
	expanded := map[*object.Object]*render.Node{}
	for _, child := range n.Children {
		if helm && child.ID.Kind != object.Kustomization {
			expanded[child.Object] = child
		}
	}
	for _, o := range n.Objects {
		if visitObject != nil {
			visitObject(o)
		}
		if child := expanded[o]; child != nil {
			walkPrinted(child, helm, visitNode, visitObject)
		}
	}
}

func listObjects(kustomizations []*render.Node, helm bool, mask *renderMask) []Rendered {
	rendered := []Rendered{}
	for _, n := range kustomizations {
		entry := Rendered{Kustomization: mask.name(n.ID.Name), Namespace: mask.name(n.ID.Namespace), Resources: []*unstructured.Unstructured{}}
		walkPrinted(n, helm, nil, func(o *object.Object) { entry.Resources = append(entry.Resources, mask.object(o)) })
		rendered = append(rendered, entry)
	}
	return rendered
}
