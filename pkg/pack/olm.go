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
	"github.com/bundle/bundle/pkg/oci"
)

// This file finds the images of the operators that the Operator Lifecycle Manager
// (OLM) would install. A Subscription names a package in a catalog. The catalog is
// an image, and its files list each version of the package with its images.

const olmGroup = "operators.coreos.com"

var (
	// globalCatalogNamespaces are those whose catalogs every namespace sees, in
	// stock OLM and in OpenShift.
	globalCatalogNamespaces = []string{"olm", "openshift-marketplace"}
	// namespacesWithOperatorGroup come with one, in stock OLM and in OpenShift.
	namespacesWithOperatorGroup = []string{"operators", "openshift-operators"}
)

const (
	noOperatorGroupHeading = "these namespaces have a Subscription and no OperatorGroup, so OLM will wait; add one, unless the site has it"
	unreadConstraintText   = "it has a CEL or label constraint, which is not followed: subscribe to whatever meets it"
)

// catalog is a CatalogSource from the tree, or an entry of the blueprint's `catalogs`.
type catalog struct {
	olm.Source
	id       object.ID
	priority int64
	// atSite says that the site has the catalog and its operators, so nothing is carried.
	atSite bool
}

func catalogID(namespace, name string) object.ID {
	return object.NewID("CatalogSource", namespace, name)
}

// addSubscribedImages adds the images of what OLM would install in a cluster.
func (f imageFinder) addSubscribedImages(ctx context.Context, c *cluster) {
	catalogs := map[object.ID]*catalog{}
	subscriptions := map[string][]placedObject{}
	hasOperatorGroup := map[string]bool{}
	for n := range c.All() {
		for _, o := range objectsOf(n) {
			if o.GroupVersionKind().Group != olmGroup {
				continue
			}
			namespace := cmp.Or(o.GetNamespace(), n.DefaultNamespace())
			switch o.GetKind() {
			case "Subscription":
				subscriptions[namespace] = append(subscriptions[namespace], placedObject{o, n, c})
			case "OperatorGroup":
				hasOperatorGroup[namespace] = true
			case "CatalogSource":
				id := catalogID(namespace, o.GetName())
				catalogs[id] = f.catalogFromTree(ctx, id, placedObject{o, n, c})
			}
		}
	}
	for i := range f.blueprint.Catalogs { // these take the place of the tree's
		listed := f.catalogFromBlueprint(ctx, i)
		catalogs[listed.id] = listed
	}
	for _, namespace := range slices.Sorted(maps.Keys(subscriptions)) {
		if !hasOperatorGroup[namespace] && !slices.Contains(namespacesWithOperatorGroup, namespace) {
			f.report.warnInList(noOperatorGroupHeading, c.Secrets().Hide(namespace))
		}
		f.resolveSubscriptions(ctx, namespace, subscriptions[namespace], catalogs)
	}
}

// catalogFromTree reads the catalog only when the resolver needs it. Its image is carried only then.
func (f imageFinder) catalogFromTree(ctx context.Context, id object.ID, at placedObject) *catalog {
	read := func() (olm.Catalog, error) {
		name := at.Text("spec", "image")
		if err := at.node.Undecided("the catalog's image", name); err != nil {
			return nil, err
		}
		ref, err := oci.ParseImage(name)
		if err != nil {
			return nil, fmt.Errorf("%s names no image to read in spec.image.\n%s", id, howToListCatalog(id))
		}
		content, err := f.readCatalog(ctx, id, ref, at.Text("spec", "grpcPodConfig", "extractContent", "catalogDir"))
		if err == nil {
			f.addMention(ctx, at, images.Mention{Text: name, Field: "spec.image"})
		}
		return content, err
	}
	priority, _ := at.Field("spec", "priority").(int64)
	return &catalog{id: id, priority: priority, Source: olm.Source{Name: id.String(), Read: sync.OnceValues(read)}}
}

func (f imageFinder) catalogFromBlueprint(ctx context.Context, index int) *catalog {
	listed := f.blueprint.Catalogs[index]
	id := catalogID(listed.Namespace, listed.Name)
	read := func() (olm.Catalog, error) {
		content, err := f.readCatalog(ctx, id, listed.Image, "")
		if err == nil && !f.blueprint.Images.Ignores(listed.Image.String()) {
			f.addFromBlueprint(listed.Image, fmt.Sprintf("%s: catalogs[%d]", f.blueprint.File, index))
		}
		return content, err
	}
	return &catalog{id: id, atSite: listed.Image == oci.Reference{}, Source: olm.Source{Name: id.String(), Read: read}}
}

