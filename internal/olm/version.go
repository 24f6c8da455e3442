package olm

import (
	"cmp"
	"strings"

	"github.com/blang/semver/v4"
)

// inRange reports whether the bundle's version is in a range. It uses OLM's semver library,
// to which a pre-release is a version like any other.
func (b *Bundle) inRange(versions string) bool {
	accepts, rangeErr := semver.ParseRange(versions)
	version, err := semver.Parse(b.Version)
	return rangeErr == nil && err == nil && accepts(version)
}

// Compare orders bundles by version, and then by release. A version that can't be read is the lowest.
func (b *Bundle) Compare(other *Bundle) int {
	version, release := b.versionAndRelease()
	otherVersion, otherRelease := other.versionAndRelease()
	return cmp.Or(version.Compare(otherVersion), release.Compare(otherRelease))
}

// versionAndRelease gives the release as a pre-release, which is ordered by the same rules.
// Most bundles have theirs as the version's build metadata, as in 1.2.0+3.
func (b *Bundle) versionAndRelease() (version, release semver.Version) {
	version, _ = semver.Parse(b.Version)
	release, _ = semver.Parse("1.0.0-" + cmp.Or(b.Release, strings.Join(version.Build, "."))) // with none, it is 0.0.0
	return version, release
}
