package render

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/object"
)

// sideBySide is how many nodes run at once. Most wait on a fetch.
const sideBySide = 16

// pass is one walk from the roots down. It runs in waves: the nodes of a wave
// read the world side by side, and what they made joins it afterwards, in
// order, so that no result depends on timing.
type pass struct {
	*Renderer
	in       Input
	previous *pass

	roots   []*Node
	pending []*Node
	nodes   int
	world   world
	secrets *secrets

	mu      sync.Mutex
	answers []answer
}

func newPass(r *Renderer, in Input, previous *pass) *pass {
	p := &pass{Renderer: r, in: in, previous: previous, world: newWorld(previous), secrets: &secrets{}}
	for _, o := range in.Given {
		if id, ok := o.ID(""); ok {
			p.world.add(id, o, nil)
		}
	}
	for _, root := range in.Roots {
		p.roots = append(p.roots, p.rootNode(root))
	}
	p.pending = slices.Clone(p.roots)
	return p
}

func (p *pass) run(ctx context.Context) error {
	for len(p.pending) > 0 && ctx.Err() == nil {
		wave := p.nextWave()
		var group errgroup.Group
		group.SetLimit(sideBySide)
		for _, n := range wave {
			group.Go(func() error {
				if n.Err == nil {
					n.Err = p.evaluate(ctx, n)
				}
				return nil
			})
		}
		_ = group.Wait() // faults stay on their nodes
		for _, n := range wave {
			p.adopt(n)
		}
		if p.nodes > maxNodes {
			return fmt.Errorf("%w: the tree makes more than %d Flux objects: look for a Kustomization that repeats a folder above it", ErrFault, maxNodes)
		}
	}
	return nil
}

// nextWave takes the nodes that are likeliest to find all they need. A wrong
// guess costs a second pass, never a wrong result.
func (p *pass) nextWave() []*Node {
	ranks := make([]int, len(p.pending))
	for i, n := range p.pending {
		ranks[i] = p.rank(n)
	}
	best := slices.Min(ranks)
	var wave, rest []*Node
	for i, n := range p.pending {
		if ranks[i] == best {
			wave = append(wave, n)
		} else {
			rest = append(rest, n)
		}
	}
	p.pending = rest
	return wave
}

// rank puts Kustomizations before charts, which are slow and seldom make what
// another needs, and then the nodes that have their settings before the rest.
func (p *pass) rank(n *Node) int {
	const lacksSettings, isChart, lacksSource = 1, 2, 4
	rank := 0
	if n.ID.Kind != object.Kustomization {
		rank += isChart
	}
	if slices.ContainsFunc(slices.Concat(n.References("valuesFrom"), n.References("postBuild", "substituteFrom")), p.lacks) {
		rank += lacksSettings
	}
	if id := sourceOf(n.Object, n.ID); id.Name != "" && p.lacks(id) && !p.isSelf(id) && !p.isExternal(id) {
		rank += lacksSource
	}
	return rank
}

func (p *pass) evaluate(ctx context.Context, n *Node) error {
	n.Source = sourceOf(n.Object, n.ID)
	ctx = context.WithValue(ctx, nodeKey{}, n)
	var err error
	switch n.ID.Kind {
	case object.Kustomization:
		err = p.kustomization(ctx, n)
	case object.HelmRelease:
		err = p.helmRelease(ctx, n)
	case object.ResourceSet:
		err = p.resourceSet(n)
	case object.FluxInstance:
		err = p.fluxInstance(ctx, n)
	default:
		err = p.source(ctx, n)
	}
	if errors.Is(err, errExternal) {
		n.External = true
		return nil
	}
	return err
}

// adopt adds what a node made to the world, and queues the Flux objects in it.
func (p *pass) adopt(n *Node) {
	if n.Distribution != nil {
		p.adoptDistribution(n)
	}
	for _, o := range n.Objects {
		id, known := o.ID(n.DefaultNamespace())
		if !known {
			continue
		}
		remote := n.Object.Field("spec", "kubeConfig") != nil
		if !remote {
			p.world.add(id, o, n)
		}
		if !id.IsSource() && !slices.Contains([]string{object.Kustomization, object.HelmRelease, object.ResourceSet, object.FluxInstance}, id.Kind) {
			continue
		}
		child := &Node{ID: id, Object: o, Parent: n}
		switch {
		case id.Namespace == "":
			child.Err = errors.New("it has no namespace, so Flux can't apply it: give it one, or give its Kustomization a targetNamespace")
		case remote:
			child.Err = fmt.Errorf("%s applies it to another cluster, which would lack the release's sources: list that cluster under `clusters` instead", n.ID)
		case id.Kind == object.Kustomization:
			p.matchRoot(child)
		}
		if child.Err == nil && child.CopyOf == nil {
			child.Err = checkNesting(child)
		}
		n.Children = append(n.Children, child)
		p.nodes++
		if child.CopyOf == nil {
			p.pending = append(p.pending, child)
		}
	}
}

func checkNesting(n *Node) error {
	depth := 0
	for above := n.Parent; above != nil; above = above.Parent {
		if depth++; above.ID == n.ID {
			return fmt.Errorf("%s makes itself, which is a cycle: take it out of what it applies, or list it in the blueprint as a top-level Kustomization", n.ID)
		}
	}
	if depth >= MaxDepth {
		return fmt.Errorf("it lies deeper than %d levels: list one of the Kustomizations above it in the blueprint", MaxDepth)
	}
	return nil
}

func (p *pass) result() *Result {
	result := &Result{Roots: p.roots, index: map[object.ID]*Node{}, external: p.in.External, secrets: p.secrets, in: p.in, world: p.world}
	for _, root := range p.roots {
		result.index[root.ID] = root
	}
	for n := range result.All() {
		if result.index[n.ID] == nil {
			result.index[n.ID] = n
		}
	}
	p.secrets.allowObjectNames(result)
	return result
}

func (p *pass) isSelf(id object.ID) bool     { return slices.Contains(p.in.Self, id) && !p.isExternal(id) }
func (p *pass) isExternal(id object.ID) bool { return slices.Contains(p.in.External, id) }
