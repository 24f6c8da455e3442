package render

import (
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/bundle/bundle/internal/object"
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

// recordVersions adds to [Node.VariableVersions] the fields of one object, as it was before and
// after its variables were filled in.
func (n *Node) recordVersions(written, filled *object.Object) {
	id, _ := filled.ID("")
	for _, field := range versionFields[id.Kind] {
		text := written.Text(strings.Split("spec."+field, ".")...)
		if strings.Contains(text, "${") && n.readsSettings() {
			value, _ := n.Fill(text)
			n.VariableVersions = append(n.VariableVersions, VariableVersion{id, "spec." + field, text, value})
		}
	}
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
