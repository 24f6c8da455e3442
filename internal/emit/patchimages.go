package emit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// patchedImage is an image that the site runs only because of a site patch, and that the release lacks.
type patchedImage struct {
	text string
	// shown is text with secret values hidden.
	shown string
	patch string
}

// findPatchedImages compares the images of the patched release with those before the first entry.
func (d *Desired) findPatchedImages(ctx context.Context, entries []*patchEntry) ([]patchedImage, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	after, err := d.Render(ctx)
	if err != nil {
		return nil, err
	}
	added := imagesIn(after)
	maps.DeleteFunc(added, func(text string, isCertain bool) bool { return !d.needsAnotherImage(text, isCertain) })

	// Going back, an image belongs to the first entry before which it is missing.
	var found []patchedImage
	for _, entry := range slices.Backward(entries) {
		if len(added) == 0 {
			break
		}
		before := imagesIn(entry.before)
		for _, text := range slices.Sorted(maps.Keys(added)) {
			if _, wasThere := before[text]; !wasThere {
				found = append(found, patchedImage{text: text, shown: after.Redact(text), patch: entry.file.Name})
				delete(added, text)
			}
		}
	}
	return found, nil
}

// needsAnotherImage reports whether a text names an image that the release neither has
// nor ignores. A guess counts only if the release has another tag of the same image.
func (d *Desired) needsAnotherImage(text string, isCertain bool) bool {
	record := d.release.Record
	hasVariable := strings.Contains(text, "${")
	if hasVariable || d.doesWithout(text) {
		return false
	}
	ref, err := oci.ParseImage(text)
	if err != nil {
		return isCertain
	}
	hasRepository := slices.ContainsFunc(record.Images, func(image release.Image) bool { return image.Ref.Name() == ref.Name() })
	return (isCertain || hasRepository) && !d.carries(ref)
}

// Lacks reports whether a mention names an image that the release should have, and has
// under neither reading of its name.
func (d *Desired) Lacks(mention images.Mention) bool {
	ref, err := oci.ParseImage(mention.Text)
	if err != nil || d.doesWithout(mention.Text) || d.carries(ref) {
		return false
	}
	asWritten, err := oci.ParseImage(mention.AsWritten)
	return err != nil || !d.carries(asWritten)
}

// doesWithout reports whether the release ignores a name, or an injector replaces it.
func (d *Desired) doesWithout(text string) bool {
	return text == images.Placeholder || blueprint.Images{Ignore: d.release.Record.IgnoredImages}.Ignores(text)
}

// carries reports whether the release has an image, named as upstream or as in the site's registry.
func (d *Desired) carries(ref oci.Reference) bool {
	layout := d.release.layout(d.Site.Registry)
	return slices.ContainsFunc(d.release.Record.Images, func(image release.Image) bool {
		return slices.ContainsFunc([]oci.Reference{image.Ref, layout.Image(image)}, func(carried oci.Reference) bool {
			isSameVersion := ref.Digest == image.Digest || ref.Digest == "" && carried.Tag == ref.Tag
			return carried.Name() == ref.Name() && isSameVersion
		})
	})
}

// CheckPatchedImages refuses a site patch that names an image which neither the release
// nor the site's registry has. client reaches that registry under prefix.
func (d *Desired) CheckPatchedImages(ctx context.Context, client *oci.Client, prefix oci.Prefix) error {
	var absent []string
	for _, image := range d.patchedImages {
		isThere, err := d.SiteHas(ctx, client, prefix, image.text)
		if err != nil {
			return fmt.Errorf("look for the image that the site patch %s names: %w", image.patch, err)
		}
		if !isThere {
			absent = append(absent, image.shown+", from "+image.patch)
		}
	}
	if len(absent) == 0 {
		return nil
	}
	return patchErrorf("a site patch names an image that neither the release nor %s has, so no node could pull it:\n  %s\n"+
		"Correct the name and give the file again with --patch, or import a release that has the image. --drop-patch drops a patch that was kept from an earlier run",
		prefix, strings.Join(absent, "\n  "))
}

// SiteHas reports whether the site's registry has an image where nodes look for it.
func (d *Desired) SiteHas(ctx context.Context, client *oci.Client, prefix oci.Prefix, image string) (bool, error) {
	ref, err := oci.ParseImage(image)
	if err == nil {
		_, err = client.Resolve(ctx, d.placeAtSite(ref, prefix))
	}
	// Some registries deny access to a repository that does not exist.
	if errors.Is(err, oci.ErrNotFound) || errors.Is(err, oci.ErrDenied) || errors.Is(err, oci.ErrInvalidReference) {
		return false, nil
	}
	return err == nil, err
}

// placeAtSite is where a node looks for an image, as this program reaches the registry.
func (d *Desired) placeAtSite(ref oci.Reference, prefix oci.Prefix) oci.Reference {
	if below, isUnderPrefix := strings.CutPrefix(ref.Name(), d.Site.Registry.String()+"/"); isUnderPrefix {
		ref.Repository = prefix.Repository(below).Repository
	} else if ref.Registry != d.Site.Registry.Registry {
		return d.release.layout(prefix).Image(release.Image{Ref: ref, Manifest: release.Manifest{Digest: ref.Digest}})
	}
	ref.Registry = prefix.Registry
	return ref
}
