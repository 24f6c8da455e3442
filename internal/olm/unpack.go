package olm

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
)

// CatalogOperatorCommand is the program of OLM v0 that serves catalogs and unpacks bundles.
const CatalogOperatorCommand = "/bin/catalog"

// helperFlags are that program's flags for its helper images, with the defaults in its
// cmd/catalog/main.go. Each unpack Job runs both, and so does a catalog's Pod under extractContent.
var helperFlags = []Image{
	{Field: "--opmImage", Name: "quay.io/operator-framework/opm:latest"},
	{Field: "--util-image", Name: "quay.io/operator-framework/olm:latest"},
}

// CatalogOperator is OLM v0's Deployment catalog-operator.
type CatalogOperator struct {
	Image string
	// Helpers are the images that it starts beside a bundle or a catalog. Field is the flag that sets each.
	Helpers []Image
}

// ReadCatalogOperator reports false for any other object.
func ReadCatalogOperator(o *object.Object) (CatalogOperator, bool) {
	if o.GetKind() != "Deployment" {
		return CatalogOperator{}, false
	}
	containers, _ := o.Field("spec", "template", "spec", "containers").([]any)
	for _, item := range containers {
		fields, _ := item.(map[string]any)
		command, _ := fields["command"].([]any)
		if len(command) == 0 || command[0] != CatalogOperatorCommand {
			continue
		}
		var container corev1.Container
		if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &container) != nil {
			continue // the API server refuses it too
		}
		operator := CatalogOperator{Image: container.Image}
		for _, helper := range helperFlags {
			operator.Helpers = append(operator.Helpers, Image{flagValue(container, helper.Field, helper.Name), helper.Field})
		}
		return operator, true
	}
	return CatalogOperator{}, false
}

// flagValue is the last value that a container's command line gives a flag, with its $(VARIABLES)
// filled in. Older versions of OLM take a flag with one hyphen.
func flagValue(container corev1.Container, flag, value string) string {
	words := slices.Concat(container.Command, container.Args)
	for i, word := range words {
		name, joined, isJoined := strings.Cut(word, "=")
		switch {
		case name != flag && name != flag[1:]:
		case isJoined:
			value = joined
		case i+1 < len(words):
			value = words[i+1]
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			value = strings.ReplaceAll(value, "$("+variable.Name+")", variable.Value)
		}
	}
	return value
}
