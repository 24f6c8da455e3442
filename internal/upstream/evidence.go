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
	"github.com/go-git/go-git/v5/storage/memory"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// ErrNoEvidence means that the upstream was reached, and has no signature for the content.
var ErrNoEvidence = errors.New("it is not signed")

const provenanceMediaType = "application/vnd.cncf.helm.chart.provenance.v1.prov"

// Attachment reads one of [Fetcher.Attachments].
func (f *Fetcher) Attachment(ctx context.Context, request lock.Request, pinned lock.Attachment) (artifact oci.Artifact, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: attachment %.19s: %w", request, pinned.Digest, f.withUpdateAdvice(f.Pin(request), err))
		}
	}()
	ref, err := f.referenceOf(request)
	if err != nil {
		return artifact, err
	}
	repository := ref.WithTag("")
	isMember := pinned.Suffix == release.SignatureSuffix || pinned.Suffix == release.AttestationSuffix
	// Under a .sig or .att tag, cosign keeps all signatures in one manifest, a layer
	// each. The lock pins each by the digest of a manifest with that layer alone,
	// which no registry has. So it is made again from what the tag holds now.
	_, cached := f.cache.blob(pinned.Digest)
	if isMember && !cached {
		members, err := f.members(ctx, repository, cosignTag(pinned.Subject, pinned.Suffix), func(ctx context.Context, tag string) (oci.Artifact, error) {
			return f.client.Resolve(ctx, repository.WithTag(tag))
		})
		if err != nil {
			return artifact, err
		}
		isPinned := func(member oci.Artifact) bool { return member.Descriptor.Digest == pinned.Digest }
		if !slices.ContainsFunc(members, isPinned) {
			return artifact, fmt.Errorf("%w: the upstream has withdrawn it", source.ErrNoMatch)
		}
	}
	artifact, _, err = f.manifestOrIndex(ctx, repository, pinned.Digest)
	if err != nil || !isMember {
		return artifact, err
	}
	members, err := release.Members(ctx, artifact)
	if err != nil || len(members) != 1 {
		return artifact, errors.Join(err, fmt.Errorf("%w: it should hold exactly one signature or attestation", ErrMismatch))
	}
	return members[0], nil
}

// members reads a .sig or .att tag once, and caches a manifest for each signature under it.
func (f *Fetcher) members(ctx context.Context, repository oci.Reference, tag string, resolve func(context.Context, string) (oci.Artifact, error)) ([]oci.Artifact, error) {
	return f.signatureSets.GetContext(ctx, repository.WithTag(tag), func() ([]oci.Artifact, error) {
		set, err := resolve(ctx, tag)
		if errors.Is(err, oci.ErrNotFound) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		members, err := release.Members(ctx, set)
		for _, member := range members {
			err = errors.Join(err, f.cacheManifest(ctx, repository, member))
		}
		return members, err
	})
}

// cacheManifest stores a manifest that was fetched by tag, so that reading it by digest costs no request.
func (f *Fetcher) cacheManifest(ctx context.Context, repository oci.Reference, artifact oci.Artifact) error {
	_, err := f.blob(ctx, repository.Name(), artifact.Descriptor.Digest, func() ([]byte, error) {
		return oci.ReadAll(ctx, artifact.Store, artifact.Descriptor)
	})
	return err
}

// Locked reports whether the lock pins a request, and gives the name by which
// `bundle lock --update` moves that pin.
func (f *Fetcher) Locked(request lock.Request) (name string, locked bool) {
	pin, locked := f.lockedPin("", request)
	return shortName(pin), locked
}

// address is the URL of an earlier request as the repository wrote it, with any login.
func (f *Fetcher) address(request lock.Request) string {
	stored, _ := f.addresses.Load(request)
	address, _ := stored.(string)
	return address
}

// Provenance reads the Helm provenance of a chart that an earlier request got.
func (f *Fetcher) Provenance(ctx context.Context, request lock.Request) (provenance []byte, err error) {
	if InRegistry(request) {
		repository, err := f.referenceOf(request)
		if err != nil {
			return nil, err
		}
		return f.provenanceLayer(ctx, repository, f.Pin(request).Digest)
	}
	pin := f.Pin(request)
	repository := f.address(request)
	location := archiveLocation{url: f.pinnedArchive(repository, pin)}
	if location.url == "" {
		_, location, err = f.findInIndex(ctx, repository, pin.Chart, pin.Version)
		if err != nil {
			return nil, err
		}
	}
	if strings.HasPrefix(location.url, "oci://") {
		ref, sum, err := f.resolveLink(ctx, location.url, pin.Version)
		if err != nil {
			return nil, err
		}
		return f.provenanceLayer(ctx, ref, sum)
	}
	file, query, hasQuery := strings.Cut(location.url, "?")
	file += ".prov"
	if hasQuery {
		file += "?" + query
	}
	provenance, err = f.download(ctx, file, repository)
	if errors.Is(err, source.ErrNoMatch) {
		err = fmt.Errorf("%w: its repository has no .prov file for it", ErrNoEvidence)
	}
	return provenance, err
}

// provenanceLayer reads the provenance of a chart in a registry, where it is a layer beside the chart's.
func (f *Fetcher) provenanceLayer(ctx context.Context, repository oci.Reference, sum digest.Digest) ([]byte, error) {
	_, manifest, err := f.imageManifest(ctx, repository, sum)
	if err != nil {
		return nil, err
	}
	for _, layer := range manifest.Layers {
		if layer.MediaType == provenanceMediaType {
			return cachedStore{f, repository}.read(ctx, layer)
		}
	}
	return nil, fmt.Errorf("%w: it has no provenance layer", ErrNoEvidence)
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
		return nil, f.withUpdateAdvice(pin, fmt.Errorf("%w: the tag %s no longer leads to the commit", ErrMismatch, name))
	}
	if ref.object == ref.commit {
		return nil, fmt.Errorf("%w: the tag %s is a lightweight tag, which has no signature", ErrNoEvidence, name)
	}
	objects, err := f.tagObjects(ctx, address, ref.object)
	if err != nil {
		return nil, err
	}
	tag, err := object.GetTag(objects, ref.object)
	// The server's list of references is not signed, so check the name and the
	// commit that the signed tag object itself gives.
	if err == nil && (tag.Target != ref.commit || tag.Name != name) {
		err = fmt.Errorf("%w: the tag %s was made as %s, for %s", ErrMismatch, name, tag.Name, tag.Target)
	}
	return tag, err
}

// tagObjects is a store that has an annotated tag: a local clone's, or else one that is fetched.
func (f *Fetcher) tagObjects(ctx context.Context, address string, tag plumbing.Hash) (storer.Storer, error) {
	mapped, local, err := f.gitAddress(ctx, address)
	if err != nil {
		return nil, err
	}
	if local {
		repository, err := openLocal(mapped)
		if err != nil {
			return nil, err
		}
		return repository.Storer, nil
	}
	objects := memory.NewStorage()
	return objects, f.withSession(ctx, mapped, func(session gitSession, advertised *packp.AdvRefs) error {
		return f.fetchPack(ctx, session, advertised, objects, true, tag)
	})
}
