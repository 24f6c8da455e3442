package images

import (
	"cmp"
	"path"
	"strings"

	"github.com/bundle/bundle/internal/object"
)

// This file puts together an image name that is split over several fields, as in
// {registry: ghcr.io, repository: shop/web, tag: "2"}.

// role says which part of a name a key holds.
type role int

const (
	registryPart role = iota
	repositoryPart
	namePart
	imagePart
	tagPart
	versionPart
	variantPart
	digestPart
	noPart
)

var roles = map[string]role{
	"registry": registryPart, "hub": registryPart, "repository": repositoryPart, "repo": repositoryPart,
	"name": namePart, "image": imagePart, "tag": tagPart, "version": versionPart, "variant": variantPart,
	"digest": digestPart, "sha": digestPart, "sha256": digestPart,
}

// part is one field of a split name.
type part struct {
	key, text string
	at        *fieldPath
}

// parts has, by role, the sibling fields whose keys share a stem. The stem of
// proxyImage and proxyImageTag is "proxy". A role that no field has is the zero part.
type parts [noPart]part

// groupParts sorts sibling fields into one group for each stem.
func groupParts(entries []entry) map[string]*parts {
	var groups map[string]*parts
	for _, e := range entries {
		text, ok := object.Scalar(e.value)
		if !ok || text == "" || strings.ContainsAny(text, " \n") {
			continue
		}
		stem, kind := roleOf(e.key)
		if kind == noPart {
			continue
		}
		if groups == nil {
			groups = map[string]*parts{}
		}
		if groups[stem] == nil {
			groups[stem] = &parts{}
		}
		// Entries come in no fixed order, so the key settles a tie.
		slot := &groups[stem][kind]
		if slot.at == nil || e.key < slot.key {
			*slot = part{key: e.key, text: text, at: e.at}
		}
	}
	return groups
}

// globalParts reads the `global` of Helm values. If it sets both a registry and a
// tag, as Istio's does, they complete each image that has only a bare name.
func globalParts(global map[string]any) parts {
	found := groupParts(entriesOf(global))[""]
	if found == nil || !found.has(registryPart) || !found.has(tagPart) {
		return parts{}
	}
	return *found
}

func (p *parts) has(r role) bool { return p[r].at != nil }

// roleOf splits a key into its stem and its role: proxyImageTag is "proxy" and the tag.
func roleOf(key string) (stem string, kind role) {
	words := Words(key)
	if len(words) == 0 {
		return "", noPart
	}
	kind, ok := roles[words[len(words)-1]]
	if !ok {
		return "", noPart
	}
	words = words[:len(words)-1]
	if last := len(words) - 1; last >= 0 && words[last] == "image" {
		words = words[:last]
		if kind == namePart {
			kind = imagePart
		}
	}
	stem = strings.Join(words, " ")
	if stem == "base" {
		stem = "" // baseImage belongs with a plain `version`
	}
	return stem, kind
}

// mainRole picks the field under which the whole name is reported.
func (p *parts) mainRole() role {
	for _, kind := range []role{imagePart, repositoryPart, namePart} {
		if p.has(kind) {
			return kind
		}
	}
	return noPart
}

// assemble joins the parts into a name, and also gives the main field. That is nil
// if the parts make no image.
func (p *parts) assemble(enclosing keyHint, global parts) (text string, main *part) {
	kind := p.mainRole()
	if kind == noPart {
		return "", nil
	}
	main = &p[kind]
	hint := hintOf(main.key)
	switch {
	case kind == imagePart: // its own key says enough
	case enclosing == namesImage || hint == mentionsImage:
		hint = namesImage
	case kind == repositoryPart && p[tagPart].text+p[digestPart].text != "":
		hint = mentionsImage
	default:
		return "", nil
	}
	registry := p[registryPart].text
	tag := cmp.Or(p[tagPart].text, p[versionPart].text)
	isBareName := kind == imagePart && !strings.ContainsAny(main.text, "/:") && !p.has(repositoryPart)
	if isBareName {
		registry = cmp.Or(registry, global[registryPart].text)
		tag = cmp.Or(tag, global[tagPart].text)
		if global.has(variantPart) {
			tag += "-" + global[variantPart].text
		}
	}
	text = withVersion(withPrefix(registry, p.repository(kind)), tag, p[digestPart].text)
	// A repository with no tag beside it gets one from elsewhere, such as the chart's
	// version. Taking it for "latest" would carry the wrong image.
	lacksTag := kind != imagePart && !HasVersion(text)
	if lacksTag || !looksLikeImage(text, hint) {
		return "", nil
	}
	return text, main
}

// repository is the name without its registry and version.
func (p *parts) repository(main role) string {
	repository, name := p[repositoryPart].text, p[namePart].text
	switch {
	case main != repositoryPart:
		return withPrefix(repository, p[main].text)
	case name == "", strings.Contains(path.Base(repository), name), strings.Count(repository, "/") > 1:
		return repository // it is whole already, and the name only labels the entry
	}
	return withPrefix(repository, name)
}

// withPrefix puts a registry or a repository before a name that lacks one.
func withPrefix(prefix, name string) string {
	prefix = strings.TrimSuffix(prefix, "/")
	isUsable := prefix != "" && !strings.Contains(prefix, "://")
	isPrefixed := hasHost(name) || strings.HasPrefix(name, prefix+"/")
	if !isUsable || isPrefixed {
		return name
	}
	return prefix + "/" + name
}

// withVersion adds a tag and a digest to a name that has neither.
func withVersion(name, tag, digest string) string {
	if HasVersion(name) {
		return name
	}
	if strings.HasPrefix(tag, "sha256:") {
		tag, digest = "", tag
	}
	if tag != "" {
		name += ":" + tag
	}
	if len(digest) == 64 {
		digest = "sha256:" + digest
	}
	if strings.ContainsAny(digest, ":$") && !strings.Contains(name, "@") {
		name += "@" + strings.TrimPrefix(digest, "@")
	}
	return name
}
