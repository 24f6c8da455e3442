package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// storedRelease is a release as a registry has it. No signature was checked.
type storedRelease struct {
	*Release
	layout Layout
	// tags are all the tags that point at the release's own manifest.
	tags []string
	// importNote is set if only an import's note tells of the release, and the registry lacks its manifest.
	importNote *importNote
}

// hasVersionTag is false for a release that was overwritten, or whose import has not ended.
func (r *storedRelease) hasVersionTag() bool {
	return slices.Contains(r.tags, versionTag(r.record.Version))
}

// storedReleases is what was found in a blueprint's repository, or under a whole prefix.
type storedReleases struct {
	// releases are ordered by name, and then with the highest version first.
	releases []*storedRelease
	// damaged describes the releases whose record can't be read.
	damaged []error
}

func (s *storedReleases) add(more storedReleases) {
	s.releases = append(s.releases, more.releases...)
	s.damaged = append(s.damaged, more.damaged...)
}

func (s *storedReleases) sort() {
	slices.SortStableFunc(s.releases, func(a, b *storedRelease) int {
		return cmp.Or(
			cmp.Compare(a.record.Name, b.record.Name),
			semver.MustParse(b.record.Version).Compare(semver.MustParse(a.record.Version)),
			cmp.Compare(b.record.Version, a.record.Version), // semver ignores build metadata
		)
	})
}

// listBlueprints finds the blueprints under a prefix by their markers, since few logins
// may read a registry's catalog. alsoNamed are listed even if they have no marker.
func listBlueprints(ctx context.Context, client *oci.Client, prefix oci.Prefix, alsoNamed ...string) ([]string, error) {
	tags, err := listTags(ctx, client, prefix.Repository(markerRepository))
	if err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(tags, func(tag string) bool { return checkName(Layout{Prefix: prefix, Name: tag}) != nil })
	names = append(names, alsoNamed...)
	slices.Sort(names)
	return slices.Compact(names), nil
}

// readPrefix reads every release of the blueprints that [listBlueprints] finds.
func readPrefix(ctx context.Context, client *oci.Client, prefix oci.Prefix, alsoNamed ...string) (storedReleases, error) {
	names, err := listBlueprints(ctx, client, prefix, alsoNamed...)
	if err != nil {
		return storedReleases{}, err
	}
	var all storedReleases
	for _, name := range names {
		found, err := readBlueprint(ctx, client, prefix.Repository(name))
		if err != nil {
			return storedReleases{}, err
		}
		all.add(found)
	}
	return all, nil
}

// readBlueprint reads every tagged release in the repository PREFIX/name.
func readBlueprint(ctx context.Context, client *oci.Client, repository oci.Reference) (storedReleases, error) {
	tagged, err := resolveTags(ctx, client, repository, func(tag string) bool { return !isCosignTag(tag) }, nil)
	if err != nil {
		return storedReleases{}, err
	}
	tagsOf := map[digest.Digest][]string{}
	for _, tag := range slices.Sorted(maps.Keys(tagged)) {
		sum := tagged[tag].Descriptor.Digest
		tagsOf[sum] = append(tagsOf[sum], tag)
	}
	found, err := mapParallel(ctx, slices.Sorted(maps.Keys(tagsOf)), func(ctx context.Context, sum digest.Digest) (storedReleases, error) {
		return readStoredRelease(ctx, client, withDigest(repository, sum), tagsOf[sum])
	})
	var all storedReleases
	for _, one := range found {
		all.add(one)
	}
	all.sort()
	return all, err
}

// readStoredRelease returns one release, one damaged release, or nothing if the manifest at ref is someone else's.
func readStoredRelease(ctx context.Context, client *oci.Client, ref oci.Reference, tags []string) (storedReleases, error) {
	named := LayoutOf(ref)
	claims, err := InRegistry(client, ref).Inspect(ctx)
	switch {
	case err == nil && claims.Record.Name == named.Name:
		r := &storedRelease{Release: claims.content, layout: claims.Layout(named.Prefix), tags: tags}
		return storedReleases{releases: []*storedRelease{r}}, nil
	case err == nil: // another blueprint's release, which no command would open here
		return storedReleases{}, nil
	case errors.Is(err, ErrInvalid) && !slices.Contains(tags, keepTag(ref.Digest)): // some other artifact
		return storedReleases{}, nil
	case errors.Is(err, oci.ErrNotFound): // deleted since it was listed
		return storedReleases{}, nil
	case errors.Is(err, ErrInvalid), errors.Is(err, oci.ErrCorrupt):
		return storedReleases{damaged: []error{fmt.Errorf("the release tagged %s: %w", tags[0], err)}}, nil
	}
	return storedReleases{}, err
}

// listTags returns no tags, and no error, for a repository that does not exist.
func listTags(ctx context.Context, client *oci.Client, repository oci.Reference) ([]string, error) {
	tags, err := client.Tags(ctx, repository)
	if errors.Is(err, oci.ErrNotFound) {
		return nil, nil
	}
	return tags, err
}

// resolveTags reads the manifest under each of a repository's tags that include accepts.
// leaves are manifests that are known to be no index, and so may be damaged: see [damagedLeaf].
func resolveTags(ctx context.Context, client *oci.Client, repository oci.Reference, include func(tag string) bool, leaves map[digest.Digest]bool) (map[string]oci.Artifact, error) {
	tags, err := listTags(ctx, client, repository)
	if err != nil {
		return nil, err
	}
	tags = slices.DeleteFunc(tags, func(tag string) bool { return !include(tag) })
	artifacts, err := mapParallel(ctx, tags, func(ctx context.Context, tag string) (oci.Artifact, error) {
		artifact, err := client.Resolve(ctx, repository.WithTag(tag))
		if errors.Is(err, oci.ErrCorrupt) {
			return damagedLeaf(ctx, client, repository.WithTag(tag), leaves, err)
		}
		if errors.Is(err, oci.ErrWithheld) {
			return withheldLeaf(client, repository.WithTag(tag), leaves, err)
		}
		if errors.Is(err, oci.ErrNotFound) { // deleted since it was listed
			return oci.Artifact{}, nil
		}
		return artifact, err
	})
	resolved := map[string]oci.Artifact{}
	for i, artifact := range artifacts {
		if artifact.Store != nil {
			resolved[tags[i]] = artifact
		}
	}
	return resolved, err
}

// withheldLeaf is [damagedLeaf] for a manifest that the registry's policy withholds. A [keepTag]
// names its digest. One of cosign's tags is passed over, so that its manifest stays.
func withheldLeaf(client *oci.Client, tag oci.Reference, leaves map[digest.Digest]bool, readErr error) (oci.Artifact, error) {
	if isCosignTag(tag.Tag) {
		return oci.Artifact{}, nil
	}
	sum := digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(tag.Tag, keepTagPrefix))
	if !isKeepTag(tag.Tag) || !leaves[sum] {
		return oci.Artifact{}, readErr
	}
	return oci.Artifact{Descriptor: ocispec.Descriptor{Digest: sum}, Store: client.Repository(tag)}, nil
}
