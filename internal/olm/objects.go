package olm

import (
	"cmp"
	"fmt"

	"github.com/Masterminds/semver/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
)

// This file reads OLM's Kubernetes objects.

// The API groups of OLM v0 and v1.
const (
	GroupV0 = "operators.coreos.com"
	GroupV1 = "olm.operatorframework.io"
)

const (
	catalogSource  = "CatalogSource"
	clusterCatalog = "ClusterCatalog"
	// nameLabel is a label that OLM v1 gives each ClusterCatalog.
	nameLabel = GroupV1 + "/metadata.name"
)

// Kinds are those that [Cluster.Add] reads. The IDs have no name.
var Kinds = []object.ID{
	{Group: GroupV0, Kind: catalogSource}, {Group: GroupV0, Kind: "Subscription"},
	{Group: GroupV1, Kind: clusterCatalog}, {Group: GroupV1, Kind: "ClusterExtension"},
}

// HasGroup reports whether an API group is OLM's.
func HasGroup(group string) bool { return group == GroupV0 || group == GroupV1 }

// IDOf identifies one of OLM's objects, and reports false for any other. Those of
// OLM v1 have no namespace, whatever kustomize has written there.
func IDOf(o *object.Object, defaultNamespace string) (object.ID, bool) {
	id := object.IDOf(o.Unstructured)
	id.Namespace = cmp.Or(id.Namespace, defaultNamespace)
	if id.Group == GroupV1 {
		id.Namespace = ""
	}
	return id, HasGroup(id.Group)
}

// CatalogID identifies a CatalogSource or, with no namespace, a ClusterCatalog.
func CatalogID(namespace, name string) object.ID {
	if namespace == "" {
		return object.ID{Group: GroupV1, Kind: clusterCatalog, Name: name}
	}
	return object.ID{Group: GroupV0, Kind: catalogSource, Namespace: namespace, Name: name}
}

// HowToList says how to tell bundle of a catalog that the tree lacks.
func HowToList(catalog object.ID) string {
	entry := "name: " + catalog.Name
	if catalog.Namespace != "" {
		entry += ", namespace: " + catalog.Namespace
	}
	return fmt.Sprintf("Name it in the blueprint:\n  catalogs: [{%s, image: IMAGE}]\nLeave out the image if the site has the operators too", entry)
}

// CatalogImage is where a catalog's object says that its content is.
type CatalogImage struct {
	// Name stands in Field. It may be no valid name.
	Name, Field string
	// Dir is as for [Read].
	Dir string
}

// Opener gives the [Source.Read] for a catalog's image.
type Opener func(CatalogImage) func() (Catalog, error)

// Add reads an object, if it is of one of [Kinds].
func (c *Cluster) Add(id object.ID, o *object.Object, open Opener) error {
	priority, _ := o.Field("spec", "priority").(int64)
	switch id.Kind {
	case catalogSource:
		image := CatalogImage{o.Text("spec", "image"), "spec.image", o.Text("spec", "grpcPodConfig", "extractContent", "catalogDir")}
		c.SetSource(Source{ID: id, Priority: priority, Read: open(image)})
	case clusterCatalog:
		if o.Text("spec", "availabilityMode") != "Unavailable" {
			image := CatalogImage{Name: o.Text("spec", "source", "image", "ref"), Field: "spec.source.image.ref"}
			c.SetSource(Source{ID: id, Priority: priority, Labels: o.GetLabels(), Read: open(image)})
		}
	case "Subscription":
		c.Subscriptions = append(c.Subscriptions, ReadSubscription(id, o))
	case "ClusterExtension":
		extension, err := readExtension(id, o)
		if err != nil {
			return err
		}
		c.Extensions = append(c.Extensions, extension)
	}
	return nil
}

// SetSource adds a catalog, in the place of any with its ID.
func (c *Cluster) SetSource(source Source) {
	if c.sources == nil {
		c.sources = map[object.ID]*Source{}
	}
	source.Labels = labels.Merge(source.Labels, labels.Set{nameLabel: source.ID.Name})
	c.sources[source.ID] = &source
}

// ReadSubscription reads a Subscription's spec.
func ReadSubscription(id object.ID, o *object.Object) Subscription {
	return Subscription{
		ID: id, Catalog: CatalogID(cmp.Or(o.Text("spec", "sourceNamespace"), id.Namespace), o.Text("spec", "source")),
		Package: o.Text("spec", "name"), Channel: o.Text("spec", "channel"), StartingCSV: o.Text("spec", "startingCSV"),
		Manual: o.Text("spec", "installPlanApproval") == "Manual",
	}
}

func readExtension(id object.ID, o *object.Object) (Extension, error) {
	var filter struct {
		PackageName             string               `json:"packageName"`
		Version                 string               `json:"version"`
		Channels                []string             `json:"channels"`
		Selector                metav1.LabelSelector `json:"selector"`
		UpgradeConstraintPolicy string               `json:"upgradeConstraintPolicy"`
	}
	fields, _, err := unstructured.NestedMap(o.Object, "spec", "source", "catalog")
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &filter)
	}
	if err != nil {
		return Extension{}, fmt.Errorf("spec.source.catalog is malformed: %w.\nPut a version such as 1.2 in quotes", err)
	}
	e := Extension{ID: id, Package: filter.PackageName, Channels: filter.Channels, SelfCertified: filter.UpgradeConstraintPolicy == "SelfCertified"}
	e.Selector, err = metav1.LabelSelectorAsSelector(&filter.Selector)
	if err != nil {
		return e, fmt.Errorf("spec.source.catalog.selector: %w", err)
	}
	if filter.Version != "" {
		e.Range, err = semver.NewConstraint(filter.Version)
	}
	if err != nil {
		return e, fmt.Errorf("spec.source.catalog.version is %q, which is no range of versions: write one such as 1.2.x or >=1.2.0", filter.Version)
	}
	return e, nil
}
