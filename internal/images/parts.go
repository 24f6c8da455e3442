package images

import (
	"cmp"
	"path"
	"strings"
)

// role is the part of a name that a key holds.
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

type part struct {
	key, text string
	at        *place
}

// parts are the neighbours whose keys share a stem, such as proxyImage and proxyImageTag.
type parts [noPart]part

func groupParts(entries []entry) map[string]*parts {
	var groups map[string]*parts
	for _, e := range entries {
		text, ok := scalar(e.value)
		if !ok || text == "" || strings.ContainsAny(text, " \n") {
			continue
		}
		stem, held := roleOf(e.key)
		if held == noPart {
			continue
		}
		if groups == nil {
			groups = map[string]*parts{}
		}
		if groups[stem] == nil {
			groups[stem] = &parts{}
		}
		// Entries come in no fixed order, so the key settles a tie.
		if slot := &groups[stem][held]; slot.at == nil || e.key < slot.key {
			*slot = part{key: e.key, text: text, at: e.at}
		}
	}
	return groups
}

// sharedParts are the registry and tag, if both are set, for images that have only a bare name.
func sharedParts(global map[string]any) parts {
	var entries []entry
	for key, value := range global {
		entries = append(entries, entry{key: key, value: value, at: &place{key: key}})
	}
	if shared := groupParts(entries)[""]; shared != nil && shared[registryPart].at != nil && shared[tagPart].at != nil {
		return *shared
	}
	return parts{}
}

func roleOf(key string) (stem string, held role) {
	words := wordsOf(key)
	if len(words) == 0 {
		return "", noPart
	}
	held, ok := roles[words[len(words)-1]]
	if !ok {
		return "", noPart
	}
	words = words[:len(words)-1]
	if last := len(words) - 1; last >= 0 && words[last] == "image" {
		words = words[:last]
		if held == namePart {
			held = imagePart
		}
	}
	if stem = strings.Join(words, " "); stem == "base" {
		stem = "" // baseImage goes with version
	}
	return stem, held
}

// anchor is the part that stands for the whole.
func (p *parts) anchor() role {
	for _, held := range []role{imagePart, repositoryPart, namePart} {
		if p[held].at != nil {
			return held
		}
	}
	return noPart
}

// assemble joins the parts. The anchor is nil if they make no image.
func (p *parts) assemble(enclosing hint, shared parts) (text string, anchor *part) {
	held := p.anchor()
	if held == noPart {
		return "", nil
	}
	anchor = &p[held]
	said := hintOf(anchor.key)
	switch {
	case held == imagePart:
	case enclosing == namesImage || said == nearImage:
		said = namesImage
	case held == repositoryPart && p[tagPart].text+p[digestPart].text != "":
		said = nearImage
	default:
		return "", nil
	}
	registry, tag := p[registryPart].text, cmp.Or(p[tagPart].text, p[versionPart].text)
	if held == imagePart && !strings.ContainsAny(anchor.text, "/:") && p[repositoryPart].at == nil {
		registry = cmp.Or(registry, shared[registryPart].text)
		if tag = cmp.Or(tag, shared[tagPart].text); shared[variantPart].at != nil {
			tag += "-" + shared[variantPart].text
		}
	}
	text = withVersion(under(registry, p.repository(held)), tag, p[digestPart].text)
	// A repository with no tag gets one from elsewhere, and it is not "latest".
	if held != imagePart && !strings.ContainsAny(path.Base(text), ":@") || !looksLikeImage(text, said) {
		return "", nil
	}
	return text, anchor
}

func (p *parts) repository(anchor role) string {
	repository, name := p[repositoryPart].text, p[namePart].text
	switch {
	case anchor != repositoryPart:
		return under(repository, p[anchor].text)
	case name == "" || strings.Contains(path.Base(repository), name) || strings.Count(repository, "/") > 1:
		return repository // the name only labels the entry
	}
	return under(repository, name)
}

// under puts a prefix before a name that lacks one.
func under(prefix, name string) string {
	prefix = strings.TrimSuffix(prefix, "/")
	if prefix == "" || hasHost(name) || strings.Contains(prefix, "://") || strings.HasPrefix(name, prefix+"/") {
		return name
	}
	return prefix + "/" + name
}

// withVersion adds a tag and a digest to a name that has neither.
func withVersion(name, tag, digest string) string {
	if strings.ContainsAny(path.Base(name), ":@") {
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
