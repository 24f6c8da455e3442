package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/imagescan"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/operators"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

// This file adds the images that operators start for custom resources.

// customResource is a rendered custom resource, with what its operator starts for it.
type customResource struct {
	*operators.Result
	at placedObject
	// inputs are those of the result, in their places.
	inputs []placedObject
}

// findCustomResources asks what each custom resource of a cluster starts.
func (p *packer) findCustomResources(ctx context.Context, c *cluster) []customResource {
	var objects []*operators.Object
	places := map[*operators.Object]placedObject{}
	seen := map[*object.Object]bool{}
	for n := range c.All() {
		for _, o := range objectsOf(n) {
			if seen[o] {
				continue
			}
			seen[o] = true
			placed := &operators.Object{Object: o, Namespace: cmp.Or(o.GetNamespace(), n.DefaultNamespace()), AppliedBy: n.ID}
			objects = append(objects, placed)
			places[placed] = placedObject{o, n, c}
		}
	}
	isPrivate := func(name string) bool {
		return c.Secrets().HideExceptShortNumbers(name) != name || c.Secrets().Resembles(name)
	}
	var resources []customResource
	for _, result := range p.operators.Find(ctx, objects, isPrivate) {
		resource := customResource{Result: result, at: places[result.Resource]}
		for _, input := range result.Inputs {
			resource.inputs = append(resource.inputs, places[input])
		}
		resources = append(resources, resource)
	}
	return resources
}

// addStartedImages adds the images that an operator starts for a resource.
func (f imageFinder) addStartedImages(ctx context.Context, resource customResource) {
	if resource.Err != nil {
		f.faults.atObject(resource.at)(resource.Err)
	}
	for _, image := range resource.Images {
		mention := images.Mention{Text: image.Name, Field: "← " + image.Why}
		// If a Secret gave part of the name through the operator's settings, the mention goes there, to be masked.
		at := resource.at
		if i := slices.IndexFunc(resource.inputs, func(input placedObject) bool { return f.namedBySecret(ctx, input, mention) }); i >= 0 {
			at = resource.inputs[i]
		}
		f.addMention(ctx, at, mention)
	}
}

// isCompleted reports whether the operator makes one of its images from a name in the
// resource, by adding a tag or the end of one. The name itself is then never pulled.
func (r customResource) isCompleted(mention images.Mention) bool {
	written, err := oci.ParseImage(mention.Text)
	if err != nil || slices.ContainsFunc(r.Images, func(image operators.Image) bool { return image.Name == written.String() }) {
		return false
	}
	start := written.Name() + ":"
	if images.HasVersion(mention.Text) {
		start = written.String() + "-"
	}
	isUncertain := mention.Guess || !images.HasVersion(mention.Text)
	return isUncertain && slices.ContainsFunc(r.Images, func(image operators.Image) bool { return strings.HasPrefix(image.Name, start) })
}

// taggedName is the last part of a repository, such as mariadb, for which an operator has worked
// out a tag, with one of the objects that the operator takes its settings from.
type taggedName struct {
	input placedObject
	name  string
}

func (f imageFinder) noteTaggedNames(resource customResource) {
	for _, image := range resource.Images {
		ref, _ := oci.ParseImage(image.Name)
		for _, input := range resource.inputs {
			f.tagged[taggedName{input, path.Base(ref.Repository)}] = true
		}
	}
}

// isTaggedByOperator reports whether a guess with no tag is only the repository of an image that
// the operator starts. Taken alone, it would mean `latest`.
func (f imageFinder) isTaggedByOperator(at placedObject, mention images.Mention) bool {
	return mention.Guess && !images.HasVersion(mention.Text) && f.tagged[taggedName{at, path.Base(mention.Text)}]
}

// operatorUpstream is the fetcher as the search for operators' images needs it.
type operatorUpstream struct {
	*upstream.Fetcher
	scanner *imagescan.Scanner
}

func newOperatorUpstream(fetcher *upstream.Fetcher, cacheDir string) operatorUpstream {
	return operatorUpstream{fetcher, imagescan.New(cmp.Or(cacheDir, upstream.DefaultCacheDir()))}
}

func (u operatorUpstream) Check(ctx context.Context, image oci.Reference) error {
	return absentOrFailed(image, u.Fetcher.Check(ctx, image))
}

func (u operatorUpstream) Pin(ctx context.Context, image oci.Reference) (oci.Reference, error) {
	pinned, err := u.Digest(ctx, image)
	image.Digest = pinned
	return image, absentOrFailed(image, err)
}

func (u operatorUpstream) Read(ctx context.Context, image oci.Reference) (*imagescan.Contents, error) {
	artifact, err := u.Image(ctx, image, false)
	if err != nil {
		return nil, absentOrFailed(image, err)
	}
	contents, err := u.scanner.Read(ctx, artifact)
	return contents, absentOrFailed(image, err)
}

func (u operatorUpstream) Tags(ctx context.Context, repository oci.Reference) ([]string, error) {
	tags, err := u.Fetcher.Tags(ctx, repository)
	if errors.Is(err, oci.ErrDenied) { // Docker Hub and GHCR answer so for a name that does not exist
		return nil, fmt.Errorf("%s is %w, or needs a login (%w)", repository, operators.ErrAbsent, oci.ErrDenied)
	}
	if err != nil && !errors.Is(err, oci.ErrNotFound) && u.isNoRegistry(ctx, repository) {
		return nil, fmt.Errorf("%s is %w", repository, operators.ErrOutOfReach)
	}
	return tags, absentOrFailed(repository, err)
}

// isNoRegistry judges a repository's host as that of a guess is judged. A program may name any host.
func (u operatorUpstream) isNoRegistry(ctx context.Context, repository oci.Reference) bool {
	err := u.Fetcher.Check(ctx, repository.WithTag("latest"))
	return errors.Is(err, upstream.ErrSkipped) && !errors.Is(err, oci.ErrNotFound)
}

// absentOrFailed tells a registry's no from a request that got no answer.
func absentOrFailed(image oci.Reference, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, oci.ErrNotFound), errors.Is(err, source.ErrNoMatch), errors.Is(err, oci.ErrNotImage):
		return operators.ErrAbsent
	case errors.Is(err, upstream.ErrSkipped) && errors.Is(err, oci.ErrDenied) && !errors.Is(err, upstream.ErrBlocked):
		return fmt.Errorf("%w, or needs a login (%w)", operators.ErrAbsent, err)
	case errors.Is(err, upstream.ErrSkipped):
		return fmt.Errorf("%w (%w)", operators.ErrOutOfReach, err)
	}
	return classify(withImageName(image, err))
}
