package pack

import (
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

// This file finds the images of the operators that the Operator Lifecycle Manager (OLM)
// would install. A Subscription, or a ClusterExtension of OLM v1, names a package in a catalog.
// The catalog is an image, and its files list each version of the package with its images.

// namespacesWithOperatorGroup come with one, in stock OLM and in OpenShift.
var namespacesWithOperatorGroup = []string{"operators", "openshift-operators"}

const (
	noOperatorGroupHeading = "these namespaces have a Subscription and no OperatorGroup, so OLM will wait; add one, unless the site has it"
	unreadConstraintText   = "it has a CEL or label constraint, which is not followed: subscribe to whatever meets it"
)

// olmFinder finds OLM's images in one cluster.
type olmFinder struct {
	imageFinder
	cluster *cluster
	wanted  olm.Cluster
	objects map[object.ID]placedObject
}

// addOLMImages adds the images of what OLM would install in a cluster.
func (f imageFinder) addOLMImages(ctx context.Context, c *cluster) {
	o := &olmFinder{imageFinder: f, cluster: c, objects: map[object.ID]placedObject{}}
	for n := range c.All() {
		for _, content := range objectsOf(n) {
			o.addObject(ctx, placedObject{content, n, c})
		}
	}
	if len(o.objects) == 0 {
		return
	}
	for i := range f.blueprint.Catalogs { // these take the place of the tree's
		o.wanted.SetSource(f.catalogFromBlueprint(ctx, i))
	}
	o.warnOfMissingOperatorGroups()
	o.addHelperImages(ctx)

	resolution := o.wanted.Resolve()
	for _, fault := range resolution.Faults {
		f.faults.atObject(o.objects[fault.For])(fault.Err)
	}
	for _, id := range slices.SortedFunc(maps.Keys(resolution.AtSite), object.ID.Compare) {
		hide := c.Secrets().Hide
		f.report.noteAbout(hide(o.objects[id].Address()), hide(fmt.Sprintf("the site serves %s, so nothing is carried for it", resolution.AtSite[id])))
	}
	isAdded := map[string]bool{}
	for _, pick := range slices.Concat(resolution.Picks, o.upgradeSteps(resolution.Operators)) {
		if key := pick.For.String() + " " + pick.Name; !isAdded[key] {
			isAdded[key] = true
			o.addPick(ctx, pick)
		}
	}
}

// addObject reads an object, if it is one of OLM's.
func (o *olmFinder) addObject(ctx context.Context, at placedObject) {
	id, isOLM := olm.IDOf(at.Object, at.node.DefaultNamespace())
	if !isOLM {
		return
	}
	o.objects[id] = at
	err := undecidedChoice(at)
	if err == nil {
		err = o.wanted.Add(id, at.Object, func(image olm.CatalogImage) func() (olm.Catalog, error) {
			return sync.OnceValues(func() (olm.Catalog, error) { return o.catalogFromTree(ctx, id, at, image) })
		})
	}
	if err != nil {
		o.faults.atObject(at)(err)
	}
}

// undecidedChoice fails if a field that picks an operator holds a variable that only the site can fill.
func undecidedChoice(at placedObject) error {
	var values []any
	switch at.GetKind() {
	case "Subscription":
		for _, field := range []string{"sourceNamespace", "source", "name", "channel", "startingCSV"} {
			values = append(values, at.Text("spec", field))
		}
	case "ClusterExtension":
		filter, _ := at.Field("spec", "source", "catalog").(map[string]any)
		for _, field := range slices.Sorted(maps.Keys(filter)) {
			values = append(values, filter[field])
		}
	}
	for _, value := range values {
		if err := at.node.Undecided("the value", fmt.Sprint(value)); err != nil {
			return err
		}
	}
	return nil
}

func (o *olmFinder) warnOfMissingOperatorGroups() {
	hasGroup := map[string]bool{}
	for id := range o.objects {
		hasGroup[id.Namespace] = hasGroup[id.Namespace] || id.Kind == "OperatorGroup"
	}
	for _, s := range o.wanted.Subscriptions {
		if !hasGroup[s.ID.Namespace] && !slices.Contains(namespacesWithOperatorGroup, s.ID.Namespace) {
			o.report.warnInList(noOperatorGroupHeading, o.cluster.Secrets().Hide(s.ID.Namespace))
		}
	}
}

// addHelperImages adds the images with which OLM v0 unpacks a bundle, if the tree installs OLM.
func (o *olmFinder) addHelperImages(ctx context.Context) {
	for n := range o.cluster.All() {
		for _, content := range objectsOf(n) {
			operator, _ := olm.ReadCatalogOperator(content)
			for _, helper := range operator.Helpers {
				o.addMention(ctx, placedObject{content, n, o.cluster}, images.Mention{Text: helper.Name, Field: helper.Field})
			}
		}
	}
}

// catalogFromTree runs only when the resolver needs the catalog. Its image is certain only then.
func (f imageFinder) catalogFromTree(ctx context.Context, id object.ID, at placedObject, image olm.CatalogImage) (olm.Catalog, error) {
	if err := at.node.Undecided("the catalog's image", image.Name); err != nil {
		return nil, err
	}
	ref, err := oci.ParseImage(image.Name)
	if err != nil {
		return nil, fmt.Errorf("%s names no image to read in %s.\n%s", id, image.Field, olm.HowToList(id))
	}
	content, err := f.readCatalog(ctx, id, ref, image.Dir)
	if err == nil {
		f.addMention(ctx, at, images.Mention{Text: image.Name, Field: image.Field})
	}
	return content, err
}

func (f imageFinder) catalogFromBlueprint(ctx context.Context, index int) olm.Source {
	listed := f.blueprint.Catalogs[index]
	source := olm.Source{ID: olm.CatalogID(listed.Namespace, listed.Name), Priority: int64(listed.Priority), Labels: listed.Labels}
	if listed.Image == (oci.Reference{}) {
		return source
	}
	source.Read = func() (olm.Catalog, error) {
		content, err := f.readCatalog(ctx, source.ID, listed.Image, "")
		if err == nil && !f.blueprint.Images.Ignores(listed.Image.String()) {
			f.addFromBlueprint(listed.Image, fmt.Sprintf("%s: catalogs[%d]", f.blueprint.File, index))
		}
		return content, err
	}
	return source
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

func (o *olmFinder) addPick(ctx context.Context, pick olm.Pick) {
	packageField := "spec.name"
	if pick.For.Group == olm.GroupV1 {
		packageField = "spec.source.catalog.packageName"
	}
	for _, image := range pick.Images() {
		o.addMention(ctx, o.objects[pick.For], images.Mention{Text: image.Name, Field: packageField + " → " + pick.Why + " " + image.Field})
	}
	if pick.Opaque {
		o.report.warnAbout("the operator "+pick.Name, unreadConstraintText)
	}
}
