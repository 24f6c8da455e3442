package nodes

import (
	"maps"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/olm"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
)

// OLM v0 compares the images of a catalog's Pod, as text, with those that it asked for, and
// replaces the Pod for as long as they differ. So the policy leaves that Pod's images alone,
// and rewrites what OLM takes them from: the CatalogSource, and the flags of OLM's own Pod.

// OLM is what a release has of the Operator Lifecycle Manager.
type OLM struct {
	// operators are in the release if it installs OLM v0.
	operators []olm.CatalogOperator
	// reapplied has the CatalogSources that the release names. It is true for those that a
	// Kustomization applies, and so sends through a new policy by itself.
	reapplied map[object.ID]bool
	usesV1    bool
}

func (m *OLM) add(o *object.Object, n *render.Node) {
	if operator, found := olm.ReadCatalogOperator(o); found {
		m.operators = append(m.operators, operator)
	}
	id, isOLM := olm.IDOf(o, n.DefaultNamespace())
	if !isOLM {
		return
	}
	if m.reapplied == nil {
		m.reapplied = map[object.ID]bool{}
	}
	switch {
	case id.Group == olm.GroupV1:
		m.usesV1 = true
	case id.Kind == "Subscription":
		catalog := olm.ReadSubscription(id, o).Catalog
		if _, isListed := m.reapplied[catalog]; !isListed {
			m.reapplied[catalog] = false
		}
	case id == olm.CatalogID(id.Namespace, id.Name):
		m.reapplied[id] = n.ID.Kind != object.HelmRelease
	}
}

const (
	// isCatalog and isCatalogPod: whether the object is a CatalogSource, or the Pod of one.
	celIsCatalog    = `request.resource.resource == "catalogsources"`
	celIsCatalogPod = `!variables.isCatalog && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "CatalogSource")`

	// celCatalogImages goes before celImages.
	celCatalogImages = `variables.isCatalog ? (object.?spec.?image.hasValue() ? [["/spec/image", string(object.spec.image)]] : []) :
`

	// celPatchHelpers adds flags to the Pod of OLM's catalog operator. Of several policies
	// the one that leads adds its own last, and the last value of a flag counts.
	celPatchHelpers = `request.operation != "CREATE" || variables.isCatalog || !variables.leads ? [] :
variables.found.transformList(n, to, to.size() > 0 && variables.parts[n].path.startsWith("/spec/containers/"),
  {"index": dyn(variables.parts[n].path.split("/")[3]), "flags": dyn(HELPERS_OF_IMAGE)})
  .filter(c, c.flags.size() > 0 && CATALOG_OPERATOR in object.spec.containers[int(c.index)].?command.orValue([]))
  .map(c, JSONPatch{op: "add", path: "/spec/containers/" + string(c.index) + "/args",
    value: object.spec.containers[int(c.index)].?args.orValue([]).filter(arg, !(arg in c.flags)) + c.flags})`
)

// helperRows pairs the image of OLM's catalog operator, at the site, with the flags that
// name its helper images there.
func (g *generator) helperRows() []row {
	var rows []row
	for _, operator := range g.OLM.operators {
		for _, helper := range operator.Helpers {
			own, value := g.atSite(operator.Image), g.atSite(helper.Name)
			r := row{key: own, value: helper.Field + "=" + value}
			if own != "" && value != "" && !slices.Contains(rows, r) {
				rows = append(rows, r)
			}
		}
	}
	return rows
}

// atSite is what the policy makes of an image's name. It is empty if the release lacks the image.
func (g *generator) atSite(name string) string {
	ref, _ := oci.ParseImage(name) // what is no image is not in the release
	for _, image := range g.record.Images {
		if image.Ref == ref {
			return g.Layout.Image(image).String()
		}
	}
	return ""
}

func (g *generator) addOLMSteps() {
	var stale []string
	for _, id := range slices.SortedFunc(maps.Keys(g.OLM.reapplied), object.ID.Compare) {
		if !g.OLM.reapplied[id] {
			stale = append(stale, id.String())
		}
	}
	if len(stale) > 0 {
		g.stepf("Flux does not write %s again, and the policy changes only what is written. After each change of policy, run `kubectl annotate catalogsources --all -A bundle/pinned-by-`.",
			strings.Join(stale, ", "))
	}
	if g.OLM.usesV1 {
		g.stepf("OLM v1 pulls catalogs and bundles itself, and no policy applies to that: give its two controllers the output of --format %s as /etc/containers/registries.conf.", CRIO)
	}
}