func howToListCatalog(id object.ID) string {
	return fmt.Sprintf("Name it in the blueprint:\n  catalogs: [{name: %s, namespace: %s, image: IMAGE}]\n"+
		"Leave out the image if the site has the operators too", id.Name, id.Namespace)
}

type catalogKey struct {
	image oci.Reference
	dir   string
}

// readCatalog reads a catalog's image once for all clusters.
func (p *packer) readCatalog(ctx context.Context, id object.ID, image oci.Reference, dir string) (olm.Catalog, error) {
	content, err := p.catalogs.Get(catalogKey{image, dir}, func() (olm.Catalog, error) { return p.upstream.Catalog(ctx, image, dir) })
	if err == nil {
		return content, nil
	}
	err = fmt.Errorf("%s: %w", id, withImageName(image, err))
	if errors.Is(err, olm.ErrNoCatalog) {
		return nil, fmt.Errorf("%w.\nOr list the operators' images under images.include, and this under `catalogs` with no image", err)
	}
	return nil, classify(err)
}

// resolveSubscriptions resolves the Subscriptions of one namespace together, as
// OLM does, and adds the images of each operator version that it picks.
func (f imageFinder) resolveSubscriptions(ctx context.Context, namespace string, all []placedObject, catalogs map[object.ID]*catalog) {
	// objects[i] is the object behind wanted[i].
	var objects []placedObject
	var wanted []olm.Subscription
	for _, at := range all {
		subscription, id, err := readSubscription(at, namespace)
		switch {
		case err != nil:
			f.faults.atObject(at)(err)
		case catalogs[id] == nil:
			f.faults.atObject(at)(fmt.Errorf("the tree does not define %s, so the operator's images are unknown.\n%s", id, howToListCatalog(id)))
		case catalogs[id].atSite:
			hide := at.cluster.Secrets().Hide
			f.report.noteAbout(hide(at.Address()), hide(fmt.Sprintf("the site serves %s, so nothing is carried for it", id)))
		default:
			subscription.Sources = catalogsVisibleFrom(namespace, catalogs[id], catalogs)
			objects = append(objects, at)
			wanted = append(wanted, subscription)
		}
	}
	picks, faults := olm.Resolve(wanted)
	for _, fault := range faults {
		f.faults.atObject(objects[fault.For])(fault.Err)
	}
	for _, pick := range picks {
		f.addPickedOperator(ctx, objects[pick.For], pick)
	}
}

// readSubscription also gives the catalog that the Subscription names. It fails if
// a field holds a variable that only the site can fill.
func readSubscription(at placedObject, namespace string) (olm.Subscription, object.ID, error) {
	id := catalogID(cmp.Or(at.Text("spec", "sourceNamespace"), namespace), at.Text("spec", "source"))
	subscription := olm.Subscription{
		Package: at.Text("spec", "name"), Channel: at.Text("spec", "channel"), StartingCSV: at.Text("spec", "startingCSV"),
		Manual: at.Text("spec", "installPlanApproval") == "Manual",
	}
	for _, text := range []string{id.Namespace, id.Name, subscription.Package, subscription.Channel, subscription.StartingCSV} {
		if err := at.node.Undecided("the value", text); err != nil {
			return subscription, id, err
		}
	}
	return subscription, id, nil
}

// catalogsVisibleFrom lists a Subscription's own catalog, and then those in which
// OLM looks for the operators that it requires, highest priority first.
func catalogsVisibleFrom(namespace string, own *catalog, catalogs map[object.ID]*catalog) []*olm.Source {
	searched := append([]string{namespace, own.id.Namespace}, globalCatalogNamespaces...)
	byPriority := slices.SortedFunc(maps.Values(catalogs), func(a, b *catalog) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.Name, b.Name))
	})
	sources := []*olm.Source{&own.Source}
	for _, other := range byPriority {
		isCandidate := other != own && !other.atSite
		if isCandidate && slices.Contains(searched, other.id.Namespace) {
			sources = append(sources, &other.Source)
		}
	}
	return sources
}

func (f imageFinder) addPickedOperator(ctx context.Context, subscription placedObject, pick olm.Pick) {
	add := func(image, field string) {
		if image != "" {
			f.addMention(ctx, subscription, images.Mention{Text: image, Field: "spec.name → " + pick.Why + " " + field})
		}
	}
	add(pick.Image, "image")
	for i, related := range pick.Related {
		if related.Image != pick.Image {
			add(related.Image, fmt.Sprintf("relatedImages[%d]", i))
		}
	}
	if pick.Opaque {
		f.report.warnAbout("the operator "+pick.Name, unreadConstraintText)
	}
}
