package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// learnSecrets finds out which values came from a Secret, so that
// [planner.maskedPlan] can hide them. It renders the release a second time with
// every Secret scrambled, and whatever then differs is secret.
//
// The old side of a diff is what the installed release made. So that release is
// rendered in both ways too, to show which old values are public. installed is nil
// if it could not be read.
func (p *planner) learnSecrets(ctx context.Context, installed *release.Unverified) error {
	origins := p.live.secrets
	for n := range p.result.All() {
		for _, o := range n.Objects {
			origins.AddSecret(o.Unstructured)
		}
	}
	if err := p.readSecretsInUse(ctx); err != nil {
		return err
	}
	showsOld, showsOldChart := p.showsOldValues()
	// The installed chart may have read a Secret with `lookup`, which only its render can tell.
	if !p.live.sawSecret.Load() && !showsOldChart {
		p.result.TraceSecrets(p.result, origins)
		return nil
	}

	p.traceSecrets(ctx, p.want, p.result)
	hasInstalled := false
	if installed != nil && showsOld {
		hasInstalled = p.traceInstalledSecrets(ctx, *installed)
	}
	origins.DistrustOld = p.live.sawSecret.Load()
	if origins.DistrustOld && !hasInstalled {
		for id := range p.dropped {
			origins.AddUnrenderedName(id.Name)
		}
		if showsOld {
			p.notef("no installed release could be read from the registry, so old values that may be secret are hidden")
		}
	}
	return ctx.Err()
}

// showsOldValues reports whether the plan will show anything that the installed
// release made, and whether some of that was made by a chart.
func (p *planner) showsOldValues() (anything, ofChart bool) {
	anything = len(p.dropped) > 0
	for _, r := range p.rows {
		for _, s := range r.steps {
			if r.picked && s.action == Update {
				anything = true
				ofChart = ofChart || s.by.Kind == object.HelmRelease
			}
		}
	}
	return anything, ofChart
}

// traceSecrets compares a release's actual render with its scrambled one.
func (p *planner) traceSecrets(ctx context.Context, desired *emit.Desired, actual *render.Result) {
	scrambler := &liveRender{view: p.view, secrets: p.live.secrets, sawSecret: p.live.sawSecret, generated: p.live.generated, scrambled: true}
	scrambled, err := scrambler.render(ctx, desired)
	if err != nil {
		scrambled = &render.Result{} // an empty render shows nothing to be public
	}
	actual.TraceSecrets(scrambled, p.live.secrets)
}

// traceInstalledSecrets is traceSecrets for the installed release. It returns false
// if that release can't be rendered for this cluster.
func (p *planner) traceInstalledSecrets(ctx context.Context, installed release.Unverified) bool {
	desired := p.desiredOf(installed)
	if desired == nil {
		return false
	}
	actual, err := p.live.render(ctx, desired)
	if err != nil {
		return false
	}
	p.traceSecrets(ctx, desired, actual)
	return true
}

// readSecretsInUse reads the Secrets from which the cluster's Flux objects take
// values now. Reading a Secret adds its values to those that are hidden.
func (p *planner) readSecretsInUse(ctx context.Context) error {
	for _, n := range p.tree.Nodes {
		isInPlan := p.tree.Has(n) || p.decisions.Holds[n.ID] != "" || p.result.Find(n.ID) != nil
		if !isInPlan {
			continue
		}
		if n.Field("spec", "decryption") != nil {
			p.live.sawSecret.Store(true)
		}
		for _, id := range slices.Concat(n.References("", "valuesFrom"), n.References("", "postBuild", "substituteFrom")) {
			if id.Kind != object.Secret {
				continue
			}
			p.live.sawSecret.Store(true)
			if _, err := p.existing(ctx, id); err != nil {
				return err
			}
		}
	}
	return nil
}

// maskedPlan turns the planner's rows into the result. It is the only way there, so
// every name, message and diff passes through the mask.
func (p *planner) maskedPlan() *Plan {
	origins := p.live.secrets
	if p.direct.picked {
		direct := p.maskedRow(p.direct)
		p.plan.Direct, p.plan.Error = direct.Changes, direct.Error
		p.plan.Warnings = append(p.plan.Warnings, direct.Warnings...)
		p.plan.Notes = append(p.plan.Notes, direct.Notes...)
	}
	for _, r := range p.rows {
		if r.picked {
			p.plan.Kustomizations = append(p.plan.Kustomizations, p.maskedRow(r))
		}
	}
	for i, claim := range p.plan.Adopted {
		p.plan.Adopted[i] = transition.Claim{Address: origins.Message(claim.Address), Owner: origins.Message(claim.Owner)}
	}
	return p.plan
}

func (p *planner) maskedRow(r *row) KustomizationPlan {
	origins := p.live.secrets
	k := r.KustomizationPlan
	k.Name, k.Namespace = origins.Name(k.Name), origins.Name(k.Namespace)
	k.Error = strings.Join(maskMessages(r.faults, origins), "\n")
	k.Warnings = maskMessages(k.Warnings, origins)
	k.Notes = maskMessages(k.Notes, origins)

	k.Changes = []Change{}
	slices.SortStableFunc(r.steps, func(a, b step) int { return strings.Compare(a.sortKey(), b.sortKey()) })
	for _, s := range r.steps {
		change := Change{Address: maskAddress(s.ref, origins), Action: s.action, Note: origins.Message(s.note)}
		if s.by.Kind == object.HelmRelease {
			change.HelmRelease = maskAddress(s.by, origins)
		}
		if s.action == Update {
			// What bundle itself wrote came from a release's record, and so from no Secret.
			s.pair.Signed = r == p.direct && s.pair.Old.GetLabels()[emit.BlueprintLabel] != ""
			bulky := redirectsPart
			if p.showsObjectsOfSet(s.ref) {
				bulky = templatesPart
			}
			change.Diff = diffText(s.pair, bulky, origins)
		}
		if s.events != nil {
			k.Hooks = append(k.Hooks, Hook{change.Address, change.HelmRelease, s.events})
		} else {
			k.Changes = append(k.Changes, change)
		}
	}
	slices.SortFunc(r.opaque, object.ID.Compare)
	for _, id := range slices.Compact(r.opaque) {
		k.NotComparable = append(k.NotComparable, maskAddress(id, origins))
	}
	return k
}

func maskAddress(id object.ID, origins *redact.Origins) string {
	id.Namespace, id.Name = origins.Name(id.Namespace), origins.Name(id.Name)
	return id.String()
}

// maskMessages changes the list in place, and drops a message that then repeats the one before it.
func maskMessages(messages []string, origins *redact.Origins) []string {
	for i, message := range messages {
		messages[i] = origins.Message(message)
	}
	return slices.Compact(messages)
}

// sortKey puts a Kustomization's own objects first, and then each chart's.
func (s step) sortKey() string {
	if s.by.Kind == object.HelmRelease {
		return "~" + s.by.String() + " " + s.ref.String() // "~" sorts after every letter
	}
	return s.ref.String()
}
