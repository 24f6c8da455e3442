package render

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Flux has the ways in which a version of Flux, or a feature gate, changes a render. The
// zero value is Flux 2.9 with its default gates.
type Flux struct {
	// UnsetIsEmpty means that a variable which nothing sets becomes empty, and is no error.
	UnsetIsEmpty bool
	// HooksUntouched means that post-renderers see no hook unless a HelmRelease asks for it.
	HooksUntouched bool
	// NoDigestTracking means that a chart from an OCIRepository keeps its plain version.
	NoDigestTracking bool
}

// FluxOf reads a cluster's Flux from its Deployments, and passes over those of other programs.
func FluxOf(deployments []*unstructured.Unstructured) Flux {
	return fluxOf(ControllersOf(deployments), "")
}

// fluxOf takes the given version of Flux, which may be empty, for a controller that
// is missing or does not tell its own.
func fluxOf(controllers map[string]Controller, version string) Flux {
	predates := func(c Controller, minor int) bool {
		own := cmp.Or(c.Minor, minorOf(version))
		return own != 0 && own < minor
	}
	kustomize, helm := controllers[kustomizeController], controllers[helmController]
	strict, isSet := kustomize.Gate("StrictPostBuildSubstitutions")
	if !isSet {
		strict = !predates(kustomize, 9)
	}
	helm3Defaults, _ := helm.Gate("UseHelm3Defaults")
	noDigestTracking, _ := helm.Gate("DisableChartDigestTracking")
	hooksUntouched := helm3Defaults || predates(helm, 9)
	if slices.Contains([]string{"v1.5.0", "v1.5.1", "v1.5.2", "v1.5.3"}, helm.tag) {
		hooksUntouched = false // these came with Helm 4, before it had a way to leave hooks out
	}
	return Flux{UnsetIsEmpty: !strict, HooksUntouched: hooksUntouched, NoDigestTracking: noDigestTracking}
}

// Flux is the Flux that the render followed.
func (r *Result) Flux() Flux { return r.in.fluxWith(r.state.controllers) }

func (in Input) fluxWith(controllers map[string]Controller) Flux {
	if in.Flux != nil {
		return *in.Flux
	}
	return fluxOf(controllers, in.FluxVersion)
}

// fluxSoFar is the Flux that the previous pass found, or else that this one has found by now.
func (p *pass) fluxSoFar() Flux {
	if p.previous != nil {
		return p.in.fluxWith(p.previous.state.controllers)
	}
	return p.in.fluxWith(p.state.controllers)
}

// assume returns its guess at one property of the tree's Flux, and has it checked once the pass is done.
func (p *pass) assume(guess bool, property func(Flux) bool) bool {
	p.recordLookup("the version of Flux", func() bool { return guess == property(p.in.fluxWith(p.state.controllers)) })
	return guess
}

// unsetIsEmpty is always true in the first pass. An object that failed there might be the
// one that leads to Flux's own manifests, or to the copy of the root that sets the variable.
func (p *pass) unsetIsEmpty() bool {
	tooEarlyToTell := p.previous == nil && p.in.Flux == nil
	return p.assume(tooEarlyToTell || p.fluxSoFar().UnsetIsEmpty, func(f Flux) bool { return f.UnsetIsEmpty })
}

func (p *pass) leavesHooksUntouched() bool {
	return p.assume(p.fluxSoFar().HooksUntouched, func(f Flux) bool { return f.HooksUntouched })
}

func (p *pass) tracksDigests() bool {
	return p.assume(!p.fluxSoFar().NoDigestTracking, func(f Flux) bool { return !f.NoDigestTracking })
}

// needsFluxFromCharts reports whether a render without charts has failed on a variable, with
// no word on whether Flux would. The chart of Flux or of its operator may have that word.
func (r *Result) needsFluxFromCharts() bool {
	if r.in.Charts != NoCharts || r.in.Flux != nil || r.state.controllers[kustomizeController].Minor != 0 {
		return false
	}
	return slices.ContainsFunc(r.Faults(), func(fault Fault) bool { return errors.Is(fault, errUnset) })
}

// renderWithFluxFromCharts renders the charts only to learn which Flux they install.
func (r *Renderer) renderWithFluxFromCharts(ctx context.Context, without *Result) (*Result, error) {
	withCharts := without.in
	withCharts.Charts = AsWritten
	found, err := r.renderUntilSettled(ctx, withCharts, nil)
	if err != nil {
		return nil, err
	}
	if found.Flux() == without.Flux() {
		return without, nil
	}
	in := without.in
	in.Flux = new(found.Flux())
	return r.renderUntilSettled(ctx, in, nil)
}
