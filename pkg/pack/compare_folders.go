package pack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// folderSide makes a [Side] of a blueprint.
type folderSide struct {
	*packer
	found resolved
	// images has all that the clusters name, of which found has those that were looked up.
	images []*foundImage
	// unpinned are those whose registry did not give them.
	unpinned []*foundImage
	side     *Side
}

func newFolderSide(bp *blueprint.Blueprint, renderer *render.Renderer, opts Options) (*folderSide, error) {
	p, err := newPacker(bp, opts, upstream.Options{Frozen: opts.Locked, PinsOnly: true})
	if err != nil {
		return nil, inFolder(bp, err)
	}
	p.renderer = renderer.From(p.fetcher)
	return &folderSide{packer: p, side: &Side{}}, nil
}

// openFolders renders two blueprints, and asks the registries only about what differs. A
// fault in a Flux object is no error here: it stays on that object's node.
func openFolders(ctx context.Context, renderer *render.Renderer, fromBlueprint, toBlueprint *blueprint.Blueprint, opts Options) (*Sides, error) {
	from, err := newFolderSide(fromBlueprint, renderer, opts)
	if err != nil {
		return nil, err
	}
	to, err := newFolderSide(toBlueprint, renderer, opts)
	if err != nil {
		return nil, err
	}
	shareStandIns(from.standIns, to.standIns)
	for _, f := range []*folderSide{from, to} {
		if err := f.render(ctx); err != nil {
			return nil, inFolder(f.blueprint, err)
		}
	}
	for f, other := range map[*folderSide]*folderSide{from: to, to: from} {
		f.pinImagesBeyond(ctx, other)
		f.found.files = f.pinFiles(ctx, f.filesBeyond(other))
	}
	for _, f := range []*folderSide{from, to} {
		if err := f.finish(ctx); err != nil {
			return nil, inFolder(f.blueprint, err)
		}
		f.addClustersAsWritten()
	}
	to.addEvidenceBeyond(ctx, from.side)
	return &Sides{Report: to.report.finish(), From: from.side, To: to.side}, ctx.Err()
}

// shareStandIns gives both sides one site. A file that only one checkout has, as Git ignores
// it, serves both. Where both have a Secret's key, the later value counts.
func shareStandIns(from, to *standIns) {
	for name, earlier := range from.files {
		later, isListed := to.files[name]
		switch {
		case !isListed:
		case errors.Is(earlier.err, errNoStandIn):
			from.files[name] = later
		case errors.Is(later.err, errNoStandIn):
			to.files[name] = earlier
		default:
			for _, o := range earlier.objects {
				if i := slices.IndexFunc(later.objects, func(other *object.Object) bool { return other.Address() == o.Address() }); i >= 0 {
					takeSecretValues(o.Unstructured, later.objects[i].Unstructured)
				}
			}
		}
	}
}

// takeSecretValues changes, in place, the values of a Secret's keys to those of another.
func takeSecretValues(secret, other *unstructured.Unstructured) {
	if !redact.IsSecret(secret) {
		return
	}
	for _, field := range []string{"data", "stringData"} {
		own, _ := secret.Object[field].(map[string]any)
		others, _ := other.Object[field].(map[string]any)
		for key, value := range others {
			if _, has := own[key]; has {
				own[key] = value
			}
		}
	}
}

const imagesUnknownHeading = "the list of images may be incomplete, and `bundle pack` would fail"

// render renders the clusters, and finds their images.
func (f *folderSide) render(ctx context.Context) (err error) {
	f.found.clusters, err = f.renderClusters(ctx, f.blueprint.Clusters, render.AsWritten)
	if err != nil {
		return err
	}
	f.found.extraCharts = f.fetchExtraCharts(ctx)
	if err := f.faults.err(ctx); err != nil {
		return err
	}
	f.images = f.findImages(ctx, f.found.clusters)
	f.askAboutOperators()
	if err := f.faults.err(ctx); err != nil {
		f.report.warnAbout("", imagesUnknownHeading+":\n"+err.Error())
		f.faults = faultList{clusterCount: f.faults.clusterCount}
	}
	return ctx.Err()
}

// lockedImages has, for each of the side's images, the digest in its lock or else "".
func (f *folderSide) lockedImages() map[oci.Reference]digest.Digest {
	locked := map[oci.Reference]digest.Digest{}
	for _, image := range f.images {
		pin, _ := f.lockedImage(image.ref)
		locked[image.ref] = pin.Digest
	}
	return locked
}

const unpinnedHeading = "these images could not be looked up, so the size of the delta leaves them out"

