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

// keyHint is how strongly a key suggests that its value is an image. The stronger the
// hint, the less the value itself must look like one.
type keyHint int

const (
	noHint        keyHint = iota // --reloader: the value needs a path, and a tag like a version
	mentionsImage                // imageForBackups: it needs a tag or a digest
	namesImage                   // sidecarImage, RELATED_IMAGE_DB: any name will do
)

var (
	imageWords     = setOf("image", "images", "img")
	referenceWords = setOf("name", "names", "ref", "reference", "url", "uri", "path", "override")
	// A key such as osImage or backgroundImage names another sort of image.
	otherImageWords = setOf("os", "vm", "machine", "ami", "disk", "iso", "background", "logo", "icon", "banner", "avatar")
)

// hintOf judges a key by its words. A last word such as "name" or "ref" is passed
// over, so imageName counts as image does.
func hintOf(key string) keyHint {
	if !containsFold(key, "image") && !containsFold(key, "img") {
		return noHint
	}
	words := Words(key)
	if len(words) > 1 && referenceWords[words[len(words)-1]] {
		words = words[:len(words)-1]
	}
	last := len(words) - 1
	isOtherSort := last > 0 && otherImageWords[words[last-1]]
	isRelatedImage := last > 1 && words[0] == "related" && words[1] == "image" // OLM's convention
	switch {
	case imageWords[words[last]] && !isOtherSort, isRelatedImage:
		return namesImage
	case slices.ContainsFunc(words, func(word string) bool { return imageWords[word] || strings.HasSuffix(word, "image") }):
		return mentionsImage
	}
	return noHint
}

// Words splits camelCase, SNAKE_CASE and --kebab-case alike.
func Words(key string) []string {
	var spaced strings.Builder
	runes := []rune(key)
	for i, r := range runes {
		if !isWordRune(r) {
			spaced.WriteByte(' ')
			continue
		}
		if startsCamelWord(runes, i) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
	}
	return strings.Fields(spaced.String())
}

// startsCamelWord is true at the I of proxyImage, and of HTTPImage.
func startsCamelWord(runes []rune, i int) bool {
	if i == 0 || !unicode.IsUpper(runes[i]) {
		return false
	}
	beforeLowerCase := i+1 < len(runes) && unicode.IsLower(runes[i+1])
	return !unicode.IsUpper(runes[i-1]) || beforeLowerCase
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

// imageName is a name as written, with no defaults filled in.
type imageName struct{ host, path, tag, digest string }

func parseName(text string) (imageName, bool) {
	if len(text) > 512 || strings.ContainsAny(text, " \n=") {
		return imageName{}, false
	}
	if _, err := reference.ParseNormalizedNamed(text); err != nil {
		return imageName{}, false
	}
	var n imageName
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

// IsComplete says whether text names a registry, and a tag or a digest.
func IsComplete(text string) bool {
	n, ok := parseName(text)
	return ok && n.host != "" && n.tag+n.digest != ""
}

// isPattern recognises a policy's wildcards, and templates that a controller fills in at run time.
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

// looksLikeImage judges one word, given the hint of its key.
func looksLikeImage(text string, hint keyHint) bool {
	if strings.Contains(text, "${") {
		plain := variable.ReplaceAllString(text, "x")
		isURLOrPath := strings.Contains(plain, "://") || plain[0] == '/'
		return hint == namesImage && nameLetters.MatchString(plain) && !isURLOrPath
	}
	// These two tests spare most values the parser.
	if hint < namesImage && !strings.Contains(text, ":") {
		return false
	}
	if hint == noHint && !strings.ContainsAny(text, "/@") {
		return false
	}
	n, ok := parseName(text)
	switch {
	case !ok:
		return false
	case n.digest != "":
		return true
	case fileTypes[path.Ext(n.path)], !strings.ContainsFunc(n.path, unicode.IsLetter), taintEffects[n.tag]:
		return false // a file's name, a time or a taint
	case labelHost.MatchString(n.host) && !registryHost.MatchString(n.host):
		return false // a label's key, such as app.kubernetes.io/name
	case n.host == "" && !strings.Contains(n.path, "/"):
		return looksLikeShortName(n, hint)
	case hint == namesImage:
		return true
	case n.tag == "":
		return false
	case hint == mentionsImage || registryHost.MatchString(n.host):
		return true
	}
	hasHostAndOwner := n.host != "" && strings.Contains(n.path, "/")
	return version.MatchString(n.tag) || hasHostAndOwner
}

// looksLikeShortName tells redis:8 from host:port, key:value and a plain setting.
func looksLikeShortName(n imageName, hint keyHint) bool {
	isHost := strings.Contains(n.path, ".") || n.path == "localhost"
	if isHost || n.path == "sha256" || settings[n.path] {
		return false
	}
	if hint == mentionsImage {
		return !port.MatchString(n.tag) && !settings[n.tag]
	}
	return hint == namesImage
}

// IsPlainName reports whether a string of a program, which has no key, is an image's name.
// It needs a digest, a tag like a version, or a host like a registry's and any tag.
func IsPlainName(text string) bool {
	if !looksLikeImage(text, mentionsImage) {
		return false
	}
	n, _ := parseName(text)
	if n.tag == "v" || strings.TrimRight(n.tag, "-_.") != n.tag { // the program adds the rest
		return false
	}
	hasHostAndNumber := n.host != "" && strings.ContainsAny(n.tag, "0123456789")
	return n.digest != "" || version.MatchString(n.tag) || registryHost.MatchString(n.host) || hasHostAndNumber
}

// HasVersion reports whether a name has a tag or a digest.
func HasVersion(name string) bool { return strings.ContainsAny(path.Base(name), ":@") }
