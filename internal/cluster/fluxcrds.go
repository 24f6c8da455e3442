package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// fluxCRDs are those of the kinds that a release's redirects write.
var fluxCRDs = []object.ID{
	object.NewID(object.CRD, "", "kustomizations."+object.KustomizeGroup),
	object.NewID(object.CRD, "", "helmreleases."+object.HelmGroup),
	object.NewID(object.CRD, "", "ocirepositories."+object.SourceGroup),
}

// FluxCRDs has the CRDs of Kustomization, HelmRelease and OCIRepository, by kind. Any may be missing.
type FluxCRDs map[string]*object.Object

// ReadFluxCRDs reads them from the cluster.
func (c *Cluster) ReadFluxCRDs(ctx context.Context) (FluxCRDs, error) {
	found, err := c.Kube.ReadAll(ctx, fluxCRDs)
	crds := FluxCRDs{}
	for _, crd := range found {
		if crd != nil {
			crds[crd.Text("spec", "names", "kind")] = crd
		}
	}
	return crds, err
}

// After returns the CRDs as they are once a release has been applied, which may bring its own Flux.
func (crds FluxCRDs) After(result *render.Result) FluxCRDs {
	after := FluxCRDs{}
	if len(appliedHere(result, object.FluxInstance)) == 0 { // the Flux Operator replaces them
		maps.Copy(after, crds)
	}
	for _, content := range appliedHere(result, object.CRD) {
		if crd := object.New(content); slices.Contains(fluxCRDs, object.NewID(object.CRD, "", crd.GetName())) {
			after[crd.Text("spec", "names", "kind")] = crd
		}
	}
	return after
}

// Check finds the fields that a release's Flux objects have and the CRDs lack. The API server
// refuses such an object. topLevel is what is written first, before the release can bring newer CRDs.
func (crds FluxCRDs) Check(topLevel []*unstructured.Unstructured, result *render.Result) (findings []Finding) {
	users := map[string][]object.ID{}
	check := func(crds FluxCRDs, o *object.Object) {
		id := object.IDOf(o.Unstructured)
		for _, field := range crds.undeclaredIn(o) {
			users[field+" in "+id.Kind] = append(users[field+" in "+id.Kind], id)
		}
	}
	for _, o := range topLevel {
		check(crds, object.New(o))
	}
	after := crds.After(result)
	for n := range result.All() {
		// Helm may drop such a field without a word, and another cluster has its own CRDs.
		if n.ID.Kind != object.Kustomization || n.Object.Field("spec", "kubeConfig") != nil {
			continue
		}
		for _, o := range n.Objects {
			if after[o.GetKind()] != nil && !transition.SkipsApply(o, nil) {
				check(after, o)
			}
		}
	}
	for _, field := range slices.Sorted(maps.Keys(users)) {
		findings = append(findings, Finding{
			Cause:   fmt.Sprintf("Flux's CRDs have no %s, which these use", field),
			Fix:     "Upgrade Flux to a version that has the field; what bundle adds needs Flux 2.7 or later",
			Objects: users[field],
		})
	}
	return findings
}

// undeclaredIn lists the fields of an object's spec that its CRD lacks, each once.
func (crds FluxCRDs) undeclaredIn(o *object.Object) []string {
	kind := o.GroupVersionKind()
	crd := crds[kind.Kind]
	if crd == nil || crd.Text("spec", "group") != kind.Group {
		return nil
	}
	schema, _, _ := unstructured.NestedFieldNoCopy(object.VersionOfCRD(crd, kind.Version), "schema", "openAPIV3Schema", "properties", "spec")
	fields := undeclared(schema, o.Field("spec"), "spec")
	slices.Sort(fields)
	return slices.Compact(fields)
}

// undeclared lists the paths in a value for which an OpenAPI schema has no property.
func undeclared(schema, value any, path string) (paths []string) {
	keywords, isSchema := schema.(map[string]any)
	if !isSchema || keywords["x-kubernetes-preserve-unknown-fields"] == true {
		return nil
	}
	items, _ := value.([]any)
	for _, item := range items {
		paths = append(paths, undeclared(keywords["items"], item, path)...)
	}
	properties, hasProperties := keywords["properties"].(map[string]any)
	if !hasProperties { // a map that takes any key
		return paths
	}
	fields, _ := value.(map[string]any)
	for key, field := range fields {
		if properties[key] == nil {
			paths = append(paths, path+"."+key)
		}
		paths = append(paths, undeclared(properties[key], field, path+"."+key)...)
	}
	return paths
}
