package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/olm"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

// The Operator Lifecycle Manager upgrades an operator one step at a time, from the bundle
// that the site runs. That may be an older one than the release was packed for.

// checkOperatorUpgrades warns of the steps that the site's OLM would take with the
// release's catalogs, and whose images the site can't pull.
func (p *planner) checkOperatorUpgrades(ctx context.Context) {
	if p.kube == nil || p.Client == nil {
		return
	}
	steps, err := p.unpullableSteps(ctx)
	if err != nil {
		p.warnf("not every step of OLM's upgrades could be checked: %s", p.live.secrets.Message(err.Error()))
	}
	if len(steps) > 0 {
		p.warnf("OLM would take these steps, and the site can't pull their images; list the missing images under images.include, and pack again (%d):\n  %s",
			len(steps), strings.Join(maskMessages(steps, p.live.secrets), "\n  "))
	}
}

// unpullableSteps also adds the images of those steps to the plan's missing ones.
func (p *planner) unpullableSteps(ctx context.Context) (steps []string, err error) {
	site, err := p.readOLM(ctx)
	if site == nil {
		return nil, err
	}
	resolution := site.Resolve()
	for _, pick := range resolution.Picks {
		var missing []string
		for _, image := range pick.Images() {
			if !p.want.Lacks(images.Mention{Text: image.Name}) {
				continue
			}
			isThere, err := p.want.SiteHas(ctx, p.Client, p.Prefix, image.Name) // an earlier release may have brought it
			if err != nil {
				return steps, err
			}
			if !isThere {
				missing = append(missing, image.Name)
			}
		}
		if len(missing) > 0 {
			steps = append(steps, pick.For.String()+": "+pick.Why)
			p.plan.MissingImages = append(p.plan.MissingImages, missing...)
		}
	}
	for _, fault := range resolution.Faults {
		if p.wantedBy[fault.For] != nil { // the site's own may lack what only the site has
			cause, _, _ := strings.Cut(fault.Err.Error(), ".\n")
			p.warnf("%s", p.live.secrets.Message(fmt.Sprintf("OLM may not upgrade %s: %s", fault.For, cause)))
		}
	}
	return steps, nil
}

// readOLM gives OLM's objects as they are once the release is applied, with the bundles that run
// now. The site's own count too, since they may use the release's catalogs. With none, it gives nil.
func (p *planner) readOLM(ctx context.Context) (*olm.Cluster, error) {
	objects := map[object.ID]*object.Object{}
	for _, o := range p.owners {
		for _, wanted := range o.Objects {
			if id, isOLM := olm.IDOf(wanted, o.DefaultNamespace()); isOLM && o.runs {
				objects[id] = wanted
			}
		}
	}
	if len(objects) == 0 {
		return nil, nil
	}
	installed := map[object.ID]olm.Installed{}
	for _, kind := range olm.Kinds {
		if !p.serves(kind.GroupKind().WithVersion("")) {
			continue
		}
		found, err := p.kube.Find(ctx, kind)
		if err != nil {
			return nil, err
		}
		for _, live := range found {
			id := object.IDOf(live.Unstructured)
			if objects[id] == nil && !p.gone[id] {
				objects[id] = live
			}
			installed[id], err = p.installedBundle(ctx, live)
			if err != nil {
				return nil, err
			}
		}
	}
	maps.DeleteFunc(installed, func(_ object.ID, bundle olm.Installed) bool { return bundle.Name == "" })
	if len(installed) == 0 {
		return nil, nil // the release carries a fresh install
	}

	site := &olm.Cluster{}
	open := p.catalogOpener(ctx)
	for _, id := range slices.SortedFunc(maps.Keys(objects), object.ID.Compare) {
		if err := site.Add(id, objects[id], open); err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
	}
	for i, s := range site.Subscriptions {
		site.Subscriptions[i].Installed = installed[s.ID]
	}
	for i, e := range site.Extensions {
		site.Extensions[i].Installed = installed[e.ID]
	}
	return site, nil
}

// installedBundle is zero unless the object is a Subscription or a ClusterExtension that OLM has served.
func (p *planner) installedBundle(ctx context.Context, live *object.Object) (olm.Installed, error) {
	name := live.Text("status", "installedCSV")
	if name == "" {
		return olm.Installed{Name: live.Text("status", "install", "bundle", "name"), Version: live.Text("status", "install", "bundle", "version")}, nil
	}
	csv, err := p.kube.Read(ctx, object.ID{Group: olm.GroupV0, Kind: "ClusterServiceVersion", Namespace: live.GetNamespace(), Name: name})
	if csv == nil {
		return olm.Installed{Name: name}, err
	}
	return olm.Installed{Name: name, Version: csv.Text("spec", "version")}, nil
}

// catalogOpener reads the release's catalogs from the site's registry, through the cache. Any other is the site's own.
func (p *planner) catalogOpener(ctx context.Context) olm.Opener {
	fetcher := upstream.New(p.Client, upstream.Options{})
	return func(catalog olm.CatalogImage) func() (olm.Catalog, error) {
		ref, _ := oci.ParseImage(catalog.Name) // what is no image is not in the release
		for _, image := range p.release.Record().Images {
			// The admission policy writes the site's name, with the digest of the release that ran then.
			rewritten := p.release.Layout(p.site.Registry).Image(image)
			isSameVersion := ref.Digest == rewritten.Digest || ref.Tag != "" && ref.Tag == rewritten.Tag
			if ref == image.Ref || ref.Name() == rewritten.Name() && isSameVersion {
				place := p.release.Layout(p.Prefix).Image(image)
				place.Tag = ""
				return sync.OnceValues(func() (olm.Catalog, error) { return fetcher.Catalog(ctx, place, catalog.Dir) })
			}
		}
		return nil
	}
}
