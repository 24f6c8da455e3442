package pack

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
)

// placedObject is a rendered object, with the node that applies it and that node's cluster.
type placedObject struct {
	*object.Object
	node    *render.Node
	cluster *cluster
}

// why is the way from a top-level Kustomization to a field of the object.
func (at placedObject) why(field string) string {
	return at.cluster.Secrets().Hide(at.node.Chain() + " → " + at.Address() + " " + field)
}

// objectsOf lists what a node applies, in an install or in an upgrade.
func objectsOf(n *render.Node) []*object.Object { return slices.Concat(n.Objects, n.OnUpgrade) }

// foundImage is an image name, with what all of its mentions add up to.
type foundImage struct {
	ref oci.Reference
	// guess says that no mention is certain to be an image.
	guess bool
	// underImageKey says that a mention is a full name under a key that names an image.
	// A registry's refusal is then an error, unless the name exists asWritten.
	underImageKey bool
	// asWritten is the name without a registry that was given further out, and
	// secondReading says that ref is only such a name. See [images.Mention].
	asWritten     oci.Reference
	secondReading bool
	why           []string
	// reportFault points at the first certain mention, or else at the first one.
	// It also points at the first certain mention in each further cluster, and lastCluster is the last of those.
	reportFault faultReporter
	lastCluster *cluster
	// fromSecret says that a Secret supplied part of the name in every mention.
	// maskedRef is then the name with that part hidden.
	fromSecret bool
	maskedRef  oci.Reference
}

func (i *foundImage) forDisplay() Image {
	if i.fromSecret {
		return Image{Ref: i.maskedRef, Guess: i.guess, Why: i.why, Masked: true}
	}
	return Image{Ref: i.ref, Guess: i.guess, Why: i.why}
}

// imageFinder merges the mentions of images in all clusters.
type imageFinder struct {
	*packer
	byRef map[oci.Reference]*foundImage
	// mentionsIn spares a second search of an object that several clusters share.
	mentionsIn map[*object.Object][]images.Mention
	resourceOf map[placedObject]customResource
	tagged     map[taggedName]bool
	// seenWhy has each pair of an image and an entry of its why.
	seenWhy map[[2]string]bool
	// injection is about the cluster that is being searched.
	injection *injection
}

// findImages lists, by name, the images to look up: those that the blueprint
// includes, that the rendered objects name, and that Flux, OLM or an operator would start.
func (p *packer) findImages(ctx context.Context, clusters []*cluster) []*foundImage {
	f := imageFinder{
		packer: p, byRef: map[oci.Reference]*foundImage{}, resourceOf: map[placedObject]customResource{}, tagged: map[taggedName]bool{},
		mentionsIn: map[*object.Object][]images.Mention{}, seenWhy: map[[2]string]bool{}, injection: &injection{},
	}
	for _, ref := range p.blueprint.Images.Include {
		f.addFromBlueprint(ref, p.blueprint.File+": images.include")
	}
	for _, c := range clusters {
		for _, ref := range c.Images.Include {
			f.addFromBlueprint(ref, p.blueprint.File+": images.include of the cluster "+c.Name)
		}
		resources := p.findCustomResources(ctx, c)
		p.resources = append(p.resources, resources...)
		for _, resource := range resources {
			f.resourceOf[resource.at] = resource
			f.noteTaggedNames(resource)
		}
		for n := range c.All() {
			f.addImagesOf(ctx, c, n)
		}
		for _, resource := range resources {
			f.addStartedImages(ctx, resource)
		}
		f.addOLMImages(ctx, c)
		f.addInjectedImages(ctx)
	}
	searchedAll := p.hasAllClusters() && len(clusters) == len(p.blueprint.Clusters)
	if searchedAll && !slices.ContainsFunc(clusters, func(c *cluster) bool { return len(c.Faults()) > 0 }) {
		p.warnOfUnusedRules()
	}
	all := slices.SortedFunc(maps.Values(f.byRef), func(a, b *foundImage) int { return strings.Compare(a.ref.String(), b.ref.String()) })
	return p.dropGuessesWithSecrets(all)
}

