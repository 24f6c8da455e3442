package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/kustomize"
)

// variables is what a Kustomization substitutes.
type variables struct {
	values map[string]string
	// hidden gives the origin of each variable whose name we can see, but not its value.
	hidden map[string]string
	// absent describes the references that may hold any variable at the site.
	absent []string
	// firm marks the values that no absent reference can override.
	firm   map[string]bool
	secret map[string]bool
	// assumed gathers the variables that were filled with a default, or a value that is not firm.
	assumed map[string]bool
}

func (p *pass) variablesFor(ctx context.Context, n *Node, postBuild kustomizev1.PostBuild) (variables, error) {
	v := variables{values: map[string]string{}, hidden: map[string]string{}, firm: map[string]bool{}, secret: map[string]bool{}, assumed: map[string]bool{}}
	for _, ref := range postBuild.SubstituteFrom {
		id := object.NewID(ref.Kind, n.ID.Namespace, ref.Name)
		found, err := p.settings(ctx, id)
		if err != nil {
			return v, err
		}
		if found == nil {
			if !ref.Optional {
				n.Lacks = append(n.Lacks, id)
			}
			if !ref.Optional || !p.in.real() {
				v.absent = append(v.absent, id.String())
				clear(v.firm)
			}
			continue
		}
		if len(found.encrypted) > 0 {
			n.Encrypted = append(n.Encrypted, id)
		}
		for name, value := range found.values {
			v.values[name], v.firm[name], v.secret[name] = value, true, id.Kind == object.Secret
			delete(v.hidden, name)
		}
		for _, name := range found.encrypted {
			v.values[name], v.hidden[name] = "${"+name+"}", id.String()+" and is encrypted"
		}
	}
	for name, value := range postBuild.Substitute {
		v.values[name], v.firm[name], v.secret[name] = value, true, false
		delete(v.hidden, name)
	}
	return v, nil
}

func (p *pass) substitute(ctx context.Context, n *Node, postBuild kustomizev1.PostBuild) error {
	v, err := p.variablesFor(ctx, n, postBuild)
	if err != nil {
		n.Objects = nil
		return err
	}
	if len(v.values)+len(v.absent) == 0 && postBuild.SubstituteStrategy != kustomizev1.SubstituteStrategyAlways {
		return nil
	}
	n.unknown = map[string]string{}
	var substituted []*object.Object
	var faults []error
	for _, o := range n.Objects {
		filled, err := p.substituteOne(ctx, n, o, v)
		if err != nil {
			faults = append(faults, &objectError{o, err})
			continue
		}
		substituted = append(substituted, filled)
	}
	n.Objects = substituted
	if len(n.unknown) > 0 {
		n.notef("only the site can fill ${%s}; left as written", strings.Join(slices.Sorted(maps.Keys(n.unknown)), "}, ${"))
	}
	if len(v.assumed) > 0 {
		n.notef("%s may give ${%s} other values; the release holds the images and charts of the tree's values alone",
			strings.Join(v.absent, " or "), strings.Join(slices.Sorted(maps.Keys(v.assumed)), "}, ${"))
	}
	return errors.Join(faults...)
}

func (p *pass) substituteOne(ctx context.Context, n *Node, o *object.Object, v variables) (*object.Object, error) {
	used, err := p.variables.Get(o, func() (kustomize.Variables, error) { return kustomize.VariablesOf(o) })
	if used == nil {
		return o, err
	}
	values := map[string]string{}
	var unset, secret []string
	for _, name := range used.Names() {
		value, known := v.values[name]
		if len(v.absent) > 0 && !v.firm[name] && v.hidden[name] == "" && (known || !used[name]) {
			v.assumed[name] = true
		}
		switch {
		case known:
			values[name] = value
			if origin, hidden := v.hidden[name]; hidden {
				n.unknown[name] = origin
			} else if v.secret[name] {
				secret = append(secret, name)
			}
		case !used[name]: // it has a default
		case n.inherits(name):
			values[name] = "${" + name + "}"
		case len(v.absent) > 0:
			values[name], n.unknown[name] = "${"+name+"}", strings.Join(v.absent, " or ")+" and is not in the blueprint"
		default:
			unset = append(unset, name)
		}
	}
	if len(unset) > 0 {
		return nil, fmt.Errorf("nothing sets ${%s}, so Flux would fail: set it under `substitute`, give it a default, or write $${…} to keep the text", strings.Join(unset, "}, ${"))
	}
	filled, err := p.substitutions.Get(fmt.Sprintf("%p %s", o, object.Key(values)), func() (*object.Object, error) {
		return kustomize.Substitute(ctx, o, values)
	})
	if err != nil && len(secret) > 0 {
		// The parser's words may quote a part of the value.
		return nil, fmt.Errorf("it is no valid YAML with the secret values of ${%s} filled in: quote the variable", strings.Join(secret, "}, ${"))
	}
	return filled, err
}

// inherits reports whether a variable came into a build through the
// Kustomization's own spec, where an ancestor will have filled it at the site.
func (n *Node) inherits(name string) bool {
	text := "${" + name + "}"
	return n.Parent.Undecided("", text) != nil && strings.Contains(object.Key(kustomize.SpecOf(n.Object)), text)
}
