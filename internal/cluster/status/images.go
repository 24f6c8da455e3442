package status

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// imageCheck compares what containers run with the images of the installed release.
//
// Most runtimes report the digest that the record has, and apply leaves those digests
// in the cluster. The registry is asked only for what that does not settle.
type imageCheck struct {
	installed cluster.Installed
	// patches is the text of the patches in the top-level Kustomizations, if the site has any of its own.
	patches string
	// signed is nil until it is needed, unless apply has stored it.
	signed   *cluster.SignedImages
	registry *siteRegistry
	// skipped says why nothing could be checked, if so.
	skipped error
}

func newImageCheck(s *cluster.Session, state *cluster.SiteState) *imageCheck {
	c := &imageCheck{installed: cluster.InstalledIn(s.Tree), registry: &siteRegistry{session: s, state: state}}
	if len(c.installed.Patches) > 0 {
		for _, root := range s.Tree.Roots {
			c.patches += object.Key(root.Field("spec", "patches"))
		}
	}
	if state.Images != nil && state.Images.Release == c.installed.Digest {
		c.signed = state.Images
	}
	return c
}

func (c *imageCheck) judge(ctx context.Context) pods.ImageJudge {
	return func(image string, running digest.Digest) string {
		ref, err := oci.ParseImage(image)
		if err != nil || !c.load(ctx) {
			return ""
		}
		return c.fault(ctx, ref, image, running)
	}
}

// load reports whether the signed images are known.
func (c *imageCheck) load(ctx context.Context) bool {
	if c.signed == nil && c.skipped == nil {
		c.signed, c.skipped = c.registry.signedImages(ctx)
	}
	return c.signed != nil
}

// fault says what is wrong with a container that names an image and runs some content.
// An image from a repository that the release has nothing of, such as an injected sidecar, passes.
func (c *imageCheck) fault(ctx context.Context, ref oci.Reference, asWritten string, running digest.Digest) string {
	var inRepository, named []cluster.SignedImage
	for _, signed := range c.signed.Images {
		if !isRepositoryOf(signed.Ref, ref) {
			continue
		}
		inRepository = append(inRepository, signed)
		if isNamedBy(signed, ref) {
			named = append(named, signed)
		}
	}
	// A release may have a tag's build, and an earlier one as name:tag@digest. The tag alone means the first.
	if i := slices.IndexFunc(named, func(signed cluster.SignedImage) bool { return signed.Ref.Digest == "" }); i >= 0 && ref.Digest == "" {
		named = named[i : i+1]
	}
	isRunning := func(signed cluster.SignedImage) bool { return hasDigest(signed, running) }
	if len(named) == 0 {
		// A site patch may have chosen another version, and status lists it as unsigned.
		isExcused := len(c.installed.Patches) > 0 || blueprint.Images{Ignore: c.signed.Ignored}.Ignores(asWritten)
		if len(inRepository) == 0 || isExcused || slices.ContainsFunc(inRepository, isRunning) {
			return ""
		}
		return fmt.Sprintf("it runs %s, and %s %s has %s", asWritten, c.installed.Name, c.installed.Version, inRepository[0].Ref)
	}
	if slices.ContainsFunc(named, isRunning) || c.isPatchedIn(ref, named) {
		return ""
	}

	fault := fmt.Sprintf("it runs %.19s as %s, and %s %s has %.19s", running, asWritten, c.installed.Name, c.installed.Version, named[0].Digest)
	for _, signed := range named {
		isSame, err := c.registry.isSameImage(ctx, signed, running, ref.Digest != "" && hasDigest(signed, ref.Digest))
		if err != nil {
			return fmt.Sprintf("%s. It may be one platform of that, which only the registry could tell: %s", fault, firstLine(err))
		}
		if isSame {
			return ""
		}
	}
	return fault
}

// isPatchedIn reports whether a site patch has chosen another build of a signed tag, by its digest.
func (c *imageCheck) isPatchedIn(ref oci.Reference, named []cluster.SignedImage) bool {
	isSigned := slices.ContainsFunc(named, func(signed cluster.SignedImage) bool { return hasDigest(signed, ref.Digest) })
	return ref.Digest != "" && !isSigned && strings.Contains(c.patches, ref.Digest.Encoded())
}

func hasDigest(signed cluster.SignedImage, sum digest.Digest) bool {
	return sum == signed.Digest || sum == signed.NarrowedFrom
}

// isRepositoryOf reports whether a container's image is in a signed image's repository.
// An admission policy may have given it the name that the repository has at the site.
func isRepositoryOf(signed, ref oci.Reference) bool {
	if signed.Registry == ref.Registry && signed.Repository == ref.Repository {
		return true
	}
	lastSegment := signed.Repository[strings.LastIndex(signed.Repository, "/")+1:]
	if !strings.Contains(ref.Repository, lastSegment) {
		return false
	}
	return slices.ContainsFunc([]release.Layout{{}, {Flat: true}}, func(layout release.Layout) bool {
		return strings.HasSuffix("/"+ref.Repository, "/"+layout.Image(release.Image{Ref: signed}).Repository)
	})
}

// isNamedBy reports whether a reference into a signed image's repository means that image.
func isNamedBy(signed cluster.SignedImage, ref oci.Reference) bool {
	if ref.Digest != "" && hasDigest(signed, ref.Digest) {
		return true
	}
	return ref.Tag != "" && ref.Tag == signed.Ref.Tag
}

func (c *imageCheck) warnings() []string {
	if c.skipped == nil {
		return nil
	}
	return []string{"what the containers run was not checked, as the release's record could not be read: " + firstLine(c.skipped)}
}

// firstLine leaves out an error's advice, which is about flags that status does not have.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
