package operators

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
)

// part is a piece of a resource that needs an image, and names none: its spec as a whole,
// or something like spec.proxy.
type part struct {
	// path is the keys from the resource down, and [] for a list's items.
	path []string
	// version is the part's own, if it has one.
	version string
}

func (p part) String() string { return strings.ReplaceAll(strings.Join(p.path, "."), ".[]", "[]") }

// name is the part's key, such as proxy. It is empty for the whole spec.
func (p part) name() string {
	for _, key := range slices.Backward(p.path[1:]) {
		if key != "[]" {
			return key
		}
	}
	return ""
}

var (
	versionLike = regexp.MustCompile(`^v?\d`)
	// Below these keys, a resource only adjusts pods that some other part asks for.
	podOverrides = regexp.MustCompile(`(?i)containers?$|sidecars|template|override|volumes|^env`)
)

// openParts walks a piece of a resource, and lists its parts that name no image, although
// they have a version or their schema has a field for one. Parts that are switched off are left out.
func openParts(value any, schema *field, path []string) (open []part) {
	if items, isList := value.([]any); isList {
		for _, item := range items {
			open = append(open, openParts(item, schema, append(slices.Clip(path), "[]"))...)
		}
		return open
	}
	fields, isMap := value.(map[string]any)
	if !isMap || len(path) > maxDepth || isSwitchedOff(fields) {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !podOverrides.MatchString(key) && !imageField.MatchString(squash(key)) {
			open = append(open, openParts(fields[key], schema.child(key), append(slices.Clip(path), key))...)
		}
	}
	here := part{path: path}
	// Far from the top, a version is more often that of a protocol or a plugin.
	if version, _ := object.Scalar(fields["version"]); versionLike.MatchString(version) && (len(path) <= 2 || schema.takesImage()) {
		here.version = version
	}
	needsImage := here.version != "" || len(path) > 1 && schema.takesImage()
	if needsImage && !namesImage(fields) {
		open = append(open, here)
	}
	return open
}

func isSwitchedOff(fields map[string]any) bool {
	return fields["enabled"] == false || fields["enable"] == false || fields["disabled"] == true
}

// namesImage reports whether a part has an image of its own. That is one of its direct
// fields, or the image of a container in its pod template.
func namesImage(fields map[string]any) bool {
	for _, mention := range mentionsIn("spec", fields) {
		steps := strings.FieldsFunc(mention.Field, func(r rune) bool { return r == '.' })[1:]
		if len(steps) == 0 {
			continue
		}
		first, _, _ := strings.Cut(steps[0], "[")
		isOwn := imageField.MatchString(squash(first)) || slices.Contains([]string{"repository", "package", "baseImage"}, first)
		if isOwn || podOverrides.MatchString(first) && isMain(mention) {
			return true
		}
	}
	return false
}

// isMain is false for the image of a container that only runs beside the operator's own.
func isMain(mention images.Mention) bool {
	field := strings.ToLower(mention.Field)
	return !besideMain.MatchString(field)
}

var besideMain = regexp.MustCompile(`sidecar|init_?containers|(extra|additional)_?containers`)

// versionField is a field of a resource that may become an image's tag.
type versionField struct {
	path    []string
	version string
}

// versionsIn lists the fields near the top of a resource that are named like a version or a tag.
func versionsIn(value any, path []string) (found []versionField) {
	fields, _ := value.(map[string]any)
	if len(path) > 2 || isSwitchedOff(fields) {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		here := append(slices.Clip(path), key)
		name := squash(key)
		version, _ := object.Scalar(fields[key])
		isVersion := strings.HasSuffix(name, "version") && name != "apiversion" && versionLike.MatchString(version)
		if isVersion || strings.HasSuffix(name, "imagetag") && version != "" || name == "tag" && versionLike.MatchString(version) {
			found = append(found, versionField{here, version})
		}
		found = append(found, versionsIn(fields[key], here)...)
	}
	return found
}

// untaggedField is a field of a resource that may be an image with no tag.
type untaggedField struct {
	// repository includes the registry that is set beside the field.
	repository oci.Reference
	// takesVersion says that the schema has a field for a version beside it.
	takesVersion bool
}

var repositoryKey = regexp.MustCompile(`(image|imagename|repo|repository|imageregistry)$`)

// untaggedIn lists such fields by their paths.
func untaggedIn(value any, schema *field, path []string) map[string]untaggedField {
	found := map[string]untaggedField{}
	fields, _ := value.(map[string]any)
	if len(path) > maxDepth+1 || isSwitchedOff(fields) {
		return found
	}
	for key, child := range fields {
		here := append(slices.Clip(path), key)
		maps.Copy(found, untaggedIn(child, schema.child(key), here))
		name := text(child)
		if name == "" || images.HasVersion(name) || !repositoryKey.MatchString(squash(key)) {
			continue
		}
		first, _, _ := strings.Cut(name, "/")
		if registry := text(fields["registry"]); registry != "" && !strings.Contains(first, ".") {
			name = strings.TrimSuffix(registry, "/") + "/" + name
		}
		if image, err := oci.ParseImage(name); err == nil {
			takesVersion := slices.ContainsFunc([]string{"version", "tag", key + "Tag", key + "Version", key + "_version"},
				func(sibling string) bool { return schema.child(sibling) != nil })
			found[strings.Join(here, ".")] = untaggedField{image.WithTag(""), takesVersion}
		}
	}
	return found
}
