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

// maxConcurrentNodes is how many nodes run at once. Most wait on a fetch.
const maxConcurrentNodes = 16

// pass is one walk from the roots down. It runs in waves. The nodes of a wave run side by
// side and only read the state. What they made is added afterwards, in the tree's order,
// so that no result depends on timing.
type pass struct {
	*Renderer
	in       Input
	previous *pass
	// beforeUpgrade is nil for a first install. Otherwise it is the render of the
	// cluster that this pass upgrades.
	beforeUpgrade *Result

	roots   []*Node
	pending []*Node
	nodes   int
	state   clusterState
	secrets *secrets

	mu      sync.Mutex
	lookups []lookup
}

func newPass(r *Renderer, in Input, previous *pass, beforeUpgrade *Result) *pass {
	p := &pass{Renderer: r, in: in, previous: previous, beforeUpgrade: beforeUpgrade, state: newClusterState(previous), secrets: &secrets{}}
	if beforeUpgrade != nil {
		p.secrets = beforeUpgrade.secrets
	}
	for _, o := range in.Given {
		if id, ok := o.ID(""); ok {
			p.state.add(id, o, nil)
		}
	}
	for i, root := range in.Roots {
		p.roots = append(p.roots, p.rootNode(i, root))
	}
	p.pending = slices.Clone(p.roots)
	return p
}

func (p *pass) run(ctx context.Context) error {
	for len(p.pending) > 0 && ctx.Err() == nil {
		wave := p.nextWave()
		var group errgroup.Group
		group.SetLimit(maxConcurrentNodes)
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
			p.register(n)
		}
		if p.nodes > maxNodes {
			return fmt.Errorf("%w: the tree makes more than %d Flux objects: look for a Kustomization that repeats a folder above it", ErrFault, maxNodes)
		}
	}
	return nil
}

// nextWave takes the pending nodes that are likeliest to find all that they need. A
// wrong guess costs one more pass, and never gives a wrong result.
func (p *pass) nextWave() []*Node {
	priorities := make([]int, len(p.pending))
	for i, n := range p.pending {
		priorities[i] = p.priority(n)
	}
	best := slices.Min(priorities)
	var wave, rest []*Node
	for i, n := range p.pending {
		if priorities[i] == best {
			wave = append(wave, n)
		} else {
			rest = append(rest, n)
		}
	}
	p.pending = rest
	return wave
}

// priority is lowest for the nodes that should run first. A node whose source is not yet
// known comes last. Kustomizations come before charts, which are slow and seldom make
// what another node needs. Last, a node that has its ConfigMaps and Secrets is preferred.
func (p *pass) priority(n *Node) int {
	const lacksSettings, isChart, lacksSource = 1, 2, 4
	if n.ID.Kind == object.FluxInstance {
		return -1 // it tells the version of Flux, and the repository's own URL
	}
	priority := 0
	if n.ID.Kind != object.Kustomization {
		priority += isChart
	}
	if slices.ContainsFunc(slices.Concat(n.References("valuesFrom"), n.References("postBuild", "substituteFrom")), p.lacks) {
		priority += lacksSettings
	}
	id := sourceOf(n.Object, n.ID)
	needsDefinition := id.Name != "" && !slices.Contains(p.in.Self, id) && !p.isExternal(id)
	if needsDefinition && p.lacks(id) {
		priority += lacksSource
	}
	return priority
}

// evaluate does for a node what its controller would, and fills in the node.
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
		err = p.resourceSet(ctx, n)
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

// register adds what a node made to the state, and queues a child for each Flux object in it.
func (p *pass) register(n *Node) {
	if n.Distribution != nil {
		p.registerDistribution(n)
	}
	remote := n.Object.Field("spec", "kubeConfig") != nil
	for _, o := range n.Objects {
		if !remote && o.GetKind() == "Deployment" {
			addControllers(p.state.controllers, o.Unstructured)
		}
		id, known := o.ID(n.DefaultNamespace())
		if !known {
			continue
		}
		if !remote {
			p.state.add(id, o, n)
		}
		if !becomesNode(id) {
			continue
		}
		child := &Node{ID: id, Object: o, Parent: n}
		switch {
		case id.Namespace == "":
			child.Err = errors.New("it has no namespace, so Flux can't apply it: give it one, or give its Kustomization a targetNamespace")
		case remote:
			child.Err = remoteError(n)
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

// becomesNode reports whether an object is one that Flux acts on, and a render follows.
func becomesNode(id object.ID) bool {
	switch id.Kind {
	case object.Kustomization, object.HelmRelease, object.ResourceSet, object.FluxInstance:
		return true
	default:
		return id.IsSource()
	}
}

func checkNesting(n *Node) error {
	depth := 0
	for above := n.Parent; above != nil; above = above.Parent {
		depth++
		if above.ID == n.ID {
			return fmt.Errorf("%s makes itself, which is a cycle: take it out of what it applies, or list it in the blueprint as a top-level Kustomization", n.ID)
		}
	}
	if depth >= MaxDepth {
		return fmt.Errorf("it lies deeper than %d levels: list one of the Kustomizations above it in the blueprint", MaxDepth)
	}
	return nil
}

func (p *pass) result() *Result {
	result := &Result{Roots: p.roots, index: map[object.ID]*Node{}, external: p.in.External, secrets: p.secrets, in: p.in, state: p.state, beforeUpgrade: p.beforeUpgrade}
	result.lookedUp = map[string]bool{}
	for _, l := range p.lookups {
		result.lookedUp[l.about] = true
	}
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

func (p *pass) isExternal(id object.ID) bool { return slices.Contains(p.in.External, id) }
