package inspect

import (
	"cmp"
	"path"
	"strings"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/google/uuid"
	"github.com/opencontainers/go-digest"
	"github.com/package-url/packageurl-go"

	"github.com/bundle/bundle/pkg/release"
)

// SBOM is a release's bill of materials, in CycloneDX. It is made from the record
// alone and has no timestamp, so one release always gives the same document.
func SBOM(r release.Unverified) *cdx.BOM {
	record := r.Record
	components := []cdx.Component{}
	for _, image := range record.Images {
		c := component("image", cdx.ComponentTypeContainer, image.Ref.Name(), image.Ref.Tag, image.Digest)
		c.BOMRef = "image:" + image.Ref.String()
		c.PackageURL = ociPackageURL(image.Ref.Name(), cmp.Or(image.NarrowedFrom, image.Digest).String(), image.Ref.Tag)
		components = append(components, c)
	}
	for _, chart := range record.Charts {
		c := component("chart", cdx.ComponentTypeApplication, chart.Name, chart.Version, chart.Digest)
		components = append(components, withPackageURL(c, chart.Upstream))
	}
	for _, source := range record.Sources {
		c := component("source", cdx.ComponentTypeData, source.Name, source.Upstream.Revision, source.Digest)
		components = append(components, withPackageURL(c, source.Upstream))
	}
	for _, file := range record.Files {
		components = append(components, fileComponent(file))
	}
	self := withPackageURL(component("release", cdx.ComponentTypeApplication, record.Name, record.Version, r.Digest), release.Upstream{})
	refs := []string{}
	for _, c := range components {
		refs = append(refs, c.BOMRef)
	}
	return &cdx.BOM{
		JSONSchema: "http://cyclonedx.org/schema/bom-1.6.schema.json", BOMFormat: cdx.BOMFormat, SpecVersion: cdx.SpecVersion1_6, Version: 1,
		SerialNumber: uuid.NewSHA1(uuid.NameSpaceURL, []byte(r.Digest)).URN(),
		Metadata:     &cdx.Metadata{Component: &self},
		Components:   &components,
		Dependencies: &[]cdx.Dependency{{Ref: self.BOMRef, Dependencies: &refs}},
	}
}

// component describes one artifact. Its hash is the digest of its manifest in the release.
func component(role string, kind cdx.ComponentType, name, version string, carried digest.Digest) cdx.Component {
	return cdx.Component{
		BOMRef: role + ":" + name + "@" + carried.String(), Type: kind, Name: name, Version: version,
		Hashes:     &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: carried.Encoded()}},
		Properties: &[]cdx.Property{{Name: "bundle:role", Value: role}},
	}
}

// fileComponent has the hash of the file's own bytes, which is what its publisher and sha256sum give.
func fileComponent(file release.File) cdx.Component {
	sum := file.Content.Digest
	c := component("file", cdx.ComponentTypeFile, file.Name, "", sum)
	(*c.Hashes)[0].Algorithm = cdx.HashAlgorithm(strings.Replace(sum.Algorithm().String(), "sha", "SHA-", 1))
	if strings.HasPrefix(file.Upstream.URL, "oci://") {
		return withPackageURL(c, file.Upstream)
	}
	qualifiers := packageurl.Qualifiers{{Key: "checksum", Value: sum.String()}}
	if file.Upstream.URL != "" {
		qualifiers = append(qualifiers, packageurl.Qualifier{Key: "download_url", Value: file.Upstream.URL})
	}
	c.PackageURL = packageurl.NewPackageURL(packageurl.TypeGeneric, "", path.Base(file.Name), "", qualifiers, "").String()
	return c
}

// withPackageURL names where a chart or a source came from. What did not come from
// a registry gets a package URL of the type "generic".
func withPackageURL(c cdx.Component, from release.Upstream) cdx.Component {
	if repository, inRegistry := strings.CutPrefix(from.URL, "oci://"); inRegistry {
		c.PackageURL = ociPackageURL(repository, from.Revision, "")
		return c
	}
	qualifiers := map[string]string{}
	switch {
	case from.URL == "": // made from the release's own tree, or from several sources
		qualifiers["checksum"] = "sha256:" + (*c.Hashes)[0].Value
	case strings.Contains(from.Revision, ":"): // a digest, so it is a chart from an HTTP repository
		qualifiers["repository_url"] = strings.TrimSuffix(from.URL, "/"+path.Base(from.URL))
		qualifiers["checksum"] = from.Revision
	default: // a Git commit
		qualifiers["vcs_url"] = "git+" + from.URL + "@" + from.Revision
	}
	c.PackageURL = packageurl.NewPackageURL(packageurl.TypeGeneric, "", c.Name, c.Version, packageurl.QualifiersFromMap(qualifiers), "").String()
	return c
}

func ociPackageURL(repository, sum, tag string) string {
	qualifiers := packageurl.Qualifiers{{Key: "repository_url", Value: repository}}
	if tag != "" {
		qualifiers = append(qualifiers, packageurl.Qualifier{Key: "tag", Value: tag})
	}
	return packageurl.NewPackageURL(packageurl.TypeOCI, "", path.Base(repository), sum, qualifiers, "").String()
}
