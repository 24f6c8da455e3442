package kustomize

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

// Locate gives the file and line that define an object, or "". It searches
// only when a message needs it, so builds pay nothing for it.
func (out *Output) Locate(o *object.Object) string {
	name, namespace := o.Patchable().GetName(), o.Patchable().GetNamespace()
	best, bestScore := "", 0
	for _, written := range out.documentsOf(o.GetKind()) {
		// Overlays add prefixes and suffixes to a name. So the likeliest document is the
		// one whose name is the longest part of the final name.
		score := 0
		if strings.Contains(name, written.name) {
			score = 2 + 2*len(written.name)
		} else if strings.Contains(written.name, "${") {
			score = 1
		}
		if score > 0 && written.namespace == namespace {
			score++
		}
		if score > bestScore {
			best, bestScore = written.place, score
		}
	}
	return best
}

// writtenObject is a document of the build's files. Its place is FILE:LINE.
type writtenObject struct{ name, namespace, place string }

// documentsOf parses the files once for a kind, since thousands of objects may share a fault.
func (out *Output) documentsOf(kind string) []writtenObject {
	found, _ := out.writtenByKind.Get(kind, func() (found []writtenObject, _ error) {
		for _, file := range out.readOrder {
			data := out.Read.Files[file]
			if !bytes.Contains(data, []byte(kind)) {
				continue
			}
			documents, _ := yamlfile.Documents(data) // a file that is not YAML defines no object
			for _, root := range documents {
				if name := textAt(root, "metadata", "name"); name != "" && textAt(root, "kind") == kind {
					found = append(found, writtenObject{name, textAt(root, "metadata", "namespace"), fmt.Sprintf("%s:%d", file, root.Line)})
				}
			}
		}
		return found, nil
	})
	return found
}

// Mentions reports whether some file of the build holds text.
func (out *Output) Mentions(text string) bool {
	return slices.ContainsFunc(out.readOrder, func(file string) bool { return bytes.Contains(out.Read.Files[file], []byte(text)) })
}

func textAt(node *yaml.Node, keys ...string) string {
	if scalars := scalarsAt(node, keys...); len(scalars) == 1 {
		return scalars[0].Value
	}
	return ""
}
