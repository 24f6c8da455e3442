package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/olm"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
)

const olmGroup = "operators.coreos.com"

// Stock OLM and OpenShift each have a namespace whose catalogs all others see,
// and one that comes with an OperatorGroup.
var (
	globalCatalogs = []string{"olm", "openshift-marketplace"}
	globalGroups   = []string{"operators", "openshift-operators"}
)

// placed is an object and the node that applies it.
type placed struct {
	*object.Object
	node *render.Node
}

// catalogSource is the tree's or the blueprint's.
type catalogSource struct {
	id       object.ID
	priority int64
	// atSite says that the site has the catalog's operators too.
	atSite bool
	olm.Source
}

// operators adds the images of what OLM would install in a cluster.
func (s imageSet) operators(ctx context.Context, c *cluster) {
	catalogs, grouped, subscribed := map[object.ID]*catalogSource{}, map[string]bool{}, map[string][]placed{}
	for n := range c.All() {
		for _, o := range slices.Concat(n.Objects, n.OnUpgrade) {
			if o.GroupVersionKind().Group != olmGroup {
				continue
			}
			switch namespace := cmp.Or(o.GetNamespace(), n.DefaultNamespace()); o.GetKind() {
			case "Subscription":
				subscribed[namespace] = append(subscribed[namespace], placed{o, n})
			case "OperatorGroup":
				grouped[namespace] = true
			case "CatalogSource":
				id := catalogID(namespace, o.GetName())
				catalogs[id] = s.treeCatalog(ctx, c, id, placed{o, n})
			}
		}
	}
	for i, given := range s.bp.Catalogs {
		id, where := catalogID(given.Namespace, given.Name), fmt.Sprintf("%s: catalogs[%d]", s.bp.File, i)
		catalogs[id] = &catalogSource{id: id, atSite: given.Image == oci.Reference{}, Source: olm.Source{Name: id.String(), Read: func() (olm.Catalog, error) {
			catalog, err := s.catalog(ctx, id, given.Image, "")
			if err == nil && !s.bp.Images.Ignores(given.Image.String()) {
				s.add(given.Image, false, where, func(err error) { s.faults.add(nil, render.Fault{Where: where, Text: err.Error(), Cause: err}) })
			}
			return catalog, err
		}}}
	}
	for _, namespace := range slices.Sorted(maps.Keys(subscribed)) {
		if !grouped[namespace] && !slices.Contains(globalGroups, namespace) {
			s.report.warnf("%s", c.Redact(fmt.Sprintf("the namespace %s has a Subscription and no OperatorGroup: OLM will wait until the site has one", namespace)))
		}
		s.subscriptions(c, namespace, subscribed[namespace], catalogs)
	}
}

func catalogID(namespace, name string) object.ID {
	return object.NewID("CatalogSource", namespace, name)
}

func (s imageSet) treeCatalog(ctx context.Context, c *cluster, id object.ID, o placed) *catalogSource {
	priority, _ := o.Field("spec", "priority").(int64)
	return &catalogSource{id: id, priority: priority, Source: olm.Source{Name: id.String(), Read: sync.OnceValues(func() (olm.Catalog, error) {
		text := o.Text("spec", "image")
		if err := o.node.Undecided("the catalog's image", text); err != nil {
			return nil, err
		}
		ref, err := oci.ParseImage(text)
		if err != nil {
			return nil, fmt.Errorf("%s names no image to read in spec.image.\n%s", id, howToName(id))
		}
		catalog, err := s.catalog(ctx, id, ref, o.Text("spec", "grpcPodConfig", "extractContent", "catalogDir"))
		if err == nil {
			s.mention(c, o.node, o.Object, images.Mention{Text: text, Field: "spec.image"})
		}
		return catalog, err
	})}}
}

func howToName(id object.ID) string {
	return fmt.Sprintf("Name it in the blueprint:\n  catalogs: [{name: %s, namespace: %s, image: IMAGE}]\nLeave out the image if the site has the operators too", id.Name, id.Namespace)
}

