package emit

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxapi "github.com/fluxcd/pkg/apis/kustomize"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// A node that has an image's tag does not pull it again. So where a tag has meant two
// builds, the containers that name it get name:tag@digest. This file adds those pins.

// Pinned lists the release's images that are among [Site.PinnedImages].
func (d *Desired) Pinned() []release.Image {
	return slices.DeleteFunc(slices.Clone(d.release.Record.Images), func(image release.Image) bool {
		return !slices.Contains(d.Site.PinnedImages, image.Ref)
	})
}

// PinImages gives the images of [Desired.Pinned] their signed digests, in every pod
// template that a patch can reach. A Job that existing finds keeps the image that it has,
// since its template can't change. existing may be nil.
func (d *Desired) PinImages(ctx context.Context, existing ObjectReader) error {
	p := d.newPinner(existing)
	if len(p.byName) == 0 {
		return nil
	}
	before, err := d.renderWithUpgrades(ctx)
	if err != nil {
		return err
	}
	// The first round serves most containers, and the second those that its render shows to be left.
	result := before
	for _, round := range []pinRound{p.pinDirectly, p.pinTheRest} {
		if err := p.addPins(ctx, result, round); err != nil {
			return fmt.Errorf("give images their digests: %s", result.Redact(err.Error()))
		}
		result, err = d.renderWithUpgrades(ctx)
		if err != nil {
			return err
		}
	}
	for n := range result.All() {
		was := before.Counterpart(n)
		if n.Err != nil && was != nil && was.Err == nil {
			return fmt.Errorf("give images their digests: %w", result.FaultsOf(n)[0])
		}
	}
	return nil
}

// renderWithUpgrades also has what charts make only in an upgrade, such as a hook that migrates data.
func (d *Desired) renderWithUpgrades(ctx context.Context) (*render.Result, error) {
	in := d.siteInput()
	in.Upgrades = true
	return d.Renderer.Render(ctx, in)
}

type pinner struct {
	*Desired
	existing ObjectReader
	// byName has each pinned image under its upstream name, and under its name in the site's registry.
	byName map[oci.Reference]release.Image
}

func (d *Desired) newPinner(existing ObjectReader) *pinner {
	p := &pinner{Desired: d, existing: existing, byName: map[oci.Reference]release.Image{}}
	layout := d.release.layout(d.Site.Registry)
	for _, image := range d.Pinned() {
		p.byName[image.Ref] = image
		p.byName[layout.Image(image).WithTag(image.Ref.Tag)] = image
	}
	return p
}

// find returns the pinned image that a text names, by its tag alone or with the signed digest.
func (p *pinner) find(text string) (image release.Image, found bool) {
	ref, err := oci.ParseImage(text)
	if err != nil {
		return image, false
	}
	image, found = p.byName[ref.WithTag(ref.Tag)]
	return image, found && (ref.Digest == "" || ref.Digest == image.Digest)
}

// container is a container, or an image volume, that does not have the image it should.
type container struct {
	// index is the place of its object in [render.Node.Objects], or -1 if only a Helm upgrade makes that.
	index int
	// pointer is the JSON pointer to its image.
	pointer   string
	has, want string
	image     release.Image
}

var (
	podImageField = regexp.MustCompile(`^spec(\.[\w-]+|\[\d+\])*\.((containers|initContainers)\[\d+\]\.image|volumes\[\d+\]\.image\.reference)$`)
	fieldToPath   = strings.NewReplacer(".", "/", "[", "/", "]", "")
)

// containersOf lists the containers of a node's objects whose image has to change.
func (p *pinner) containersOf(ctx context.Context, n *render.Node) ([]container, error) {
	var found []container
	for i, o := range slices.Concat(n.Objects, n.OnUpgrade) {
		if i >= len(n.Objects) {
			i = -1
		}
		for _, mention := range images.Find(o.Unstructured) {
			if mention.Guess || !podImageField.MatchString(mention.Field) {
				continue
			}
			image, isPinned := p.find(mention.Text)
			if !isPinned {
				continue
			}
			want, err := p.imageOfExistingJob(ctx, n, o, mention)
			if err != nil {
				return nil, err
			}
			if want == "" {
				want = withSignedDigest(mention.Text, image)
			}
			if want != mention.Text {
				found = append(found, container{index: i, pointer: "/" + fieldToPath.Replace(mention.Field), has: mention.Text, want: want, image: image})
			}
		}
	}
	return found, nil
}

// withSignedDigest keeps the name as it is spelled, and spells out a missing tag.
func withSignedDigest(text string, image release.Image) string {
	name := strings.TrimSuffix(withoutDigest(text), ":"+image.Ref.Tag)
	return name + ":" + image.Ref.Tag + "@" + image.Digest.String()
}

func withoutDigest(text string) string {
	name, _, _ := strings.Cut(text, "@")
	return name
}

