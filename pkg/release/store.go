package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sort"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"

	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
)

// artifactStore is where a release is read from: a registry or an archive.
type artifactStore interface {
	fmt.Stringer
	// find returns the release's own artifact, and the layout of its parts. An archive's layout is zero.
	find(ctx context.Context) (oci.Artifact, Layout, error)
	// checkIdentity fails if the record is not that of the release which was asked for.
	checkIdentity(record Record) error
	// repository holds a part's content and signatures.
	repository(p *part, layout Layout) sigset.Repository
}

// registryStore is the release at ref in a registry.
type registryStore struct {
	client *oci.Client
	ref    oci.Reference
}

func (s registryStore) String() string { return s.ref.String() }

func (s registryStore) find(ctx context.Context) (oci.Artifact, Layout, error) {
	var (
		layout    Layout
		layoutErr error
		lookup    sync.WaitGroup
	)
	named := LayoutOf(s.ref)
	lookup.Go(func() { layout, layoutErr = FindLayout(ctx, s.client, named.Prefix, named.Name) })
	root, err := s.resolve(ctx)
	lookup.Wait()
	return root, layout, cmp.Or(err, layoutErr)
}

func (s registryStore) resolve(ctx context.Context) (oci.Artifact, error) {
	root, err := s.client.Resolve(ctx, s.ref)
	namesNoVersion := s.ref.Tag == "" && s.ref.Digest == ""
	if errors.Is(err, oci.ErrNotFound) || namesNoVersion {
		err = fmt.Errorf("%w; %s", err, s.suggestVersions(ctx))
	}
	root.Store = oci.Required(root.Store)
	return root, err
}

// suggestVersions says what to ask for in place of a release that is not there.
func (s registryStore) suggestVersions(ctx context.Context) string {
	const shown = 5
	tags, _ := s.client.Tags(ctx, s.ref) // the caller's own error matters more
	var versions semver.Collection
	for _, tag := range tags {
		if version, err := tagVersion(tag); err == nil {
			versions = append(versions, version)
		}
	}
	if len(versions) == 0 {
		return "check the prefix and the name, and that the release was imported"
	}
	sort.Sort(sort.Reverse(versions))
	var newest []string
	for _, version := range versions[:min(shown, len(versions))] {
		newest = append(newest, version.String())
	}
	return "the newest versions there are " + strings.Join(newest, ", ")
}

// checkIdentity keeps whoever can move a tag from passing off one signed release
// as another. A tag that is no version, such as "stable", may point at any version.
func (s registryStore) checkIdentity(record Record) error {
	_, err := tagVersion(strings.TrimPrefix(s.ref.Tag, "v"))
	askedByVersion := err == nil && s.ref.Digest == ""
	otherVersion := askedByVersion && s.ref.Tag != versionTag(record.Version)
	if otherVersion || LayoutOf(s.ref).Name != record.Name {
		return fmt.Errorf("%w: %s holds the release %s:%s", ErrUnverified, s.ref, record.Name, record.Version)
	}
	return nil
}

func (s registryStore) repository(p *part, layout Layout) sigset.Repository {
	return sigset.InRegistry(s.client, p.repository(layout))
}
