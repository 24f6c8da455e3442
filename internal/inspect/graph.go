package inspect

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// GraphNode is a Kustomization, a HelmRelease or a ResourceSet. It names other
// nodes by their addresses.
type GraphNode struct {
	Address string `json:"address"`
	// MadeBy is empty for a top-level Kustomization.
	MadeBy    string   `json:"madeBy,omitempty"`
	DependsOn []string `json:"dependsOn,omitempty"`
}

// Graph renders one of a release's clusters and lists its Flux objects, parents
// first. A chart that can't be rendered without the site's values is no error:
// its HelmRelease is listed without children.
func Graph(ctx context.Context, r release.Unverified, cluster string) ([]GraphNode, error) {
	result, err := renderCluster(ctx, r, cluster)
	if err != nil {
		return nil, err
	}
	nodes := []GraphNode{}
	var faults []error
	for n := range result.All() {
		if n.Chart == nil {
			for _, fault := range result.FaultsOf(n) {
				faults = append(faults, fault)
			}
		}
		if !n.ID.IsSource() {
			nodes = append(nodes, graphNode(n))
		}
	}
	if len(faults) > 0 {
		return nil, renderError{errors.Join(faults...)}
	}
	return nodes, nil
}

// renderError marks a release that was read, but does not render, as bad input.
type renderError struct{ error }

func (e renderError) Unwrap() []error { return []error{e.error, blueprint.ErrInvalid} }

func graphNode(n *render.Node) GraphNode {
	node := GraphNode{Address: n.ID.String()}
	if n.Parent != nil {
		node.MadeBy = n.Parent.ID.String()
	}
	for _, id := range n.DependsOn() {
		node.DependsOn = append(node.DependsOn, id.String())
	}
	return node
}

// renderCluster fails if a layer can't be read. Other faults stay on their nodes.
func renderCluster(ctx context.Context, r release.Unverified, name string) (*render.Result, error) {
	cluster, err := emit.ClusterOf(r.Record, name)
	if err != nil {
		return nil, err
	}
	var readErr atomic.Pointer[error]
	content := emit.ReleaseOf(r)
	content.Layer = func(ctx context.Context, artifact digest.Digest) ([]byte, error) {
		data, err := r.Layer(ctx, artifact)
		if err != nil {
			readErr.Store(&err)
		}
		return data, err
	}
	// The graph is the same at every site, so any registry's name will do.
	registry := oci.Prefix{Registry: "site.invalid"}
	input := emit.NewSet(content, cluster, emit.Site{Registry: registry}, nil).Input()
	result, err := render.New(emit.NewFetcher(content, registry)).Render(ctx, input)
	if failure := readErr.Load(); failure != nil {
		return nil, *failure
	}
	return result, err
}
