package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// Origin is a place that is said to hold a release: a registry or an archive.
type Origin struct {
	store artifactStore
	// damage and gaps are an archive's. See [ImageLayout].
	damage error
	gaps   Gaps
}

// InRegistry is the release at ref, PREFIX/name:version or PREFIX/name@digest.
func InRegistry(client *oci.Client, ref oci.Reference) Origin {
	return Origin{store: registryStore{client: client, ref: ref}}
}

// InImageLayout is the release in an OCI image layout.
func InImageLayout(layout ImageLayout) Origin {
	return Origin{store: &imageLayoutStore{layout: layout}, damage: layout.Damage, gaps: layout.Gaps}
}

// Open is [Origin.Open] for a release in a registry.
func Open(ctx context.Context, client *oci.Client, ref oci.Reference, keys sign.PublicKeys) (*Release, error) {
	return InRegistry(client, ref).Open(ctx, keys)
}

// Unverified is what a release says about itself. No signature need have been checked.
type Unverified struct {
	Digest digest.Digest
	// Tree is the digest of the layer with the release's own files.
	Tree   digest.Digest
	Record Record

	content *Release
}

// Claims returns the release for code that only reads it, and does not care who signed it.
func (r *Release) Claims() Unverified {
	return Unverified{Digest: r.Digest(), Tree: r.tree.Digest, Record: r.record, content: r}
}

// Layer is like [Release.Layer], but the digest that it checks comes from a record that may be unsigned.
func (u Unverified) Layer(ctx context.Context, artifact digest.Digest) ([]byte, error) {
	return u.content.Layer(ctx, artifact)
}

// Items lists the release's own artifact, and all that its record pins.
func (u Unverified) Items() []oci.Item { return u.content.items() }

// Layout is [Release.Layout].
func (u Unverified) Layout(prefix oci.Prefix) Layout { return u.content.Layout(prefix) }

// Inspect reads the record, and checks no signature.
func (o Origin) Inspect(ctx context.Context) (Unverified, error) {
	root, layout, err := o.store.find(ctx)
	if err != nil {
		return Unverified{}, markUnverified(err)
	}
	config, tree, err := readRoot(ctx, root)
	var record Record
	if err == nil {
		record, err = decodeRecord(config)
	}
	if err != nil {
		return Unverified{}, markUnverified(errors.Join(o.damage, fmt.Errorf("%s: %w", o.store, err)))
	}
	r := newRelease(root, tree, record, nil)
	r.gaps = o.gaps
	o.connect(r, layout)
	return r.Claims(), nil
}

// connect lets a release read its parts from the origin.
func (o Origin) connect(r *Release, layout Layout) {
	r.flat = layout.Flat
	for _, p := range r.parts[1:] {
		repository := o.store.repository(p, layout)
		p.Store = repository.Store()
		if p.attachment != nil && p.attachment.Suffix == SignatureSuffix {
			p.Store = memberStore{repository: repository, tag: p.attachment.tag()}
		}
	}
}

// Open checks that one of the keys signed the release, and each chart and
// source in it. It reads no image: content is verified as it is copied.
//
// A signature in either format will do. Before handing the release to Flux,
// which is stricter, call [Release.CheckFluxVerifies].
func (o Origin) Open(ctx context.Context, keys sign.PublicKeys) (*Release, error) {
	r, found, err := o.open(ctx, keys)
	if err != nil {
		return nil, err
	}
	_, isArchive := o.store.(*imageLayoutStore)
	faults := found.unsigned
	// In a registry, anyone who can push may have left a broken signature, and that
	// alone must not lock the owner out. An archive has one writer, so any damage counts.
	if isArchive || len(faults) > 0 {
		faults = slices.Concat(found.damaged, faults)
	}
	// It costs nothing to see whether a file has every blob, so that is known before any write.
	if isArchive && !o.gaps.isStream() {
		checked, err := oci.Check(ctx, r.items(), oci.CheckOptions{PresenceOnly: true})
		if err != nil {
			return nil, err
		}
		faults = append(faults, withoutOmitted(checked.Faults)...)
	}
	if err := joinFaults(o.damage, faults); err != nil {
		return nil, err
	}
	return r, nil
}

// open fails unless the release's own signature holds. What is wrong with the
// signatures of its charts and sources is returned as faults.
func (o Origin) open(ctx context.Context, keys sign.PublicKeys) (*Release, signatureFaults, error) {
	var faults signatureFaults
	artifact, layout, err := o.store.find(ctx)
	if err != nil {
		return nil, faults, markUnverified(err)
	}
	repositoryOf := func(p *part) sigset.Repository { return o.store.repository(p, layout) }

	var (
		config  []byte
		tree    ocispec.Descriptor
		readErr error
		reading sync.WaitGroup
	)
	reading.Go(func() { config, tree, readErr = readRoot(ctx, artifact) })
	root := newRootPart(artifact, o.store.String())
	faults.check(ctx, []*part{root}, repositoryOf, keys)
	reading.Wait()
	if readErr != nil {
		return nil, faults, joinFaults(o.damage, []oci.Fault{{Item: root.name, Err: readErr}})
	}
	if len(faults.unsigned) > 0 {
		return nil, faults, joinFaults(o.damage, slices.Concat(faults.damaged, faults.unsigned))
	}

	// The record is only parsed now that its signature has been checked.
	record, err := decodeRecord(config)
	if err != nil {
		return nil, faults, fmt.Errorf("%s: %w", o.store, err)
	}
	if err := o.store.checkIdentity(record); err != nil {
		return nil, faults, err
	}
	r := newRelease(artifact, tree, record, keys)
	r.gaps = o.gaps
	r.root().signatures = root.signatures
	r.root().hasBundle = root.hasBundle
	o.connect(r, layout)
	faults.check(ctx, r.signedParts()[1:], repositoryOf, keys)
	return r, faults, context.Cause(ctx)
}

// readRoot returns the config blob and the tree's descriptor of a release, or of a channel's artifact.
func readRoot(ctx context.Context, root oci.Artifact) (config []byte, tree ocispec.Descriptor, err error) {
	manifest, err := root.ReadManifest(ctx)
	if err != nil {
		return nil, tree, err
	}
	hasFluxConfig := root.Descriptor.MediaType == ocispec.MediaTypeImageManifest && manifest.Config.MediaType == ConfigMediaType
	hasFluxLayer := len(manifest.Layers) > 0 && manifest.Layers[0].MediaType == LayerMediaType
	if !hasFluxConfig || !hasFluxLayer {
		return nil, tree, fmt.Errorf("%w: it is some other image or artifact", ErrInvalid)
	}
	if manifest.Config.Size > maxRecordSize {
		return nil, tree, errRecordTooLarge
	}
	config, err = oci.ReadAll(ctx, root.Store, manifest.Config)
	return config, manifest.Layers[0], err
}