// pinImagesBeyond looks up the images that may differ from the other side's. One that can't
// be had is no fault, since a pull request often names an image that is still to be built.
func (f *folderSide) pinImagesBeyond(ctx context.Context, other *folderSide) {
	own, others := f.lockedImages(), other.lockedImages()
	hasSamePlatforms := object.Key(f.blueprint.Platforms) == object.Key(other.blueprint.Platforms)
	differing := slices.DeleteFunc(slices.Clone(f.images), func(image *foundImage) bool {
		locked, isInBoth := others[image.ref]
		return isInBoth && locked == own[image.ref] && hasSamePlatforms
	})
	f.side.imagesLeftOut = len(f.images) - len(differing)

	pinned := make([]pinnedImage, len(differing))
	errs := make([]error, len(differing))
	inParallel(differing, func(i int) { pinned[i], errs[i] = f.pinImage(ctx, differing[i]) })
	for i, image := range differing {
		switch err := errs[i]; {
		case err == nil:
			f.found.images = append(f.found.images, pinned[i])
		case errors.Is(err, upstream.ErrSkipped):
		case image.fromSecret: // the error would spell out its name
			f.unpinned = append(f.unpinned, image)
			f.report.warnInList(unpinnedHeading, image.maskedRef.String())
		default:
			f.unpinned = append(f.unpinned, image)
			f.report.warnInList(unpinnedHeading, withImageName(image.ref, err).Error())
		}
	}
}

// filesBeyond leaves out of the blueprint's `files` the downloads that are the same on both
// sides, where neither has a lock. Only fetching them would give their digests.
func (f *folderSide) filesBeyond(other *folderSide) []blueprint.File {
	if f.lock != nil || other.lock != nil {
		return f.blueprint.Files
	}
	return slices.DeleteFunc(slices.Clone(f.blueprint.Files), func(entry blueprint.File) bool {
		return entry.Path == "" && slices.ContainsFunc(other.blueprint.Files, func(otherEntry blueprint.File) bool {
			hasSameSource := otherEntry.URL == entry.URL && otherEntry.Artifact == entry.Artifact
			return hasSameSource && otherEntry.Name == entry.Name && otherEntry.Executable == entry.Executable
		})
	})
}

// finish fills in the side's contents from what was found.
func (f *folderSide) finish(ctx context.Context) error {
	// Nothing tells which values of a file that was decrypted in place SOPS was hiding.
	changes, _ := f.folder.Changes() // where Git can't be read, the folder counts as outside Git
	f.refuseDecryptedFiles(changes)
	content, err := collectContents(f.found)
	if err != nil {
		return err
	}
	record, _ := f.newRecord(ctx, f.found, content)
	for i, image := range f.found.images {
		record.Images[i].Ref = image.forDisplay().Ref
	}
	for _, image := range f.unpinned {
		record.Images = append(record.Images, release.Image{Ref: image.forDisplay().Ref, Manifest: release.Manifest{Digest: image.ref.Digest}})
	}
	ownFiles, err := release.NewSource(content.ownLayer)
	if err != nil {
		return err
	}
	f.side.Unweighed = len(f.unpinned)
	f.side.Contents = content.unsealed(record)
	f.side.artifacts = maps.Clone(content.artifacts)
	f.side.artifacts[ownFiles.Descriptor.Digest] = ownFiles
	return f.faults.err(ctx)
}

// addClustersAsWritten gives the side the clusters as the repository has them, with no redirects.
func (f *folderSide) addClustersAsWritten() {
	for _, c := range f.found.clusters {
		recorded := release.Cluster{Name: c.Name}
		for _, k := range c.Kustomizations {
			recorded.Kustomizations = append(recorded.Kustomizations, release.Kustomization{
				Name: k.Name, Namespace: k.Namespace, Spec: k.Spec, Keep: k.Keep, DestroyOnly: k.DestroyOnly,
			})
		}
		f.side.Contents.Record.Clusters = append(f.side.Contents.Record.Clusters, recorded)
		f.side.Clusters = append(f.side.Clusters, SideCluster{
			Name: c.Name, DestroyOnly: destroyOnlyOf(recorded), StandIns: c.input.StandIns,
			Render: func(ctx context.Context, scramble render.ScrambleMode) (*render.Result, error) {
				if scramble == render.ScrambleNothing {
					return c.Result, nil
				}
				return f.renderScrambled(ctx, c, scramble), nil
			},
		})
	}
}

// addEvidenceBeyond adds the evidence of the images and charts that the other side lacks, since a delta would carry it.
func (f *folderSide) addEvidenceBeyond(ctx context.Context, other *Side) {
	subjects := slices.DeleteFunc(f.subjectsOf(f.found), func(s *subject) bool {
		_, isShared := other.artifacts[s.carried.Descriptor.Digest]
		return isShared || s.carried.Store == nil
	})
	checkSubjects(ctx, subjects)
	for _, s := range subjects {
		if s.err != nil {
			cause := f.hideSecrets(fmt.Sprint(s.err), f.found)
			f.report.warnInList("some upstream evidence could not be read, so the size of the delta leaves it out", cause)
		}
		for _, attached := range s.attachments {
			f.side.artifacts[attached.Digest] = attached.content
		}
	}
}
