package blueprint

import (
	"errors"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"go.yaml.in/yaml/v3"

	"github.com/bundle/bundle/internal/yamlfile"
)

// draft is a Kustomization that is still being merged. It keeps the YAML entries that it
// came from, the shared one first, so that a fault in the result has a line.
type draft struct {
	Kustomization
	entries []*yamlfile.Node
}

// at returns a field in the last entry that sets it, or else the last entry itself.
func (d draft) at(key string) *yamlfile.Node {
	for _, n := range slices.Backward(d.entries) {
		if n.Has(key) {
			return n.Get(key)
		}
	}
	return d.entries[len(d.entries)-1]
}

// with returns d with a cluster's entry of the same name laid over it.
func (d draft) with(over draft) draft {
	n := over.entries[0]
	if n.Has("namespace") {
		d.Namespace = over.Namespace
	}
	if n.Has("destroy") {
		d.Keep = over.Keep
	}
	if n.Has("destroyOnly") {
		d.DestroyOnly = over.DestroyOnly
	}
	d.Line = over.Line
	d.written = overlay(d.written, over.written)
	d.entries = slices.Concat(d.entries, over.entries)
	return d
}

// drafts checks the entries under owner's "kustomize", and leaves out those whose name is taken.
func (r *reader) drafts(owner *yamlfile.Node, entries []entry, seen firstLines) []draft {
	var drafts []draft
	for i, e := range entries {
		n := owner.Item("kustomize", i)
		r.checkName(n.At("name"), e.Name, kustomizationName)
		r.checkName(n.At("namespace"), e.Namespace, dnsLabel)
		d := draft{entries: []*yamlfile.Node{n}, Kustomization: Kustomization{
			Name: e.Name, Namespace: e.Namespace, Line: n.Line,
			Keep: n.Has("destroy") && !e.Destroy, DestroyOnly: e.DestroyOnly,
			written: r.writtenSpec(n, e),
		}}
		if r.checkUnique(seen, n.At("name"), "Kustomization", e.Name) {
			drafts = append(drafts, d)
		}
	}
	return drafts
}

// writtenSpec checks an entry's spec, and returns the fields that the entry sets. The
// shorthand `substitute` becomes postBuild.substitute.
func (r *reader) writtenSpec(n *yamlfile.Node, e entry) specFields {
	spec := e.KustomizationSpec
	spec.Path = fluxPath(r.treePath(n.At("path"), spec.Path))
	for i, component := range spec.Components {
		spec.Components[i] = r.relativePath(n.Item("components", i), component)
	}
	r.checkSpec(n, spec)

	var all specFields
	if err := convert(spec, &all); err != nil {
		r.Faultf(n, "%v", err)
	}
	written := fieldsWrittenIn(n, all)
	if n.Has("substitute") {
		r.checkVariables(n, "substitute")
		long := n.Lookup("postBuild", "substitute")
		for _, variable := range n.Get("substitute").Children {
			if long.Has(variable.Key) {
				r.Faultf(variable, "also set in postBuild.substitute, on line %d. Keep one of the two.", long.Get(variable.Key).Line)
			}
		}
		written = overlay(written, specWithVariables(e.Substitute))
	}
	return written
}

// checkSpec finds the faults that would otherwise show only when the site applies the spec.
func (r *reader) checkSpec(n *yamlfile.Node, spec kustomizev1.KustomizationSpec) {
	r.checkName(n.At("targetNamespace"), spec.TargetNamespace, dnsLabel)
	r.checkName(n.At("serviceAccountName"), spec.ServiceAccountName, objectName)
	for i, dependency := range spec.DependsOn {
		item := n.Item("dependsOn", i)
		if item.Kind == yaml.ScalarNode && dependency.Name == "" {
			r.Faultf(item, "the entry is empty. Fill it in or remove it.")
		}
		r.checkName(item.At("name"), dependency.Name, objectName)
		r.checkName(item.At("namespace"), dependency.Namespace, dnsLabel)
	}
	for i, patch := range spec.Patches {
		_, err := yamlfile.Documents([]byte(patch.Patch))
		if errors.Is(err, yamlfile.ErrLimit) {
			r.Faultf(n.Item("patches", i).At("patch"), "in the patch, %v.", err)
		} else if err != nil {
			r.Faultf(n.Item("patches", i).At("patch"), "the patch is not valid YAML (%v). Check its indentation.", err)
		}
	}
	if spec.PostBuild != nil {
		r.checkVariables(n.At("postBuild"), "substitute")
		for i, from := range spec.PostBuild.SubstituteFrom {
			r.checkName(n.At("postBuild").Item("substituteFrom", i).At("name"), from.Name, objectName)
		}
	}
	if spec.CommonMetadata != nil && len(spec.CommonMetadata.Labels) > 0 {
		for _, label := range n.At("commonMetadata", "labels").Children {
			r.checkName(label, label.Key, labelKey)
			r.checkName(label, label.Text, labelValue)
		}
	}
}
