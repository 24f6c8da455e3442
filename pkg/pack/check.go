package pack

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/operator"
	"github.com/bundle/bundle/pkg/blueprint"
)

// The headings of the warnings that list objects.
const (
	outsideHeading = "these objects travel unchanged, and need something that a disconnected site may lack; " +
		"make sure that the site has it, or leave them out"
	downloadHeading = "these pods and scripts download as they start, which fails at a disconnected site; " +
		"put what they fetch in an image, or point them at a server of the site"
	oldAPIHeading        = "current Flux no longer serves the API versions of these objects; run `flux migrate` to update them"
	outsideTenantHeading = "Flux will refuse these objects, which lie outside their tenant's namespaces; " +
		"add the namespace to the tenant, or give its account more rights at the site"
	unusedEventSourceHeading = "these Alerts watch sources that nothing builds from, and that the site therefore won't have; " +
		"take those out of their eventSources"
	sourcePolicyHeading = "these policies judge OCIRepositories, and may refuse those of the next release, which name the site's registry; " +
		"have them allow that registry"
	missingDependencyHeading = "these objects depend on one that is not in the release, and will wait until the site has it; " +
		"add it, or make sure that another release brings it"
)

// checker looks through a render for what renders well and still can't work at a
// disconnected site. What is sure to fail is a fault, and what may fail is a warning.
type checker struct {
	*packer
	// seen has the objects that were checked for an earlier cluster.
	seen map[*object.Object]bool
}

func newChecker(p *packer) checker { return checker{packer: p, seen: map[*object.Object]bool{}} }

func (k checker) checkCluster(c *cluster) {
	for n := range c.All() {
		k.warnAboutNode(c, n)
		err := errors.Join(k.checkNode(c, n), k.checkDependencies(c, n), checkReferencesSurvive(c, n))
		if err != nil {
			k.faults.atNode(c, n)(err)
		}
		for _, o := range n.Objects {
			if !k.seen[o] {
				k.seen[o] = true
				k.warnAboutObject(c, o)
			}
		}
	}
	k.checkCrossNamespaceRefsAllowed(c)
	for i, root := range c.Roots {
		k.warnOutsideTenant(c, root, c.Kustomizations[i].Tenant)
	}
}

// checkNode gives the reason why a Flux object can't go into a release, or nil.
func (k checker) checkNode(c *cluster, n *render.Node) error {
	carriesBucket := n.ID.Kind == object.Bucket && !n.External
	if carriesBucket && !hasFailedConsumer(c, n.ID) { // a consumer would have said this already
		return render.BucketError(n.ID)
	}
	if n.ID.Kind == object.ResourceSet && n.Err == nil && !n.External {
		if err := operator.CheckSelectors(n.InNamespace(n.Object), render.Contents(n.Providers, n.ID.Namespace)); err != nil {
			return err
		}
	}
	// Where a chart makes a copy of a top-level Kustomization, the copy's spec goes into the release.
	rootMadeByChart := n.CopyOf != nil && n.Parent.ID.Kind == object.HelmRelease
	if rootMadeByChart && c.HoldsStandIn(n) {
		return errors.New("the release's root takes its spec, which would carry a stand-in's value into the release.\n" +
			"Have it read that value with postBuild.substituteFrom")
	}
	if k.blueprint.MultiTenant && isNestedConsumer(n) && n.Source.Namespace != n.ID.Namespace {
		return fmt.Errorf("it reaches across namespaces to %s, which Flux refuses under `multiTenant`: define the source in %s", n.Source, n.ID.Namespace)
	}
	return redirect.CheckUpdatable(n)
}

// isNestedConsumer reports whether a node builds from a source, and is neither a
// top-level Kustomization nor the repository's own manifest of one, as in gotk-sync.yaml.
func isNestedConsumer(n *render.Node) bool {
	return n.Parent != nil && n.CopyOf == nil && n.Source.Name != ""
}

func hasFailedConsumer(c *cluster, source object.ID) bool {
	for n := range c.All() {
		if n.Source == source && n.Err != nil {
			return true
		}
	}
	return false
}

func (k checker) warnAboutNode(c *cluster, n *render.Node) {
	hide := c.Secrets().Hide
	if n.External && !n.ID.IsSource() {
		k.report.noteAbout(hide(n.Chain()), "the site serves its source, so neither its objects nor its images are known; list any images under images.include")
	}
}

