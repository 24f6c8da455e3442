package render

import (
	"context"
	"fmt"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/operator"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
)

// Distribution is the Flux that a FluxInstance installs.
type Distribution struct {
	// Manifests is nil if the instance names no artifact.
	Manifests *source.Layer
	Images    []string
	// Version is that of Flux. Without manifests it is the highest that the instance allows, if there is one.
	Version string
	// Sync is the Kustomization that the instance makes, if any.
	Sync *object.Object

	syncSource  *object.Object
	crds        []*object.Object
	controllers []*unstructured.Unstructured
}

// resourceSet expands a ResourceSet, unless the set or one of its providers is the site's.
func (p *pass) resourceSet(ctx context.Context, n *Node) (err error) {
	for _, id := range n.References("inputsFrom") {
		if p.isExternal(object.NewID(object.InputProvider, id.Namespace, id.Name)) {
			return errExternal
		}
	}
	if p.isExternal(n.ID) {
		return errExternal
	}
	if n.Object.Field("spec", "inputsFrom") != nil {
		if err := p.findProviders(ctx, n); err != nil {
			return err
		}
	}
	n.Objects, err = p.derived.Get(addressKey(append(slices.Clone(n.Providers), n.Object))+n.ID.String(), func() ([]*object.Object, error) {
		expanded, err := operator.ExpandResourceSet(n.InNamespace(n.Object), Contents(n.Providers, n.ID.Namespace))
		objects := make([]*object.Object, len(expanded))
		for i, content := range expanded {
			objects[i] = object.New(content)
		}
		return objects, err
	})
	return err
}

// InNamespace is a copy of an object, in the node's namespace.
func (n *Node) InNamespace(o *object.Object) *unstructured.Unstructured {
	return Contents([]*object.Object{o}, n.ID.Namespace)[0]
}

// Contents copies objects into a namespace.
func Contents(objects []*object.Object, namespace string) []*unstructured.Unstructured {
	contents := make([]*unstructured.Unstructured, len(objects))
	for i, o := range objects {
		contents[i] = o.DeepCopy()
		contents[i].SetNamespace(namespace)
	}
	return contents
}

// fluxInstance finds the Flux that a FluxInstance installs, and fetches its manifests.
func (p *pass) fluxInstance(ctx context.Context, n *Node) error {
	if err := checkDecided(n.Parent, n.Object, "distribution"); err != nil {
		return err
	}
	instance, err := operator.ParseInstance(n.InNamespace(n.Object))
	if err != nil {
		return err
	}
	n.Distribution = &Distribution{Version: instance.HighestAllowed()}
	if instance.Sync != nil && instance.Sync.Kustomization != nil {
		n.Distribution.Sync = object.New(instance.Sync.Kustomization)
	}
	if instance.Sync != nil && instance.Sync.Source != nil {
		n.Distribution.syncSource = object.New(instance.Sync.Source)
	}
	n.Distribution.controllers, err = instance.Controllers(n.Distribution.Version)
	if err != nil || instance.Artifact == "" || p.in.Charts == NoCharts {
		return err
	}

	ref, err := oci.ParseReference(instance.Artifact)
	if err != nil {
		return fmt.Errorf("spec.distribution.artifact: %w", err)
	}
	spec := sourcev1.OCIRepositorySpec{
		URL:       sourcev1.OCIRepositoryPrefix + ref.Name(),
		Reference: &sourcev1.OCIRepositoryRef{Tag: ref.Tag, Digest: ref.Digest.String()},
	}
	layer, err := p.fetcher.OCI(ctx, n.ID.Name, spec)
	if err != nil {
		return fmt.Errorf("spec.distribution.artifact: %w", err)
	}
	n.Distribution.Manifests = layer
	recordFetched(ctx, Fetched{By: n.ID, Pin: layer.Pin})
	manifests, err := p.ociTree(layer, spec)
	if err != nil {
		return err
	}
	n.Distribution.Images, err = instance.Images(manifests)
	if err != nil {
		return err
	}
	version, _ := instance.Version(manifests) // Images has reported any error
	n.Distribution.Version = version
	written := n.Object.Text("spec", "distribution", "version")
	if strings.TrimPrefix(version, "v") != strings.TrimPrefix(written, "v") {
		n.warnf("spec.distribution.version is a range, and the images of Flux %[1]s are carried for it. An older operator would choose another Flux: set the version to %[1]s", version)
	}
	n.Distribution.controllers, err = instance.Controllers(version)
	if err != nil {
		return err
	}
	crds, err := instance.CRDs(manifests)
	for _, crd := range crds {
		n.Distribution.crds = append(n.Distribution.crds, object.New(crd))
	}
	return err
}

// registerDistribution adds Flux's own CRDs and controllers to the state. The release drops the
// instance's sync, so this also looks for the root that takes its place.
func (p *pass) registerDistribution(n *Node) {
	for _, crd := range n.Distribution.crds {
		id, _ := crd.ID("")
		p.state.add(id, crd, n)
	}
	for _, deployment := range n.Distribution.controllers {
		addControllers(p.state.controllers, deployment)
	}
	if made := n.Distribution.syncSource; made != nil {
		if id, _ := made.ID(n.ID.Namespace); slices.Contains(p.in.Self, id) {
			p.state.add(id, made, n)
		}
	}
	if n.Distribution.Sync == nil {
		return
	}
	sync := &Node{Object: n.Distribution.Sync, Parent: n}
	sync.ID, _ = sync.Object.ID(n.ID.Namespace)
	p.matchRoot(sync)
	if sync.CopyOf == nil {
		n.warnf("its sync of %q is dropped, and no top-level Kustomization builds that path: add one to the blueprint if the site needs it", sync.Object.Text("spec", "path"))
	}
}
