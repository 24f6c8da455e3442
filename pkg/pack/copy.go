package pack

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/render/kustomize"
)

// checkOverrides adds a fault for each variable of --set that reaches nothing. With a
// mistyped name, a preview would get the values of the blueprint that it copies. It also
// adds one for a value that spoils a namespace.
func (p *packer) checkOverrides(found resolved) {
	for _, override := range p.blueprint.Overrides {
		if !override.Declared && found.isWhole && !substitutes(found.clusters, override.Name) {
			p.faults.inBlueprint("--set " + override.Name)(fmt.Errorf(
				"no top-level Kustomization substitutes ${%[1]s}: correct the name, or add the variable under `substitute` in %[2]s.\n"+
					"A Kustomization in the tree gets it from there with `%[1]s: ${%[1]s}` in its own postBuild.substitute", override.Name, p.blueprint.File))
		}
		if namespace, isBroken := brokenNamespace(found.clusters, override.Value); isBroken {
			p.faults.inBlueprint("--set " + override.Name)(fmt.Errorf(
				"it makes the namespace %q, which Kubernetes refuses: use up to 63 lower-case letters, digits and inner dashes", p.hideSecrets(namespace, found)))
		}
	}
}

// brokenNamespace finds an object's namespace that has a value in it and is no valid name, as a branch's name seldom is.
func brokenNamespace(clusters []*cluster, value string) (namespace string, isBroken bool) {
	if value == "" {
		return "", false
	}
	for _, c := range clusters {
		for n := range c.All() {
			for _, o := range n.Objects {
				for _, namespace := range []string{o.GetNamespace(), o.Text("spec", "targetNamespace")} {
					isFromValue := strings.Contains(namespace, value) && !strings.Contains(namespace, "${")
					if isFromValue && len(validation.IsDNS1123Label(namespace)) > 0 {
						return namespace, true
					}
				}
			}
		}
	}
	return "", false
}

// substitutes reports whether a top-level Kustomization fills in a variable in any of its objects.
func substitutes(clusters []*cluster, variable string) bool {
	for _, c := range clusters {
		for _, root := range c.Roots {
			if root.Build == nil || root.Object.Field("spec", "postBuild") == nil {
				continue
			}
			for _, o := range root.Build.Objects {
				used, _ := kustomize.VariablesOf(o) // the render has reported any error
				if _, isUsed := used[variable]; isUsed {
					return true
				}
			}
		}
	}
	return false
}
