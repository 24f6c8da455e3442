package redirect

import (
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/operator"
	"github.com/bundle/bundle/pkg/release"
)

// expand completes the redirect r of a ResourceSet. If the set makes sources or
// consumers, r gets the set's objects written out, less the sources, to take the
// place of its templates.
func (p Planner) expand(n *render.Node, r release.Redirect) (release.Redirect, error) {
	redirects := map[*object.Object]release.Redirect{}
	for _, child := range p.childrenOf(n) {
		planned, err := p.redirect(child)
		if err != nil {
			return r, err
		}
		if planned.Action != "" {
			redirects[child.Object] = planned
		}
	}
	if len(redirects) > 0 || len(r.DropChecks) > 0 || len(r.Expressions) > 0 {
		r.Action = release.Expand
	}
	if len(redirects) == 0 {
		return r, nil
	}

	if len(n.SiteProviders) > 0 {
		return r, p.Result.Fault(n.Where(), fmt.Errorf("it makes Flux objects, so the release has to hold what it makes, and the site's own %s would no longer count.\n"+
			"Move that provider from `standIns` into the repository; or list the set under `external`, to leave it and all that it makes to the site", n.SiteProviders[0]))
	}

	steps, err := expandAsWritten(n)
	if err != nil {
		return r, p.Result.Fault(n.Where(), fmt.Errorf("%w, so it can't be redirected: move that choice into its inputs", err))
	}

	rendered := n.Objects
	for _, step := range steps {
		kept := release.Step{Name: step.Name, Timeout: step.Timeout}
		for i, written := range step.Objects {
			addResource(&r, &kept, written, redirects[rendered[i]])
		}
		rendered = rendered[len(step.Objects):]
		if len(kept.Resources) > 0 {
			r.Steps = append(r.Steps, kept)
		}
	}
	if len(r.Steps) == 0 { // the set made only sources, and now makes nothing
		r.Steps = []release.Step{{Resources: []json.RawMessage{}}}
	}

	// A set that stands in the tree, with all its inputs, travels there anyway. One
	// from a chart, or with providers, may have been rendered with private values.
	travelsInTree := n.Object.AsPatched != nil && len(n.Providers) == 0
	if !travelsInTree && p.Result.HoldsPrivate(object.Key(r.Steps)) {
		return r, p.Result.Fault(n.Where(), errors.New("its expansion would carry a value of a Secret or a stand-in into the release: have its objects read that value with valuesFrom or copyFrom"))
	}
	return r, nil
}

// expandAsWritten expands a set from its spec before substitution, so that its variables
// are left for the site to fill. The objects pair up with n.Objects, in order.
func expandAsWritten(n *render.Node) ([]operator.Step, error) {
	set := n.InNamespace(n.Object)
	set.Object["spec"] = n.Object.Patchable().Object["spec"]
	steps, err := operator.ExpandSteps(set, render.Contents(n.Providers, n.ID.Namespace))
	count := 0
	for _, step := range steps {
		count += len(step.Objects)
	}
	if err != nil || count != len(n.Objects) {
		return nil, errors.New("a postBuild variable decides which objects it makes")
	}
	return steps, nil
}

// addResource adds an object to the step that will be the next of set.Steps, unless
// its own redirect removes it. Any other redirect becomes a child of set.
func addResource(set *release.Redirect, step *release.Step, written *unstructured.Unstructured, own release.Redirect) {
	if own.Action == release.Remove {
		return
	}
	if own.Action != "" {
		own.Target.Step = len(set.Steps)
		own.Target.Index = len(step.Resources)
		// The rendered name may hold a stand-in's value, which must not be recorded.
		own.Target.Namespace = written.GetNamespace()
		own.Target.Name = written.GetName()
		set.Children = append(set.Children, own)
	}
	step.Resources = append(step.Resources, json.RawMessage(object.Key(operator.Literal(written).Object)))
}
