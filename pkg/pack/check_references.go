package pack

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// checkReferencesSurvive finds an object that refers to one which will not exist at
// the site, because the release replaces it. The proof can't see this, since the
// referring object itself arrives unchanged.
func checkReferencesSurvive(c *cluster, n *render.Node) error {
	var faults []error
	if n.External && n.ID.IsSource() {
		for _, id := range sourcesReadBy(n) {
			if c.Find(id) != nil && !c.External(id) {
				faults = append(faults, fmt.Errorf("it is external and reads %s, which the release replaces: carry both, or list both under `external`", id))
			}
		}
	}
	for _, id := range slices.Concat(n.DependsOn(), n.References("healthChecks")) {
		// The repository may hold a manifest of a top-level Kustomization, as gotk-sync.yaml
		// does. The release removes that copy, and the blueprint's takes its place.
		if awaited := c.Find(id); awaited != nil && awaited.CopyOf != nil {
			faults = append(faults, fmt.Errorf("it waits for %s, whose place the blueprint's Kustomization %s takes: name it %s in the blueprint, in the namespace %s",
				id, awaited.CopyOf.ID.Name, id.Name, id.Namespace))
		}
	}
	return errors.Join(faults...)
}

// sourcesReadBy lists a HelmChart's repository, or the repositories that a GitRepository includes.
func sourcesReadBy(n *render.Node) []object.ID {
	sources := []object.ID{n.Source}
	includes, _ := n.Object.Field("spec", "include").([]any)
	for _, entry := range includes {
		include, _ := entry.(map[string]any)
		repository, _ := include["repository"].(map[string]any)
		name, _ := repository["name"].(string)
		sources = append(sources, object.NewID(object.GitRepository, n.ID.Namespace, name))
	}
	return sources
}

// checkCrossNamespaceRefsAllowed fails a release whose own Flux would keep a
// Kustomization or a HelmRelease from its source. Without `multiTenant`, all of a
// release's sources stand in one namespace, and consumers reach across to them.
func (k checker) checkCrossNamespaceRefsAllowed(c *cluster) {
	if k.blueprint.MultiTenant {
		return
	}
	restricted := restrictedControllers(c)
	for n := range c.All() {
		controllerNamespace, isRestricted := restricted[n.ID.Kind]
		if !isRestricted || n.ID.Namespace == controllerNamespace {
			continue
		}
		// A top-level Kustomization in the default namespace is moved to the namespace
		// that the site chooses for the sources, and so needs no reference across namespaces.
		staysWithSources := n.Parent == nil && n.ID.Namespace == emit.DefaultNamespace
		readsFromRelease := !n.External && n.CopyOf == nil
		if readsFromRelease && !staysWithSources {
			k.faults.atNode(c, n)(fmt.Errorf("the release's Flux runs with --no-cross-namespace-refs, so nothing outside %s could reach the release's sources.\n"+
				"Set `multiTenant: true` in the blueprint", controllerNamespace))
			return // one setting mends them all
		}
	}
}

var (
	noCrossNamespaceFlag = regexp.MustCompile(`"--no-cross-namespace-refs(=true)?"`)
	controllerOfKind     = map[string]string{object.Kustomization: "kustomize-controller", object.HelmRelease: "helm-controller"}
)

// restrictedControllers finds the Flux controllers in a render that refuse references
// across namespaces. It gives each one's namespace, by the kind that it serves.
func restrictedControllers(c *cluster) map[string]string {
	namespaces := map[string]string{}
	for n := range c.All() {
		for kind, controller := range controllerOfKind {
			if n.ID.Kind == object.FluxInstance && n.Object.Field("spec", "cluster", "multitenant") == true {
				namespaces[kind] = n.ID.Namespace
			}
			for _, o := range n.Objects {
				if isDeploymentOf(o, controller) && noCrossNamespaceFlag.MatchString(o.JSON()) {
					namespaces[kind] = cmp.Or(o.GetNamespace(), n.DefaultNamespace())
				}
			}
		}
	}
	return namespaces
}
