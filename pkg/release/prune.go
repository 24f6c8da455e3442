package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/oci"
)

// ErrNoSuchRelease marks a name, a version or a digest of which a registry has no release.
var ErrNoSuchRelease = errors.New("no such release")

// PruneOptions say which releases stay, besides those that a channel points at.
type PruneOptions struct {
	// Keep is how many of the highest versions stay.
	Keep int
	// Protect holds versions and digests.
	Protect []string
	// Running holds the digests of the releases, charts and sources that clusters run.
	Running []digest.Digest
}

// Pruning is what [PlanPrune] found. Nothing is deleted before [Pruning.Run].
type Pruning struct {
	// Releases are all of the blueprint's, the newest first.
	Releases []Verdict `json:"releases"`
	// Manifests are those to delete.
	Manifests []oci.Reference `json:"manifests"`
	// Left says what only deleted releases name, and why it stays all the same.
	Left []string `json:"left"`

	client *oci.Client
	// stages run one after the other. A release loses its signatures first, so
	// that no one installs what is half gone, and its record last, so that an
	// interrupted run can be finished.
	stages [3][]removal
}

// Verdict is the fate of one release.
type Verdict struct {
	ID
	Delete bool `json:"delete"`
	// Reason says why it stays.
	Reason string `json:"reason,omitempty"`
}

// PlanPrune works out what to delete of the blueprint at PREFIX/name: its old
// releases, and what no other release under the prefix uses.
func PlanPrune(ctx context.Context, client *oci.Client, blueprint oci.Reference, opts PruneOptions) (*Pruning, error) {
	client = client.ForWriting()
	named := LayoutOf(blueprint)
	found, err := survey(ctx, client, named.Prefix, named.Name)
	if err != nil {
		return nil, err
	}
	if len(found.damaged) > 0 {
		return nil, fmt.Errorf("%w\nNothing is deleted while it is unknown what a release uses; `bundle import --repair` mends one", errors.Join(found.damaged...))
	}
	p := &pruner{Pruning: Pruning{client: client, Left: []string{}}, used: map[oci.Reference]*part{}, wanted: map[oci.Reference]tagRule{}}
	var own []*shelved
	for _, r := range found.releases {
		if r.record.Name == named.Name {
			own = append(own, r)
		} else {
			p.keep(r)
		}
	}
	if len(own) == 0 {
		return nil, fmt.Errorf("%w at %s; name a blueprint as PREFIX/NAME", ErrNoSuchRelease, blueprint)
	}
	old, err := p.judge(ctx, own, opts)
	if err == nil {
		err = p.sweep(ctx, old)
	}
	return &p.Pruning, err
}

type pruner struct {
	Pruning
	// used has the parts of the releases that stay, and wanted their tags.
	used   map[oci.Reference]*part
	wanted map[oci.Reference]tagRule
	// tags has what each tag points at, for each repository that may lose something.
	tags map[oci.Reference]map[string]oci.Artifact
}

func (p *pruner) keep(r *shelved) {
	for _, part := range r.parts {
		p.used[part.pinned(r.layout)] = part
	}
	for _, t := range r.tags(r.layout) {
		p.wanted[t.at] = max(p.wanted[t.at], t.rule)
	}
}

// judge returns the releases to delete.
func (p *pruner) judge(ctx context.Context, own []*shelved, opts PruneOptions) (old []*shelved, err error) {
	channels, err := followed(ctx, p.client, own[0].layout)
	if err != nil {
		return nil, err
	}
	for _, name := range opts.Protect {
		if !slices.ContainsFunc(own, func(r *shelved) bool { return r.isCalled(name) }) {
			return nil, fmt.Errorf("%w of %s to protect: %s", ErrNoSuchRelease, own[0].record.Name, name)
		}
	}
	reasons, repositories, newer := make([]string, len(own)), map[oci.Reference]bool{}, 0
	for i, r := range own {
		foreign := slices.IndexFunc(r.names, func(tag string) bool { return tag != versionTag(r.record.Version) && tag != keepTag(r.Digest()) })
		replaced := slices.ContainsFunc(own, func(other *shelved) bool { return other.hasVersionTag() && other.record.Version == r.record.Version })
		switch {
		case newer < opts.Keep && r.hasVersionTag():
			newer, reasons[i] = newer+1, fmt.Sprintf("among the newest %d", opts.Keep)
		case newer < opts.Keep && !replaced:
			reasons[i] = "its import has not ended"
		case slices.ContainsFunc(opts.Protect, r.isCalled):
			reasons[i] = "protected"
		case channels[r.Digest()] != "":
			reasons[i] = "the channel " + channels[r.Digest()] + " points at it"
		case slices.Contains(opts.Running, r.Digest()):
			reasons[i] = "the cluster runs it"
		case foreign >= 0:
			reasons[i] = "someone tagged it " + r.names[foreign]
		default:
			for _, part := range r.parts {
				repositories[part.place(r.layout).WithTag("")] = true
			}
			continue
		}
		p.keep(r)
	}
	if err := p.readTags(ctx, slices.Collect(maps.Keys(repositories))); err != nil {
		return nil, err
	}
	// A release that stays has tags of its own, which may keep one that was judged before it.
	for again := true; again; {
		again = false
		for i, r := range own {
			if reasons[i] != "" {
				continue
			}
			if reasons[i] = p.stillPulled(r, opts.Running); reasons[i] != "" {
				p.keep(r)
				again = true
			}
		}
	}
	for i, r := range own {
		if reasons[i] == "" {
			old = append(old, r)
		}
		p.Releases = append(p.Releases, Verdict{ID: r.held(), Delete: reasons[i] == "", Reason: reasons[i]})
	}
	return old, nil
}

func (s *shelved) isCalled(name string) bool {
	return name == s.Digest().String() || versionTag(strings.TrimPrefix(name, "v")) == versionTag(strings.TrimPrefix(s.record.Version, "v"))
}

func (p *pruner) readTags(ctx context.Context, repositories []oci.Reference) error {
	tags, err := gather(ctx, repositories, func(ctx context.Context, repository oci.Reference) (map[string]oci.Artifact, error) {
		return resolveTags(ctx, p.client, repository, func(string) bool { return false })
	})
	p.tags = map[oci.Reference]map[string]oci.Artifact{}
	for i, repository := range repositories {
		p.tags[repository] = tags[i]
	}
	return err
}

// stillPulled says why a release must stay for a part that no other holds, if it must.
func (p *pruner) stillPulled(r *shelved, running []digest.Digest) string {
	for _, part := range r.parts {
		at := part.pinned(r.layout)
		if p.used[at] != nil {
			continue
		}
		if slices.Contains(running, at.Digest) {
			return "the cluster runs its " + part.name
		}
		for _, tag := range p.tagsOf(at) {
			if p.wanted[at.WithTag(tag)] == pulledByTag {
				return fmt.Sprintf("nodes still get its %s under the tag %s, until --move-tags", part.name, tag)
			}
		}
	}
	return ""
}

// tagsOf lists the tags that point at a manifest.
func (p *pruner) tagsOf(at oci.Reference) (tags []string) {
	for tag, artifact := range p.tags[at.WithTag("")] {
		if artifact.Descriptor.Digest == at.Digest {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return tags
}
