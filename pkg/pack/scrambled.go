package pack

import (
	"context"
	"errors"
	"slices"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
)

// renderScrambled renders a cluster again with its secret values changed. Whatever
// then differs came from a Secret. It uses no network, and repeats only the builds
// and charts that a Secret feeds.
func (p *packer) renderScrambled(ctx context.Context, c *cluster, mode render.ScrambleMode) *render.Result {
	input := c.input
	input.Scramble = mode
	scrambled, err := p.renderer.From(p.fetcher.replay()).Render(ctx, input)
	if err != nil {
		return &render.Result{} // callers then find no object to compare with
	}
	return scrambled
}

// scrambledRender returns the cluster's render with every Secret scrambled. It renders at most once.
func (p *packer) scrambledRender(ctx context.Context, c *cluster) *render.Result {
	if c.scrambled == nil {
		c.scrambled = p.renderScrambled(ctx, c, render.ScrambleAll)
	}
	return c.scrambled
}

var errStandInInRedirects = errors.New("a chart or a ResourceSet below it makes Flux objects from the value of a stand-in's Secret, " +
	"which would be written into the release.\nHave those objects read the value with valuesFrom or substituteFrom, and keep it out of their names")

// dependsOnStandIn reports whether a stand-in's Secret would leak into the spec or the
// redirects that the release stores for a top-level Kustomization. It plans them again
// with the stand-ins scrambled, and compares that with planned, the real plan as JSON.
// The planner itself refuses a value that it can see; this finds a short or encoded one.
func (p *packer) dependsOnStandIn(ctx context.Context, c *cluster, planner redirect.Planner, rootIndex int, planned string) bool {
	mayReadStandIn := len(c.StandIns) > 0 && !c.Secrets().Empty()
	if !mayReadStandIn || !hasTemplatedFluxObjects(c.Roots[rootIndex]) {
		return false
	}
	planner.Result = p.renderScrambled(ctx, c, render.ScrambleStandIns)
	if len(planner.Result.Roots) == 0 || len(planner.Result.Faults()) > 0 {
		return false // a scrambled value broke the render, so there is nothing to compare
	}
	spec, redirects, err := planner.Root(planner.Result.Roots[rootIndex])
	return err == nil && object.Key(spec, redirects) != planned
}

// hasTemplatedFluxObjects reports whether a chart or a ResourceSet makes Flux objects.
// Only then can a redirect hold a value: a Kustomization's objects are patched before
// their variables are filled in.
func hasTemplatedFluxObjects(root *render.Node) bool {
	for n := range root.All() {
		if n.Parent != nil && n.Parent.ID.Kind != object.Kustomization {
			return true
		}
	}
	return false
}

// namedBySecret reports whether a Secret supplied some of an image's name.
//
// That the name has a Secret's value in it does not settle this: a Secret may hold
// "postgres" as a user name, or "1" as a count. So such a name is looked up in
// the scrambled render, to see whether it changes with the Secret.
func (p *packer) namedBySecret(ctx context.Context, at placedObject, mention images.Mention) bool {
	secrets := at.cluster.Secrets()
	if secrets.Empty() {
		return false
	}
	holdsValue := secrets.HideExceptShortNumbers(mention.Text) != mention.Text
	// A guess may really be a login, so it is checked even if it only resembles a Secret's value.
	mayHoldValue := holdsValue || (mention.Guess && secrets.Resembles(mention.Text))
	if !mayHoldValue {
		return false
	}
	scrambled := findCounterpart(at, p.scrambledRender(ctx, at.cluster))
	if scrambled == nil { // there is nothing to compare with, so the text alone decides
		return holdsValue
	}
	if scrambled.Equal(at.Object) {
		return false
	}
	inSameField := slices.DeleteFunc(images.Find(scrambled.Unstructured), func(other images.Mention) bool { return other.Field != mention.Field })
	if len(inSameField) == 0 {
		return holdsValue
	}
	return !slices.Contains(inSameField, mention)
}

// findCounterpart finds the same object in another render of its cluster, or gives nil.
func findCounterpart(at placedObject, other *render.Result) *object.Object {
	node := other.Counterpart(at.node)
	if node == nil {
		return nil
	}
	own, theirs := objectsOf(at.node), objectsOf(node)
	// The position comes first, since a Secret may have given the name too.
	if i := slices.Index(own, at.Object); i >= 0 && len(own) == len(theirs) && theirs[i].GetKind() == at.GetKind() {
		return theirs[i]
	}
	if i := slices.IndexFunc(theirs, func(o *object.Object) bool { return o.Address() == at.Address() }); i >= 0 {
		return theirs[i]
	}
	return nil
}
