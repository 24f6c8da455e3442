package images

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// Istio's injector is a webhook that adds a proxy to pods, or fills in the image of a
// gateway's own. This file works out that image from the injector's settings.

// Placeholder is the image of a container that an injector fills in.
const Placeholder = "auto"

// InjectedProxy gives the proxy's image if obj is the ConfigMap with an injector's settings.
func InjectedProxy(obj *unstructured.Unstructured) (Mention, bool) {
	if obj.GetKind() != "ConfigMap" {
		return Mention{}, false
	}
	values, _, _ := unstructured.NestedString(obj.Object, "data", "values")
	config, _, _ := unstructured.NestedString(obj.Object, "data", "config")
	if values == "" || !strings.Contains(obj.GetName(), "inject") && !strings.Contains(config, "istio-proxy") {
		return Mention{}, false
	}
	settings := firstDocument(values)
	name, field := textAt(settings, "global", "proxy", "image"), "data.values.global.proxy.image"
	if strings.Contains(name, "/") {
		return Mention{Text: name, Field: field}, true
	}
	hub, tag := textAt(settings, "global", "hub"), textAt(settings, "global", "tag")
	if hub == "" || tag == "" {
		return Mention{}, false
	}
	name = withPrefix(hub, cmp.Or(name, "proxyv2")) + ":" + tag
	return Mention{Text: WithProxyVariant(name, textAt(settings, "global", "variant")), Field: field}, true
}

// ProxyVariants lists the variants of the proxy that obj asks for, such as distroless: in
// a pod's annotations, in a ProxyConfig, or in the mesh's configuration.
func ProxyVariants(obj *unstructured.Unstructured) []string {
	var variants []string
	add := func(variant string) {
		if variant != "" {
			variants = append(variants, variant)
		}
	}
	switch obj.GetKind() {
	case "ConfigMap":
		if mesh := textAt(obj.Object, "data", "mesh"); strings.Contains(mesh, "imageType") {
			add(textAt(firstDocument(mesh), "defaultConfig", "image", "imageType"))
		}
	case "ProxyConfig":
		add(textAt(obj.Object, "spec", "image", "imageType"))
	}
	for _, pod := range [][]string{{}, {"spec", "template"}, {"spec", "jobTemplate", "spec", "template"}} {
		annotations, _, _ := unstructured.NestedFieldNoCopy(obj.Object, append(pod, "metadata", "annotations")...)
		add(textAt(annotations, "sidecar.istio.io/proxyImageType"))
		if config := textAt(annotations, "proxy.istio.io/config"); strings.Contains(config, "imageType") {
			add(textAt(firstDocument(config), "image", "imageType"))
		}
	}
	return variants
}

// WithProxyVariant puts a variant at the end of the proxy's tag, in place of any that is there.
func WithProxyVariant(name, variant string) string {
	if variant == "" || strings.Contains(name, "@") {
		return name
	}
	name = strings.TrimSuffix(strings.TrimSuffix(name, "-distroless"), "-debug")
	if variant == "default" {
		return name
	}
	return name + "-" + variant
}

func firstDocument(text string) any {
	if documents := parseDocuments(text); len(documents) > 0 {
		return documents[0]
	}
	return nil
}

// textAt gives the string or number at a path of keys, or "".
func textAt(value any, keys ...string) string {
	for _, key := range keys {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	text, _ := object.Scalar(value)
	return text
}
