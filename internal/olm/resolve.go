package olm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundle/bundle/internal/object"
)

// Cluster has the catalogs of one cluster, and what asks for operators from them.
type Cluster struct {
	Subscriptions []Subscription
	Extensions    []Extension
	sources       map[object.ID]*Source
}

// Source is a CatalogSource or a ClusterCatalog.
type Source struct {
	ID       object.ID
	Priority int64
	Labels   labels.Set
	// Read is called only if the catalog is needed, and may be called again. It is
	// nil if the site has the catalog's operators, so that none is picked.
	Read func() (Catalog, error)
}

// Installed is the bundle that a cluster runs, which its catalog may have dropped
// since. It is zero for a fresh install.
type Installed struct{ Name, Version string }

func (i Installed) bundleOf(pkg string) *Bundle {
	return &Bundle{Name: i.Name, Package: pkg, Version: i.Version}
}

// Pick is a bundle that OLM would install.
type Pick struct {
	*Bundle
	// For is the Subscription or ClusterExtension that leads to it, and Why is the way from there.
	For object.ID
	Why string
}

func (p Pick) upgradedTo(next *Bundle) Pick {
	return Pick{next, p.For, p.Why + " → upgrade to " + next.Name}
}

// Operator is a package at the bundle where OLM leaves it.
type Operator struct {
	Pick
	// Versions has all the bundles of the package, by name.
	Versions map[string]*Bundle

	// One of these keeps the operator up to date.
	subscription *Subscription
	extension    *Extension
}

// Fault is why OLM can't serve a Subscription or a ClusterExtension.
type Fault struct {
	For object.ID
	Err error
}

// Resolution is what OLM would do in a cluster.
type Resolution struct {
	// Picks has each bundle that it would install, in order.
	Picks     []Pick
	Operators []Operator
	// AtSite has the catalog of each Subscription or ClusterExtension that the site serves itself.
	AtSite map[object.ID]object.ID
	Faults []Fault
}

// Resolve works out what OLM would install, from the bundles that are [Installed] or else afresh.
func (c *Cluster) Resolve() *Resolution {
	r := &Resolution{AtSite: map[object.ID]object.ID{}}
	byPriority := slices.SortedFunc(maps.Values(c.sources), func(a, b *Source) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.ID.Compare(b.ID))
	})
	byNamespace := map[string][]Subscription{}
	for _, s := range c.Subscriptions {
		switch own := c.sources[s.Catalog]; {
		case own == nil:
			r.Faults = append(r.Faults, Fault{s.ID, fmt.Errorf("the tree does not define %s, so the operator's images are unknown.\n%s", s.Catalog, HowToList(s.Catalog))})
		case own.Read == nil:
			r.AtSite[s.ID] = s.Catalog
		default:
			s.sources = visibleFrom(s.ID.Namespace, own, byPriority)
			byNamespace[s.ID.Namespace] = append(byNamespace[s.ID.Namespace], s)
		}
	}
	for _, namespace := range sortedKeys(byNamespace) {
		r.addSubscriptions(byNamespace[namespace])
	}
	for _, e := range c.Extensions {
		r.addExtension(e, byPriority)
	}
	return r
}

// Upgrade works out what OLM would do where each of a resolution's operators is still at
// an earlier bundle. from has those, in the order of the operators.
func (c *Cluster) Upgrade(operators []Operator, from []Installed) *Resolution {
	behind := Cluster{sources: c.sources}
	for i, o := range operators {
		if o.subscription != nil {
			s := *o.subscription
			s.Installed = from[i]
			behind.Subscriptions = append(behind.Subscriptions, s)
		} else {
			e := *o.extension
			e.Installed = from[i]
			behind.Extensions = append(behind.Extensions, e)
		}
	}
	return behind.Resolve()
}

// globalCatalogNamespaces are those whose catalogs every namespace sees, in stock OLM and in OpenShift.
var globalCatalogNamespaces = []string{"olm", "openshift-marketplace"}

// visibleFrom lists a Subscription's own catalog, and then those in which OLM looks
// for the operators that it requires.
func visibleFrom(namespace string, own *Source, byPriority []*Source) []*Source {
	searched := append([]string{namespace, own.ID.Namespace}, globalCatalogNamespaces...)
	sources := []*Source{own}
	for _, other := range byPriority {
		isCandidate := other != own && other.Read != nil
		if isCandidate && slices.Contains(searched, other.ID.Namespace) {
			sources = append(sources, other)
		}
	}
	return sources
}

// Image is one of a bundle's images, with the field of the catalog that names it.
type Image struct{ Name, Field string }

// Images lists the bundle's own image, and those that its operator runs.
func (b *Bundle) Images() (all []Image) {
	if b.Image != "" {
		all = append(all, Image{b.Image, "image"})
	}
	for i, related := range b.Related {
		if related.Image != "" && related.Image != b.Image {
			all = append(all, Image{related.Image, fmt.Sprintf("relatedImages[%d]", i)})
		}
	}
	return all
}
