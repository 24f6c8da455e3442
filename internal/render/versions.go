package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

// VariableVersion is a field that picks a chart or a source's revision, and that holds a variable.
type VariableVersion struct {
	Object object.ID
	Field  string
	// Written is the field's text, and Value is that with the variables filled in.
	Written, Value string
}

var refFields = []string{"ref.branch", "ref.tag", "ref.semver", "ref.name", "ref.commit", "ref.digest"}

// versionFields has those fields for each kind, below its spec.
var versionFields = map[string][]string{
	object.HelmRelease:   {"chart.spec.chart", "chart.spec.version"},
	object.HelmChart:     {"chart", "version"},
	object.GitRepository: refFields,
	object.OCIRepository: refFields,
}

// recordVersions notes the variables in one object that may pick a version: in its own fields, or
// in a patch or a template that it holds for the objects below it.
func (n *Node) recordVersions(written, filled *object.Object) {
	id, _ := filled.ID("")
	mayHoldVersions := versionFields[id.Kind] != nil || id.Kind == object.Kustomization || id.Kind == object.ResourceSet
	if !mayHoldVersions || !n.readsSettings() {
		return
	}
	eachVariable("spec", written.Field("spec"), func(field, text string) {
		value, _ := n.Fill(text)
		n.variableFields = append(n.variableFields, VariableVersion{id, field, text, value})
	})
}

// eachVariable visits each string with a variable, also inside a patch. Its field is the keys that lead to it.
func eachVariable(field string, value any, visit func(field, text string)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			eachVariable(field, item, visit)
		}
	case map[string]any:
		if pointer, ok := value["path"].(string); ok && value["op"] != nil { // an operation of a JSON patch
			eachVariable(field+strings.ReplaceAll(pointer, "/", "."), value["value"], visit)
			return
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			eachVariable(field+"."+key, value[key], visit)
		}
	case string:
		switch {
		case !strings.Contains(value, "${"):
		case strings.HasSuffix(field, ".patches.patch"):
			documents, _ := yamlfile.Values([]byte(value)) // a build reports a patch that is malformed
			eachVariable(field+".content", documents, visit)
		default:
			visit(field, value)
		}
	}
}

// VariableVersions lists the versions that a Kustomization's variables pick, if the site has a say in them.
func (n *Node) VariableVersions() (versions []VariableVersion) {
	for _, found := range n.variableFields {
		if slices.Contains(versionFields[found.Object.Kind], strings.TrimPrefix(found.Field, "spec.")) {
			versions = append(versions, found)
		} else {
			versions = append(versions, n.versionsBelow(found)...)
		}
	}
	return versions
}

// versionsBelow follows a variable in a patch or a template to the objects whose version it became.
func (n *Node) versionsBelow(found VariableVersion) (versions []VariableVersion) {
	for _, child := range n.Children {
		if child.ID.Kind != found.Object.Kind || child.ID.Name != found.Object.Name || cmp.Or(found.Object.Namespace, child.ID.Namespace) != child.ID.Namespace {
			continue
		}
		for below := range child.All() {
			for _, field := range versionFields[below.ID.Kind] {
				field = "spec." + field
				if below != child && strings.HasSuffix(found.Field, "."+field) && below.Object.Text(strings.Split(field, ".")...) == found.Value {
					versions = append(versions, VariableVersion{below.ID, field, found.Written, found.Value})
				}
			}
		}
	}
	return versions
}

// readsSettings reports whether a ConfigMap or a Secret gives variables to the node, or to one
// above it that may pass them on.
func (n *Node) readsSettings() bool {
	return n != nil && (len(n.References("postBuild", "substituteFrom")) > 0 || n.Parent.readsSettings())
}

// Fill gives what a Kustomization's variables make of some text. It reports false if that
// depends on a value which the render did not have.
func (n *Node) Fill(text string) (filled string, known bool) {
	if n.variables == nil {
		return "", false
	}
	known = true
	filled, err := envsubst.Eval(text, func(name string) (string, bool) {
		mayBeOverridden := len(n.variables.absent) > 0 && !n.variables.final[name]
		_, isSet := n.variables.values[name]
		mayBeOverridden = mayBeOverridden || !isSet && len(n.variables.standIns) > 0
		known = known && !mayBeOverridden && n.variables.encrypted[name] == ""
		return strings.ReplaceAll(n.variables.values[name], "\n", ""), true
	})
	return filled, known && err == nil
}
