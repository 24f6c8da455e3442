package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// learnSecrets gathers the evidence of what may be shown. The cluster's objects
// came from the installed release, so that one vouches for the old values.
func (p *planner) learnSecrets(ctx context.Context, installed *release.Unverified) error {
	secrets := p.live.secrets
	for n := range p.result.All() {
		for _, o := range n.Objects {
			secrets.AddSecret(o.Unstructured)
		}
	}
	if err := p.learnLiveSecrets(ctx); err != nil {
		return err
	}
	showsOld, showsHelm := len(p.dropped) > 0, false
	for _, r := range p.rows {
		for _, s := range r.steps {
			if r.picked && s.action == Update {
				showsOld, showsHelm = true, showsHelm || s.by.Kind == object.HelmRelease
			}
		}
	}
	if !p.live.sawSecret.Load() && !showsHelm { // the old chart may have looked one up
		p.result.TraceSecrets(p.result, secrets)
		return nil
	}
	releases := []*emit.Desired{p.want}
	if installed != nil && showsOld {
		if target, err := emit.ClusterOf(installed.Record, p.site.Cluster); err == nil {
			old := emit.Of(*installed)
			releases = append(releases, &emit.Desired{
				Set:    emit.New(old, target, emit.Site{Namespace: p.site.Namespace, Registry: p.site.Registry, ServiceAccount: p.site.ServiceAccount}, nil),
				Values: p.want.Values, Renderer: p.want.Renderer.From(emit.NewFetcher(old, p.site.Registry)),
			})
		}
	}
	scrambling := &liveRender{view: p.view, secrets: secrets, sawSecret: p.live.sawSecret, scrambled: true}
	for _, d := range releases {
		actual, err := p.result, error(nil)
		if d != p.want {
			actual, err = p.live.render(ctx, d)
		}
		if err != nil {
			continue
		}
		scrambled, err := scrambling.render(ctx, d)
		if err != nil {
			scrambled = &render.Result{} // then nothing is vouched for
		}
		actual.TraceSecrets(scrambled, secrets)
	}
	if secrets.DistrustOld = p.live.sawSecret.Load(); secrets.DistrustOld && len(releases) == 1 {
		for ref := range p.dropped {
			secrets.AddUnrenderedName(ref.Name)
		}
		if showsOld {
			p.notef("no installed release could be read from the registry, so old values that may be secret are hidden")
		}
	}
	return ctx.Err()
}

// learnLiveSecrets reads the Secrets from which what runs now takes values.
func (p *planner) learnLiveSecrets(ctx context.Context) error {
	for _, n := range p.tree.Nodes {
		if !p.tree.Has(n) && p.decisions.Holds[n.ID] == "" && p.result.Find(n.ID) == nil {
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

// tell is the one way from steps to a result, and hides what is secret.
func (p *planner) tell() *Plan {
	secrets := p.live.secrets
	address := func(id object.ID) string {
		return object.NewID(id.Kind, secrets.Name(id.Namespace), secrets.Name(id.Name)).String()
	}
	messages := func(texts []string) []string {
		for i := range texts {
			texts[i] = secrets.Message(texts[i])
		}
		return slices.Compact(texts)
	}
	for _, r := range append([]*row{p.direct}, p.rows...) {
		if !r.picked {
			continue
		}
		k := r.KustomizationPlan
		k.Name, k.Namespace, k.Changes = secrets.Name(k.Name), secrets.Name(k.Namespace), []Change{}
		k.Error, k.Warnings, k.Notes = strings.Join(messages(r.faults), "\n"), messages(k.Warnings), messages(k.Notes)
		slices.SortStableFunc(r.steps, func(a, b step) int { return strings.Compare(a.order(), b.order()) })
		for _, s := range r.steps {
			change := Change{Address: address(s.ref), Action: s.action, Note: secrets.Message(s.note)}
			if s.by.Kind == object.HelmRelease {
				change.HelmRelease = address(s.by)
			}
			if s.action == Update {
				s.pair.Signed = r == p.direct && s.pair.Old.GetLabels()[emit.BlueprintLabel] != ""
				change.Diff = diffText(s.pair, secrets)
			}
			if s.events != nil {
				k.Hooks = append(k.Hooks, Hook{change.Address, change.HelmRelease, s.events})
			} else {
				k.Changes = append(k.Changes, change)
			}
		}
		slices.SortFunc(r.opaque, object.ID.Compare)
		for _, ref := range slices.Compact(r.opaque) {
			k.NotComparable = append(k.NotComparable, address(ref))
		}
		if r != p.direct {
			p.plan.Kustomizations = append(p.plan.Kustomizations, k)
			continue
		}
		p.plan.Direct, p.plan.Error = k.Changes, k.Error
		p.plan.Warnings, p.plan.Notes = append(p.plan.Warnings, k.Warnings...), append(p.plan.Notes, k.Notes...)
	}
	for i, claim := range p.plan.Adopted {
		p.plan.Adopted[i] = transition.Claim{Address: secrets.Message(claim.Address), Owner: secrets.Message(claim.Owner)}
	}
	return p.plan
}

// order puts a Kustomization's own objects first, and then each chart's.
func (s step) order() string {
	if s.by.Kind == object.HelmRelease {
		return "~" + s.by.String() + " " + s.ref.String()
	}
	return s.ref.String()
}
