package pack

import (
	"fmt"

	"github.com/bundle/bundle/internal/render/kustomize"
)

// checkOverrides adds a fault for each variable of --set that reaches nothing. With a
// mistyped name, a preview would get the values of the blueprint that it copies.
func (p *packer) checkOverrides(found resolved) {
	for _, override := range p.blueprint.Overrides {
		if !override.Declared && found.isWhole && !substitutes(found.clusters, override.Name) {
			p.faults.inBlueprint("--set " + override.Name)(fmt.Errorf(
				"no top-level Kustomization substitutes ${%s}: correct the name, or add the variable under `substitute` in %s", override.Name, p.blueprint.File))
		}
	}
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
