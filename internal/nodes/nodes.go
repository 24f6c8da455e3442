// Package nodes writes the settings with which a cluster pulls a release's images
// from the site's registry. Manifests keep their image names, such as redis:8, so
// something has to map those names to the site. For most formats that is a mirror
// in the container runtime. Where nodes can't be configured, it is an admission
// policy that rewrites Pods.
//
// Every value goes through its format's encoder, so that no image name or password
// can be read as syntax.
package nodes

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Format is a kind of settings.
type Format string

// The formats. Containerd's settings are a folder, and each of the others is one file.
const (
	Containerd      Format = "containerd"
	K3s             Format = "k3s"
	CRIO            Format = "crio"
	Talos           Format = "talos"
	OpenShift       Format = "openshift"
	AdmissionPolicy Format = "admission-policy"
)

var generators = map[Format]func(*generator) error{
	Containerd:      (*generator).containerd,
	K3s:             (*generator).k3s,
	CRIO:            (*generator).crio,
	Talos:           (*generator).talos,
	OpenShift:       (*generator).openShift,
	AdmissionPolicy: (*generator).policy,
}

// ParseFormat reads a format's name.
func ParseFormat(name string) (Format, error) {
	if generators[Format(name)] == nil {
		return "", invalidf("there is no format %q: use containerd, k3s (for RKE2 too), crio, talos, openshift or admission-policy", name)
	}
	return Format(name), nil
}

// Site is the registry as nodes see it.
type Site struct {
	Layout    release.Layout
	PlainHTTP bool
	// CA holds the PEM certificates of the registry's private authority.
	CA []byte
	// Login is nil if nodes get none.
	Login *emit.Login
	// Access is the registry's answer to Login, from [CheckAccess].
	Access Access

	// The fields below serve only the admission policy.

	// PullSecret names a Secret to add to the Pods that the policy rewrites.
	PullSecret string
	// KubeVersion picks the policy's API version. It defaults to the record's.
	KubeVersion string
	// Cluster picks the record's cluster that gives that default. If it is empty, the oldest does.
	Cluster string
	// Workloads tells the policy which Pods are this release's.
	Workloads Workloads
	OLM       OLM
}

// Settings are the files to install, with the steps that are left to do by hand.
type Settings struct {
	// Files is empty for a release with no images.
	Files    []File   `json:"files"`
	Steps    []string `json:"steps,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	format Format
}

// generator collects the settings of one format.
type generator struct {
	Site
	Settings
	record release.Record
	// host is the host of the site's registry.
	host    string
	mirrors []mirror
}

// mirror maps an upstream registry to its place at the site. A flat layout has no
// one place for a whole registry, so there each repository has its own mirror.
type mirror struct {
	upstream string
	// repository is empty if the mirror covers the whole registry.
	repository string
	to         oci.Reference
}

// from is the prefix of the image names that the mirror covers.
func (m mirror) from() string { return strings.TrimSuffix(m.upstream+"/"+m.repository, "/") }

// Generate makes the settings for a verified release's record.
func Generate(record release.Record, format Format, site Site) (*Settings, error) {
	if err := site.check(format); err != nil {
		return nil, err
	}
	if len(record.Images) == 0 {
		return &Settings{Files: []File{}, Warnings: []string{"the release has no images, so nodes need no settings"}}, nil
	}
	if site.PlainHTTP {
		site.CA = nil
	}
	g := &generator{Site: site, record: record, host: site.Layout.Prefix.Registry, mirrors: mirrorsFor(record.Images, site.Layout)}
	g.format = format
	if err := generators[format](g); err != nil {
		return nil, err
	}
	g.warnAboutLogin()
	coversWholeRegistries := format != AdmissionPolicy && !site.Layout.Flat
	if coversWholeRegistries {
		g.stepf("Every pull from %s will go to the site. List what else nodes need from there, such as the pause image, under images.include.", strings.Join(g.upstreams(), ", "))
		if slices.Contains(g.upstreams(), g.host) && format != Containerd {
			g.warnf("the release has images from %s, which is the site itself, so nodes will no longer pull its other images: list them under images.include, or use --format %s in place of these settings", g.host, AdmissionPolicy)
		}
	}
	return &g.Settings, nil
}

func (s Site) check(format Format) error {
	onlyAddsPrefix := format == Containerd || format == Talos
	switch {
	case bytes.Contains(s.CA, []byte("PRIVATE KEY")):
		return invalidf("the CA file holds a private key, which would end up on every node: give --ca a file with the certificates alone")
	case s.Layout.Flat && onlyAddsPrefix:
		return invalidf("the site's layout is flat, and %s can only put a prefix before an image's path: use --format %s", format, AdmissionPolicy)
	case s.PullSecret != "" && format != AdmissionPolicy:
		return invalidf("a Pod's pull secret is not sent to a mirror, so --secret-ref would do nothing: give nodes a login with --auth, or use --format %s", AdmissionPolicy)
	}
	return nil
}

// mirrorsFor lists the mirrors that some images need, sorted.
func mirrorsFor(images []release.Image, layout release.Layout) []mirror {
	mirrors := map[string]mirror{}
	for _, image := range images {
		m := mirror{upstream: image.Ref.Registry, to: layout.Image(image).WithTag("")}
		if layout.Flat {
			m.repository = image.Ref.Repository
		} else {
			m.to.Repository = strings.TrimSuffix(m.to.Repository, "/"+image.Ref.Repository)
		}
		mirrors[m.from()] = m
	}
	return slices.SortedFunc(maps.Values(mirrors), func(a, b mirror) int { return strings.Compare(a.from(), b.from()) })
}

func (g *generator) upstreams() []string {
	var hosts []string
	for _, m := range g.mirrors {
		hosts = append(hosts, m.upstream)
	}
	return hosts
}

// endpoint is the URL of the site's registry.
func (g *generator) endpoint() string {
	if g.PlainHTTP {
		return "http://" + g.host
	}
	return "https://" + g.host
}

func (g *generator) stepf(format string, args ...any) {
	g.Steps = append(g.Steps, fmt.Sprintf(format, args...))
}

func (g *generator) warnf(format string, args ...any) {
	g.Warnings = append(g.Warnings, fmt.Sprintf(format, args...))
}

// invalidf makes an error that blames the user's input, and so gives exit code 2.
func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", blueprint.ErrInvalid, fmt.Sprintf(format, args...))
}
