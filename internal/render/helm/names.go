package helm

import (
	"crypto/sha256"
	"fmt"

	"github.com/Masterminds/semver/v3"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/opencontainers/go-digest"
)

// ReleaseName is the name under which Helm stores a HelmRelease.
func ReleaseName(release *helmv2.HelmRelease) string { return Shortened(release.GetReleaseName()) }

// Shortened cuts a release's name to Helm's limit, as helm-controller does.
func Shortened(name string) string {
	const limit, kept = 53, 40
	if len(name) <= limit {
		return name
	}
	return fmt.Sprintf("%s-%.6x", name[:kept], sha256.Sum256([]byte(name)))
}

// Suffixed is the version that helm-controller gives a chart from an OCIRepository:
// 1.2.3 becomes 1.2.3+<the first 12 digits of the digest>.
func Suffixed(version string, manifest digest.Digest) (string, error) {
	parsed, err := semver.NewVersion(version)
	if err != nil {
		return "", fmt.Errorf("chart version %q: %w", version, err)
	}
	suffixed, err := parsed.SetMetadata(manifest.Encoded()[:12])
	return suffixed.String(), err
}
