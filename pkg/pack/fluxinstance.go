package pack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/operator"
	"github.com/bundle/bundle/pkg/oci"
)

// operatorManifests is where the Flux Operator publishes the manifests that its image also holds.
const operatorManifests = "oci://ghcr.io/controlplaneio-fluxcd/flux-operator-manifests:latest"

const otherFluxHeading = "the Flux Operator's image has another Flux than these FluxInstances take from their artifact, " +
	"so behind a private CA the site's operator must be made to trust that CA; or remove spec.distribution.artifact"

// instances is what the operator's image means for the FluxInstances of a cluster.
type instances struct {
	// embeddedVersions and operatorNeedsCA are as in [redirect.Planner].
	embeddedVersions map[object.ID]string
	operatorNeedsCA  bool
	// unknown has those that name no artifact, and for which no operator's image could be asked.
	unknown []*render.Node
}

// addFluxImages adds the images of the controllers that a FluxInstance installs.
func (f imageFinder) addFluxImages(ctx context.Context, c *cluster, n *render.Node) {
	if n.Err != nil {
		return
	}
	image, isInRelease := f.operatorImage(c)
	embedded, err := f.embeddedImages(ctx, n, image)
	isUnknown := errors.Is(err, operator.ErrNoManifests)
	names := n.Distribution.Images
	switch hasArtifact := n.Distribution.Manifests != nil; {
	case !hasArtifact && isUnknown:
		c.instances.unknown = append(c.instances.unknown, n)
	case !hasArtifact && err != nil, isUpstreamError(err):
		f.faults.atNode(c, n)(fmt.Errorf("read Flux's manifests in %s: %w", image, err))
	case !hasArtifact:
		names = embedded
	case isUnknown: // the site's operator then installs exactly the Flux that is carried, or none
		c.instances.setEmbeddedVersion(n.ID, strings.TrimPrefix(n.Distribution.Version, "v"))
	case slices.Equal(embedded, names):
		c.instances.setEmbeddedVersion(n.ID, n.Object.Text("spec", "distribution", "version"))
	case isInRelease:
		c.instances.operatorNeedsCA = true
	default:
		f.report.warnInList(otherFluxHeading, c.Secrets().Hide(n.Chain()))
	}
	for _, name := range names {
		f.addMention(ctx, placedObject{n.Object, n.Parent, c}, images.Mention{Text: name, Field: "spec.distribution"})
	}
}

func (i *instances) setEmbeddedVersion(id object.ID, version string) {
	if i.embeddedVersions == nil {
		i.embeddedVersions = map[object.ID]string{}
	}
	i.embeddedVersions[id] = version
}

// operatorImage finds the Flux Operator's image in its Deployment, or else in images.include. It is zero if neither has it.
func (p *packer) operatorImage(c *cluster) (image oci.Reference, isInRelease bool) {
	for n := range c.All() {
		for _, o := range n.Objects {
			name, _ := operator.ContainerField(o, "image").(string)
			if ref, err := oci.ParseImage(name); err == nil && !p.ignores(c, name) && !c.HoldsPrivate(name) {
				return ref, true
			}
		}
	}
	for _, ref := range p.blueprint.AllImages().Include {
		if operator.IsImage(ref.Repository) {
			return ref, false
		}
	}
	return oci.Reference{}, false
}

// embeddedImages lists the images that an instance would run if it named no artifact.
func (p *packer) embeddedImages(ctx context.Context, n *render.Node, image oci.Reference) ([]string, error) {
	if image.Registry == "" {
		return nil, operator.ErrNoManifests
	}
	instance, err := operator.ParseInstance(n.InNamespace(n.Object))
	if err != nil {
		return nil, err
	}
	return instance.EmbeddedImages(p.operators.Open(ctx, image))
}

// checkFluxImagesKnown refuses a FluxInstance of whose controllers the release would have no image.
func (p *packer) checkFluxImagesKnown(c *cluster) {
	for _, n := range c.instances.unknown {
		registry := strings.TrimSuffix(n.Object.Text("spec", "distribution", "registry"), "/")
		if slices.ContainsFunc(p.blueprint.AllImages().Include, func(ref oci.Reference) bool { return strings.HasPrefix(ref.Name(), registry+"/") }) {
			continue
		}
		setArtifact := []any{map[string]any{"op": "add", "path": "/spec/distribution/artifact", "value": operatorManifests}}
		p.faults.atNode(c, n)(errors.New("it names no manifests, and the release has no image of the Flux Operator that holds them, so the images of its Flux are unknown.\n" +
			"List the image of the site's operator under images.include, such as ghcr.io/controlplaneio-fluxcd/flux-operator:TAG; or set spec.distribution.artifact." +
			n.PatchAdvice("set it", setArtifact)))
	}
}
