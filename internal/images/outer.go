package images

import (
	"cmp"
	"slices"
	"strings"
)

// This file completes the names below a registry that is given once for all of them, as in
// {base: ghcr.io/shop, components: {web: {image: web, tag: "2"}}}.

// outer is the nearest registry and tag that stand above or beside a name.
type outer struct{ registry, tag string }

var (
	// sharedKeys hold settings for the whole of the map that they are in.
	sharedKeys = []string{"image", "common", "default", "defaults", "global"}
	// registryWords end a key that may hold a registry. Only qualifierWords may come before them.
	registryWords  = setOf("hub", "base", "prefix", "repository", "repo")
	qualifierWords = setOf("default", "global", "common", "base", "image", "images", "container", "docker", "oci", "registry")
	addressWords   = setOf("url", "host", "address", "name", "override")
)

// with takes over the registry and the tag that some siblings give. groups are their parts.
func (o outer) with(entries []entry, groups map[string]*parts) outer {
	for _, key := range sharedKeys {
		i := slices.IndexFunc(entries, func(e entry) bool { return e.key == key })
		if i < 0 {
			continue
		}
		if fields, ok := entries[i].value.(map[string]any); ok {
			shared := entriesOf(fields)
			if key == "image" { // its repository is one image's own
				shared = slices.DeleteFunc(shared, func(e entry) bool { return e.key == "repository" })
			}
			o = o.withOwn(shared, groupParts(shared))
		}
	}
	return o.withOwn(entries, groups)
}

func (o outer) withOwn(entries []entry, groups map[string]*parts) outer {
	chosenKey := ""
	for _, e := range entries {
		text, _ := e.value.(string)
		// Entries come in no fixed order, so the key settles a tie.
		mayWin := chosenKey == "" || e.key < chosenKey
		if mayWin && isSharedRegistry(e.key, text, groups) {
			chosenKey, o.registry = e.key, text
		}
	}
	for _, stem := range []string{"", "default"} {
		group := groups[stem]
		switch {
		case group == nil:
		case group.has(tagPart):
			o.tag = group[tagPart].text
		case version.MatchString(group[versionPart].text):
			o.tag = group[versionPart].text
		}
	}
	return o
}

// isSharedRegistry reports whether a field has a host, with or without a path, under a key
// such as registry, defaultImageRepository or base. proxyRegistry beside proxyImage is not shared.
func isSharedRegistry(key, text string, groups map[string]*parts) bool {
	if !hasHost(text+"/") || strings.Contains(text, " ") {
		return false
	}
	words := Words(key)
	if len(words) > 1 && addressWords[words[len(words)-1]] {
		words = words[:len(words)-1]
	}
	if len(words) == 0 {
		return false
	}
	last, before := words[len(words)-1], words[:len(words)-1]
	isGeneral := !slices.ContainsFunc(before, func(word string) bool { return !qualifierWords[word] })
	stem, _ := roleOf(key)
	hasOwnImage := groups[stem] != nil && groups[stem].mainRole() != noPart
	isRegistryKey := strings.HasSuffix(last, "registry") && !slices.Contains(before, "schema")
	isShared := isRegistryKey && (isGeneral || !hasOwnImage) || registryWords[last] && isGeneral
	if !isShared {
		return false
	}
	_, isName := parseName(withPrefix(text, "name"))
	return isName && !strings.Contains(text, "://")
}

// complete puts the registry before a name that has no host, and the tag after one that
// has none. It gives "" if the name has a host, or if something is still missing.
func (o outer) complete(name string) string {
	if o.registry == "" || hasHost(name) {
		return ""
	}
	name = withVersion(withPrefix(o.registry, name), o.tag, "")
	if !IsComplete(name) {
		return ""
	}
	return name
}

// completeParts is for parts that make no name by themselves, such as a name with a tag
// under any key, or a repository with no tag under the key image.
func (o outer) completeParts(p *parts, enclosing keyHint) (text string, main *part) {
	kind := p.mainRole()
	if o.registry == "" || kind == noPart || kind == imagePart {
		return "", nil
	}
	if !p.has(tagPart) && enclosing != namesImage {
		return "", nil
	}
	name := withPrefix(p[registryPart].text, p.repository(kind))
	name = withVersion(name, cmp.Or(p[tagPart].text, p[versionPart].text), p[digestPart].text)
	if text = o.complete(name); text == "" {
		return "", nil
	}
	return text, &p[kind]
}

func entriesOf(fields map[string]any) []entry {
	entries := make([]entry, 0, len(fields))
	for key, value := range fields {
		entries = append(entries, entry{key: key, value: value, at: &fieldPath{key: key}})
	}
	return entries
}
