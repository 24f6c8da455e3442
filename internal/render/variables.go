package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/yamlfile"
)

// errUnset marks a variable on which Flux fails, because it has no value and no default.
var errUnset = errors.New("nothing sets")

// variables is what a Kustomization substitutes.
type variables struct {
	values map[string]string
	// encrypted has the variables whose values SOPS hides, with where each comes from.
	encrypted map[string]string
	// origin has the address of the entry of substituteFrom that gives each variable.
	origin map[string]string
	// absent names the entries of substituteFrom that were not found. At the site, those
	// may set any variable.
	absent []string
	// standIns names the entries that only a stand-in gave. At the site, those may set further variables.
	standIns []string
	// final marks the values that no absent entry can override, because they come later.
	final map[string]bool
	// secret marks the values that come from a Secret.
	secret map[string]bool
	// assumed gathers the variables that we filled in, and that an absent entry may set
	// differently at the site.
	assumed map[string]bool
	// emptied gathers the variables that nothing sets, and that Flux takes as empty.
	emptied map[string]bool
}

func (v variables) set(name, value string, secret bool) {
	v.values[name] = value
	v.final[name] = true
	v.secret[name] = secret
	delete(v.encrypted, name)
}

// variableName is what Flux takes as the name of a variable.
var variableName = regexp.MustCompile(`^[_[:alpha:]]\w*$`)

// checkNames fails on a name that Flux refuses, as it does whether or not any object uses it.
func (v variables) checkNames(objects []*object.Object) error {
	invalid := slices.DeleteFunc(slices.Sorted(maps.Keys(v.values)), variableName.MatchString)
	if len(invalid) == 0 || !slices.ContainsFunc(objects, kustomize.IsSubstituted) {
		return nil
	}
	return fmt.Errorf("%q from %s is no valid name for a variable, so Flux would fail, though nothing may use it: take that key out, or name it with letters, digits and _ only",
		invalid[0], cmp.Or(v.origin[invalid[0]], "`substitute`"))
}

// variablesFor gathers the variables in Flux's order: a later entry of substituteFrom wins
// over an earlier one, and substitute wins over all.
func (p *pass) variablesFor(ctx context.Context, n *Node, postBuild kustomizev1.PostBuild) (variables, error) {
	v := variables{values: map[string]string{}, encrypted: map[string]string{}, origin: map[string]string{}, final: map[string]bool{}, secret: map[string]bool{}, assumed: map[string]bool{}, emptied: map[string]bool{}}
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
			if !ref.Optional || !p.in.againstCluster() {
				v.absent = append(v.absent, id.String())
				clear(v.final)
			}
			continue
		}
		if found.onlyStandIn {
			v.standIns = append(v.standIns, id.String())
		}
		if len(found.encrypted) > 0 {
			n.Encrypted = append(n.Encrypted, id)
		}
		for name, value := range found.values {
			v.set(name, value, id.Kind == object.Secret)
			v.origin[name] = id.String()
		}
		for _, name := range found.encrypted {
			v.values[name] = "${" + name + "}"
			v.encrypted[name] = id.String() + " and is encrypted"
			v.origin[name] = id.String()
		}
	}
	for name, value := range postBuild.Substitute {
		v.set(name, value, false)
	}
	return v, nil
}

