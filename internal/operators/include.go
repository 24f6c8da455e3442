package operators

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/pkg/oci"
)

// answerByInclude takes the entries of images.include that plainly belong to the operator for
// the user's answer, unless one of them has gone stale.
func (q *inquiry) answerByInclude() bool {
	if q.owner == nil {
		return false
	}
	var own []oci.Reference
	for _, entry := range q.cluster.settings.Include {
		if entry.Name() != q.owner.image().Name() && q.belongs(entry) {
			own = append(own, entry)
		}
	}
	if len(own) == 0 {
		return false
	}
	if reason := q.staleness(own); reason != "" {
		q.tried("images.include seems out of date: %s", reason)
		return false
	}
	for _, entry := range own {
		q.add(Image{Name: entry.String(), Why: string(Include)})
	}
	q.AnsweredBy = Include
	q.Tried = nil
	return true
}

// belongs reports whether an image lies beside the operator's, is named like the operator
// or the kind, or has its name in the operator's program.
func (q *inquiry) belongs(entry oci.Reference) bool {
	ownWords := slices.Concat(q.owner.words(), distinctiveWords(q.kind.Kind), []string{stem(q.kind.Kind)})
	if liesBeside(entry, q.owner.image()) || sharesWord(distinctiveWords(entry.Repository), ownWords) {
		return true
	}
	return q.programHas(regexp.QuoteMeta(entry.Name())+`(:.*)?`) || q.programHas(regexp.QuoteMeta(path.Base(entry.Repository))) && q.programHas(regexp.QuoteMeta(entry.Tag))
}

func (q *inquiry) programHas(pattern string) bool {
	found, _ := OpenImage{q.registry, q.owner.image()}.strings(pattern) // an image that can't be read shows nothing
	return len(found) > 0
}

// staleness says why the entries are not those for today's operator and resource, or gives "".
func (q *inquiry) staleness(entries []oci.Reference) string {
	var listed []string
	for _, entry := range entries {
		listed = append(listed, entry.Name()+":"+entry.Tag)
	}
	for _, image := range q.Images {
		listed = append(listed, image.Name)
	}
	hasDigestOnly := slices.ContainsFunc(entries, func(entry oci.Reference) bool { return entry.Tag == "" })
	for _, p := range openParts(q.resource()["spec"], q.schema.child("spec"), []string{"spec"}) {
		if p.version != "" && !hasDigestOnly && !hasVersion(strings.Join(listed, " "), p.version) {
			return "no entry has version " + p.version + ", which " + p.String() + ".version asks for"
		}
	}
	for _, entry := range entries {
		if current := q.successorOf(entry); current != "" && !slices.Contains(listed, current) {
			return "it has " + entry.String() + ", and the operator goes with " + current
		}
	}
	return ""
}

// successorOf gives the image that has taken an entry's place: its repository, with the
// operator's own tag or with a version from the operator's program. It gives "" if the
// entry's tag is one of those, or if the repository has no such tag.
func (q *inquiry) successorOf(entry oci.Reference) string {
	own := OpenImage{q.registry, q.owner.image()}
	isAskedFor := slices.ContainsFunc(versionsIn(q.resource()["spec"], []string{"spec"}), func(f versionField) bool { return hasVersion(entry.Tag, f.version) })
	if isAskedFor || entry.Tag == "" || entry.Tag == own.image.Tag {
		return ""
	}
	// Only versions of the entry's major one are tried. A program has many others.
	major, _, _ := strings.Cut(entry.Tag, ".")
	tags, _ := own.strings(regexp.QuoteMeta(major) + `\.\d+(\.\d+)?`)
	if slices.Contains(tags, entry.Tag) {
		return ""
	}
	var candidates []string
	for _, tag := range append(tags[:min(len(tags), maxSiblings):min(len(tags), maxSiblings)], own.image.Tag) {
		candidate := entry.WithTag(tag).String()
		// An older tag that happens to equal the operator's is no successor.
		if higher, _ := newest([]string{entry.Tag, tag}); higher == tag && tag != "" {
			candidates = append(candidates, candidate)
		}
	}
	successor, _ := newest(q.registry.existing(candidates))
	return successor
}
