package pack

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

const (
	outsideHeading    = "these objects travel unchanged, and need something that a disconnected site may lack"
	oldAPIHeading     = "current Flux no longer serves these API versions; `flux migrate` updates them"
	unsuffixedHeading = "these HelmReleases name a HelmChart, which is not pinned by digest, because the suffix that Flux puts on the version of a chart from an OCIRepository"
	frozenHeading     = "Flux never updates these, because of their kustomize.toolkit.fluxcd.io/ssa, so after an upgrade each may still name a source that is gone; take that off, or delete the object at each upgrade"
	trespassHeading   = "Flux will refuse these objects of tenants, which lie outside their namespaces, unless their accounts are given more rights"
)

// check finds what renders well and still can't work, or may not, at the site.
func (j *job) check(c *cluster) {
	for n := range c.All() {
		if err := errors.Join(j.checkNode(c, n), j.checkDependencies(c, n), checkStranded(c, n)); err != nil {
			j.faults.add(c, c.Fault(n.Where(), err))
		}
		for _, o := range n.Objects {
			j.checkObject(c, o)
		}
	}
	j.checkLockdown(c)
	for i, root := range c.Roots {
		j.checkTenant(c, root, c.Kustomizations[i].Tenant)
	}
}

// checkTenant only warns, since the site may grant a tenant more.
func (j *job) checkTenant(c *cluster, root *render.Node, name string) {
	i := slices.IndexFunc(j.bp.Tenants, func(tenant blueprint.Tenant) bool { return tenant.Name == name })
	if i < 0 {
		return
	}
	for n := range root.All() {
		for _, o := range n.Objects {
			if namespace := o.GetNamespace(); namespace != "" && n.Undecided("", namespace) == nil && !slices.Contains(j.bp.Tenants[i].Namespaces, namespace) {
				j.report.list(trespassHeading, c.Redact(n.WhereIs(o)))
			}
		}
	}
}

func (j *job) checkNode(c *cluster, n *render.Node) error {
	switch {
	case n.External && !n.ID.IsSource():
		j.report.notef("%s: the site serves its source, so neither its objects nor its images are known; list any images under images.include", c.Redact(n.Chain()))
	case n.ID.Kind == object.Bucket && !n.External && !usedInVain(c, n.ID):
		return render.BucketError(n.ID)
	case n.Unsuffixed != "":
		j.report.list(unsuffixedHeading, c.Redact(n.ID.String()+": "+n.Unsuffixed))
	case n.Distribution != nil && len(n.Distribution.Images) == 0 && n.Err == nil && !j.includesFrom(n.Object.Text("spec", "distribution", "registry")):
		return errors.New("it names no manifests, so the images of its Flux can't be told.\nSet spec.distribution.artifact, or list the controllers' images under images.include")
	}
	if n.Parent != nil && n.Parent.ID.Kind == object.Kustomization && n.CopyOf == nil && !n.External && n.Source.Name != "" && !n.ID.IsSource() && render.LeftToSite(n.Object) {
		j.report.list(frozenHeading, c.Redact(n.ID.String()))
	}
	if n.CopyOf != nil && n.Parent.ID.Kind == object.HelmRelease && c.HoldsStandIn(n) {
		return errors.New("the release's root takes its spec, which would carry a stand-in's value into the release.\nHave it read that value with postBuild.substituteFrom")
	}
	if j.bp.MultiTenant && n.Parent != nil && n.CopyOf == nil && n.Source.Name != "" && n.Source.Namespace != n.ID.Namespace {
		return fmt.Errorf("it reaches across namespaces to %s, which Flux refuses under `multiTenant`: define the source in %s", n.Source, n.ID.Namespace)
	}
	return nil
}

// usedInVain reports whether a consumer has already failed on a source.
func usedInVain(c *cluster, id object.ID) bool {
	for n := range c.All() {
		if n.Source == id && n.Err != nil {
			return true
		}
	}
	return false
}

func (j *job) includesFrom(registry string) bool {
	return slices.ContainsFunc(j.bp.Images.Include, func(ref oci.Reference) bool { return strings.HasPrefix(ref.Name(), registry) })
}

// checkDependencies takes a name that nothing has for a slip where the
// blueprint wrote it. Elsewhere, or with a namespace, it may be another release's.
func (j *job) checkDependencies(c *cluster, n *render.Node) error {
	entries, _ := n.Object.Field("spec", "dependsOn").([]any)
	for i, id := range n.DependsOn() {
		if c.Find(id) != nil {
			continue
		}
		if entry, _ := entries[i].(map[string]any); n.Parent == nil && entry["namespace"] == nil {
			return fmt.Errorf("dependsOn names %s, which neither the blueprint nor the tree has: correct it, or write its namespace too if the site has it already", id.Name)
		}
		j.report.warnf("%s depends on %s, which is not in the release: it will wait until the site has that", c.Redact(n.Chain()), c.Redact(id.String()))
	}
	return nil
}

var oldVersions = []string{"v1beta1", "v1beta2", "v2beta1", "v2beta2"}

func (j *job) checkObject(c *cluster, o *object.Object) {
	if j.checked[o] {
		return
	}
	j.checked[o] = true
	kind := o.GroupVersionKind()
	if strings.HasSuffix(kind.Group, ".toolkit.fluxcd.io") && slices.Contains(oldVersions, kind.Version) {
		j.report.list(oldAPIHeading, fmt.Sprintf("%s (%s)", c.Redact(o.Address()), kind.Version))
	}
	if _, followed := o.ID(""); followed {
		return
	}
	var needs []string
	for _, address := range images.OutsideURLs(o.Unstructured) {
		needs = append(needs, address.Field+": "+address.URL)
	}
	source := object.NewID(o.Text("spec", "sourceRef", "kind"), cmp.Or(o.Text("spec", "sourceRef", "namespace"), o.GetNamespace()), o.Text("spec", "sourceRef", "name"))
	switch {
	case source.IsSource() && !c.External(source):
		needs = append(needs, source.String()+", which the release replaces")
	case kind.Group == "image.toolkit.fluxcd.io":
		needs = append(needs, "image automation")
	case kind.Group == "notification.toolkit.fluxcd.io" && kind.Kind != "Alert" && len(needs) == 0:
		needs = append(needs, "notifications")
	}
	if len(needs) > 0 {
		j.report.list(outsideHeading, c.Redact(fmt.Sprintf("%s (%s)", o.Address(), few(needs))))
	}
}

// hasFlux reports whether every cluster gets Flux from the release.
func hasFlux(clusters []*cluster) bool {
	return !slices.ContainsFunc(clusters, func(c *cluster) bool {
		for n := range c.All() {
			if n.Distribution != nil || slices.ContainsFunc(n.Objects, func(o *object.Object) bool {
				return o.GetKind() == "Deployment" && strings.HasSuffix(o.GetName(), "kustomize-controller")
			}) {
				return false
			}
		}
		return true
	})
}
