package channel

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// Promotion is the content of one signed artifact in a channel: all that the
// channel's clusters apply. Get one from [Channel.Read].
type Promotion struct {
	record promotionRecord
	// releases are those that the clusters may need. The promoted one is first.
	releases []digest.Digest
	// objects are what emit prints for the promoted release.
	objects []*unstructured.Unstructured
	// retained are the sources, keys and accounts of the release before.
	retained []*unstructured.Unstructured
	// held are dropped Kustomizations that stay, suspended, until they are retired.
	held []*unstructured.Unstructured
	// syncs keep the Flux Operator from deleting workloads: see [emit.Desired.WaitForSyncs].
	syncs []*unstructured.Unstructured
	// stamps are the ConfigMaps that tell a cluster the promotion's [stamp].
	stamps []*unstructured.Unstructured

	// tagged is the digest at which the channel's tag was found, if it was read.
	tagged digest.Digest
	// setBackTo is the stamp of the promotion under the tag, if a later one was made.
	// Its Version is empty if the tag is gone.
	setBackTo *stamp
}

// promotionFormat is the highest version of a promotion that this build reads, and the one that it writes.
const promotionFormat = 2

// promotionRecord is the artifact's config.
type promotionRecord struct {
	// Format is absent in format 1.
	Format      int       `json:"format"`
	Folder      string    `json:"folder"`
	Version     string    `json:"version"`
	MultiTenant bool      `json:"multiTenant,omitempty"`
	Site        emit.Site `json:"site"`
	Stamp       stamp     `json:"stamp,omitzero"`
}

// Site returns the promotion's settings. A nil promotion has none.
func (p *Promotion) Site() emit.Site {
	if p == nil {
		return emit.Site{}
	}
	return p.record.Site
}

// SetBack describes a channel whose tag is not at its latest promotion, and is empty otherwise.
func (p *Promotion) SetBack() string {
	switch {
	case p == nil || p.setBackTo == nil:
		return ""
	case p.setBackTo.Version == "":
		return fmt.Sprintf("the channel %s has no tag, though %s was promoted to it", p.record.Stamp.Channel, p.record.Version)
	}
	return fmt.Sprintf("the channel %s points at an earlier promotion, of %s, and not at its latest, of %s", p.record.Stamp.Channel, p.setBackTo.Version, p.record.Version)
}

// Read returns the promotion that has a digest. With no digest it returns the
// channel's latest promotion, or nil if there is none. One of the keys must have signed it.
//
// The latest promotion is the one under the tag, unless the tag was set back or
// a promote was interrupted. Clusters may then run either, so the result has the
// latest one's version and settings, and the objects of both.
func (c Channel) Read(ctx context.Context, client *oci.Client, at digest.Digest, keys sign.PublicKeys) (*Promotion, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	ref := c.Layout.Channel(c.Name)
	if at != "" {
		ref.Digest = at
		promotion, _, err := c.open(ctx, client, ref, keys)
		return promotion, err
	}

	underTag, tagged, err := c.open(ctx, client, ref.WithTag(c.tag()), keys)
	hasNoTag := errors.Is(err, oci.ErrNotFound) && !errors.Is(err, release.ErrUnverified)
	if err != nil && !hasNoTag {
		return nil, err
	}
	var taggedNumber int64
	if underTag != nil {
		underTag.tagged = tagged
		taggedNumber = underTag.record.Stamp.Number
	}
	latestRef, latestNumber, err := c.Layout.LatestPromotion(ctx, client, c.Name, c.tag())
	if err != nil || latestNumber <= taggedNumber {
		return underTag, err
	}
	latest, _, err := c.open(ctx, client, latestRef, keys)
	if err != nil {
		return nil, err
	}
	latest.absorb(underTag)
	return latest, nil
}

// absorb adds what clusters have from the earlier promotion under the tag, which may be nil.
func (p *Promotion) absorb(underTag *Promotion) {
	p.setBackTo = &stamp{}
	if underTag == nil {
		return
	}
	*p.setBackTo = underTag.record.Stamp
	p.setBackTo.Version = underTag.record.Version
	p.tagged = underTag.tagged
	p.objects = appendMissing(p.objects, underTag.objects)
	p.held = appendMissing(p.held, underTag.held)
	// A promotion keeps the first release of its predecessor, so name the one that clusters most likely run.
	if running := underTag.releases[0]; running != p.releases[0] {
		p.releases = []digest.Digest{running, p.releases[0]}
	}
}

