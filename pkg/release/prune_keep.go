package release

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/pkg/oci"
)

// This file decides which releases stay. It makes no request.

// keepSet is the releases that stay, with all that they need.
type keepSet struct {
	// reasons says why each release stays.
	reasons map[*storedRelease]string
	// parts are the manifests that those releases pin, each by repository and digest.
	parts map[oci.Reference]*part
	// tags are the tags that those releases want, each by repository and tag.
	tags map[oci.Reference]tagKind
}

func (k *keepSet) add(r *storedRelease, reason string) {
	k.reasons[r] = reason
	for _, p := range r.parts {
		k.parts[p.ref(r.layout)] = p
	}
	for _, t := range r.wantedTags(r.layout) {
		k.tags[t.ref] = max(k.tags[t.ref], t.kind) // the release that needs the tag most counts
	}
}

func (k *keepSet) has(r *storedRelease) bool { return k.reasons[r] != "" }

func (k *keepSet) wantsTag(tag oci.Reference) bool {
	_, wanted := k.tags[tag]
	return wanted
}

// without returns those of the releases that are not kept.
func (k *keepSet) without(releases []*storedRelease) []*storedRelease {
	return slices.DeleteFunc(slices.Clone(releases), k.has)
}

// keepByRule keeps every release of the other blueprints. Of this one, it keeps the
// highest versions, and those that --protect, a channel, Flux or someone's tag names.
func keepByRule(found prefixState, opts PruneOptions) *keepSet {
	kept := &keepSet{reasons: map[*storedRelease]string{}, parts: map[oci.Reference]*part{}, tags: map[oci.Reference]tagKind{}}
	for _, r := range found.others {
		kept.add(r, "it belongs to another blueprint")
	}
	publishedVersions := map[string]bool{}
	for _, r := range found.own {
		if r.hasVersionTag() {
			publishedVersions[r.record.Version] = true
		}
	}
	// found.own has the highest version first. An unfinished import uses up none of opts.Keep.
	// The releases that were packed for one cluster are counted apart, for each cluster.
	keptAsNewest := map[string]int{}
	for _, r := range found.own {
		isAmongNewest := keptAsNewest[r.record.OnlyCluster] < opts.Keep
		// An import writes the version's tag last, so it is unfinished while no release has
		// that tag. If another release has it, this one was replaced with --overwrite.
		isUnfinished := !publishedVersions[r.record.Version]
		foreignTag := r.foreignTag()
		channel := slices.IndexFunc(found.channels, func(tag channelTag) bool { return slices.Contains(tag.releases, r.Digest()) })
		switch {
		case isAmongNewest && r.hasVersionTag():
			keptAsNewest[r.record.OnlyCluster]++
			kept.add(r, fmt.Sprintf("among the newest %d", opts.Keep))
		case isAmongNewest && isUnfinished && !opts.DropUnfinished:
			kept.add(r, reasonUnfinished)
		case slices.ContainsFunc(opts.Protect, r.hasName):
			kept.add(r, "protected")
		case channel >= 0:
			kept.add(r, "the channel "+found.channels[channel].name+" points at it")
		case slices.Contains(opts.Running, r.Digest()):
			kept.add(r, "the cluster runs it")
		case foreignTag != "":
			kept.add(r, "someone tagged it "+foreignTag)
		}
	}
	return kept
}

const reasonUnfinished = "its import has not ended; if it never will, add --drop-unfinished"

// checkProtected fails for a name that matches no release, since a typing error must not cost the release that was meant.
func checkProtected(releases []*storedRelease, names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(releases, func(r *storedRelease) bool { return r.hasName(name) }) {
			return fmt.Errorf("%w of %s to protect: %s; --dry-run lists the releases", ErrNoSuchRelease, releases[0].record.Name, name)
		}
	}
	return nil
}

// hasName reports whether name is the release's digest, or its version with or without a leading "v".
func (r *storedRelease) hasName(name string) bool {
	normalize := func(version string) string { return versionTag(strings.TrimPrefix(version, "v")) }
	return name == r.Digest().String() || normalize(name) == normalize(r.record.Version)
}

// foreignTag returns a tag of the release that [Publish] did not write, or "".
func (r *storedRelease) foreignTag() string {
	for _, tag := range r.tags {
		if tag != versionTag(r.record.Version) && tag != keepTag(r.Digest()) {
			return tag
		}
	}
	return ""
}

// addStillPulled also keeps each release with a part that is still pulled, and
// that no kept release provides. The whole release stays, and not just that part,
// because only its record lets a later prune find the part again.
func (k *keepSet) addStillPulled(releases []*storedRelease, manifests *manifestGraph, opts PruneOptions) {
	cluster := newClusterUse(opts)
	// A release that is added wants tags of its own, and those may lead to the
	// images of a release that was passed over. So repeat until none is added.
	for added := true; added; {
		added = false
		for _, r := range k.without(releases) {
			if reason := k.whyStillPulled(r, manifests, cluster); reason != "" {
				k.add(r, reason)
				added = true
			}
		}
	}
}

// whyStillPulled returns the reason why one of the release's parts is still needed, or "".
func (k *keepSet) whyStillPulled(r *storedRelease, manifests *manifestGraph, cluster clusterUse) string {
	for _, p := range r.parts {
		ref := p.ref(r.layout)
		staysAnyway := k.parts[ref] != nil

		for _, tag := range manifests.tagsOf(ref) {
			tagRef := ref.WithTag(tag)
			// A tag goes with its image. Where the image stays, a tag that this
			// release wrote still goes, unless a kept release wants it too.
			isReleasesTag := p.image != nil && p.image.Ref.Tag == tag
			onlyThisReleaseWantsIt := isReleasesTag && !k.wantsTag(tagRef)
			tagWouldGo := !staysAnyway || onlyThisReleaseWantsIt
			if user := cluster.userOfTag(tagRef, r.layout.Prefix); user != "" && tagWouldGo {
				return fmt.Sprintf("%s runs its %s", user, p.name)
			}
			// A kept release pins a newer image for this tag, but was imported without
			// --move-tags. Its Pods pull by the tag, and so still get this release's image.
			if !staysAnyway && k.tags[tagRef] == pulledTag {
				return fmt.Sprintf("nodes still get its %s under the tag %s, until --move-tags", p.name, tag)
			}
		}
		if staysAnyway {
			continue
		}
		// A Pod may name one platform's manifest instead of the image's index.
		for _, manifest := range append(manifests.descendants(ref), ref) {
			if user := cluster.usersByDigest[manifest.Digest]; user != "" {
				return fmt.Sprintf("%s runs its %s", user, p.name)
			}
		}
	}
	return ""
}

// describeUnfinished names the images that only stay for an unfinished import, so that it is clear what takes the space.
func describeUnfinished(found prefixState, kept *keepSet) []string {
	neededByFinished := map[oci.Reference]bool{}
	for _, r := range found.all() {
		if kept.has(r) && kept.reasons[r] != reasonUnfinished {
			for _, p := range r.parts {
				neededByFinished[p.ref(r.layout)] = true
			}
		}
	}
	var lines []string
	for _, r := range found.own {
		if kept.reasons[r] != reasonUnfinished {
			continue
		}
		for _, p := range r.parts {
			if p.image != nil && !neededByFinished[p.ref(r.layout)] {
				lines = append(lines, fmt.Sprintf("%s (%.19s) stays for the unfinished import of %s", p.name, p.Descriptor.Digest, r.id()))
			}
		}
	}
	return lines
}