func (f imageFinder) addImagesOf(ctx context.Context, c *cluster, n *render.Node) {
	for _, o := range objectsOf(n) {
		mentions, searched := f.mentionsIn[o]
		if !searched {
			mentions = images.Find(o.Unstructured)
			f.mentionsIn[o] = mentions
		}
		for _, mention := range mentions {
			at := placedObject{o, n, c}
			resource, isCustom := f.resourceOf[at]
			isPartOfName := isCustom && resource.isCompleted(mention) || !isCustom && f.isTaggedByOperator(at, mention)
			if !isPartOfName {
				f.addMention(ctx, at, mention)
			}
		}
		f.injection.addObject(placedObject{o, n, c})
	}
	f.addListedImages(c, n)
	if n.Distribution != nil {
		f.addFluxImages(ctx, c, n)
	}
}

// addListedImages adds the images in the annotations of a node's chart. They are guesses,
// since nothing checks such a list, and it is often out of date.
func (f imageFinder) addListedImages(c *cluster, n *render.Node) {
	for _, listed := range n.ListedImages {
		ref, err := oci.ParseImage(listed.Name)
		if err != nil || f.ignores(c, listed.Name) {
			continue
		}
		found := foundImage{ref: ref, guess: true, underImageKey: images.IsComplete(listed.Name), reportFault: f.faults.atNode(c, n)}
		f.merge(found, c.Secrets().Hide(n.Chain())+" → "+listed.Where)
	}
}

// addMention records one place that names an image, or the fault that its text is no image name.
func (f imageFinder) addMention(ctx context.Context, at placedObject, mention images.Mention) {
	if mention.AsWritten != "" {
		f.addSecondReading(ctx, at, mention)
	}
	if f.ignores(at.cluster, mention.Text) {
		return
	}
	reportFault := f.faults.atObject(at)
	if err := at.node.Undecided("image", mention.Text); err != nil {
		reportFault(err)
		return
	}
	if mention.Text == images.Placeholder {
		f.injection.placeholders = append(f.injection.placeholders, placedMention{at, mention})
		return
	}
	ref, err := oci.ParseImage(mention.Text)
	if err != nil {
		if !mention.Guess {
			reportFault(notAnImageError(mention))
		}
		return
	}
	secrets := at.cluster.Secrets()
	found := foundImage{ref: ref, guess: mention.Guess, underImageKey: mention.UnderImageKey, reportFault: reportFault, lastCluster: at.cluster}
	found.asWritten, _ = oci.ParseImage(mention.AsWritten)
	knownPublic := f.byRef[ref] != nil && !f.byRef[ref].fromSecret
	if !knownPublic && f.namedBySecret(ctx, at, mention) {
		found.fromSecret = true
		found.maskedRef = maskImage(ref, secrets)
	}
	f.merge(found, at.why(mention.Field))
	f.injection.namesProxy = f.injection.namesProxy || isProxy(ref) && !mention.Guess
}

// addSecondReading adds a name without the registry that was given further out.
func (f imageFinder) addSecondReading(ctx context.Context, at placedObject, mention images.Mention) {
	ref, err := oci.ParseImage(mention.AsWritten)
	if err != nil || f.ignores(at.cluster, mention.AsWritten) {
		return
	}
	// A Secret may have supplied only the registry.
	asWritten := images.Mention{Text: mention.AsWritten, Field: mention.Field, Guess: true}
	fromSecret := f.namedBySecret(ctx, at, asWritten) && f.namedBySecret(ctx, at, mention)
	if !fromSecret { // else the first reading gets the warning
		f.merge(foundImage{ref: ref, guess: true, secondReading: true, reportFault: f.faults.atObject(at)}, at.why(mention.Field))
	}
}

func notAnImageError(mention images.Mention) error {
	if object.IsCiphertext(mention.Text) {
		return fmt.Errorf("%s is encrypted, so its image is unknown.\nList the image under images.include, and \"ENC*\" under images.ignore", mention.Field)
	}
	return fmt.Errorf("%s is %q, which names no image.\n"+
		"Correct it; or, if something fills it in at run time, list it under images.ignore and the real image under images.include", mention.Field, mention.Text)
}

