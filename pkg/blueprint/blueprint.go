// Package blueprint reads and checks blueprint.yaml. A blueprint names a release, and
// lists the top-level Flux Kustomizations that each cluster runs. [Load] returns it
// with the defaults filled in and each cluster's own settings merged over the shared
// ones. If the file has faults, it returns them all, each with its line and its fix.
package blueprint

import (
	"errors"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// ErrInvalid marks a fault in the user's input, as opposed to a failure to read it.
var ErrInvalid = errors.New("invalid input")

// Blueprint is a blueprint that has been read and checked.
type Blueprint struct {
	// Dir is the absolute root of the tree that paths are relative to.
	Dir string
	// File is the blueprint's path, spelled as the caller would, for messages.
	File string
	Name string
	// Version is a semantic version, with no leading "v".
	Version string
	// MultiTenant says that Flux runs with --no-cross-namespace-refs.
	MultiTenant bool
	Images      Images
	// Charts are carried although no HelmRelease names them.
	Charts []Chart
	// Files are carried for `bundle extract`.
	Files []File
	// Catalogs are OLM catalogs that the site provides. One replaces a CatalogSource
	// of the same name in the tree.
	Catalogs []Catalog
	// Verify says whose signatures to demand of upstreams, and which checks to waive.
	Verify []Rule
	// Platforms lists the image platforms to carry. Empty means all.
	Platforms []ocispec.Platform
	// Self lists the Flux sources that stand for this repository, as flux-system does.
	Self []object.ID
	// SelfFolders has the folder of the tree at which one of those begins, unless that is the top.
	SelfFolders map[object.ID]string
	// External lists the sources that the site serves itself.
	External []object.ID
	Tenants  []Tenant
	// Clusters has one nameless entry when the blueprint lists none.
	Clusters []Cluster
	// OnlyCluster is set by [Blueprint.ForCluster], which moves all others to OtherClusters.
	OnlyCluster   string
	OtherClusters []Cluster
	// CopyOf is the name in the file, if [Blueprint.Copy] has given the blueprint another.
	CopyOf string
	// Overrides are the variables that [Blueprint.Copy] has set.
	Overrides []Override
	// Notes tell the user what was passed over or assumed.
	Notes []string
}

// Chart is a Helm chart to carry.
type Chart struct {
	// URL is the chart's own oci:// address, or that of an HTTP repository.
	URL string `json:"url" jsonschema:"required" jsonschema_description:"The chart's oci:// address, or an HTTP Helm repository."`
	// Name is the chart in an HTTP repository, and empty for an OCI chart.
	Name string `json:"name,omitempty" jsonschema_description:"The chart's name in an HTTP repository."`
	// Version is a version or a range, and "*" where none was written.
	Version string `json:"version,omitempty" jsonschema:"oneof_type=string;number" jsonschema_description:"A version or a semver range. Default: the newest."`
}

// Tenant is a team whose Kustomizations run as a ServiceAccount of its name.
type Tenant struct {
	Name string
	// Namespaces is never empty. The tenant's Kustomizations live in the first.
	Namespaces []string
}

// Cluster is what one cluster runs: the shared settings with its own laid over them.
type Cluster struct {
	Name string
	// KubeVersion and FluxVersion have no leading "v", and are empty where none was written.
	KubeVersion string
	FluxVersion string
	APIVersions []string
	// StandIns are clean slash paths in the tree, the shared ones first.
	StandIns []string
	// Images has what only this cluster includes and ignores, beside [Blueprint.Images].
	Images Images
	// Kustomizations include the tenants'. Their names are unique.
	Kustomizations []Kustomization
	// Objects are the sources and ConfigMaps that a Windsor blueprint implies.
	Objects []*unstructured.Unstructured
}

// Kustomization is a top-level Flux Kustomization.
type Kustomization struct {
	Name string
	// Namespace is empty for the namespace that the site chooses.
	Namespace string
	// Tenant is the name of the tenant that it belongs to, if any.
	Tenant string
	// Keep makes destroy leave it running.
	Keep bool
	// DestroyOnly makes it run only as a step of destroy.
	DestroyOnly bool
	// Spec has the defaults filled in. Its SourceRef is empty if it builds from the
	// blueprint's own tree. A dependsOn entry with no namespace names a Kustomization
	// in this one's namespace, or in the namespace that the site chooses.
	Spec kustomizev1.KustomizationSpec
	// Line is that of its entry, or of the cluster's entry that overrides it.
	Line int

	// written has the fields that the blueprint sets, without the defaults.
	written specFields
	// inCopy is what [Blueprint.Copy] lays over those.
	inCopy copyChanges
}

// Cluster returns the named cluster. The name may be empty where there is only one.
func (b *Blueprint) Cluster(name string) (Cluster, error) {
	var names []string
	for _, cluster := range b.Clusters {
		isOnlyChoice := name == "" && len(b.Clusters) == 1
		if cluster.Name == name || isOnlyChoice {
			return cluster, nil
		}
		names = append(names, cluster.Name)
	}
	switch choices := strings.Join(names, ", "); {
	case choices == "":
		return Cluster{}, invalidf("%s lists no clusters, so there is no %q. Leave out --cluster.", b.File, name)
	case name == "":
		return Cluster{}, invalidf("%s has %d clusters. Pick one with --cluster: %s", b.File, len(names), choices)
	default:
		return Cluster{}, invalidf("%s has no cluster %q. Pick one with --cluster: %s", b.File, name, choices)
	}
}
