package release

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/bundle/bundle/pkg/oci"
)

// LostImages names the release's images that the registry under the prefix no longer has in full.
func (r *Release) LostImages(ctx context.Context, client *oci.Client, prefix oci.Prefix, opts oci.MissingOptions) ([]string, error) {
	var items []oci.Item
	for i, image := range r.record.Images {
		p := r.imagePart(i)
		items = append(items, oci.Item{Artifact: p.Artifact, Name: image.Ref.String(), To: p.repository(r.Layout(prefix))})
	}
	return client.Missing(ctx, items, opts)
}

// LostParts is [Release.LostImages] for all of a release, with names such as "image docker.io/library/redis:8".
func (r *Release) LostParts(ctx context.Context, client *oci.Client, prefix oci.Prefix) ([]string, error) {
	items := r.items()
	for i, p := range r.parts {
		items[i].To = p.repository(r.Layout(prefix))
	}
	return client.Missing(ctx, items, oci.MissingOptions{})
}

// OtherBuilds says which of a release's image tags other releases give another digest.
type OtherBuilds struct {
	// Releases has those releases, by the image's name. Their signatures were not checked.
	Releases map[oci.Reference][]ID
	// Unread has an error for each blueprint that the login may not read, and for each damaged release.
	Unread []error

	blueprint string
}

// OfOtherBlueprints names an image and the other blueprints that have another build of
// it, as in "docker.io/library/redis:8, of billing and shop". It is empty if there are none.
func (o OtherBuilds) OfOtherBlueprints(image oci.Reference) string {
	var names []string
	for _, id := range o.Releases[image] {
		if id.Name != o.blueprint && !slices.Contains(names, id.Name) {
			names = append(names, id.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return image.String() + ", of " + strings.Join(names, " and ")
}

// OtherBuilds reads every release under the prefix. Only images that are pulled by tag count.
func (r *Release) OtherBuilds(ctx context.Context, client *oci.Client, prefix oci.Prefix) (OtherBuilds, error) {
	found := OtherBuilds{Releases: map[oci.Reference][]ID{}, blueprint: r.record.Name}
	byTag := map[oci.Reference]Image{}
	for _, image := range r.record.Images {
		if image.Ref.Digest == "" {
			byTag[image.Ref] = image
		}
	}
	if len(byTag) == 0 {
		return found, nil
	}
	names, err := listBlueprints(ctx, client, prefix, r.record.Name)
	if errors.Is(err, oci.ErrDenied) {
		names, found.Unread = []string{r.record.Name}, []error{err}
	} else if err != nil {
		return found, err
	}
	blueprints, err := mapParallel(ctx, names, func(ctx context.Context, name string) (storedReleases, error) {
		stored, err := readBlueprint(ctx, client, prefix.Repository(name))
		if errors.Is(err, oci.ErrDenied) || failsVerification(err) {
			return storedReleases{damaged: []error{err}}, nil
		}
		return stored, err
	})
	for _, stored := range blueprints {
		found.Unread = append(found.Unread, stored.damaged...)
		for _, other := range stored.releases {
			for _, image := range other.record.Images {
				if own, has := byTag[image.Ref]; has && own.Digest != image.Digest {
					found.Releases[image.Ref] = append(found.Releases[image.Ref], other.id())
				}
			}
		}
	}
	return found, err
}
