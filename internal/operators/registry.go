package operators

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/imagescan"
	"github.com/bundle/bundle/pkg/oci"
)

// registry asks the upstream on behalf of one controller's resources, one at a time.
type registry struct {
	ctx      context.Context
	upstream Upstream
	// ignores tells the images that the site gets another way. No registry is asked about them.
	ignores func(string) bool
	// failure is the first error that left a question open, such as a registry that is down.
	// It takes the place of whatever was concluded without that answer.
	failure error
	// contents is what the image named opened holds. Only the last one is kept.
	opened   oci.Reference
	contents *imagescan.Contents
}

// note keeps an error that is no definite answer, and returns it.
func (r *registry) note(err error) error {
	if !errors.Is(err, ErrAbsent) && !errors.Is(err, errTooMany) {
		r.failure = cmp.Or(r.failure, err)
	}
	return err
}

// maxRequests is how many images are checked at once.
const maxRequests = 16

// absent gives, for each name that no registry serves, the reason.
func (r *registry) absent(names []string) map[string]error {
	errs := make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(maxRequests)
	for i, name := range names {
		if hasVariable(name) || r.ignores(name) {
			continue
		}
		group.Go(func() error {
			image, err := oci.ParseImage(name)
			if err != nil {
				errs[i] = fmt.Errorf("%w: %v", ErrAbsent, err) //nolint:errorlint // a bad name is one more way to be absent
				return nil
			}
			errs[i] = r.upstream.Check(r.ctx, image)
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	reasons := map[string]error{}
	for i, err := range errs {
		if r.note(err) != nil {
			reasons[names[i]] = err
		}
	}
	return reasons
}

// existing keeps the names that a registry serves.
func (r *registry) existing(names []string) []string {
	absent := r.absent(names)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return absent[name] != nil })
}

// maxFound bounds one answer, which the lock may have to hold.
const maxFound = 1000

var errTooMany = fmt.Errorf("more than %d match: make the pattern tighter", maxFound)

// remember answers from the lock if it can.
func (r *registry) remember(subject oci.Reference, question string, find func() ([]string, error)) ([]string, error) {
	found, err := r.upstream.Remember(subject, question, func() ([]string, error) {
		found, err := find()
		if len(found) > maxFound {
			return nil, errTooMany
		}
		return found, err
	})
	return found, r.note(err)
}

// tags lists those tags of a repository that keep accepts. question tells the lock which they are.
func (r *registry) tags(repository oci.Reference, question string, keep func(all []string) ([]string, error)) ([]string, error) {
	repository = repository.WithTag("")
	return r.remember(repository, question, func() ([]string, error) {
		all, err := r.upstream.Tags(r.ctx, repository)
		if err != nil {
			return nil, err
		}
		return keep(slices.Sorted(slices.Values(all)))
	})
}

// lookInto answers a question about what an image holds. The image is read only if the
// lock does not have the answer.
func (r *registry) lookInto(image oci.Reference, question string, find func(*imagescan.Contents) []string) ([]string, error) {
	switch {
	case image.Registry == "":
		return nil, errors.New("the operator's container names no valid image")
	case r.ignores(image.String()):
		return nil, fmt.Errorf("%s is under images.ignore, so it is not read", image)
	}
	pinned, err := r.upstream.Pin(r.ctx, image)
	if err != nil {
		return nil, r.note(err)
	}
	return r.remember(pinned, question, func() ([]string, error) {
		contents, err := r.open(image)
		if err != nil {
			return nil, err
		}
		return find(contents), nil
	})
}

func (r *registry) open(image oci.Reference) (*imagescan.Contents, error) {
	if r.opened != image {
		contents, err := r.upstream.Read(r.ctx, image)
		if err != nil {
			return nil, err
		}
		r.opened, r.contents = image, contents
	}
	return r.contents, nil
}

// wholeMatch compiles a pattern that must match all of a text.
func wholeMatch(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err // this error quotes the pattern as the user wrote it
	}
	return regexp.Compile(`^(?:` + pattern + `)$`)
}

func matching(pattern *regexp.Regexp, texts []string) (found []string) {
	for _, text := range texts {
		if pattern.MatchString(text) {
			found = append(found, text)
		}
	}
	return found
}

func sortedSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