// pinRound returns the edits for the containers of one node. hasEditsBelow says that
// the node gets patches for its children too.
type pinRound func(ctx context.Context, n *render.Node, containers []container, hasEditsBelow bool) ([]edit, error)

func (p *pinner) addPins(ctx context.Context, result *render.Result, round pinRound) error {
	var nodes []*render.Node
	for _, root := range result.Roots {
		nodes = slices.AppendSeq(nodes, root.All())
	}
	var all []edit
	hasEditsBelow := map[*render.Node]bool{}
	for _, n := range slices.Backward(nodes) {
		if n.Err != nil || !takesPatches(n) {
			continue
		}
		containers, err := p.containersOf(ctx, n)
		if err != nil {
			return err
		}
		if len(containers) == 0 {
			continue
		}
		edits, err := round(ctx, n, containers, hasEditsBelow[n])
		if err != nil {
			return err
		}
		for above := n.Parent; above != nil && len(edits) > 0; above = above.Parent {
			hasEditsBelow[above] = true
		}
		all = append(all, edits...)
	}
	_, err := p.applyEdits(result, all)
	return err
}

// takesPatches is false for a ResourceSet and all that lies below one, since not every set can take a patch.
func takesPatches(n *render.Node) bool {
	for ; n != nil; n = n.Parent {
		if n.ID.Kind != object.Kustomization && n.ID.Kind != object.HelmRelease {
			return false
		}
	}
	return true
}

// pinDirectly patches a Kustomization's containers one by one. A chart's are found by
// their image instead, because its objects' names and containers may change with each
// revision, as in a Job that is named after the revision.
func (p *pinner) pinDirectly(ctx context.Context, n *render.Node, containers []container, hasEditsBelow bool) ([]edit, error) {
	if n.ID.Kind == object.Kustomization {
		return patchContainers(ctx, n, containers)
	}
	var rules []fluxapi.Image
	for _, c := range containers {
		// kustomize reads the name as a pattern. Unanchored, it would also match the name with another digest.
		rule := fluxapi.Image{Name: regexp.QuoteMeta(c.has) + `\z`, NewTag: c.image.Ref.Tag, Digest: c.image.Digest.String()}
		if c.want == withSignedDigest(c.has, c.image) && !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	renderer := helmv2.Kustomize{Images: rules}
	// Such rules fail on a custom resource that has something else under `containers`.
	_, failure := kustomize.PostRender(n.Objects, renderer)
	if failure != nil || len(rules) == 0 {
		return nil, nil
	}
	hasList := hasEditsBelow || n.Object.Field("spec", "postRenderers") != nil
	return []edit{appendToSpec(n, "postRenderers", hasList, []helmv2.PostRenderer{{Kustomize: &renderer}})}, nil
}

// pinTheRest patches what a chart's rules have missed, or should have left alone.
//
// In a Kustomization, a pin is lost if an entry of `images` sets the image's tag, since
// kustomize applies those after all patches. Such a container gets a name that no entry
// matches, and a last entry turns that name into the pin.
func (p *pinner) pinTheRest(ctx context.Context, n *render.Node, containers []container, _ bool) ([]edit, error) {
	if n.ID.Kind == object.HelmRelease {
		return patchContainers(ctx, n, containers)
	}
	var rules []fluxapi.Image
	for i, c := range containers {
		rule := fluxapi.Image{Name: "bundle-pin-" + shortHash(digest.FromString(c.want)), NewName: c.want}
		containers[i].want = rule.Name
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	edits, err := patchContainers(ctx, n, containers)
	return append(edits, appendToSpec(n, "images", n.Object.Field("spec", "images") != nil, rules)), err
}

// patchContainers uses JSON patches, since a strategic merge would reorder the containers.
func patchContainers(ctx context.Context, n *render.Node, containers []container) ([]edit, error) {
	containers = slices.DeleteFunc(slices.Clone(containers), func(c container) bool { return c.index < 0 })
	var kinds []string
	for _, c := range containers {
		kinds = append(kinds, regexp.QuoteMeta(n.Objects[c.index].GetKind()))
	}
	slices.Sort(kinds)
	targets, err := patchTargets(ctx, n, strings.Join(slices.Compact(kinds), "|"))
	if err != nil {
		return nil, err
	}
	var edits []edit
	for _, c := range containers {
		operation := map[string]any{"op": "replace", "path": c.pointer, "value": c.want}
		edits = append(edits, edit{owner: n, target: targets[c.index], body: []any{operation}})
	}
	return edits, nil
}

// appendToSpec adds items to a list in a node's own spec.
func appendToSpec[T any](n *render.Node, list string, hasList bool, items []T) edit {
	path := fieldPath{"spec", list}
	var operations []any
	if !hasList {
		operations = append(operations, map[string]any{"op": "add", "path": path.pointer(), "value": []any{}})
	}
	for _, item := range items {
		operations = append(operations, map[string]any{"op": "add", "path": path.child("-").pointer(), "value": item})
	}
	return edit{owner: n.Parent, target: n.Object.Patchable(), body: operations}
}
