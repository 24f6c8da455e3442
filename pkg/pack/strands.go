package pack

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// checkStranded finds an object that needs another which the redirects take
// away. The proof can't, since the first arrives unchanged.
func checkStranded(c *cluster, n *render.Node) error {
	var faults []error
	if n.External && n.ID.IsSource() {
		for _, id := range inputsOf(n) {
			if c.Find(id) != nil && !c.External(id) {
				faults = append(faults, fmt.Errorf("it is external and reads %s, which the release replaces: carry both, or list both under `external`", id))
			}
		}
	}
	for _, id := range slices.Concat(n.DependsOn(), n.References("healthChecks")) {
		if copied := c.Find(id); copied != nil && copied.CopyOf != nil {
			faults = append(faults, fmt.Errorf("it waits for %s, whose place the blueprint's Kustomization %s takes: name it %s in the blueprint, in the namespace %s",
				id, copied.CopyOf.ID.Name, id.Name, id.Namespace))
		}
	}
	return errors.Join(faults...)
}

// inputsOf lists the sources that a source reads.
func inputsOf(n *render.Node) []object.ID {
	inputs := []object.ID{n.Source}
	includes, _ := n.Object.Field("spec", "include").([]any)
	for _, entry := range includes {
		include, _ := entry.(map[string]any)
		repository, _ := include["repository"].(map[string]any)
		name, _ := repository["name"].(string)
		inputs = append(inputs, object.NewID(object.GitRepository, n.ID.Namespace, name))
	}
	return inputs
}

var lockdownFlag = regexp.MustCompile(`"--no-cross-namespace-refs(=true)?"`)

// checkLockdown finds a consumer that the release's own Flux would keep from its
// source, since without multiTenant all sources stand in one namespace.
func (j *job) checkLockdown(c *cluster) {
	if j.bp.MultiTenant {
		return
	}
	homes := lockedDown(c)
	for n := range c.All() {
		home, locked := homes[n.ID.Kind]
		floats := n.Parent == nil && n.ID.Namespace == emit.DefaultNamespace
		if locked && n.ID.Namespace != home && !floats && !n.External && n.CopyOf == nil {
			j.faults.add(c, c.Fault(n.Where(), fmt.Errorf("the release's Flux runs with --no-cross-namespace-refs, so nothing outside %s could reach the release's sources.\nSet `multiTenant: true` in the blueprint", home)))
			return
		}
	}
}

// lockedDown gives, by the kind that it serves, the namespace of each controller
// that refuses references across namespaces.
func lockedDown(c *cluster) map[string]string {
	homes := map[string]string{}
	for n := range c.All() {
		for kind, controller := range map[string]string{object.Kustomization: "kustomize-controller", object.HelmRelease: "helm-controller"} {
			if n.ID.Kind == object.FluxInstance && n.Object.Field("spec", "cluster", "multitenant") == true {
				homes[kind] = n.ID.Namespace
			}
			for _, o := range n.Objects {
				if o.GetKind() == "Deployment" && strings.HasSuffix(o.GetName(), controller) && lockdownFlag.MatchString(o.JSON()) {
					homes[kind] = cmp.Or(o.GetNamespace(), n.DefaultNamespace())
				}
			}
		}
	}
	return homes
}