type catalogKey struct {
	image oci.Reference
	dir   string
}

// catalog reads an image once for all clusters.
func (j *job) catalog(ctx context.Context, id object.ID, image oci.Reference, dir string) (olm.Catalog, error) {
	catalog, err := j.catalogs.Get(catalogKey{image, dir}, func() (olm.Catalog, error) { return j.upstream.Catalog(ctx, image, dir) })
	switch {
	case errors.Is(err, olm.ErrNoCatalog):
		return nil, fmt.Errorf("%s: %w.\nOr list the operators' images under images.include, and this under `catalogs` with no image", id, aboutImage(image, err))
	case err != nil:
		return marked(catalog, fmt.Errorf("%s: %w", id, aboutImage(image, err)))
	}
	return catalog, nil
}

// subscriptions resolves those of a namespace together, as OLM does.
func (s imageSet) subscriptions(c *cluster, namespace string, all []placed, catalogs map[object.ID]*catalogSource) {
	var objects []placed
	var wanted []olm.Subscription
	for _, o := range all {
		id := catalogID(cmp.Or(o.Text("spec", "sourceNamespace"), namespace), o.Text("spec", "source"))
		sub := olm.Subscription{
			Package: o.Text("spec", "name"), Channel: o.Text("spec", "channel"), StartingCSV: o.Text("spec", "startingCSV"),
			Manual: o.Text("spec", "installPlanApproval") == "Manual",
		}
		var err error
		for _, text := range []string{id.Namespace, id.Name, sub.Package, sub.Channel, sub.StartingCSV} {
			err = cmp.Or(err, o.node.Undecided("the value", text))
		}
		if err == nil && catalogs[id] == nil {
			err = fmt.Errorf("the tree does not define %s, so the operator's images can't be told.\n%s", id, howToName(id))
		}
		switch {
		case err != nil:
			s.faults.add(c, c.Fault(o.node.WhereIs(o.Object), err))
		case catalogs[id].atSite:
			s.report.notef("%s", c.Redact(fmt.Sprintf("%s: the site serves %s, so nothing is carried for it", o.Address(), id)))
		default:
			sub.Sources = visibleFrom(namespace, catalogs[id], catalogs)
			objects, wanted = append(objects, o), append(wanted, sub)
		}
	}
	picks, faults := olm.Resolve(wanted)
	for _, fault := range faults {
		o := objects[fault.For]
		s.faults.add(c, c.Fault(o.node.WhereIs(o.Object), fault.Err))
	}
	for _, pick := range picks {
		s.bundle(c, objects[pick.For], pick)
	}
}

// visibleFrom lists a Subscription's own catalog, and then those in which OLM looks for what it requires.
func visibleFrom(namespace string, own *catalogSource, catalogs map[object.ID]*catalogSource) []*olm.Source {
	sources := []*olm.Source{&own.Source}
	for _, other := range slices.SortedFunc(maps.Values(catalogs), func(a, b *catalogSource) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.Name, b.Name))
	}) {
		if in := other.id.Namespace; other != own && !other.atSite && (in == namespace || in == own.id.Namespace || slices.Contains(globalCatalogs, in)) {
			sources = append(sources, &other.Source)
		}
	}
	return sources
}

func (s imageSet) bundle(c *cluster, o placed, pick olm.Pick) {
	mention := func(image, field string) {
		if image != "" {
			s.mention(c, o.node, o.Object, images.Mention{Text: image, Field: "spec.name → " + pick.Why + " " + field})
		}
	}
	mention(pick.Image, "image")
	for i, related := range pick.Related {
		if related.Image != pick.Image {
			mention(related.Image, fmt.Sprintf("relatedImages[%d]", i))
		}
	}
	if pick.Opaque {
		s.report.warnf("the operator %s has a CEL or label constraint, which is not followed: subscribe to whatever meets it", pick.Name)
	}
}