func (f imageFinder) addFromBlueprint(ref oci.Reference, field string) {
	f.merge(foundImage{ref: ref, reportFault: f.faults.inBlueprint(field)}, field)
}

// merge adds one mention to what is known of its image. One certain mention makes
// the image certain, and one with no part from a Secret makes its name public.
func (f imageFinder) merge(mention foundImage, why string) {
	image := f.byRef[mention.ref]
	if image == nil {
		image = &mention
		f.byRef[mention.ref] = image
	}
	if image.guess && !mention.guess {
		image.guess = false
		image.reportFault, image.lastCluster = mention.reportFault, mention.lastCluster
	}
	if !mention.guess && mention.lastCluster != image.lastCluster {
		earlier := image.reportFault
		image.reportFault = func(err error) { earlier(err); mention.reportFault(err) }
		image.lastCluster = mention.lastCluster
	}
	if image.guess && mention.underImageKey && !image.underImageKey {
		image.underImageKey = true
		image.reportFault = mention.reportFault
	}
	if image.asWritten != mention.asWritten { // then it does not stand in for every mention
		image.asWritten = oci.Reference{}
	}
	image.secondReading = image.secondReading && mention.secondReading
	image.fromSecret = image.fromSecret && mention.fromSecret
	if key := [2]string{image.ref.String(), why}; !f.seenWhy[key] {
		f.seenWhy[key] = true
		image.why = append(image.why, why)
	}
}

// maskImage hides the secret part of a name, or all of it if that part can't be made out.
func maskImage(ref oci.Reference, secrets *redact.Set) oci.Reference {
	masked := secrets.HideInMessage(ref.String())
	registry, rest, found := strings.Cut(masked, "/")
	if masked == ref.String() || !found {
		return oci.Reference{Registry: redact.Hidden, Repository: redact.Hidden}
	}
	return oci.Reference{Registry: registry, Repository: rest}
}

const (
	secretGuessHeading = "these look like images but hold a Secret's value, so no registry was asked and they are not carried; " +
		"list any that is an image under images.include"
	secretImageHeading = "a Secret supplies part of the names of these images, and a release names every image that it carries; " +
		"if that part is not secret, move it to a ConfigMap or list the image under images.include"
)

// dropGuessesWithSecrets drops the guesses that hold a secret value. Such a text may as
// well be a login, like db.example.com/shop/user:password, and looking it up would
// send the password to a registry. A certain image stays, as the site will pull it.
func (p *packer) dropGuessesWithSecrets(all []*foundImage) []*foundImage {
	var kept []*foundImage
	for _, image := range all {
		pin, locked := p.lockedImage(image.ref)
		// A skipped guess is looked up again by a run that may change the lock.
		lockDecides := locked && (p.frozen || !pin.Skipped)
		switch {
		case image.guess && lockDecides:
			// The lock says whether this is an image. If it is, the name is committed there, and so is no secret.
			image.fromSecret = image.fromSecret && pin.Skipped
		case image.guess && image.fromSecret: // it may be a login
			p.report.Skipped = append(p.report.Skipped, image.forDisplay())
			p.report.warnInList(secretGuessHeading, image.maskedRef.String()+" ("+image.why[0]+")")
			continue
		case image.fromSecret: // it is certainly an image
			p.report.warnInList(secretImageHeading, image.maskedRef.String()+" ("+image.why[0]+")")
		}
		kept = append(kept, image)
	}
	return kept
}

// lockedImage finds the pin that spells out an image's name.
func (p *packer) lockedImage(ref oci.Reference) (lock.Pin, bool) {
	if p.lock == nil {
		return lock.Pin{}, false
	}
	request := imageRequest(ref)
	i := slices.IndexFunc(p.lock.Pins, func(pin lock.Pin) bool { return pin.Request == request })
	if i < 0 {
		return lock.Pin{}, false
	}
	return p.lock.Pins[i], true
}
