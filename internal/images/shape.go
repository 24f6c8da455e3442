package images

import (
	_ "crypto/sha256" // a digest parses only if its hash is linked in
	_ "crypto/sha512"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/distribution/reference"
)

// hint is how much a key says for its value being an image. The more it says,
// the less the value's shape has to.
type hint int

const (
	noHint     hint = iota // --reloader: the value needs a path, and a tag like a version
	nearImage              // imageForBackups: it needs a tag or a digest
	namesImage             // sidecarImage, RELATED_IMAGE_DB: any name will do
)

var (
	imageWords     = setOf("image", "images", "img")
	referenceWords = setOf("name", "names", "ref", "reference", "url", "uri", "path", "override")
	// A key such as osImage or backgroundImage names another sort of image.
	otherImageWords = setOf("os", "vm", "machine", "ami", "disk", "iso", "background", "logo", "icon", "banner", "avatar")
)

func hintOf(key string) hint {
	if !containsFold(key, "image") && !containsFold(key, "img") {
		return noHint
	}
	words := wordsOf(key)
	if len(words) > 1 && referenceWords[words[len(words)-1]] {
		words = words[:len(words)-1]
	}
	last := len(words) - 1
	switch {
	case imageWords[words[last]] && (last == 0 || !otherImageWords[words[last-1]]),
		last > 1 && words[0] == "related" && words[1] == "image":
		return namesImage
	case slices.ContainsFunc(words, func(word string) bool { return imageWords[word] || strings.HasSuffix(word, "image") }):
		return nearImage
	}
	return noHint
}

// wordsOf splits camelCase, SNAKE_CASE and --kebab-case alike.
func wordsOf(key string) []string {
	var spaced strings.Builder
	runes := []rune(key)
	for i, r := range runes {
		if !isWordRune(r) {
			spaced.WriteByte(' ')
			continue
		}
		if i > 0 && unicode.IsUpper(r) && (!unicode.IsUpper(runes[i-1]) || i+1 < len(runes) && unicode.IsLower(runes[i+1])) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
	}
	return strings.Fields(spaced.String())
}

// containsFold looks for a lower-case ASCII word in any case, with no copy of text.
func containsFold(text, word string) bool {
	for i := 0; i+len(word) <= len(text); i++ {
		if text[i]|0x20 == word[0] && strings.EqualFold(text[i:i+len(word)], word) {
			return true
		}
	}
	return false
}

// name is an image name as written, with no defaults filled in.
type name struct{ host, path, tag, digest string }

func parseName(text string) (name, bool) {
	if len(text) > 512 || strings.ContainsAny(text, " \n=") {
		return name{}, false
	}
	if _, err := reference.ParseNormalizedNamed(text); err != nil {
		return name{}, false
	}
	var n name
	n.path, n.digest, _ = strings.Cut(text, "@")
	if hasHost(n.path) {
		n.host, n.path, _ = strings.Cut(n.path, "/")
	}
	n.path, n.tag, _ = strings.Cut(n.path, ":")
	return n, n.path == strings.ToLower(n.path)
}

func hasHost(text string) bool {
	first, _, ok := strings.Cut(text, "/")
	return ok && (strings.ContainsAny(first, ".:") || first == "localhost")
}

// isComplete says whether text names a registry, and a tag or a digest.
func isComplete(text string) bool {
	n, ok := parseName(text)
	return ok && n.host != "" && n.tag+n.digest != ""
}

// isPattern knows a policy's wildcards, and templates that a controller fills in.
func isPattern(text string) bool {
	plain := variable.ReplaceAllString(text, "x")
	return strings.ContainsAny(plain, "*?!|") || strings.Contains(plain, "{{") || strings.Contains(plain, "$(")
}

func isFlag(text string) bool {
	return len(text) > 1 && text[0] == '-' && !strings.ContainsAny(text, " \n:")
}

var (
	variable     = regexp.MustCompile(`\$\{[^{}]+\}`)
	nameLetters  = regexp.MustCompile(`^[\w./:@-]+$`)
	version      = regexp.MustCompile(`^(v?\d+\.\d+|v\d+$|latest$)`)
	port         = regexp.MustCompile(`^(80|443|\d{4,5})$`)
	registryHost = regexp.MustCompile(`registry|docker|quay|harbor|artifactory|cr\.|pkg\.dev$|^cgr\.|^oci\.|:\d+$`)
	labelHost    = regexp.MustCompile(`(^|\.)(kubernetes|k8s|x-k8s)\.io$`)
	settings     = setOf("true", "false", "yes", "no", "on", "off", "auto", "none", "null", "nil", "default", "enabled", "disabled", "string")
	taintEffects = setOf("NoSchedule", "PreferNoSchedule", "NoExecute")
	fileTypes    = setOf(".png", ".jpg", ".jpeg", ".gif", ".svg", ".ico", ".webp", ".iso", ".img", ".qcow2", ".tar", ".gz",
		".yaml", ".yml", ".json", ".txt", ".conf", ".go", ".py", ".sh", ".log", ".sock", ".git")
)

// looksLikeImage judges one word, given what its key says.
func looksLikeImage(text string, said hint) bool {
	if strings.Contains(text, "${") {
		plain := variable.ReplaceAllString(text, "x")
		return said == namesImage && nameLetters.MatchString(plain) && !strings.Contains(plain, "://") && plain[0] != '/'
	}
	if said < namesImage && !strings.Contains(text, ":") || said == noHint && !strings.ContainsAny(text, "/@") {
		return false
	}
	n, ok := parseName(text)
	switch {
	case !ok:
		return false
	case n.digest != "":
		return true
	case fileTypes[path.Ext(n.path)] || !strings.ContainsFunc(n.path, unicode.IsLetter) || taintEffects[n.tag]:
		return false
	case labelHost.MatchString(n.host) && !registryHost.MatchString(n.host):
		return false
	case n.host == "" && !strings.Contains(n.path, "/"):
		return looksLikeShortName(n, said)
	case said == namesImage:
		return true
	case n.tag == "":
		return false
	case said == nearImage || registryHost.MatchString(n.host):
		return true
	}
	return version.MatchString(n.tag) || n.host != "" && strings.Contains(n.path, "/")
}

// looksLikeShortName tells redis:8 from host:port, key:value and a plain setting.
func looksLikeShortName(n name, said hint) bool {
	if strings.Contains(n.path, ".") || n.path == "localhost" || n.path == "sha256" || settings[n.path] {
		return false
	}
	return said == namesImage || said == nearImage && !port.MatchString(n.tag) && !settings[n.tag]
}
