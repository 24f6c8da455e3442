package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/release"
)

// folderSide makes a [Side] of a blueprint.
type folderSide struct {
	*packer
	found resolved
	// images has all that the clusters name, of which found has those that were looked up.
	images []*foundImage
	// unpinned are those that differ from the other side's, and whose registry did not give them.
	unpinned []*foundImage
	side     *Side
}

func newFolderSide(bp *blueprint.Blueprint, renderer *render.Renderer, opts Options) (*folderSide, error) {
	opts.Locked = opts.Locked && len(bp.Clusters) > 0 // an empty blueprint has nothing to pin
	p, err := newPacker(bp, opts, upstream.Options{Frozen: opts.Locked, PinsOnly: true})
	if err != nil {
		return nil, inFolder(bp, err)
	}
	p.renderer = renderer.From(p.fetcher)
	return &folderSide{packer: p, side: &Side{}}, nil
}

// openFolders renders two blueprints, and looks up what both have only once. A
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
	to.pinImagesBeyond(ctx, from)
	from.pinImagesBeyond(ctx, to)
	to.pinImagesSharedWith(ctx, from)

	// The change may be the one that mends the earlier side.
	from.fetchExtras(ctx, to)
	if err := from.takeFaults(ctx); err != nil {
		to.report.warnAbout("", fmt.Sprintf("what %s can't give is listed as new:\n%v", fromBlueprint.Dir, err))
	}
	to.fetchExtras(ctx, from)
	// The redirects are planned for the size of the record alone.
	to.found.sound = slices.DeleteFunc(slices.Clone(to.found.clusters), func(c *cluster) bool { return len(c.Faults()) > 0 })
	for _, f := range []*folderSide{from, to} {
		if err := f.finish(ctx); err != nil {
			return nil, inFolder(f.blueprint, err)
		}
		f.addClustersAsWritten()
	}
	if err := to.takeFaults(ctx); err != nil {
		to.report.warnAbout("", "`bundle pack` would fail:\n"+err.Error())
	}
	to.shareEvidence(to.loadEvidence(ctx), from)
	to.allowForPlainCopies(from)
	return &Sides{Report: to.report.finish(), From: from.side, To: to.side}, ctx.Err()
}

// takeFaults returns the faults that have been found, and forgets them.
func (f *folderSide) takeFaults(ctx context.Context) error {
	err := f.faults.err(ctx)
	f.faults = faultList{clusterCount: f.faults.clusterCount}
	return err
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
	if err := f.faults.err(ctx); err != nil {
		return err
	}
	f.images = f.findImages(ctx, f.found.clusters)
	f.askAboutOperators()
	if err := f.takeFaults(ctx); err != nil {
		f.report.warnAbout("", imagesUnknownHeading+":\n"+err.Error())
	}
	return ctx.Err()
}

// fetchExtras pins the blueprint's `charts` and `files`. Where neither side has a lock, it leaves
// out the downloads that both have, since only fetching them would give their digests.
func (f *folderSide) fetchExtras(ctx context.Context, other *folderSide) {
	f.found.extraCharts = f.fetchExtraCharts(ctx)
	files := slices.DeleteFunc(slices.Clone(f.blueprint.Files), func(entry blueprint.File) bool {
		isInBoth := slices.ContainsFunc(other.blueprint.Files, func(otherEntry blueprint.File) bool {
			return otherEntry.URL == entry.URL && otherEntry.Name == entry.Name && otherEntry.Executable == entry.Executable
		})
		return entry.URL != "" && isInBoth && f.lock == nil && other.lock == nil
	})
	f.side.unlisted += int64(len(f.blueprint.Files)-len(files)) * downloadAllowance
	f.found.files = f.pinFiles(ctx, files)
}

// finish fills in the side's contents from what was found. It fails on the faults that have been
// found until then. Those of the redirects are left for [folderSide.takeFaults].
func (f *folderSide) finish(ctx context.Context) error {
	// Nothing tells which values of a file that was decrypted in place SOPS was hiding.
	changes, _ := f.folder.Changes() // where Git can't be read, the folder counts as outside Git
	f.refuseDecryptedFiles(changes)
	if err := f.takeFaults(ctx); err != nil {
		return err
	}
	content, err := collectContents(f.found)
	if err != nil {
		return err
	}
	record, _ := f.newRecord(ctx, f.found, content)
	for i, image := range f.found.images {
		record.Images[i].Ref = image.forDisplay().Ref
	}
	for _, image := range f.unpinned {
		locked, _ := f.lockedImage(image.ref)
		known := release.Manifest{Digest: cmp.Or(image.ref.Digest, locked.Digest)}
		record.Images = append(record.Images, release.Image{Ref: image.forDisplay().Ref, Manifest: known})
	}
	ownFiles, err := release.NewSource(content.ownLayer)
	if err != nil {
		return err
	}
	f.side.Unweighed = len(f.unpinned)
	f.side.Contents = content.unsealed(record)
	f.side.artifacts = maps.Clone(content.artifacts)
	f.side.artifacts[ownFiles.Descriptor.Digest] = ownFiles
	f.side.unlisted += int64(len(object.Key(record)))
	return nil
}

// addClustersAsWritten gives the side the clusters as the repository has them, with no redirects.
func (f *folderSide) addClustersAsWritten() {
	f.side.Contents.Record.Clusters = nil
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
