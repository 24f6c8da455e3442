package release

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
)

// This file works out which manifests go with the releases that are deleted. It makes no request.
//
// Deleting a manifest deletes every tag that points at it. So a manifest that only
// deleted releases pin still stays if someone else has tagged it, or has put it in an index that stays.

// deletions is what [PrunePlan.Run] deletes, in the order of these fields.
type deletions struct {
	// promotions and channelMarkers are a blueprint's channels. They go before the releases that they point at.
	promotions, channelMarkers []deletion
	// releaseSignatures go next, so that nobody can install a release that is half gone.
	releaseSignatures []deletion
	// content is the images, charts and sources, with their signatures and evidence.
	content []deletion
	// records are the releases' own manifests, and the notes of unfinished imports.
	// They go after the content, so that the next run can tell what an interrupted one has left.
	records []deletion
	// marker lists the blueprint under its prefix, and goes once no release is left.
	marker []deletion
}

// deletion is one manifest to delete, or one tag alone if ref has no digest.
type deletion struct {
	ref oci.Reference
	// children are the manifests below it that nothing else needs.
	children []oci.Reference
	// tags point at the manifest. Some registries need them deleted one by one.
	tags []string
}

func (d deletions) stages() [][]deletion {
	return [][]deletion{d.promotions, d.channelMarkers, d.releaseSignatures, d.content, d.records, d.marker}
}

// manifests lists each manifest that is deleted once.
func (d deletions) manifests() []oci.Reference {
	manifests := []oci.Reference{}
	listed := map[oci.Reference]bool{}
	for _, one := range slices.Concat(d.stages()...) {
		for _, ref := range append([]oci.Reference{one.ref}, one.children...) {
			if ref.Digest != "" && !listed[ref] {
				listed[ref] = true
				manifests = append(manifests, ref)
			}
		}
	}
	return manifests
}

// listDeletions returns what goes with the deleted releases, and a line for each of their parts that stays for someone else's sake.
func listDeletions(deleted []*storedRelease, kept *keepSet, manifests *manifestGraph) (deletions, []string) {
	l := &deletionLister{kept: kept, manifests: manifests, unusedParts: map[oci.Reference]*part{}, obsoleteTags: map[oci.Reference]bool{}}
	for _, r := range deleted {
		l.addRelease(r)
	}
	l.markNeeded()
	// An [evidenceSet] is the manifest that lists an image's upstream signatures or SBOMs.
	// Once it goes, they are no longer needed, and they may have such a list of their own.
	for l.addEvidenceSets(deleted) {
		l.markNeeded()
	}

	isRelease := map[oci.Reference]bool{}
	for _, r := range deleted {
		isRelease[r.root().ref(r.layout)] = true
	}
	left := []string{}
	byName := func(a, b oci.Reference) int { return cmp.Compare(a.String(), b.String()) }
	for _, ref := range slices.SortedFunc(maps.Keys(l.unusedParts), byName) {
		p := l.unusedParts[ref]
		switch {
		case l.neededFor[ref] != "":
			left = append(left, fmt.Sprintf("%s (%.19s) stays for the tag %s", p.name, ref.Digest, l.neededFor[ref]))
		case isRelease[ref]:
			l.result.releaseSignatures = append(l.result.releaseSignatures, l.signaturesOf(ref)...)
			l.result.records = append(l.result.records, l.manifestAndChildren(ref)...)
		case p.isSigned():
			l.result.content = append(l.result.content, l.signaturesOf(ref)...)
			l.result.content = append(l.result.content, l.manifestAndChildren(ref)...)
		default:
			l.result.content = append(l.result.content, l.manifestAndChildren(ref)...)
		}
	}
	return l.result, left
}

// deletionLister is one run of [listDeletions].
type deletionLister struct {
	kept      *keepSet
	manifests *manifestGraph
	// unusedParts are the parts of the deleted releases that no kept release pins.
	unusedParts map[oci.Reference]*part
	// obsoleteTags are the tags that the deleted releases wrote. Any other tag keeps its manifest.
	// Each key has the digest too: a tag of that name with other content is someone else's.
	obsoleteTags map[oci.Reference]bool
	// neededFor gives, for each manifest that must stay, one tag that it stays for.
	neededFor map[oci.Reference]string
	result    deletions
}

// addRelease notes a deleted release's unused parts, and its tags.
func (l *deletionLister) addRelease(r *storedRelease) {
	l.addObsoleteTag(r.root().ref(r.layout), versionTag(r.record.Version))
	for _, p := range r.parts {
		ref := p.ref(r.layout)
		if l.kept.parts[ref] == nil {
			l.unusedParts[ref] = p
			l.addObsoleteTag(ref, keepTag(ref.Digest))
		}
	}
	// An earlier release may have pulled a chart by version, in a registry that can't delete a tag alone.
	for i, chart := range r.record.Charts {
		if ref := r.chartPart(i).ref(r.layout); l.kept.parts[ref] == nil {
			l.addObsoleteTag(ref, chart.ExactVersion())
		}
	}
	for _, t := range r.wantedTags(r.layout) {
		ref := t.part.ref(r.layout)
		tags := l.manifests.tagsOf(ref)
		if !slices.Contains(tags, t.ref.Tag) || slices.Contains(tags, preexistingTag(ref.Digest)) {
			continue // the tag is not there, or was there before the import
		}
		isNew := l.addObsoleteTag(ref, t.ref.Tag)
		// A kept release may pin the same image under another tag. Then this tag alone is
		// deleted, or a later prune would take it for someone else's and never delete the image.
		isLeftOver := l.kept.parts[ref] != nil && !l.kept.wantsTag(t.ref)
		if isNew && isLeftOver {
			l.result.content = append(l.result.content, deletion{ref: t.ref})
		}
	}
	if r.importNote != nil {
		note := r.importNote.ref
		l.result.records = append(l.result.records, deletion{ref: withDigest(note, note.Digest), tags: []string{note.Tag}})
	}
}

