package render

import (
	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// secrets holds the values that a render read and must not pass on.
type secrets struct {
	// secret has the values of Secrets. They stay out of messages and of the release.
	secret redact.Set
	// fromSite has the values of stand-ins and of the cluster, from ConfigMaps
	// too. They stay out of the release.
	fromSite redact.Set
}

// ScrambleMode says which secret values a render replaces with [redact.Scramble],
// so that the caller can see what is made from them.
type ScrambleMode int

// The scramble modes.
const (
	// ScrambleNothing gives the actual render.
	ScrambleNothing ScrambleMode = iota
	// ScrambleStandIns scrambles the secret values that [Input.Site] gives.
	ScrambleStandIns
	// ScrambleAll also scrambles the Secrets in the tree.
	ScrambleAll
)

// allowObjectNames makes public each value that the tree's files also use as an
// object's name or namespace.
func (s *secrets) allowObjectNames(r *Result) {
	for _, set := range []*redact.Set{&s.secret, &s.fromSite} {
		if set.Empty() {
			continue
		}
		public := map[string]bool{}
		for n := range r.All() {
			if n.Build == nil {
				continue
			}
			for _, o := range n.Build.Objects {
				for _, name := range []string{o.GetName(), o.GetNamespace()} {
					// The files must spell the name, since a parent may have put a
					// secret value into targetNamespace or into a patch.
					if !public[name] && set.Has(name) && n.Build.Mentions(name) {
						public[name] = true
					}
				}
			}
		}
		for name := range public {
			set.Allow(name)
		}
	}
}

// Secrets gives the values that the render read from Secrets.
func (r *Result) Secrets() *redact.Set { return &r.secrets.secret }

// Redact hides, in a message, every value that the render read from a Secret.
func (r *Result) Redact(message string) string { return r.Secrets().HideInMessage(message) }

// HoldsPrivate reports whether text has a value from a Secret or from the site in
// it, and so must stay out of the release.
func (r *Result) HoldsPrivate(text string) bool {
	return len(r.secrets.secret.LongValuesIn(text)) > 0 || len(r.secrets.fromSite.LongValuesIn(text)) > 0
}

// TraceSecrets tells origins which of this render's values came from a Secret, by
// comparing it with a render of the same input in which the Secrets were
// scrambled. If no Secret was read, pass the result itself as scrambled.
func (r *Result) TraceSecrets(scrambled *Result, origins *redact.Origins) {
	for n := range scrambled.All() {
		if n.Parent == nil {
			origins.AddPublic(outputOf([]*object.Object{n.Object}))
		}
		origins.AddPublic(outputOf(n.Objects))
	}
	if r == scrambled {
		return
	}
	failed := map[*Node]bool{}
	for n := range r.All() {
		twin := scrambled.Counterpart(n)
		failed[n] = failed[n.Parent] || twin != nil && twin.Err != nil
		switch {
		case failed[n]:
			origins.AddUnverified(outputOf(n.Objects))
		case twin == nil: // its own name comes from a Secret
			origins.AddActual(outputOf(n.Objects), nil)
		default:
			origins.AddActual(outputOf(n.Objects), twin.Objects)
		}
	}
}

func outputOf(objects []*object.Object) redact.Output {
	output := redact.Output{Objects: objects}
	for _, o := range objects {
		for _, mention := range images.Find(o.Unstructured) {
			output.Composed = append(output.Composed, mention.Text)
		}
	}
	return output
}