// substitute fills in the variables in a Kustomization's objects. A variable that only
// the site can fill stays as ${NAME}, and is noted on the node.
func (p *pass) substitute(ctx context.Context, n *Node, postBuild kustomizev1.PostBuild) error {
	v, err := p.variablesFor(ctx, n, postBuild)
	if err != nil {
		n.Objects = nil
		return err
	}
	n.variables = &v
	if len(v.values)+len(v.absent)+len(v.standIns) == 0 && postBuild.SubstituteStrategy != kustomizev1.SubstituteStrategyAlways {
		return nil
	}
	if err := v.checkNames(n.Objects); err != nil {
		n.Objects = nil
		return err
	}
	n.unfilled = map[string]string{}
	var substituted []*object.Object
	var faults []error
	for _, o := range n.Objects {
		filled, err := p.substituteOne(ctx, n, o, v)
		if err != nil {
			faults = append(faults, &objectError{o, err})
			continue
		}
		substituted = append(substituted, filled)
		if filled != o {
			n.recordVersions(o, filled)
		}
	}
	n.Objects = substituted
	if len(n.unfilled) > 0 {
		n.notef("only the site can fill ${%s}; left as written", strings.Join(slices.Sorted(maps.Keys(n.unfilled)), "}, ${"))
	}
	if len(v.assumed) > 0 {
		n.notef("%s may give ${%s} other values; the release holds the images and charts of the tree's values alone",
			strings.Join(v.absent, " or "), strings.Join(slices.Sorted(maps.Keys(v.assumed)), "}, ${"))
	}
	if len(v.emptied) > 0 {
		n.notef("nothing sets ${%s}, which this Flux takes as empty; Flux 2.9 fails on that by default", strings.Join(slices.Sorted(maps.Keys(v.emptied)), "}, ${"))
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
		hasDefault := !used[name]
		siteMayOverride := len(v.absent) > 0 && !v.final[name] && v.encrypted[name] == ""
		if siteMayOverride && (known || hasDefault) {
			v.assumed[name] = true
		}
		switch {
		case known:
			values[name] = value
			if origin, encrypted := v.encrypted[name]; encrypted {
				n.unfilled[name] = origin
			} else if v.secret[name] {
				secret = append(secret, name)
			}
		case hasDefault:
		case !variableName.MatchString(name) && p.unsetIsEmpty(): // no site can set it, as with the ${1} of a regular expression
			values[name] = ""
			v.emptied[name] = true
		case !variableName.MatchString(name):
			unset = append(unset, name)
		case n.inherits(name):
			values[name] = "${" + name + "}"
		case len(v.absent) > 0:
			values[name] = "${" + name + "}"
			n.unfilled[name] = strings.Join(v.absent, " or ") + " and is not in the blueprint"
		case len(v.standIns) > 0:
			values[name] = "${" + name + "}"
			n.unfilled[name] = strings.Join(v.standIns, " or ") + " and is not in its stand-in"
		case p.unsetIsEmpty():
			values[name] = ""
			if o.GetKind() != object.CRD { // Flux's own has a ${var} in a description
				v.emptied[name] = true
			}
		default:
			unset = append(unset, name)
		}
	}
	if len(unset) > 0 {
		return nil, p.unsetError(n, unset)
	}
	filled, err := p.substitutions.Get(fmt.Sprintf("%p %s", o, object.Key(values)), func() (*object.Object, error) {
		filled, err := kustomize.Substitute(ctx, o, values)
		if err == nil {
			p.pool.Share(filled)
		}
		return filled, err
	})
	if err != nil && len(secret) > 0 && !errors.Is(err, yamlfile.ErrLimit) {
		// The parser's words may quote a part of the value.
		return nil, fmt.Errorf("it is no valid YAML with the secret values of ${%s} filled in: quote the variable", strings.Join(secret, "}, ${"))
	}
	return filled, err
}

func (p *pass) unsetError(n *Node, names []string) error {
	// The blueprint's variables go to its own Kustomizations, and not to those below them.
	place := "`substitute` in the blueprint"
	if n.Parent != nil {
		place = "postBuild.substitute in the Kustomization " + n.ID.Name
	}
	err := fmt.Errorf("%w ${%s}, so Flux would fail: set it under %s, give it a default, or write $${…} to keep the text", errUnset, strings.Join(names, "}, ${"), place)
	if p.in.Flux != nil || p.in.FluxVersion != "" || p.previous.state.controllers[kustomizeController].Minor != 0 {
		return err
	}
	return fmt.Errorf("%w.\nUp to 2.8, Flux takes it as empty. If the site runs such a version, add `fluxVersion: \"2.8\"` to the blueprint", err)
}

// inherits reports whether an unfilled variable came into a build through the
// Kustomization's own spec, as in a patch. At the site, a Kustomization above has filled it.
func (n *Node) inherits(name string) bool {
	text := "${" + name + "}"
	return n.Parent.Undecided("", text) != nil && strings.Contains(object.Key(kustomize.SpecOf(n.Object)), text)
}