// addObsoleteTag reports whether the tag was not yet among obsoleteTags.
func (l *deletionLister) addObsoleteTag(manifest oci.Reference, tag string) bool {
	manifest.Tag = tag
	isNew := !l.obsoleteTags[manifest]
	l.obsoleteTags[manifest] = true
	return isNew
}

func (l *deletionLister) isObsoleteTag(manifest oci.Reference, tag string) bool {
	manifest.Tag = tag
	return l.obsoleteTags[manifest]
}

// markNeeded fills in neededFor. A manifest is needed if it has a tag that is not
// among obsoleteTags, if a kept release pins it, or if it is in an index that is needed.
func (l *deletionLister) markNeeded() {
	l.neededFor = map[oci.Reference]string{}
	mark := func(manifest oci.Reference, tag string) {
		for _, ref := range append(l.manifests.descendants(manifest), manifest) {
			// Of several tags, the first in the alphabet is named, so that the plan does not vary.
			if l.neededFor[ref] == "" || tag < l.neededFor[ref] {
				l.neededFor[ref] = tag
			}
		}
	}
	for manifest, tags := range l.manifests.tagsByManifest {
		for _, tag := range tags {
			if !l.isObsoleteTag(manifest, tag) {
				mark(manifest, tag)
			}
		}
	}
	for manifest := range l.kept.parts {
		mark(manifest, keepTag(manifest.Digest))
	}
}

// addEvidenceSets lists for deletion the ".sig", ".att" and referrers tags of upstream
// evidence whose subject goes. It reports whether there were any, since neededFor is then out of date.
func (l *deletionLister) addEvidenceSets(deleted []*storedRelease) (found bool) {
	for _, r := range deleted {
		for _, p := range r.parts {
			if p.attachment == nil {
				continue
			}
			tag := p.repository(r.layout).WithTag(p.attachment.tag())
			set, exists := l.manifests.manifestAt(tag)
			subjectStays := l.neededFor[withDigest(tag, p.attachment.Subject)] != ""
			if !exists || subjectStays || l.isObsoleteTag(set, tag.Tag) {
				continue
			}
			l.addObsoleteTag(set, tag.Tag)
			found = true
			// An SBOM's tag points at the attachment itself, which other subjects may share. It goes as a part, or stays.
			if p.attachment.Suffix != SBOMSuffix {
				l.result.content = append(l.result.content, deletion{ref: set, tags: []string{tag.Tag}})
			}
		}
	}
	return found
}

// manifestAndChildren returns the deletion of a manifest, with those below it that are not needed.
func (l *deletionLister) manifestAndChildren(ref oci.Reference) []deletion {
	children := slices.DeleteFunc(l.manifests.descendants(ref), func(child oci.Reference) bool {
		return l.neededFor[child] != "" || l.manifests.neverUploaded[child]
	})
	if !l.manifests.neverUploaded[ref] {
		return []deletion{{ref: ref, children: children, tags: l.manifests.tagsOf(ref)}}
	}
	// An import has stopped between uploading an index's children and the index.
	var orphans []deletion
	for _, child := range children {
		orphans = append(orphans, deletion{ref: child})
	}
	return orphans
}

// signaturesOf returns the deletions of a subject's signatures.
func (l *deletionLister) signaturesOf(subject oci.Reference) []deletion {
	signatures := l.taggedSignatures(subject)

	// Without the referrers API, Sigstore bundles are also listed in an index under a tag.
	referrersTag := sigset.ReferrersTag(subject.Digest)
	if list, exists := l.manifests.manifestAt(subject.WithTag(referrersTag)); exists {
		listed := l.manifests.descendants(list)
		listsOthers := slices.ContainsFunc(listed, func(referrer oci.Reference) bool { return !slices.Contains(signatures, referrer) })
		switch {
		case l.isObsoleteTag(list, referrersTag): // addEvidenceSets has listed it already
		case listsOthers || len(l.manifests.tagsOf(list)) > 1:
			// The list is someone else's too. It stays, and so must all that it lists.
			signatures = slices.DeleteFunc(signatures, func(signature oci.Reference) bool { return slices.Contains(listed, signature) })
		default:
			signatures = slices.Insert(signatures, 0, list)
		}
	}
	var result []deletion
	for _, signature := range signatures {
		result = append(result, deletion{ref: signature, tags: l.manifests.tagsOf(signature)})
	}
	return result
}

// taggedSignatures finds a subject's signatures by their tags, which all start with
// [sigset.Tag]. It leaves out a signature that has any other tag too.
func (l *deletionLister) taggedSignatures(subject oci.Reference) []oci.Reference {
	prefix := sigset.Tag(subject.Digest)
	isForeign := func(tag string) bool { return !strings.HasPrefix(tag, prefix) }
	var signatures []oci.Reference
	for tag, sum := range l.manifests.tags[subject.WithTag("")] {
		signature := withDigest(subject, sum)
		if isForeign(tag) || slices.Contains(signatures, signature) {
			continue
		}
		if !slices.ContainsFunc(l.manifests.tagsOf(signature), isForeign) {
			signatures = append(signatures, signature)
		}
	}
	slices.SortFunc(signatures, func(a, b oci.Reference) int { return cmp.Compare(a.Digest, b.Digest) })
	return signatures
}