// checkDependencies looks for a dependsOn that names nothing in the release. A bare
// name in the blueprint is taken for a typing error. Anywhere else the dependency
// may belong to another release, and gets a warning.
func (k checker) checkDependencies(c *cluster, n *render.Node) error {
	entries, _ := n.Object.Field("spec", "dependsOn").([]any)
	for i, id := range n.DependsOn() {
		if c.Find(id) != nil {
			continue
		}
		entry, _ := entries[i].(map[string]any)
		if n.Parent == nil && entry["namespace"] == nil {
			return fmt.Errorf("dependsOn names %s, which neither the blueprint nor the tree has: correct it, or write its namespace too if the site has it already", id.Name)
		}
		k.report.warnInList(missingDependencyHeading, c.Secrets().Hide(n.Chain()+" depends on "+id.String()))
	}
	return nil
}

// warnOutsideTenant only warns, since the site may grant a tenant more rights.
func (k checker) warnOutsideTenant(c *cluster, root *render.Node, tenantName string) {
	i := slices.IndexFunc(k.blueprint.Tenants, func(tenant blueprint.Tenant) bool { return tenant.Name == tenantName })
	if i < 0 {
		return
	}
	allowed := k.blueprint.Tenants[i].Namespaces
	for n := range root.All() {
		for _, o := range n.Objects {
			namespace := o.GetNamespace()
			isKnown := namespace != "" && n.Undecided("", namespace) == nil
			if isKnown && !slices.Contains(allowed, namespace) {
				k.report.warnInList(outsideTenantHeading, c.Secrets().Hide(n.WhereIs(o)))
			}
		}
	}
}

var retiredFluxVersions = []string{"v1beta1", "v1beta2", "v2beta1", "v2beta2"}

// A redirect can exempt the release's sources from Kubernetes' own admission policies, but not from these engines'.
var (
	policyEngineGroups   = []string{"kyverno.io", "policies.kyverno.io", "constraints.gatekeeper.sh"}
	namesOCIRepositories = regexp.MustCompile(`["/](OCIRepository|ocirepositories)"`)
)

func (k checker) warnAboutObject(c *cluster, o *object.Object) {
	hide := c.Secrets().Hide
	kind := o.GroupVersionKind()
	if strings.HasSuffix(kind.Group, ".toolkit.fluxcd.io") && slices.Contains(retiredFluxVersions, kind.Version) {
		k.report.warnInList(oldAPIHeading, fmt.Sprintf("%s (%s)", hide(o.Address()), kind.Version))
	}
	if slices.Contains(policyEngineGroups, kind.Group) && namesOCIRepositories.MatchString(o.JSON()) {
		k.report.warnInList(sourcePolicyHeading, hide(o.Address()))
	}
	warn := func(heading string, details []string) {
		for i, detail := range details {
			details[i] = c.Redact(detail)
		}
		if len(details) > 0 {
			k.report.warnWithDetails(heading, hide(o.Address()), details)
		}
	}
	warn(downloadHeading, images.Downloads(o.Unstructured))
	if _, isFollowedKind := o.ID(""); isFollowedKind {
		return // the render follows objects of this kind, so the release has what they need
	}
	warn(outsideHeading, outsideNeeds(c, o))
}

// outsideNeeds lists what an object will try to reach that the release does not bring.
func outsideNeeds(c *cluster, o *object.Object) []string {
	var needs []string
	for _, address := range images.OutsideURLs(o.Unstructured) {
		needs = append(needs, address.Field+": "+address.URL)
	}
	sourceNamespace := cmp.Or(o.Text("spec", "sourceRef", "namespace"), o.GetNamespace())
	source := object.NewID(o.Text("spec", "sourceRef", "kind"), sourceNamespace, o.Text("spec", "sourceRef", "name"))
	kind := o.GroupVersionKind()
	talksToOutside := kind.Group == "notification.toolkit.fluxcd.io" && kind.Kind != "Alert"
	switch {
	case source.IsSource() && !c.External(source):
		needs = append(needs, source.String()+", which the release replaces")
	case kind.Group == "image.toolkit.fluxcd.io":
		needs = append(needs, "image automation")
	case talksToOutside && len(needs) == 0:
		needs = append(needs, "notifications")
	}
	return needs
}

// everyClusterGetsFlux reports whether the release installs Flux in each of its clusters.
func everyClusterGetsFlux(clusters []*cluster) bool {
	return !slices.ContainsFunc(clusters, func(c *cluster) bool { return !installsFlux(c) })
}

func installsFlux(c *cluster) bool {
	isKustomizeController := func(o *object.Object) bool { return isDeploymentOf(o, "kustomize-controller") }
	for n := range c.All() {
		if n.Distribution != nil || slices.ContainsFunc(n.Objects, isKustomizeController) {
			return true
		}
	}
	return false
}

func isDeploymentOf(o *object.Object, controller string) bool {
	return o.GetKind() == "Deployment" && strings.HasSuffix(o.GetName(), controller)
}
