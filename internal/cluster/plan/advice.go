package plan

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// advise adds what an operator should know beyond the changes.
func (p *planner) advise(ctx context.Context, installed *release.Unverified) error {
	for _, patch := range p.site.Patches {
		p.plan.UnsignedPatches = append(p.plan.UnsignedPatches, patch.String())
	}
	if cluster.IsOlder(p.plan.Version, p.plan.Installed) {
		p.warnf("%s is lower than the installed %s, so apply needs --allow-downgrade", p.plan.Version, p.plan.Installed)
	}
	for _, o := range p.owners {
		if o.row.picked && o.runs && o.ID.Name != "" {
			p.findMissingImages(o)
			p.checkNeeds(o)
		}
	}
	slices.Sort(p.plan.MissingImages)
	p.plan.MissingImages = slices.Compact(p.plan.MissingImages)
	p.findNewHosts(ctx, installed)
	if p.Client == nil {
		return nil
	}
	conflicts, err := p.release.TagConflicts(ctx, p.Client, p.Prefix)
	for _, conflict := range conflicts {
		p.warnf("%s, so apply needs --move-tags", conflict)
	}
	return err
}

// checkNeeds looks for what would leave an owner waiting or failing.
func (p *planner) checkNeeds(o *owner) {
	for _, id := range o.DependsOn() {
		if len(o.row.steps) > 0 && slices.ContainsFunc(p.owners, func(other *owner) bool { return other.ID == id && other.row.Suspended }) {
			o.row.warnf("it depends on %s, which is suspended, and may wait until that is resumed", id)
		}
	}
	for _, id := range slices.Concat(o.References("valuesFrom"), o.References("postBuild", "substituteFrom")) {
		if ref := id; p.gone[ref] && p.wantedBy[ref] == nil {
			o.row.warnf("%s takes values from %s, which is deleted", o.ID, id)
		}
	}
}

func (p *planner) findMissingImages(o *owner) {
	record := p.release.Record()
	for i, wanted := range o.Objects {
		for _, mention := range images.Find(wanted.Unstructured) {
			ref, err := oci.ParseImage(mention.Text)
			if err != nil || (blueprint.Images{Ignore: record.IgnoredImages}).Ignores(mention.Text) || p.carries(record, ref) {
				continue
			}
			if p.live.secrets.FromSecret(mention.Text) {
				// Whatever a Secret holds may look like an image.
				if !mention.Guess {
					p.plan.MissingImages = append(p.plan.MissingImages, "***")
					o.row.warnf("the release lacks the image in %s of %s, whose name comes from a Secret", mention.Field, o.refs[i])
				}
				continue
			}
			p.plan.MissingImages = append(p.plan.MissingImages, p.live.secrets.Name(ref.String()))
		}
	}
}

// carries also knows an image by its digest alone, and by its name in the site's registry.
func (p *planner) carries(record release.Record, ref oci.Reference) bool {
	layout := p.release.Layout(p.site.Registry)
	return slices.ContainsFunc(record.Images, func(image release.Image) bool {
		return slices.ContainsFunc([]oci.Reference{image.Ref, layout.Image(image)}, func(carried oci.Reference) bool {
			return carried.Name() == ref.Name() && (ref.Digest == image.Digest || ref.Digest == "" && carried.Tag == ref.Tag)
		})
	})
}

// findNewHosts takes it that the nodes can pull from the hosts of the installed
// release, and from those whose images they hold.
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
		_ = p.kube.List(ctx, &nodes) // one who may not see them gets the warning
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
