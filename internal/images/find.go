// Package images finds the container images, and the other outside addresses,
// that a Kubernetes object names. It goes by the shape of a value and of its
// key, knows no chart or operator by name, and asks no registry.
package images

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Mention is one place where an object names an image.
type Mention struct {
	// Text is the name as written, or as assembled from split fields. It may be
	// invalid, or hold a ${VARIABLE}: the caller judges.
	Text string
	// Field is the path to the name, and continues into embedded config.
	Field string
	// Guess is set where the text only looks like an image.
	Guess bool
}

// Find lists the images that obj names, ordered by field. It does not look into
// Secrets, nor into Flux's own objects, whose content counts once it is rendered.
func Find(obj *unstructured.Unstructured) []Mention {
	group := obj.GroupVersionKind().Group
	if isFlux(group) {
		return nil
	}
	var found []Mention
	finder{found: &found, custom: !isBuiltIn(group)}.object(nil, obj.Object)
	slices.SortFunc(found, func(a, b Mention) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Text, b.Text))
	})
	return slices.Compact(found)
}

// finder is passed by value, so that what it learns holds for one subtree.
type finder struct {
	found    *[]Mention
	custom   bool  // the object is a custom resource
	embedded int   // how many strings or schemas enclose the subtree
	shared   parts // the registry and tag that embedded Helm values set under global
}

func (f finder) report(at *place, text string, certain bool) {
	*f.found = append(*f.found, Mention{Text: text, Field: at.String(), Guess: !certain || f.embedded > 0})
}

// unread are the keys whose content selects, describes or records, and pulls nothing.
var unread = setOf("labels", "matchLabels", "matchExpressions", "selector", "nodeSelector", "tolerations",
	"managedFields", "binaryData", "description", "example", "_example", "expr",
	"kubectl.kubernetes.io/last-applied-configuration")

func (f finder) object(at *place, fields map[string]any) {
	switch fields["kind"] {
	case "Secret":
		if fields["apiVersion"] == "v1" {
			return
		}
	case "CustomResourceDefinition":
		f.embedded++
		f.schemaDefaults(at.child("spec"), fields["spec"])
		return
	}
	if global, ok := fields["global"].(map[string]any); ok {
		f.shared = sharedParts(global)
	}
	pulled := f.podImage(at, fields)
	entries := make([]entry, 0, len(fields))
	for key, value := range fields {
		if !unread[key] && key != pulled && (at != nil || key != "status") {
			entries = append(entries, entry{key: key, value: value, at: at.child(key)})
		}
	}
	f.scope(at.hint(), entries)
}

// podImage reports what a container or a volume pulls, and returns the key that held it.
func (f finder) podImage(at *place, fields map[string]any) string {
	var text string
	switch at.listKey() {
	case "containers", "initContainers", "ephemeralContainers":
		text, _ = scalar(fields["image"])
		at = at.child("image")
	case "volumes":
		volume, _ := fields["image"].(map[string]any)
		text, _ = volume["reference"].(string)
		at = at.child("image").child("reference")
	}
	switch {
	case text == "":
		return ""
	case f.embedded > 0 || f.custom && (isPattern(text) || fields["tag"] != nil):
		return "" // a template, a policy's pattern or split fields: judged by shape
	}
	f.report(at, text, true)
	return "image"
}

// scope reads entries that stand side by side, and so may be the parts of one name.
func (f finder) scope(enclosing hint, entries []entry) {
	used := map[*place]bool{}
	for _, group := range groupParts(entries) {
		if text, anchor := group.assemble(enclosing, f.shared); anchor != nil {
			used[anchor.at] = true
			own := f.custom && anchor.at.key == "image" && text == anchor.text
			f.report(anchor.at, text, own && isComplete(text))
		}
	}
	for _, e := range entries {
		if !used[e.at] {
			f.value(e, enclosing)
		}
	}
}

func (f finder) value(e entry, enclosing hint) {
	switch value := e.value.(type) {
	case map[string]any:
		f.object(e.at, value)
	case []any:
		f.list(e.at, e.key, value)
	case string:
		if strings.ContainsAny(value, ":=/$ \n") || hintOf(e.key) == namesImage {
			f.text(e.at, value, max(hintOf(e.key), min(enclosing, nearImage)))
		}
	}
}

// list reads arguments and name-value pairs as the keys and values that they stand for.
func (f finder) list(at *place, key string, items []any) {
	var named []entry
	flag := ""
	for i, item := range items {
		e := entry{key: key, value: item, at: at.item(i)}
		previous := flag
		flag = ""
		switch item := item.(type) {
		case string:
			name, value, hasValue := strings.Cut(item, "=")
			switch {
			case isFlag(name) && hasValue:
				named = append(named, entry{key: name, value: value, at: e.at})
				continue
			case isFlag(name):
				flag = name
				continue
			case previous != "":
				named = append(named, entry{key: previous, value: item, at: e.at})
				continue
			case key == "image" && !strings.ContainsAny(item, ":/"):
				continue // a step of a field's path, as in image: [spec, image]
			}
		case map[string]any:
			if pair, ok := namedValue(e.at, item); ok {
				named = append(named, pair)
				continue
			}
		}
		f.value(e, at.hint())
	}
	f.scope(at.hint(), named)
}

// namedValue reads an environment variable, or a parameter with a default.
func namedValue(at *place, fields map[string]any) (entry, bool) {
	name, ok := fields["name"].(string)
	if !ok {
		return entry{}, false
	}
	var pair entry
	for key, value := range fields {
		switch {
		case key == "value" || key == "default" && fields["value"] == nil:
			pair = entry{key: name, value: value, at: at.child(key)}
		case key != "name" && key != "type" && key != "description":
			return entry{}, false
		}
	}
	return pair, pair.value != nil
}

// schemaDefaults reads only the defaults of a CRD: the rest is prose and examples.
func (f finder) schemaDefaults(at *place, node any) {
	switch node := node.(type) {
	case []any:
		for i, item := range node {
			f.schemaDefaults(at.item(i), item)
		}
	case map[string]any:
		for _, key := range []string{"versions", "schema", "openAPIV3Schema", "items", "additionalProperties"} {
			if node[key] != nil {
				f.schemaDefaults(at.child(key), node[key])
			}
		}
		properties, _ := node["properties"].(map[string]any)
		var defaults []entry
		for name, property := range properties {
			property, _ := property.(map[string]any)
			here := at.child("properties").child(name)
			if value := property["default"]; value != nil {
				defaults = append(defaults, entry{key: name, value: value, at: here.child("default")})
			}
			f.schemaDefaults(here, property)
		}
		if defaults != nil {
			f.scope(at.hint(), defaults)
		}
	}
}

func isFlux(group string) bool {
	return strings.HasSuffix(group, ".toolkit.fluxcd.io") || group == "source.extensions.fluxcd.io" || group == "fluxcd.controlplane.io"
}

// isBuiltIn relies on the rule that a CRD's group has a dot. Some groups under
// k8s.io, such as the Gateway API's, are CRDs all the same.
func isBuiltIn(group string) bool {
	name, ok := strings.CutSuffix(group, ".k8s.io")
	return !strings.Contains(group, ".") || ok && builtInGroups[name]
}

var builtInGroups = setOf("admissionregistration", "apiextensions", "apiregistration", "authentication",
	"authorization", "certificates", "coordination", "discovery", "events", "flowcontrol.apiserver",
	"internal.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling", "storage", "storagemigration")

func setOf(members ...string) map[string]bool {
	set := make(map[string]bool, len(members))
	for _, member := range members {
		set[member] = true
	}
	return set
}