// files maps each file of the artifact to the objects in it.
func (p *Promotion) files() map[string]*[]*unstructured.Unstructured {
	return map[string]*[]*unstructured.Unstructured{
		p.record.Folder + "/release.yaml":  &p.objects,
		p.record.Folder + "/previous.yaml": &p.retained,
		p.record.Folder + "/held.yaml":     &p.held,
		p.record.Folder + "/syncs.yaml":    &p.syncs,
		p.record.Folder + "/stamps.yaml":   &p.stamps,
	}
}

// open verifies and decodes one artifact, and returns its digest too.
func (c Channel) open(ctx context.Context, client *oci.Client, ref oci.Reference, keys sign.PublicKeys) (*Promotion, digest.Digest, error) {
	artifact, err := release.OpenPromotion(ctx, client, ref, keys)
	if err != nil {
		return nil, "", err
	}
	p := &Promotion{releases: artifact.Releases}
	err = json.Unmarshal(artifact.Config, &p.record)
	// The format comes first, since a later one may not fit these types. Unmarshal still fills in what does.
	if p.record.Format > promotionFormat {
		return nil, "", fmt.Errorf("the promotion %s has format %d, and this build reads up to format %d: upgrade bundle", ref, p.record.Format, promotionFormat)
	}
	if err != nil || p.record.Folder != c.folder() {
		return nil, "", fmt.Errorf("%w: %s was not promoted to %s, but to %q", release.ErrUnverified, ref, c.folder(), p.record.Folder)
	}
	tree, err := source.Untar(artifact.Layer)
	if err != nil {
		return nil, "", fmt.Errorf("read the promotion %s: %w", ref, err)
	}
	for name, objects := range p.files() {
		data, err := tree.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // an empty list has no file
		}
		if err == nil {
			*objects, err = object.Parse(bytes.NewReader(data))
		}
		if err != nil {
			return nil, "", fmt.Errorf("read %s in the promotion %s: %w", name, ref, err)
		}
	}
	return p, artifact.Digest, nil
}

// artifact encodes the promotion. Equal promotions give equal bytes.
func (p *Promotion) artifact() (release.Promotion, error) {
	selection := source.Selection{Files: map[string][]byte{}}
	for name, objects := range p.files() {
		for _, o := range *objects {
			document, err := yaml.Marshal(o.Object)
			if err != nil {
				return release.Promotion{}, err
			}
			selection.Files[name] = fmt.Appendf(selection.Files[name], "---\n%s", document)
		}
	}
	config, err := json.Marshal(p.record)
	if err != nil {
		return release.Promotion{}, err
	}
	layer, err := selection.Layer()
	return release.Promotion{Number: p.record.Stamp.Number, Releases: p.releases, Config: config, Layer: layer}, err
}

// sameContent reports whether two promotions differ in nothing but their stamps and formats.
func (p *Promotion) sameContent(other *Promotion) bool {
	content := func(p *Promotion) string {
		record := p.record
		record.Format, record.Stamp = 0, stamp{}
		return object.Key(record, p.releases, len(p.retained), len(p.held), slices.Concat(p.objects, p.retained, p.held, p.syncs))
	}
	return content(p) == content(other)
}

// has reports whether a list has an object of the same kind, namespace and name.
func has(objects []*unstructured.Unstructured, o *unstructured.Unstructured) bool {
	id := object.IDOf(o)
	return slices.ContainsFunc(objects, func(other *unstructured.Unstructured) bool { return object.IDOf(other) == id })
}

func appendMissing(objects, more []*unstructured.Unstructured) []*unstructured.Unstructured {
	for _, o := range more {
		if !has(objects, o) {
			objects = append(objects, o)
		}
	}
	return objects
}

// EndsSync reports whether a follower of the promotion, which may be nil, suspends the Kustomization of a FluxInstance's sync.
func (p *Promotion) EndsSync() bool { return p != nil && len(p.syncs) > 0 }
