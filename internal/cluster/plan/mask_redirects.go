package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/redirect"
)

// bulkyPart is a part of a Flux object that runs to hundreds of lines, and whose effect shows on other objects.
type bulkyPart struct {
	name string
	// remove returns a copy of an object without the part, and the part as a text to compare.
	remove func(*unstructured.Unstructured) (*unstructured.Unstructured, string)
}

var (
	redirectsPart = bulkyPart{"redirects or site patches", withoutRedirects}
	templatesPart = bulkyPart{"templates", withoutTemplates}
)

// diffText shows an update field by field, with secret values hidden. A change to the bulky part gets one line.
func diffText(pair diff.Pair, bulky bulkyPart, origins *redact.Origins) string {
	var oldPart, newPart string
	pair.Old, oldPart = bulky.remove(pair.Old)
	pair.New, newPart = bulky.remove(pair.New)
	if oldPart != newPart {
		return "  (its " + bulky.name + " change)\n" + pair.Text(origins)
	}
	return pair.Text(origins)
}

func withoutTemplates(set *unstructured.Unstructured) (stripped *unstructured.Unstructured, templates string) {
	stripped = set.DeepCopy()
	for _, field := range []string{"resources", "resourcesTemplate", "steps"} {
		templates += object.Key(object.New(set).Field("spec", field))
		unstructured.RemoveNestedField(stripped.Object, "spec", field)
	}
	return stripped, templates
}

// withoutRedirects returns a copy of an object without the patches that bundle
// added to it, and those patches as a text to compare.
func withoutRedirects(o *unstructured.Unstructured) (stripped *unstructured.Unstructured, redirects string) {
	stripped = o.DeepCopy()
	redirects = o.GetAnnotations()[emit.DestroyOnlyAnnotation]
	unstructured.RemoveNestedField(stripped.Object, "metadata", "annotations", emit.DestroyOnlyAnnotation)

	id, _ := object.New(o).ID("")
	if id.Kind != object.Kustomization && id.Kind != object.HelmRelease {
		return stripped, redirects
	}
	spec, _ := stripped.Object["spec"].(map[string]any)
	for _, field := range []string{"patches", "postRenderers"} {
		entries, _ := spec[field].([]any)
		delete(spec, field)
		var own []any
		for _, entry := range entries {
			if isRedirect(entry) {
				redirects += object.Key(entry)
			} else {
				own = append(own, entry)
			}
		}
		if len(own) > 0 {
			spec[field] = own
		}
	}
	return stripped, redirects
}

// isRedirect reports whether bundle wrote an entry of patches or of postRenderers.
func isRedirect(entry any) bool {
	fields, _ := entry.(map[string]any)
	patch, _ := fields["patch"].(string)
	nested, _, _ := unstructured.NestedSlice(fields, "kustomize", "patches")
	return redirect.Wrote(patch) || slices.ContainsFunc(nested, isRedirect)
}
