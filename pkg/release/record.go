package release

import (
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
)

// A release and its sources have Flux's own media types, so that stock Flux pulls them.
const (
	ConfigMediaType = "application/vnd.cncf.flux.config.v1+json"
	LayerMediaType  = "application/vnd.cncf.flux.content.v1.tar+gzip"
)

// Record is a release's config blob. It names no site and no time, so the
// same inputs give the same digest anywhere.
type Record struct {
	Format      int      `json:"format"`
	Name        string   `json:"name"`
	Version     string   `json:"version"`
	MultiTenant bool     `json:"multiTenant,omitempty"`
	Tenants     []Tenant `json:"tenants,omitempty"`
	// OnlyCluster names the cluster of a release that leaves out the blueprint's others.
	OnlyCluster string `json:"onlyCluster,omitempty"`
	// CopyOf is the blueprint's own name, if it was packed under another.
	CopyOf string `json:"copyOf,omitempty"`
	// External lists the Flux sources that the site provides itself, and that the release does not carry.
	External []ObjectRef `json:"external,omitempty"`
	// Clusters has one nameless entry when the blueprint lists none.
	Clusters []Cluster `json:"clusters"`
	// Redirects holds each distinct list of redirects once, since a fleet's clusters
	// mostly share them. [Kustomization.Redirects] is the key.
	Redirects map[string][]Redirect `json:"redirects,omitempty"`
	Images    []Image               `json:"images"`
	Charts    []Chart               `json:"charts"`
	Sources   []Source              `json:"sources"`
	Files     []File                `json:"files,omitempty"`
	// IgnoredImages has patterns for the images that were left out on purpose. They are the
	// blueprint's patterns, and the strings that looked like an image's name but were none.
	IgnoredImages []string `json:"ignoredImages,omitempty"`
	// Checks lists the upstream signatures that were checked, or waived, when packing.
	Checks []Check `json:"checks,omitempty"`
}

// Manifest pins the top manifest, or index, of an image, chart, source, file or attachment.
type Manifest struct {
	MediaType string        `json:"mediaType"`
	Digest    digest.Digest `json:"digest"`
	Size      int64         `json:"size"`
}

// Descriptor describes the pinned manifest.
func (m Manifest) Descriptor() ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: m.MediaType, Digest: m.Digest, Size: m.Size}
}

// Image is a container image, under the name by which workloads pull it.
type Image struct {
	Ref oci.Reference `json:"ref"`
	Manifest
	// NarrowedFrom is the digest of the upstream's index, if the blueprint's `platforms` left some of it out.
	NarrowedFrom digest.Digest `json:"narrowedFrom,omitempty"`
	Attachments  []Attachment  `json:"attachments,omitempty"`
}

// Chart is a Helm chart.
type Chart struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Manifest
	// LayerMediaType selects the chart's archive among the manifest's layers.
	LayerMediaType string `json:"layerMediaType"`
	// PlainCopy pins a copy of the chart with one more template, which hides from the others the
	// suffix that Flux adds to the version. It lies in the chart's repository.
	PlainCopy Manifest `json:"plainCopy,omitzero"`
	// ByVersion says that Flux pulls this chart through a HelmChart. That can't name a
	// digest, and so asks for [Chart.ExactVersion]. Only releases of the first bundle have it.
	ByVersion   bool         `json:"byVersion,omitempty"`
	Upstream    Upstream     `json:"upstream,omitzero"`
	Attachments []Attachment `json:"attachments,omitempty"`
}

// plainCopy describes the chart's copy as a chart of its own.
func (c Chart) plainCopy() Chart {
	return Chart{Name: c.Name, Version: c.Version, Manifest: c.PlainCopy, LayerMediaType: c.LayerMediaType}
}

func (r Record) plainCopies() (copies []Chart) {
	for _, chart := range r.Charts {
		if chart.PlainCopy != (Manifest{}) {
			copies = append(copies, chart.plainCopy())
		}
	}
	return copies
}

// Chart finds a chart, or a chart's plain copy, by its digest.
func (r Record) Chart(artifact digest.Digest) (Chart, bool) {
	for _, chart := range r.Charts {
		switch artifact {
		case "": // the release's own tree, and no missing copy
		case chart.Digest:
			return chart, true
		case chart.PlainCopy.Digest:
			return chart.plainCopy(), true
		}
	}
	return Chart{}, false
}

// Source is a tree of manifests other than the release's own.
type Source struct {
	Name string `json:"name"`
	Manifest
	Upstream Upstream `json:"upstream,omitzero"`
}

// Cluster is what one cluster runs.
type Cluster struct {
	Name           string          `json:"name,omitempty"`
	KubeVersion    string          `json:"kubeVersion,omitempty"`
	FluxVersion    string          `json:"fluxVersion,omitempty"`
	APIVersions    []string        `json:"apiVersions,omitempty"`
	Kustomizations []Kustomization `json:"kustomizations"`
	// ConfigMaps hold variables that the blueprint itself gives.
	ConfigMaps []ConfigMap `json:"configMaps,omitempty"`
	// VariableVersions lists the fields whose variables picked a version that the release holds.
	VariableVersions []VariableVersion `json:"variableVersions,omitempty"`
}

// VariableVersion is a field that picks a chart or a source's revision, and that holds a variable.
type VariableVersion struct {
	// Kustomization fills in the variable. Its namespace is empty for the one that the site chooses.
	Kustomization ObjectRef `json:"kustomization"`
	Object        string    `json:"object"`
	Field         string    `json:"field"`
	// Written is the field's text, and Value is what that gave when the release was packed.
	Written string `json:"written"`
	Value   string `json:"value"`
}

// Tenant is a team whose Kustomizations run as a ServiceAccount of its name.
type Tenant struct {
	Name       string   `json:"name"`
	Namespaces []string `json:"namespaces"`
}

// ObjectRef names a Flux object.
type ObjectRef struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// ID identifies the object.
func (r ObjectRef) ID() object.ID { return object.NewID(r.Kind, r.Namespace, r.Name) }

// ConfigMap is applied beside the top-level Kustomizations.
type ConfigMap struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Data      map[string]string `json:"data,omitempty"`
}

// Kustomization is a top-level Flux Kustomization.
type Kustomization struct {
	Name string `json:"name"`
	// Namespace is empty for the namespace that the site chooses.
	Namespace string `json:"namespace,omitempty"`
	// Spec has a sourceRef only if it names one of [Record.External]. Otherwise Source says what it builds from.
	Spec kustomizev1.KustomizationSpec `json:"spec"`
	// Source is the digest of one of the record's sources, or empty for the release's own tree.
	Source digest.Digest `json:"source,omitempty"`
	// Keep makes destroy leave it running.
	Keep bool `json:"keep,omitempty"`
	// DestroyOnly makes it run only as a step of destroy.
	DestroyOnly bool `json:"destroyOnly,omitempty"`
	// Redirects is a key of [Record.Redirects], or empty if it needs none.
	Redirects string `json:"redirects,omitempty"`
}
