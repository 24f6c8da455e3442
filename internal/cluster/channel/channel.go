// Package channel promotes releases to a moving tag that clusters follow.
package channel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// Channel is a moving tag that clusters follow.
type Channel struct {
	// Layout is the blueprint's, as this program reaches it.
	Layout release.Layout
	Name   string
	// Cluster picks the tag, which is "default" without one.
	Cluster string
}

func (c Channel) tag() string { return cmp.Or(c.Cluster, "default") }

// String is name:tag.
func (c Channel) String() string { return c.Name + ":" + c.tag() }

// folder is where the follower looks. A signature names no repository or tag, so
// this is what keeps a promotion for one channel or cluster from running on another.
func (c Channel) folder() string { return path.Join(c.Layout.Name, c.Name, c.tag()) }

func (c Channel) check() error {
	if len(validation.IsDNS1123Label(c.Name)) > 0 {
		return fmt.Errorf("%w: %q can't name a channel: use up to 63 lower-case letters, digits and inner dashes", blueprint.ErrInvalid, c.Name)
	}
	if len(validation.IsValidLabelValue(c.Cluster)) > 0 {
		return fmt.Errorf("%w: %q is no cluster's name: give one of the blueprint's `clusters`", blueprint.ErrInvalid, c.Cluster)
	}
	return cluster.CheckName(c.Layout.Name)
}

// Promotion is what a channel was given once. Get one from [Channel.Read].
type Promotion struct {
	record promotionRecord
	// releases has the promoted one first, and then the one before it.
	releases []digest.Digest
	// objects are what emit prints. retained are the sources and setup of the
	// release before, and held the Kustomizations that wait to retire.
	objects, retained, held []*unstructured.Unstructured
	// underTag is its digest, if it was found by the channel's tag.
	underTag digest.Digest
}

// promotionRecord is the artifact's config.
type promotionRecord struct {
	Folder      string    `json:"folder"`
	Version     string    `json:"version"`
	MultiTenant bool      `json:"multiTenant,omitempty"`
	Site        emit.Site `json:"site"`
}

// Site gives the promotion's settings. A nil promotion has none.
func (p *Promotion) Site() emit.Site {
	if p == nil {
		return emit.Site{}
	}
	return p.record.Site
}

func (p *Promotion) files() map[string]*[]*unstructured.Unstructured {
	return map[string]*[]*unstructured.Unstructured{
		p.record.Folder + "/release.yaml": &p.objects, p.record.Folder + "/previous.yaml": &p.retained, p.record.Folder + "/held.yaml": &p.held,
	}
}

// Read gives the promotion of a digest or, without one, that under the tag,
// which is nil if there is no tag. One of the keys must have signed it.
func (c Channel) Read(ctx context.Context, client *oci.Client, at digest.Digest, keys sign.PublicKeys) (*Promotion, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	ref := c.Layout.Channel(c.Name)
	if ref.Digest = at; at == "" {
		ref.Tag = c.tag()
	}
	opened, err := release.OpenPromotion(ctx, client, ref, keys)
	if at == "" && errors.Is(err, oci.ErrNotFound) && !errors.Is(err, release.ErrUnverified) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	p := &Promotion{releases: opened.Releases}
	if at == "" {
		p.underTag = opened.Digest
	}
	if json.Unmarshal(opened.Config, &p.record) != nil || p.record.Folder != c.folder() {
		return nil, fmt.Errorf("%w: %s was not promoted to %s, but to %q", release.ErrUnverified, ref, c.folder(), p.record.Folder)
	}
	files, err := source.Untar(opened.Layer)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	for name, objects := range p.files() {
		data, err := files.ReadFile(name)
		if err == nil {
			*objects, err = object.Parse(bytes.NewReader(data))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %s: %w", ref, name, err)
		}
	}
	return p, nil
}

func (p *Promotion) artifact() (made release.Promotion, err error) {
	selection := source.Selection{Files: map[string][]byte{}}
	for name, objects := range p.files() {
		for _, o := range *objects {
			document, err := yaml.Marshal(o.Object)
			if err != nil {
				return made, err
			}
			selection.Files[name] = append(append(selection.Files[name], "---\n"...), document...)
		}
	}
	made.Releases = p.releases
	if made.Config, err = json.Marshal(p.record); err == nil {
		made.Layer, err = selection.Layer()
	}
	return made, err
}
