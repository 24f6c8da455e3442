package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/kustomize"
)

// specOfCopy gives a root's spec, based on its copy in the tree. Under Git the root applies
// that copy again and again, and each time fills in the variables in its own spec.
func (p *pass) specOfCopy(copied *object.Object, root Root) (kustomizev1.KustomizationSpec, error) {
	written := object.New(copied.Patchable())
	spec, err := root.specOver(written)
	if err != nil || spec.PostBuild == nil {
		return spec, err
	}
	used, err := kustomize.VariablesOf(written)
	if used == nil {
		return spec, err
	}
	outside := p.outsideVariables(written, used, root.Namespace, spec.PostBuild.SubstituteFrom)
	// One variable may use the next, so it can take a round for each.
	for range len(used) + 2 {
		before := spec.PostBuild.Substitute
		values := maps.Clone(outside)
		maps.Copy(values, before)
		filled, err := kustomize.Substitute(context.Background(), written, values)
		if err != nil {
			return spec, err
		}
		spec, err = root.specOver(filled)
		if err != nil {
			return spec, err
		}
		if maps.Equal(before, spec.PostBuild.Substitute) {
			return spec, checkOwnVariables(before, outside)
		}
	}
	return spec, errors.New("a variable under postBuild.substitute uses itself, and so changes each time that Flux applies it: give it a plain value")
}

func (root Root) specOver(copied *object.Object) (kustomizev1.KustomizationSpec, error) {
	var spec kustomizev1.KustomizationSpec
	if err := decode(copied.Field("spec"), &spec); err != nil {
		return root.Spec, err
	}
	return root.Over(spec)
}

// outsideVariables gives the values of the variables in a root's spec, unless they are set inline.
//
// The spec goes into the release, so it must hold no value from a Secret or a stand-in.
// Such a variable stays as ${NAME}. So does any in a patch, which the root fills at the site.
func (p *pass) outsideVariables(written *object.Object, used kustomize.Variables, namespace string, from []kustomizev1.SubstituteReference) map[string]string {
	unpatched := written.DeepCopy()
	if spec, ok := unpatched.Object["spec"].(map[string]any); ok {
		delete(spec, "patches")
	}
	neededHere, _ := kustomize.VariablesOf(object.New(unpatched)) // the whole has been parsed
	values := map[string]string{}
	for name := range used {
		values[name] = "${" + name + "}"
		_, isNeeded := neededHere[name]
		if !isNeeded && len(from) > 0 {
			continue
		}
		if value, known := p.committedValue(name, namespace, from); known {
			values[name] = value
		}
	}
	return values
}

// committedValue gives what the tree's ConfigMaps make of a variable, which is "" if none has it.
// It reports false if the value is secret, or if the site may give another.
func (p *pass) committedValue(name, namespace string, from []kustomizev1.SubstituteReference) (string, bool) {
	for _, ref := range slices.Backward(from) {
		found := settingsIn(p.lookUp(object.NewID(ref.Kind, namespace, ref.Name)).object)
		if found == nil || slices.Contains(found.encrypted, name) {
			return "", false
		}
		if value, ok := found.values[name]; ok {
			return value, ref.Kind == object.ConfigMap
		}
	}
	return "", true
}

// checkOwnVariables fails if an inline variable still holds one that only the site can fill.
// There the root does not apply itself, so nothing would.
func checkOwnVariables(inline, outside map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(inline)) {
		for _, match := range placeholder.FindAllStringSubmatch(inline[name], -1) {
			_, isInline := inline[match[1]]
			if outside[match[1]] == match[0] && !isInline {
				return fmt.Errorf("its variable %[1]s uses %[2]s, which comes from a Secret or from the site, and a release can't fill that in.\n"+
					"Set %[1]s under `substitute` in the blueprint, or move it to what `substituteFrom` names", name, match[0])
			}
		}
	}
	return nil
}
