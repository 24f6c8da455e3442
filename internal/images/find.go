// Package images finds the container images, and the other outside addresses, that
// a Kubernetes object names.
//
// A container's image field is certain to be an image. Operators also take images
// from their own fields, from arguments, from environment variables and from
// configuration files, so every other value is judged by its shape and by what its
// key suggests. Such a finding is a guess, and the caller asks a registry about it.
// The package uses no network.
package images

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// Mention is one place where an object names an image.
type Mention struct {
	// Text is the name as written, or as put together from fields such as
	// repository and tag. It may be invalid, or hold a ${VARIABLE}.
	Text string
	// Field is the path to the name. It continues into a string that holds a configuration file.
	Field string
	// Guess is set where the text only looks like an image.
	Guess bool
	// UnderImageKey marks a guess that is a full name, with a host and a tag or a digest,
	// under a key or a flag that names an image.
	UnderImageKey bool
	// AsWritten is the name without the registry that Text took from further out. The
	// program that reads the name may not apply that registry, so either may be pulled.
	AsWritten string
}

// Find lists the images that obj names, ordered by field. It does not look into
// Secrets. Nor does it look into Flux's own objects: a HelmRelease's values count
// through the objects that its chart renders.
func Find(obj *unstructured.Unstructured) []Mention {
	group := obj.GroupVersionKind().Group
	if isFlux(group) {
		return nil
	}
	var found []Mention
	finder{found: &found, inCustomResource: !isBuiltIn(group)}.searchMap(nil, obj.Object)
	return sorted(found)
}

// FindInValue lists the images that a part of an object names, or the text of a
// manifest or a configuration file. All of them are guesses.
func FindInValue(value any) []Mention {
	var found []Mention
	finder{found: &found, embedded: 1}.searchValue(entry{value: value, at: &fieldPath{}}, noHint)
	return sorted(found)
}

func sorted(found []Mention) []Mention {
	slices.SortFunc(found, func(a, b Mention) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Text, b.Text))
	})
	return slices.Compact(found)
}

// finder walks an object. It is passed by value, so a change to its fields holds
// for one subtree only.
type finder struct {
	found *[]Mention
	// inCustomResource is false for Kubernetes' own kinds.
	inCustomResource bool
	// embedded counts the strings and CRD schemas around the subtree. Whatever is
	// found inside one is only a guess.
	embedded int
	// global has the registry and tag that embedded Helm values set under `global`.
	global parts
	outer  outer
	// underImageKey says that the key of the value at hand, or the one above it, names an
	// image. inImageList says so of a whole text, such as lines of "version=image".
	underImageKey, inImageList bool
}

func (f finder) report(at *fieldPath, text string, certain bool) {
	mention := Mention{Text: text, Field: at.String(), Guess: !certain || f.embedded > 0}
	if mention.Guess {
		if completed := f.outer.complete(text); completed != "" {
			mention.Text, mention.AsWritten = completed, text
		}
		// A tag from further out makes too much of the name our own.
		mention.UnderImageKey = f.underImageKey && IsComplete(mention.Text) && HasVersion(text)
	}
	*f.found = append(*f.found, mention)
}

// skippedKeys hold selectors, descriptions and records. No image is pulled for what they say.
var skippedKeys = setOf("labels", "matchLabels", "matchExpressions", "selector", "nodeSelector", "tolerations",
	"managedFields", "binaryData", "description", "example", "_example", "expr",
	"kubectl.kubernetes.io/last-applied-configuration")

func (f finder) searchMap(at *fieldPath, fields map[string]any) {
	switch fields["kind"] {
	case "Secret":
		if fields["apiVersion"] == "v1" {
			return
		}
	case "CustomResourceDefinition":
		f.embedded++
		f.searchSchema(at.child("spec"), fields["spec"])
		return
	}
	if global, ok := fields["global"].(map[string]any); ok {
		f.global = globalParts(global)
	}
	reportedImage := f.reportPodImage(at, fields)
	entries := make([]entry, 0, len(fields))
	for key, value := range fields {
		isStatus := at == nil && key == "status"
		isReported := reportedImage && key == "image"
		if !skippedKeys[key] && !isStatus && !isReported {
			entries = append(entries, entry{key: key, value: value, at: at.child(key)})
		}
	}
	f.searchSiblings(at.hint(), entries)
}

