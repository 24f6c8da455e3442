package blueprint

import (
	"reflect"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/bundle/bundle/internal/yamlfile"
)

// FileName is what [Load] looks for in a folder.
const FileName = "blueprint.yaml"

const (
	apiVersion = "bundle/v1"
	kind       = "Blueprint"
)

// document is a blueprint as it is written. The tags also make the JSON Schema.
type document struct {
	APIVersion string   `json:"apiVersion" jsonschema:"enum=bundle/v1"`
	Kind       string   `json:"kind" jsonschema:"enum=Blueprint"`
	Metadata   metadata `json:"metadata" jsonschema:"required"`
	clusterSettings
	Kustomize   []entry        `json:"kustomize" jsonschema_description:"The top-level Flux Kustomizations of every cluster."`
	Clusters    []clusterEntry `json:"clusters" jsonschema_description:"The clusters that one release serves. --cluster picks one."`
	Tenants     []tenantEntry  `json:"tenants" jsonschema_description:"Teams, each confined to its namespaces."`
	MultiTenant bool           `json:"multiTenant" jsonschema_description:"Flux runs with --no-cross-namespace-refs."`
	Images      imageSettings  `json:"images"`
	Charts      []Chart        `json:"charts" jsonschema_description:"Charts to carry although no HelmRelease names them."`
	Files       []fileEntry    `json:"files" jsonschema_description:"Downloads, local files and OCI artifacts to carry, for bundle extract."`
	Catalogs    []catalogEntry `json:"catalogs" jsonschema_description:"OLM CatalogSources and ClusterCatalogs that the site's platform provides."`
	Verify      []ruleEntry    `json:"verify" jsonschema_description:"Upstream signatures to demand when packing, and checks to waive. The first entry that matches decides."`
	Platforms   []string       `json:"platforms" jsonschema_description:"The platforms to carry, as os/arch[/variant]. Default: all."`
	Self        []string       `json:"self" jsonschema_description:"Sources that mean this tree, as Kind/namespace/name, with //folder for one that begins at a folder. Default: GitRepository/flux-system/flux-system."`
	External    []string       `json:"external" jsonschema_description:"Sources that the site serves itself, as Kind/namespace/name."`
}

type metadata struct {
	Name    string `json:"name" jsonschema:"required,maxLength=54,pattern=^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" jsonschema_description:"The release's name in registries and clusters."`
	Version string `json:"version" jsonschema_description:"A semantic version. --version overrides it."`
}

// clusterSettings can be written for all clusters and for one.
type clusterSettings struct {
	KubeVersion string   `json:"kubeVersion" jsonschema:"oneof_type=string;number" jsonschema_description:"The Kubernetes version that charts see."`
	FluxVersion string   `json:"fluxVersion" jsonschema:"oneof_type=string;number" jsonschema_description:"The version of Flux to render as, where the tree does not install Flux itself."`
	APIVersions []string `json:"apiVersions" jsonschema_description:"API versions that charts see, beyond the built-in ones and the release's own."`
	StandIns    []string `json:"standIns" jsonschema_description:"Files of ConfigMaps, Secrets and ResourceSetInputProviders that exist only at the site. Used to render, never shipped."`
}

// entry is an item of `kustomize`: the spec of a Flux Kustomization, and our own fields.
type entry struct {
	Name        string            `json:"name" jsonschema:"required"`
	Namespace   string            `json:"namespace" jsonschema_description:"Default: the namespace that the site chooses."`
	Destroy     bool              `json:"destroy" jsonschema:"default=true" jsonschema_description:"If false, destroy leaves it running."`
	DestroyOnly bool              `json:"destroyOnly" jsonschema_description:"Runs only as a step of destroy."`
	Substitute  map[string]string `json:"substitute" jsonschema_description:"Short for postBuild.substitute."`
	kustomizev1.KustomizationSpec
}

type clusterEntry struct {
	Name string `json:"name" jsonschema:"required"`
	clusterSettings
	Substitute map[string]string `json:"substitute" jsonschema_description:"Variables for the Kustomizations that already substitute."`
	Kustomize  []entry           `json:"kustomize" jsonschema_description:"Merged by name into the shared Kustomizations, or added."`
	Images     clusterImages     `json:"images"`
}

type clusterImages struct {
	Include []string `json:"include" jsonschema_description:"Images that no manifest names, and that only this cluster needs."`
	Ignore  []string `json:"ignore" jsonschema_description:"Images that this cluster does not need from the release."`
}

type tenantEntry struct {
	Name       string   `json:"name" jsonschema:"required"`
	Namespaces []string `json:"namespaces" jsonschema:"required,minItems=1" jsonschema_description:"The tenant's Kustomizations live in the first."`
	Kustomize  []entry  `json:"kustomize" jsonschema_description:"Kustomizations that run as the tenant's ServiceAccount."`
}

type imageSettings struct {
	Include []string         `json:"include" jsonschema_description:"Images that no manifest names."`
	Ignore  []string         `json:"ignore" jsonschema_description:"Images to leave out. * matches anything, and a pattern with no tag covers every tag."`
	Rules   []imageRuleEntry `json:"rules" jsonschema_description:"The images that operators start for custom resources."`
}

// fieldChoices lists the values that some of Flux's fields take. Flux's Go types state
// these only in comments, for its CRD generator.
var fieldChoices = map[string][]string{
	"KustomizationSpec.deletionPolicy": {
		kustomizev1.DeletionPolicyMirrorPrune, kustomizev1.DeletionPolicyDelete,
		kustomizev1.DeletionPolicyWaitForTermination, kustomizev1.DeletionPolicyOrphan,
	},
	"KustomizationSpec.buildMetadata": {
		string(kustomizev1.BuildMetadataOriginAnnotations), string(kustomizev1.BuildMetadataTransformerAnnotations),
	},
	"PostBuild.substituteStrategy": {
		string(kustomizev1.SubstituteStrategyWithVariables), string(kustomizev1.SubstituteStrategyAlways),
	},
	"SubstituteReference.kind": {"ConfigMap", "Secret"},
	"Decryption.provider":      {"sops"},
}

// refusedFields gives the reason why a field of Flux's spec can't be used in a blueprint.
var refusedFields = map[string]string{
	"KustomizationSpec.sourceRef": "a top-level Kustomization always builds from this tree, which the release carries. " +
		"Remove the field. To build from another source, put that source and a Flux Kustomization for it in the tree.",
	"KustomizationSpec.kubeConfig": "a top-level Kustomization applies to the cluster that runs it, where its sources and keys are. " +
		"Remove the field, and list the other cluster under `clusters`.",
}

// fluxFieldRules gives the fields of Flux's types the rules that their tags lack.
func fluxFieldRules(owner reflect.Type, name, tagOptions string, field *yamlfile.Field) {
	field.Choices = fieldChoices[owner.Name()+"."+name]
	field.Refusal = refusedFields[owner.Name()+"."+name]

	// By Kubernetes' convention, a field without omitempty is required. Those of
	// the spec itself are not, because the blueprint has defaults for them.
	isFlux := strings.HasPrefix(owner.PkgPath(), "github.com/fluxcd/")
	hasDefault := owner == reflect.TypeFor[kustomizev1.KustomizationSpec]()
	if isFlux && !hasDefault {
		field.Required = tagOptions == ""
	}
}
