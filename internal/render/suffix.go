package render

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
)

// suffixProblem compares what a chart renders under its own version with what it renders
// under the suffixed version that an OCIRepository gives it. err is the error of that
// second render. It returns what the suffix breaks, or "" if it is harmless.
func suffixProblem(plain, suffixed []*object.Object, version string, err error) string {
	if err != nil || len(plain) != len(suffixed) {
		return "changes what the chart renders"
	}
	umbrella := slices.ContainsFunc(suffixed, func(o *object.Object) bool {
		id, _ := o.ID("")
		return id.Kind == object.HelmRelease || id.Kind == object.Kustomization
	})
	for i, after := range suffixed {
		before := plain[i]
		switch id, _ := after.ID(""); {
		case before.Equal(after):
		case invalidLabels(after.Object) > invalidLabels(before.Object):
			return "makes a label of " + before.Address() + " invalid"
		case len(validation.IsDNS1123Subdomain(after.GetName())) > len(validation.IsDNS1123Subdomain(before.GetName())):
			return "makes the name of " + before.Address() + " invalid"
		case !slices.Equal(images.Find(before.Unstructured), images.Find(after.Unstructured)):
			return "changes an image of " + before.Address()
		case id.IsSource() && object.Key(before.Field("spec")) != object.Key(after.Field("spec")),
			id.Kind == object.HelmRelease && object.Key(before.Field("spec", "chart")) != object.Key(after.Field("spec", "chart")):
			return "changes the source of " + before.Address()
		case umbrella && passesVersionOn(after, version):
			return "reaches other charts or Kustomizations through " + before.Address()
		}
	}
	return ""
}

// passesVersionOn reports whether an object gives the version to another chart or
// Kustomization, where it might become an image's tag or a label.
func passesVersionOn(o *object.Object, version string) bool {
	var given any
	switch id, _ := o.ID(""); id.Kind {
	case object.HelmRelease, object.Kustomization:
		given = o.Field("spec")
	case object.ConfigMap, object.Secret:
		given = settingsIn(o).values
	}
	return strings.Contains(object.Key(given), version)
}

// invalidLabels counts the bad values among labels and selectors at any depth.
func invalidLabels(value any) (count int) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			count += invalidLabels(item)
		}
	case map[string]any:
		for key, nested := range value {
			count += invalidLabels(nested)
			labels, _ := nested.(map[string]any)
			if !slices.Contains([]string{"labels", "matchLabels", "selector"}, key) {
				continue
			}
			for label := range maps.Values(labels) {
				if text, ok := label.(string); ok && len(validation.IsValidLabelValue(text)) > 0 {
					count++
				}
			}
		}
	}
	return count
}
