package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
)

// This file finds the values that a comparison of two renders must not show: secret ones and random ones.

// learnRenderedSecrets is [planner.learnSecrets] for two renders.
func (p *renderPlanner) learnRenderedSecrets(ctx context.Context) {
	origins := p.live.secrets
	sides := []*renderedCluster{p.from, p.to}
	for _, c := range sides {
		for _, standIn := range c.StandIns {
			origins.Secrets.AddSecret(standIn.Unstructured, false)
		}
		for _, n := range c.nodes() {
			for _, o := range n.Objects {
				origins.AddSecret(o.Unstructured)
			}
		}
		origins.DistrustOld = origins.DistrustOld || !c.result.Secrets().Empty()
	}
	for _, c := range sides {
		if !origins.DistrustOld {
			origins.AddPublic(redact.Output{Objects: p.shownOf(c)})
			continue
		}
		scrambled, err := c.Render(ctx, render.ScrambleAll)
		if err != nil {
			scrambled = &render.Result{}
		}
		c.result.TraceSecrets(scrambled, origins)
	}
}

// shownOf lists a side's versions of the objects that the plan names.
func (p *renderPlanner) shownOf(c *renderedCluster) (objects []*object.Object) {
	named := map[object.ID]bool{}
	for _, r := range append(p.rows, p.direct) {
		named[object.NewID(object.Kustomization, r.Namespace, r.Name)] = true
		for _, s := range r.steps {
			named[s.ref], named[s.by] = true, true
		}
	}
	for id := range maps.Keys(c.objects) {
		if named[id.ID] {
			objects = append(objects, c.objects[id].Object)
		}
	}
	return objects
}

// randomLines gives the values of an object that its chart makes up anew on each render.
func (o renderedObject) randomLines(ctx context.Context) redact.Lines {
	if o.by == nil || o.by.RenderLater == nil {
		return redact.Lines{}
	}
	second, _ := o.by.RenderLater(ctx, muchLater) // if it fails, a random value merely shows
	if len(second) != len(o.by.Objects) {
		return redact.Lines{}
	}
	return redact.LinesOnlyIn(o.Unstructured, second[slices.Index(o.by.Objects, o.Object)].Unstructured)
}
