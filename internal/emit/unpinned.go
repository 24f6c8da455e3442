package emit

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
)

// TagUse is a use of a pinned image that no pin reaches, so that nodes pull it by its tag.
type TagUse struct {
	Image oci.Reference
	// Why says where it is used, with secret values hidden.
	Why string
	// InHook says that it is pinned only if helm-controller post-renders hooks, as it does from Flux 2.9.
	InHook bool
}

// TagUses lists the uses of some pinned images that [Desired.PinImages] has not reached.
// A Job that exists already is not among them.
func (d *Desired) TagUses(ctx context.Context, names []oci.Reference, existing ObjectReader) ([]TagUse, error) {
	result, err := d.renderWithUpgrades(ctx)
	if err != nil {
		return nil, err
	}
	p := d.newPinner(existing)
	var uses []TagUse
	unseen := slices.Clone(names)
	for n := range result.All() {
		if n.Err != nil {
			for _, name := range names {
				uses = append(uses, TagUse{Image: name, Why: result.Redact(n.ID.String()) + " can't be rendered here, and may run it"})
			}
		}
		for _, o := range slices.Concat(n.Objects, n.OnUpgrade) {
			for _, mention := range images.Find(o.Unstructured) {
				named := p.mayName(mention, names)
				if len(named) == 0 {
					continue
				}
				unseen = slices.DeleteFunc(unseen, func(name oci.Reference) bool { return slices.Contains(named, name) })
				kept, err := p.imageOfExistingJob(ctx, n, o, mention)
				if err != nil {
					return nil, err
				}
				hasDigest := strings.Contains(mention.Text, "@")
				if kept != "" || hasDigest && !o.Hook {
					continue
				}
				why := result.Redact(o.Address() + " of " + n.ID.String() + " names it in " + mention.Field)
				for _, name := range named {
					uses = append(uses, TagUse{Image: name, Why: why, InHook: hasDigest})
				}
			}
		}
	}
	unnamed, err := d.namedByNoCluster(ctx, unseen)
	for _, name := range unnamed {
		uses = append(uses, TagUse{Image: name, Why: "no manifest names it, so an operator may start it"})
	}
	return uses, err
}

// mayName returns those of the names that a mention stands for. With a variable that only
// the cluster can fill, that is each name whose repository shows in it.
func (p *pinner) mayName(mention images.Mention, names []oci.Reference) []oci.Reference {
	image, isPinned := p.find(mention.Text)
	asWritten, isPinnedAsWritten := p.find(mention.AsWritten)
	hasVariable := strings.Contains(mention.Text, "${")
	var named []oci.Reference
	for _, name := range names {
		isNamed := isPinned && name == image.Ref || isPinnedAsWritten && name == asWritten.Ref
		if isNamed || hasVariable && strings.Contains(mention.Text, path.Base(name.Repository)) {
			named = append(named, name)
		}
	}
	return named
}

// namedByNoCluster returns those of the images that no manifest of the release names. The
// others are there for another cluster, or a site patch has replaced them.
func (d *Desired) namedByNoCluster(ctx context.Context, names []oci.Reference) ([]oci.Reference, error) {
	for _, cluster := range d.release.Record.Clusters {
		if len(names) == 0 {
			break
		}
		result, err := d.Renderer.Render(ctx, NewSet(d.release, cluster, d.Site, nil).Input())
		if err != nil {
			return nil, err
		}
		for text := range imagesIn(result) {
			ref, _ := oci.ParseImage(text)
			names = slices.DeleteFunc(names, func(name oci.Reference) bool { return name == ref })
		}
	}
	return names, nil
}

// imagesIn maps each image name in a render, as it is written, to whether that is certain to be an image.
func imagesIn(result *render.Result) map[string]bool {
	isCertain := map[string]bool{}
	for n := range result.All() {
		for _, o := range n.Objects {
			for _, mention := range images.Find(o.Unstructured) {
				isCertain[mention.Text] = isCertain[mention.Text] || !mention.Guess
			}
		}
	}
	return isCertain
}
