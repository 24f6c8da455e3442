package operators

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/olm"
)

// cluster is an index of one cluster's objects.
type cluster struct {
	*Finder
	isPrivate func(string) bool
	byKind    map[schema.GroupKind][]*Object
	// resources are the custom ones.
	resources   []*Object
	crds        map[schema.GroupKind]*Object
	configMaps  map[object.ID]*Object
	controllers []*controller
	// access has, for a kind, what each controller may do to it.
	access memo.Map[schema.GroupKind, []access]
}

func (f *Finder) newCluster(objects []*Object, isPrivate func(string) bool) *cluster {
	c := &cluster{
		Finder: f, isPrivate: isPrivate, byKind: map[schema.GroupKind][]*Object{},
		crds: map[schema.GroupKind]*Object{}, configMaps: map[object.ID]*Object{},
	}
	for _, o := range objects {
		kind := o.GroupVersionKind().GroupKind()
		c.byKind[kind] = append(c.byKind[kind], o)
		switch {
		case images.IsCustom(kind.Group) && !olm.HasGroup(kind.Group): // OLM's catalogs list what it starts
			c.resources = append(c.resources, o)
		case kind.Kind == object.CRD:
			c.crds[schema.GroupKind{Group: o.Text("spec", "group"), Kind: o.Text("spec", "names", "kind")}] = o
		case kind.Kind == object.ConfigMap:
			c.configMaps[object.NewID(object.ConfigMap, o.Namespace, o.GetName())] = o
		}
	}
	if len(c.resources) == 0 {
		return c
	}
	grants := c.grantsByAccount()
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		for _, o := range c.byKind[schema.GroupKind{Group: "apps", Kind: kind}] {
			c.controllers = append(c.controllers, newController(c, o, grants))
		}
	}
	return c
}

// schemaOf gives the schema of a version of a kind, or nil if the cluster has no CRD for it.
func (c *cluster) schemaOf(gvk schema.GroupVersionKind) *field {
	crd := c.crds[gvk.GroupKind()]
	if crd == nil {
		return nil
	}
	read, _ := c.schemas.Get(crd.Object, func() (*definition, error) { return readDefinition(crd.Object), nil })
	return cmp.Or(read.byVersion[gvk.Version], read.stored)
}

// access is what one controller may do to one custom kind.
type access struct {
	*controller
	// updates says that the controller may change the kind, and does not only watch it.
	updates bool
	// ownsStatus says that a rule names the kind's status.
	ownsStatus bool
	// namespaces are those in which it may. "" stands for all.
	namespaces []string
	// shipsCRD says that one HelmRelease or Kustomization applies both the controller and the kind's CRD.
	shipsCRD bool
	// namedAlike says that the controller's name or image has a word of the kind's group.
	namedAlike bool
}

// accessTo lists the controllers that have to do with a kind.
//
// A right to every group does not count, or Argo CD would own every kind. But some
// operators run as cluster-admin. Such a one counts where no other controller has
// the right by name, if it is named like the kind's group or comes with its CRD.
func (c *cluster) accessTo(kind schema.GroupKind) []access {
	found, _ := c.access.Get(kind, func() ([]access, error) {
		crd := c.crds[kind]
		var byName, asAdmin []access
		for _, candidate := range c.controllers {
			a := candidate.accessTo(kind.Group, c.pluralOf(kind))
			isAdmin := candidate.may("update", "*", "*")
			if len(a.namespaces) == 0 && !isAdmin {
				continue
			}
			a.shipsCRD = crd != nil && crd.AppliedBy == candidate.AppliedBy
			a.namedAlike = sharesWord(groupWords(kind.Group), candidate.words())
			sameChart := a.shipsCRD && crd.AppliedBy.Kind == object.HelmRelease
			if crd == nil && !a.namedAlike && !a.ownsStatus {
				continue // it only uses a kind that the platform provides, as many do a Certificate
			}
			if len(a.namespaces) > 0 {
				byName = append(byName, a)
			} else if sameChart || a.namedAlike {
				a.updates = true
				asAdmin = append(asAdmin, a)
			}
		}
		if slices.ContainsFunc(byName, func(a access) bool { return a.updates }) {
			return byName, nil
		}
		return append(byName, asAdmin...), nil
	})
	return found
}

// pluralOf is the name by which a role grants a kind. With no CRD, it is the usual English plural.
func (c *cluster) pluralOf(kind schema.GroupKind) string {
	if crd := c.crds[kind]; crd != nil {
		return crd.Text("spec", "names", "plural")
	}
	name := strings.ToLower(kind.Kind)
	switch {
	case consonantY.MatchString(name):
		return name[:len(name)-1] + "ies"
	case sibilant.MatchString(name):
		return name + "es"
	}
	return name + "s"
}

var (
	consonantY = regexp.MustCompile(`[^aeiou]y$`)
	sibilant   = regexp.MustCompile(`(s|x|ch|sh)$`)
)

// mayStartPods reports whether the rights allow a kind to start pods: some controller may
// both change the kind and create pods. With no controller in sight, nothing rules that out.
func (c *cluster) mayStartPods(kind schema.GroupKind) bool {
	all := c.accessTo(kind)
	return len(all) == 0 || slices.ContainsFunc(all, func(a access) bool { return a.updates && a.createsPods() })
}

// controllerOf picks the workload that runs a resource, or gives nil. patterns are those by
// which built-in rules know their operator's image.
func (c *cluster) controllerOf(resource *Object, patterns ...*regexp.Regexp) *controller {
	isKnown := func(candidate *controller) bool {
		return slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return candidate.runs(pattern) })
	}
	var best *controller
	bestRank := 0
	for _, a := range c.accessTo(resource.GroupVersionKind().GroupKind()) {
		reaches := resource.Namespace == "" || slices.Contains(a.namespaces, "") || slices.Contains(a.namespaces, resource.Namespace)
		// Each sign outweighs all that follow it.
		rank := 1
		for _, sign := range []bool{isKnown(a.controller), a.updates, reaches, a.createsPods(), a.namedAlike, a.shipsCRD, a.ownsStatus} {
			rank <<= 1
			if sign {
				rank++
			}
		}
		if rank > bestRank {
			best, bestRank = a.controller, rank
		}
	}
	if best != nil && isKnown(best) {
		return best
	}
	if i := slices.IndexFunc(c.controllers, isKnown); i >= 0 {
		return c.controllers[i] // its roles are not in the tree
	}
	return best
}
