// Package release defines what a release holds, and seals, opens and
// publishes one. The only ways to get a [Release] are to sign it and to verify it.
package release

import (
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
)

// Format is the version of the record that this build writes and reads.
const Format = 1

// Flux's own media types, so that stock Flux pulls a release and its sources.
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
	// External lists the sources that the site serves itself.
	External []ObjectRef `json:"external,omitempty"`
	// Clusters has one nameless entry when the blueprint lists none.
	Clusters []Cluster `json:"clusters"`
	// Redirects holds each distinct set once, since a fleet's clusters mostly
	// share them. [Kustomization.Redirects] is the key.
	Redirects map[string][]Redirect `json:"redirects,omitempty"`
	Images    []Image               `json:"images"`
	Charts    []Chart               `json:"charts"`
	Sources   []Source              `json:"sources"`
	// IgnoredImages has patterns for what was left out on purpose: the
	// blueprint's, and the guesses that turned out to be no image.
	IgnoredImages []string `json:"ignoredImages,omitempty"`
	// Checks are those of the upstreams' own signatures.
	Checks []Check `json:"checks,omitempty"`
}

// Manifest pins the root of one carried artifact.
type Manifest struct {
	MediaType string        `json:"mediaType"`
	Digest    digest.Digest `json:"digest"`
	Size      int64         `json:"size"`
}

// Image is a container image, under the name by which workloads pull it.
type Image struct {
	Ref oci.Reference `json:"ref"`
	Manifest
	// NarrowedFrom is the upstream's digest, where `platforms` changed it.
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
	// ByVersion says that a HelmChart, which can't name a digest, pulls this
	// chart by [Chart.ExactVersion].
	ByVersion   bool         `json:"byVersion,omitempty"`
	Upstream    Upstream     `json:"upstream,omitzero"`
	Attachments []Attachment `json:"attachments,omitempty"`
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
	APIVersions    []string        `json:"apiVersions,omitempty"`
	Kustomizations []Kustomization `json:"kustomizations"`
	// ConfigMaps hold variables that the blueprint itself gives.
	ConfigMaps []ConfigMap `json:"configMaps,omitempty"`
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
	// Spec has a sourceRef only if that is external. Otherwise Source stands for it.
	Spec kustomizev1.KustomizationSpec `json:"spec"`
	// Source is one of the record's sources, or empty for the release's own tree.
	Source digest.Digest `json:"source,omitempty"`
	// Keep makes destroy leave it running.
	Keep bool `json:"keep,omitempty"`
	// DestroyOnly makes it run only as a step of destroy.
	DestroyOnly bool `json:"destroyOnly,omitempty"`
	// Redirects is a key of [Record.Redirects], or empty if it needs none.
	Redirects string `json:"redirects,omitempty"`
}
