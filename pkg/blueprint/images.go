package blueprint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bundle/bundle/pkg/oci"
)

// Images corrects the list of images that rendering finds.
type Images struct {
	// Include lists images that no manifest names.
	Include []oci.Reference
	// Ignore lists the patterns of [Images.Ignores].
	Ignore []string
	Rules  []ImageRule
}

// AllImages is [Blueprint.Images] with the entries of every cluster added.
func (b *Blueprint) AllImages() Images {
	all := Images{Include: slices.Clone(b.Images.Include), Ignore: slices.Clone(b.Images.Ignore), Rules: b.Images.Rules}
	for _, cluster := range b.Clusters {
		all.Include = append(all.Include, cluster.Images.Include...)
		all.Ignore = append(all.Ignore, cluster.Images.Ignore...)
	}
	return all
}

// Ignores reports whether a pattern covers the image, as a manifest spells it
// or in its normal form. In a pattern, * matches anything, slashes included.
// A pattern with no tag covers every tag and digest.
func (i Images) Ignores(written string) bool {
	if len(i.Ignore) == 0 {
		return false
	}
	return slices.ContainsFunc(spellings(written), func(spelling string) bool {
		return slices.ContainsFunc(i.Ignore, func(pattern string) bool { return matchGlob(pattern, spelling) })
	})
}

// spellings lists the ways to write an image: with and without its registry, tag and
// digest. It splits the text by hand, since an ignored image is often no valid reference.
func spellings(written string) []string {
	name, digest, _ := strings.Cut(written, "@")
	tag := ""
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, tag = name[:colon], name[colon+1:]
	}
	names := []string{name}
	if ref, err := oci.ParseImage(written); err == nil {
		tag = cmp.Or(tag, ref.Tag)
		names = append(names, ref.Name())
		if ref.Registry == "docker.io" {
			short := strings.TrimPrefix(ref.Repository, "library/")
			names = append(names, ref.Repository, short, "docker.io/"+short)
		}
	}
	all := []string{written}
	for _, name := range names {
		all = append(all, name, name+":"+tag)
		if digest != "" {
			all = append(all, name+"@"+digest, name+":"+tag+"@"+digest)
		}
	}
	return all
}

// matchGlob has * as its only wildcard, so that "${REGISTRY}/app" and "[::1]/app" match
// themselves.
func matchGlob(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return pattern == text
	}
	text, ok := strings.CutPrefix(text, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, text, ok = strings.Cut(text, part)
		}
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}
