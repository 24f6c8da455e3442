package blueprint

import (
	"path"

	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/oci"
)

// Catalog is an OLM CatalogSource that the site's platform provides or, with no
// namespace, a ClusterCatalog of OLM v1.
type Catalog struct {
	Name, Namespace string
	Priority        int32
	// Labels are what a ClusterExtension's selector looks at.
	Labels map[string]string
	// Image is zero if the site also has the catalog's operators, so that none is carried.
	Image oci.Reference
}

type catalogEntry struct {
	Name      string            `json:"name" jsonschema:"required"`
	Namespace string            `json:"namespace" jsonschema_description:"The CatalogSource's namespace. A ClusterCatalog has none."`
	Priority  int32             `json:"priority" jsonschema_description:"The catalog's spec.priority."`
	Labels    map[string]string `json:"labels" jsonschema_description:"The ClusterCatalog's labels, if a ClusterExtension selects by them."`
	Image     string            `json:"image" jsonschema_description:"The catalog's image. Without it, none of its operators is carried."`
}

func (r *reader) catalogs(root *yamlfile.Node, entries []catalogEntry) (catalogs []Catalog) {
	seen := firstLines{}
	for i, entry := range entries {
		n := root.Item("catalogs", i)
		catalog := Catalog{Name: entry.Name, Namespace: entry.Namespace, Priority: entry.Priority, Labels: entry.Labels}
		r.checkName(n.At("name"), entry.Name, objectName)
		if n.Has("namespace") {
			r.checkName(n.At("namespace"), entry.Namespace, dnsLabel)
		}
		r.checkUnique(seen, n, "catalog", path.Join(entry.Namespace, entry.Name))
		if n.Has("image") {
			var err error
			catalog.Image, err = oci.ParseImage(trimImage(entry.Image))
			if err != nil {
				r.Faultf(n.At("image"), "%v. Name one image, as in quay.io/operatorhubio/catalog:latest.", err)
			}
		}
		catalogs = append(catalogs, catalog)
	}
	return catalogs
}
