package diff

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
)

// takeRedirects moves the redirects and site patches out of a Flux object's
// fields, and into a text to compare. They run to hundreds of lines, and what
// they do shows on the objects that they patch.
func takeRedirects(o *unstructured.Unstructured, fields map[string]any) (taken string) {
	annotations := fields["metadata"].(map[string]any)["annotations"].(map[string]any)
	taken, _ = annotations[emit.DestroyOnlyAnnotation].(string)
	delete(annotations, emit.DestroyOnlyAnnotation)
	spec, _ := fields["spec"].(map[string]any)
	if id, _ := object.New(o).ID(""); spec == nil || id.Kind != object.Kustomization && id.Kind != object.HelmRelease {
		return taken
	}
	isRedirect := func(entry any) bool {
		patch, _ := entry.(map[string]any)
		text, _ := patch["patch"].(string)
		return redirect.Wrote(text)
	}
	spec = maps.Clone(spec)
	fields["spec"] = spec
	for _, field := range []string{"patches", "postRenderers"} {
		list, _ := spec[field].([]any)
		spec[field] = slices.DeleteFunc(slices.Clone(list), func(entry any) bool {
			renderer, _ := entry.(map[string]any)
			nested, _, _ := unstructured.NestedSlice(renderer, "kustomize", "patches")
			if !isRedirect(entry) && !slices.ContainsFunc(nested, isRedirect) {
				return false
			}
			taken += object.Key(entry)
			return true
		})
		if len(spec[field].([]any)) == 0 {
			delete(spec, field)
		}
	}
	return taken
}
