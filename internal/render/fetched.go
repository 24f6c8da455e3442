package render

import (
	"context"
	"fmt"
	"iter"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
)

// Fetched is something that a node took from an upstream.
type Fetched struct {
	// By is the source object that asks. For a chart under spec.chart, it is the HelmRelease.
	By object.ID
	// Namespace is that of the Secrets which Verify names.
	Namespace string
	// Verify is the object's `verify`, or nil.
	Verify any
	// Pin is zero for a chart that is built from a tree.
	Pin lock.Request
	// Layer is nil for a Git commit.
	Layer *source.Layer
}

// nodeKey is the context key of the node that is being evaluated. Fetches happen several
// calls below it, in includes and generators, and are recorded on that node.
type nodeKey struct{}

func recordFetched(ctx context.Context, fetched Fetched) {
	if n, ok := ctx.Value(nodeKey{}).(*Node); ok {
		n.Fetched = append(n.Fetched, fetched)
	}
}

func recordTree(ctx context.Context, id object.ID, tree *source.Tree) {
	if n, ok := ctx.Value(nodeKey{}).(*Node); ok && tree != nil {
		n.trees = append(n.trees, sourceTree{id, tree})
	}
}

// sourceTree is the files of a source. The ID is zero for the repository's own, if no source means them.
type sourceTree struct {
	id   object.ID
	tree *source.Tree
}

// Omissions lists, for each source that was read, what builds came across in it and Flux's
// artifact or the checkout lacks.
func (r *Result) Omissions() iter.Seq2[object.ID, source.Omission] {
	return func(yield func(object.ID, source.Omission) bool) {
		seen := map[*source.Tree]bool{}
		for n := range r.All() {
			for _, read := range n.trees {
				if seen[read.tree] {
					continue
				}
				seen[read.tree] = true
				for _, omission := range read.tree.Omissions() {
					if !yield(read.id, omission) {
						return
					}
				}
			}
		}
	}
}

// Secret gives a Secret's data, from the tree or else from [Input.Site].
func (r *Result) Secret(ctx context.Context, namespace, name string) (map[string]string, error) {
	id := object.NewID(object.Secret, namespace, name)
	finished := &pass{in: r.in, state: r.state, secrets: &secrets{}}
	found, err := finished.settings(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case found == nil:
		return nil, fmt.Errorf("nothing in the tree defines %s; give it under `standIns`", id)
	case len(found.values) == 0 && len(found.encrypted) > 0:
		return nil, fmt.Errorf("%s is encrypted; give its public keys under `standIns`", id)
	}
	return found.values, nil
}
