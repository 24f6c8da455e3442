package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// ErrNoEvidence marks an upstream which has answered that it has no signature to offer.
var ErrNoEvidence = errors.New("it is not signed")

const provenanceMediaType = "application/vnd.cncf.helm.chart.provenance.v1.prov"

// Attachment reads one of [Fetcher.Attachments].
func (f *Fetcher) Attachment(ctx context.Context, request lock.Request, pinned lock.Attachment) (artifact oci.Artifact, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: attachment %.19s: %w", request, pinned.Digest, f.explain(f.Pin(request), err))
		}
	}()
	ref, err := f.home(request)
	if err != nil {
		return artifact, err
	}
	repository := ref.WithTag("")
	isMember := pinned.Suffix == release.SignatureSuffix || pinned.Suffix == release.AttestationSuffix
	// No registry has a member's manifest. It is found again in the set, which may have grown.
	if _, cached := f.cache.blob(pinned.Digest); isMember && !cached {
		members, err := f.members(ctx, repository, cosignTag(pinned.Subject, pinned.Suffix), func(ctx context.Context, tag string) (oci.Artifact, error) {
			return f.client.Resolve(ctx, repository.WithTag(tag))
		})
		if err != nil {
			return artifact, err
		} else if !slices.ContainsFunc(members, func(member oci.Artifact) bool { return member.Descriptor.Digest == pinned.Digest }) {
			return artifact, fmt.Errorf("%w: the upstream has withdrawn it", source.ErrNoMatch)
		}
	}
	if artifact, _, err = f.anyManifest(ctx, repository, pinned.Digest); err != nil || !isMember {
		return artifact, err
	}
	members, err := release.Members(ctx, artifact)
	if err != nil || len(members) != 1 {
		return artifact, errors.Join(err, fmt.Errorf("%w: it is no member of a set", ErrMismatch))
	}
	return members[0], nil
}

// members reads the set under a tag once, and keeps its members' manifests.
func (f *Fetcher) members(ctx context.Context, repository oci.Reference, tag string, resolve func(context.Context, string) (oci.Artifact, error)) ([]oci.Artifact, error) {
	return f.sets.GetContext(ctx, repository.WithTag(tag), func() ([]oci.Artifact, error) {
		set, err := resolve(ctx, tag)
		if errors.Is(err, oci.ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		members, err := release.Members(ctx, set)
		for _, member := range members {
			err = errors.Join(err, f.keep(ctx, repository, member))
		}
		return members, err
	})
}

// keep puts a manifest that is in hand where it will be looked for by digest.
func (f *Fetcher) keep(ctx context.Context, repository oci.Reference, artifact oci.Artifact) error {
	_, err := f.blob(ctx, repository.Name(), artifact.Descriptor.Digest, func() ([]byte, error) {
		return oci.ReadAll(ctx, artifact.Store, artifact.Descriptor)
	})
	return err
}

// Locked reports whether the lock has answered a request.
func (f *Fetcher) Locked(request lock.Request) (name string, locked bool) {
	pin, locked := f.kept("", request)
	return shortName(pin), locked
}

func (f *Fetcher) address(request lock.Request) string {
	stored, _ := f.addresses.Load(request)
	address, _ := stored.(string)
	return address
}

// Provenance reads the Helm provenance of a chart that an earlier request got.
func (f *Fetcher) Provenance(ctx context.Context, request lock.Request) (provenance []byte, err error) {
	pin := f.Pin(request)
	if InRegistry(request) {
		repository, err := f.home(request)
		if err != nil {
			return nil, err
		}
		_, manifest, err := f.manifest(ctx, repository, pin.Digest)
		for i := 0; err == nil && i < len(manifest.Layers); i++ {
			if layer := manifest.Layers[i]; layer.MediaType == provenanceMediaType {
				provenance, err = cachedStore{f, repository}.read(ctx, layer)
			}
		}
		if err == nil && provenance == nil {
			err = fmt.Errorf("%w: it has no provenance layer", ErrNoEvidence)
		}
		return provenance, err
	}
	repository := f.address(request)
	location := archiveLocation{url: pin.Archive}
	if location.url == "" {
		if _, location, err = f.lookUp(ctx, repository, pin.Chart, pin.Version); err != nil {
			return nil, err
		}
	}
	file, query, hasQuery := strings.Cut(location.url, "?")
	if file += ".prov"; hasQuery {
		file += "?" + query
	}
	if provenance, err = f.download(ctx, file, repository); errors.Is(err, source.ErrNoMatch) {
		err = fmt.Errorf("%w: its repository has no .prov file for it", ErrNoEvidence)
	}
	return provenance, err
}

// Commit is the commit that an earlier request got.
func (f *Fetcher) Commit(ctx context.Context, request lock.Request) (*object.Commit, error) {
	found, err := f.commit(ctx, commitKey{f.address(request), plumbing.NewHash(f.Pin(request).Commit)})
	if err != nil {
		return nil, err
	}
	var commit object.Commit
	return &commit, commit.Decode(gitObject{plumbing.CommitObject, found.raw}.encoded())
}

// Tag is the annotated tag that led an earlier request to its commit.
func (f *Fetcher) Tag(ctx context.Context, request lock.Request) (*object.Tag, error) {
	pin, address := f.Pin(request), f.address(request)
	kind, name, _ := strings.Cut(request.Ref, " ")
	switch {
	case kind == "semver":
		name = pin.Version
	case kind == "name" && strings.HasPrefix(name, tagPrefix):
		name = strings.TrimSuffix(strings.TrimPrefix(name, tagPrefix), "^{}")
	case kind != "tag":
		return nil, fmt.Errorf("%w: a tag is to be verified, and its ref names none", ErrNoEvidence)
	}
	refs, err := f.listRefs(ctx, address)
	if err != nil {
		return nil, err
	}
	ref := refs[tagPrefix+name]
	if ref.commit.String() != pin.Commit {
		return nil, f.explain(pin, fmt.Errorf("%w: the tag %s no longer leads to the commit", ErrMismatch, name))
	} else if ref.object == ref.commit {
		return nil, fmt.Errorf("%w: the tag %s is a lightweight one", ErrNoEvidence, name)
	}
	var objects storer.Storer = memory.NewStorage()
	if folder, local := f.mirror(address); local {
		repository, err := openLocal(folder)
		if err != nil {
			return nil, err
		}
		objects = repository.Storer
	} else if err := f.withSession(ctx, address, func(session transport.UploadPackSession, advertised *packp.AdvRefs) error {
		return fetchPack(ctx, session, advertised, objects, true, ref.object)
	}); err != nil {
		return nil, err
	}
	tag, err := object.GetTag(objects, ref.object)
	// The list of references is the server's word. Only the tag itself is signed.
	if err == nil && (tag.Target != ref.commit || tag.Name != name) {
		err = fmt.Errorf("%w: the tag %s was made as %s, for %s", ErrMismatch, name, tag.Name, tag.Target)
	}
	return tag, err
}
