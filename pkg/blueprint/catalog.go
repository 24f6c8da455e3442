package blueprint

import (
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/oci"
)

// Catalog is an OLM CatalogSource that the site's platform provides.
type Catalog struct {
	Name, Namespace string
	// Image is zero if the site also has the catalog's operators, so that none is carried.
	Image oci.Reference
}

type catalogEntry struct {
	Name      string `json:"name" jsonschema:"required"`
	Namespace string `json:"namespace" jsonschema:"required"`
	Image     string `json:"image" jsonschema_description:"The catalog's image. Without it, nothing is carried for its Subscriptions."`
}

func (r *reader) catalogs(root *yamlfile.Node, entries []catalogEntry) (catalogs []Catalog) {
	seen := firstLines{}
	for i, entry := range entries {
		n := root.Item("catalogs", i)
		catalog := Catalog{Name: entry.Name, Namespace: entry.Namespace}
		r.checkName(n.At("name"), entry.Name, objectName)
		r.checkName(n.At("namespace"), entry.Namespace, dnsLabel)
		r.checkUnique(seen, n, "catalog", entry.Namespace+"/"+entry.Name)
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
