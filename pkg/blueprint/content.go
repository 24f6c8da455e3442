package blueprint

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/oci"
)

var (
	// defaultSelf is the source that `flux bootstrap` makes.
	defaultSelf = object.NewID("GitRepository", "flux-system", "flux-system")
	// treeKinds may be listed under self, and sourceKinds under external.
	treeKinds    = []string{"GitRepository", "OCIRepository", "Bucket", "ExternalArtifact"}
	sourceKinds  = slices.Concat(treeKinds, []string{"HelmRepository", "HelmChart", "ResourceSetInputProvider", "ResourceSet"})
	platformName = regexp.MustCompile(`^([a-z0-9]+)/([a-z0-9_]+)(?:/([a-z0-9.]+))?$`)
	// architectureAliases turns the names that uname prints into those that images use.
	architectureAliases = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}
)

func (r *reader) images(n *yamlfile.Node, settings imageSettings) Images {
	images := Images{Rules: r.imageRules(n, settings.Rules)}
	for i, written := range settings.Include {
		ref, err := oci.ParseImage(trimImage(written))
		if err != nil {
			r.Faultf(n.Item("include", i), "%v. Name one image, as in ghcr.io/shop/tools:2.1.", err)
		}
		images.Include = append(images.Include, ref)
	}
	for i, written := range settings.Ignore {
		if trimImage(written) == "" {
			r.Faultf(n.Item("ignore", i), "the pattern is empty. Fill it in or remove it.")
		}
		images.Ignore = append(images.Ignore, trimImage(written))
	}
	return images
}

// trimImage drops the scheme and the slashes that people copy along with an image's name.
func trimImage(written string) string {
	return strings.TrimRight(strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(written), "oci://"), "docker://"), "/")
}

// chart checks an entry of `charts`, and returns it in its normal form.
func (r *reader) chart(n *yamlfile.Node, chart Chart) Chart {
	chart.Version = cmp.Or(strings.TrimSpace(chart.Version), "*")
	if _, err := semver.NewConstraint(chart.Version); err != nil {
		r.Faultf(n.At("version"), "%q is not a version or a range. Write one such as 2.1.0 or 2.x.", chart.Version)
	}
	if chart.URL == "" {
		return chart
	}
	chart.URL = strings.TrimRight(strings.TrimSpace(chart.URL), "/")
	if !strings.Contains(chart.URL, "://") {
		chart.URL = "oci://" + chart.URL
	}
	// No message quotes the URL, which may hold a password.
	address, err := url.Parse(chart.URL)
	switch {
	case err != nil || address.Host == "" || !slices.Contains([]string{"oci", "https", "http"}, address.Scheme):
		r.Faultf(n.At("url"), "not the address of a chart. Write oci://host/path/chart, or the https:// address of a Helm repository.")
	case address.User != nil:
		r.Faultf(n.At("url"), "the address holds a login. Move that to Docker's or Helm's config, or to netrc.")
	case address.Scheme != "oci":
		if chart.Name == "" {
			r.Faultf(n, `"name" is missing. Say which chart of this repository to carry.`)
		}
	case chart.Name != "":
		r.Faultf(n.At("name"), "only an http(s):// repository takes a name. End an oci:// address with the chart's name instead.")
	case strings.ContainsAny(address.Path, ":@"):
		r.Faultf(n.At("url"), `the address holds a tag or a digest. Give the version under "version".`)
	default:
		if _, err := oci.ParseImage(trimImage(chart.URL)); err != nil || address.Path == "" {
			r.Faultf(n.At("url"), "not the address of a chart. Write oci://host/path/chart, in lower case.")
		}
	}
	return chart
}

func (r *reader) platform(n *yamlfile.Node, written string) ocispec.Platform {
	parts := platformName.FindStringSubmatch(strings.ToLower(strings.TrimSpace(written)))
	if parts == nil {
		r.Faultf(n, "%q is not a platform. Write os/arch or os/arch/variant, as in linux/amd64.", written)
		return ocispec.Platform{}
	}
	return ocispec.Platform{OS: parts[1], Architecture: cmp.Or(architectureAliases[parts[2]], parts[2]), Variant: parts[3]}
}

// readSources reads `self` and `external`. A source may be in only one of them.
func (r *reader) readSources(root *yamlfile.Node, doc document, b *Blueprint) {
	seen := firstLines{}
	for i, written := range doc.Self {
		n := root.Item("self", i)
		address, folder, _ := strings.Cut(written, "//")
		id := r.sourceID(n, address, treeKinds)
		r.checkUnique(seen, n, "source", address)
		b.Self = append(b.Self, id)
		if folder = r.treePath(n, folder); folder != "." {
			if b.SelfFolders == nil {
				b.SelfFolders = map[object.ID]string{}
			}
			b.SelfFolders[id] = folder
		}
	}
	for i, address := range doc.External {
		n := root.Item("external", i)
		b.External = append(b.External, r.sourceID(n, address, sourceKinds))
		r.checkUnique(seen, n, "source", address)
	}
	if !root.Has("self") && !slices.Contains(b.External, defaultSelf) {
		b.Self = []object.ID{defaultSelf}
	}
}

// sourceID reads an address of the form Kind/namespace/name.
func (r *reader) sourceID(n *yamlfile.Node, address string, kinds []string) object.ID {
	parts := strings.Split(address, "/")
	if len(parts) != 3 || slices.Contains(parts, "") {
		r.Faultf(n, "%q is not the address of a source. Write Kind/namespace/name, as in %s.", address, defaultSelf)
		return object.ID{}
	}
	ref := object.NewID(parts[0], parts[1], parts[2])
	if !slices.Contains(kinds, ref.Kind) {
		r.Faultf(n, "%q is not a kind of source that fits here. Write one of: %s.", ref.Kind, strings.Join(kinds, ", "))
	}
	r.checkName(n, ref.Namespace, dnsLabel)
	r.checkName(n, ref.Name, objectName)
	return ref
}
