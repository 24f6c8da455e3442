package release

import (
	"fmt"
	"path"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/oci"
)

// markerRepository has one tag for each blueprint under a prefix. It also holds
// the prefix's lock and the import notes, whose tags start with an underscore.
const markerRepository = "bundles"

// Layout says where a blueprint's releases and their content are in a registry.
// Get one from [FindLayout] or [Release.Layout], which know whether it is flat.
type Layout struct {
	Prefix oci.Prefix
	Name   string
	// Flat keeps every repository one level below the prefix, for registries
	// that limit the depth of a path.
	Flat bool
}

// flatSeparator stands for a slash in a flat layout.
const flatSeparator = "__"

// repository is the repository at a path below the prefix. A flat layout joins the path into one segment.
func (l Layout) repository(segments ...string) oci.Reference {
	nested := strings.Join(segments, "/")
	if !l.Flat {
		return l.Prefix.Repository(nested)
	}
	flat := strings.ReplaceAll(nested, "/", flatSeparator)
	if strings.Contains(nested, flatSeparator) { // otherwise a/b__c and a/b/c would get the same name
		flat += "--" + digest.FromString(nested).Encoded()[:8]
	}
	return l.Prefix.Repository(flat)
}

// chart is a chart's repository. A flat layout joins its path with dots, because
// Flux takes no underscore in the chart name of a HelmChart.
func (l Layout) chart(name string) oci.Reference {
	if l.Flat {
		return l.Prefix.Repository(l.Name + ".charts." + name)
	}
	return l.Prefix.Repository(l.Name, "charts", name)
}

// LayoutOf splits ref, PREFIX/name:version, into prefix and name. It asks no
// registry, and so can't tell whether the layout is flat.
func LayoutOf(ref oci.Reference) Layout {
	folder, name := path.Split(ref.Repository)
	return Layout{Prefix: oci.Prefix{Registry: ref.Registry, Path: strings.TrimSuffix(folder, "/")}, Name: name}
}

// Release is PREFIX/name:version, or the bare repository for an empty version.
func (l Layout) Release(version string) oci.Reference {
	return l.Prefix.Repository(l.Name).WithTag(versionTag(version))
}

// Charts is the path that all the charts' repositories are directly under. It
// serves as the URL of an OCI Helm repository.
func (l Layout) Charts() oci.Prefix {
	return LayoutOf(l.chart("any")).Prefix
}

// Chart is the chart's repository, with its version tag and its digest.
func (l Layout) Chart(chart Chart) oci.Reference {
	ref := l.chart(strings.ToLower(chart.Name))
	ref.Tag = versionTag(chart.Version)
	ref.Digest = chart.Digest
	return ref
}

// Source is the source's repository, with its digest.
func (l Layout) Source(source Source) oci.Reference {
	ref := l.repository(l.Name, "sources", source.Name)
	ref.Digest = source.Digest
	return ref
}

// File is the repository that all files share, with the digest of this one's manifest.
func (l Layout) File(file File) oci.Reference {
	return withDigest(l.repository(l.Name, "files"), file.Digest)
}

// Image is the image's repository, with its tag if it has one, and its digest.
func (l Layout) Image(image Image) oci.Reference {
	ref := l.repository(oci.Prefix{}.Mirror(image.Ref).Repository)
	ref.Tag = image.Ref.Tag
	ref.Digest = image.Digest
	return ref
}

// marker is the tag that lists the blueprint under its prefix.
func (l Layout) marker() oci.Reference { return l.Prefix.Repository(markerRepository).WithTag(l.Name) }

// ExactVersion is a version that only this content of the chart has, such as
// "1.2.3-bundle-0a1b2c3d". It is a prerelease, so no version range picks it by accident.
// Build metadata would not do: source-controller can't verify a HelmChart that has any.
func (c Chart) ExactVersion() string {
	core := "0.0.0"
	if version, err := semver.NewVersion(c.Version); err == nil {
		core = fmt.Sprintf("%d.%d.%d", version.Major(), version.Minor(), version.Patch())
	}
	_, hex, _ := strings.Cut(c.Digest.String(), ":")
	return fmt.Sprintf("%s-bundle-%.8s", core, hex)
}

// versionTag writes a version as Helm does in a tag, which can't hold a "+".
func versionTag(version string) string { return strings.ReplaceAll(version, "+", "_") }

// tagVersion is the reverse of versionTag.
func tagVersion(tag string) (*semver.Version, error) {
	return semver.StrictNewVersion(strings.ReplaceAll(tag, "_", "+"))
}

// keepTag is the tag that every part gets. With it, the part stays tagged when its
// other tags move, so that a registry's clean-up of untagged manifests does not take it.
// It does not keep the part from prune.
func keepTag(sum digest.Digest) string { return keepTagPrefix + sum.Encoded() }

const keepTagPrefix = "bundle-"

func isKeepTag(tag string) bool {
	hex, ok := strings.CutPrefix(tag, keepTagPrefix)
	return ok && digest.SHA256.Validate(hex) == nil
}

// isCosignTag is true of the tags under which signatures, attestations and referrers are kept.
func isCosignTag(tag string) bool { return strings.HasPrefix(tag, "sha256-") }