// reportPodImage reports the image of a container or of an image volume as certain.
// It returns false if the fields are neither.
func (f finder) reportPodImage(at *fieldPath, fields map[string]any) bool {
	var text string
	switch at.listKey() {
	case "containers", "initContainers", "ephemeralContainers":
		text, _ = object.Scalar(fields["image"])
		at = at.child("image")
	case "volumes":
		volume, _ := fields["image"].(map[string]any)
		text, _ = volume["reference"].(string)
		at = at.child("image").child("reference")
	}
	if text == "" || f.embedded > 0 {
		return false
	}
	// In a custom resource, a "container" may be a policy's pattern, or may have its
	// tag in a field apart. Those are judged by their shape, like any other value.
	if f.inCustomResource && (isPattern(text) || fields["tag"] != nil) {
		return false
	}
	// An operator may fill in a ${…} of its own, as kro does.
	isExpression := f.inCustomResource && strings.Contains(text, "${")
	f.report(at, text, !isExpression)
	return true
}

// searchSiblings reads entries that stand side by side, and so may be the parts of
// one name. enclosing is what the key above them suggests.
func (f finder) searchSiblings(enclosing keyHint, entries []entry) {
	used := map[*fieldPath]bool{}
	groups := groupParts(entries)
	f.outer = f.outer.with(entries, groups)
	for _, group := range groups {
		text, main := group.assemble(enclosing, f.global)
		if main == nil {
			text, main = f.outer.completeParts(group, enclosing)
		}
		if main == nil {
			continue
		}
		f.underImageKey = hintOf(main.key) != noHint || enclosing == namesImage || f.inImageList
		used[main.at] = true
		isImageField := f.inCustomResource && main.at.key == "image" && text == main.text
		f.report(main.at, text, isImageField && IsComplete(text))
	}
	for _, e := range entries {
		if !used[e.at] {
			f.searchValue(e, enclosing)
		}
	}
}

func (f finder) searchValue(e entry, enclosing keyHint) {
	switch value := e.value.(type) {
	case map[string]any:
		f.searchMap(e.at, value)
	case []any:
		f.searchList(e.at, e.key, value)
	case string:
		own := hintOf(e.key)
		f.underImageKey = own != noHint || enclosing == namesImage || f.inImageList
		// The key above says less about this value than its own key does.
		inherited := min(enclosing, mentionsImage)
		if f.inImageList {
			inherited = mentionsImage
		}
		if own == namesImage || strings.ContainsAny(value, ":=/$ \n") {
			f.searchText(e.at, value, max(own, inherited))
		}
	}
}

// searchList reads a command's arguments and a list of name-value pairs as if they
// were the keys and values of a map.
func (f finder) searchList(at *fieldPath, key string, items []any) {
	var named []entry
	flag := "" // one whose value may be the next item
	for i, item := range items {
		e := entry{key: key, value: item, at: at.item(i)}
		previousFlag := flag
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
			case previousFlag != "":
				named = append(named, entry{key: previousFlag, value: item, at: e.at})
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
		f.searchValue(e, at.hint())
	}
	f.searchSiblings(at.hint(), named)
}

// namedValue reads an environment variable, or a parameter with a default.
func namedValue(at *fieldPath, fields map[string]any) (entry, bool) {
	name, ok := fields["name"].(string)
	if !ok {
		return entry{}, false
	}
	var pair entry
	for key, value := range fields {
		switch {
		case key == "value", key == "default" && fields["value"] == nil:
			pair = entry{key: name, value: value, at: at.child(key)}
		case key == "name", key == "type", key == "description":
		default: // it is some larger object
			return entry{}, false
		}
	}
	return pair, pair.value != nil
}

// searchSchema reads only the defaults in a CRD, since the rest is prose and examples.
func (f finder) searchSchema(at *fieldPath, node any) {
	switch node := node.(type) {
	case []any:
		for i, item := range node {
			f.searchSchema(at.item(i), item)
		}
	case map[string]any:
		for _, key := range []string{"versions", "schema", "openAPIV3Schema", "items", "additionalProperties"} {
			if node[key] != nil {
				f.searchSchema(at.child(key), node[key])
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
			f.searchSchema(here, property)
		}
		if defaults != nil {
			f.searchSiblings(at.hint(), defaults)
		}
	}
}

// IsCustom tells an API group that is neither Kubernetes' own nor Flux's.
func IsCustom(group string) bool { return !isBuiltIn(group) && !isFlux(group) }

func isFlux(group string) bool {
	return strings.HasSuffix(group, ".toolkit.fluxcd.io") || group == "source.extensions.fluxcd.io" || group == "fluxcd.controlplane.io"
}

// isBuiltIn relies on the rule that a CRD's group has a dot. Some groups under
// k8s.io, such as the Gateway API's, are CRDs all the same.
func isBuiltIn(group string) bool {
	if !strings.Contains(group, ".") {
		return true
	}
	name, underK8s := strings.CutSuffix(group, ".k8s.io")
	return underK8s && builtInGroups[name]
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
