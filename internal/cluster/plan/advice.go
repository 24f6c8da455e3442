package plan

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// advise adds what an operator should know beyond the changes.
func (p *planner) advise(ctx context.Context) {
	for _, patch := range p.site.Patches {
		p.plan.UnsignedPatches = append(p.plan.UnsignedPatches, patch.String())
	}
	if cluster.IsOlder(p.plan.Version, p.plan.Installed) {
		p.warnf("%s is lower than the installed %s, so apply needs --allow-downgrade", p.plan.Version, p.plan.Installed)
	}
	for _, o := range p.owners {
		if o.row.picked && o.runs && !o.isCommand() {
			p.findMissingImages(o)
			p.checkNeeds(o)
		}
	}
	p.checkOperatorUpgrades(ctx)
	slices.Sort(p.plan.MissingImages)
	p.plan.MissingImages = slices.Compact(p.plan.MissingImages)
}

// checkNeeds looks for what would leave an owner waiting or failing.
func (p *planner) checkNeeds(o *owner) {
	for _, id := range o.DependsOn() {
		isSuspended := slices.ContainsFunc(p.owners, func(other *owner) bool { return other.ID == id && other.row.Suspended })
		if isSuspended && len(o.row.steps) > 0 {
			o.row.warnf("it depends on %s, which is suspended, and may wait until that is resumed", id)
		}
	}
	for _, id := range slices.Concat(o.References("valuesFrom"), o.References("postBuild", "substituteFrom")) {
		if p.gone[id] && p.wantedBy[id] == nil {
			o.row.warnf("%s takes values from %s, which is deleted", o.ID, id)
		}
	}
}

// findMissingImages looks for images that the site's values call for, and that the release lacks.
func (p *planner) findMissingImages(o *owner) {
	for i, wanted := range o.Objects {
		for _, mention := range images.Find(wanted.Unstructured) {
			if !p.want.Lacks(mention) {
				continue
			}
			if p.live.secrets.FromSecret(mention.Text) {
				// Any secret value may look like an image, so only a field that is known to hold one counts.
				if !mention.Guess {
					p.plan.MissingImages = append(p.plan.MissingImages, "***")
					o.row.warnf("the release lacks the image in %s of %s, whose name comes from a Secret", mention.Field, o.ids[i])
				}
				continue
			}
			ref, _ := oci.ParseImage(mention.Text) // Lacks has parsed it
			p.plan.MissingImages = append(p.plan.MissingImages, p.live.secrets.Name(ref.String()))
		}
	}
}

// findNewHosts warns of image hosts for which the nodes may lack a mirror. It trusts the
// hosts of the installed release, and those of the images that the nodes already have.
func (p *planner) findNewHosts(ctx context.Context, installed *release.Unverified) {
	if p.kube == nil {
		return
	}
	hosts := map[string]bool{}
	for _, image := range p.release.Record().Images {
		hosts[image.Ref.Registry] = true
	}
	if installed != nil {
		for _, image := range installed.Record.Images {
			delete(hosts, image.Ref.Registry)
		}
	}
	var nodes corev1.NodeList
	if len(hosts) > 0 {
		_ = p.kube.List(ctx, &nodes) // a user who may not list nodes just gets the warning
	}
	for _, node := range nodes.Items {
		for _, image := range node.Status.Images {
			for _, name := range image.Names {
				if ref, err := oci.ParseImage(name); err == nil {
					delete(hosts, ref.Registry)
				}
			}
		}
	}
	if len(hosts) > 0 {
		p.warnf("new to the nodes: %s; check that their mirror settings cover that, as `bundle nodes` writes them", strings.Join(slices.Sorted(maps.Keys(hosts)), ", "))
	}
}
