package serve

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// collection is the outcome of [storage.collectGarbage].
type collection struct {
	// spared are the blobs that would have been freed, but for a lease.
	spared []digest.Digest
	// unreadable names the manifests that are in use and could not be read.
	unreadable []string
}

// collectGarbage marks what is in use, and then frees two kinds of other content:
//
//   - What a deleted manifest named goes at once. Deleting a manifest leaves its
//     link's empty folder behind, and this tombstone outlasts a restart.
//   - Any other blob or upload belongs to a push that has not written its
//     manifest. It goes if it was last written before abandonedBefore.
//
// A leased blob always stays. No manifest may be written or deleted meanwhile.
func (s *storage) collectGarbage(leased func(digest.Digest) bool, abandonedBefore time.Time) (collection, error) {
	g := &garbageCollection{
		storage:    s,
		leased:     leased,
		inUse:      map[digest.Digest]bool{},
		deleted:    map[digest.Digest]bool{},
		layerLinks: map[digest.Digest][]layerLink{},
	}
	// If any folder can't be listed, any blob may be in use, so nothing is freed.
	repositories, err := listRepositories(filepath.Join(s.root, "repositories"))
	if err != nil {
		return collection{}, err
	}
	for _, repository := range repositories {
		if err := g.markRepository(repository); err != nil {
			return collection{}, err
		}
	}
	finished := g.followTombstones()
	errs := []error{g.sweepBlobs(abandonedBefore)}
	if errs[0] == nil { // after a failure, the tombstones must lead to the blobs again
		for _, tombstone := range finished {
			errs = append(errs, os.RemoveAll(tombstone.folder))
		}
	}
	for _, repository := range repositories {
		errs = append(errs, removeStaleUploads(repository, abandonedBefore))
	}
	return g.collection, errors.Join(errs...)
}

// garbageCollection is the state of one [storage.collectGarbage].
type garbageCollection struct {
	collection
	storage *storage
	leased  func(digest.Digest) bool

	inUse map[digest.Digest]bool
	// deleted has the deleted manifests, and all that they name.
	deleted    map[digest.Digest]bool
	tombstones []tombstone
	// layerLinks has the links to each stored blob, from all repositories.
	layerLinks map[digest.Digest][]layerLink
}

type tombstone struct {
	folder   string
	manifest digest.Digest
}

type layerLink struct {
	folder string
	// name is the digest by which manifests name the blob. It differs from the
	// stored one if it is not a SHA-256.
	name digest.Digest
}

// markRepository marks a repository's manifests as in use, with all that they
// name. If one of them can't be read, it could name any of the repository's
// layers, so all of those are marked.
func (g *garbageCollection) markRepository(repository repositoryFolder) error {
	manifests, err := g.liveManifests(repository)
	if err != nil {
		return err
	}
	named := map[digest.Digest]bool{}
	keepAll := false
	for _, manifest := range manifests {
		if err := g.storage.addNamed(named, manifest); err != nil {
			g.unreadable = append(g.unreadable, fmt.Sprintf("%s@%s", g.storage.nameOf(repository), manifest))
			keepAll = true
		}
	}
	maps.Copy(g.inUse, named)

	layers, err := listDigests(repository.layers())
	if err != nil {
		return err
	}
	stored := make([]digest.Digest, len(layers))
	for i, name := range layers {
		stored[i] = name
		if name.Algorithm() != digest.Canonical {
			stored[i], err = g.storage.readLink(linkFile(repository.layers(), name))
			if err != nil && named[name] {
				keepAll = true // any of the stored blobs may be the named one
			}
		}
	}
	for i, name := range layers {
		link := layerLink{folder: linkFolder(repository.layers(), name), name: name}
		g.layerLinks[stored[i]] = append(g.layerLinks[stored[i]], link)
		if keepAll || named[name] {
			g.inUse[stored[i]] = true
		}
	}
	return nil
}

// liveManifests returns the manifests that a repository has, and notes the tombstones of the others.
func (g *garbageCollection) liveManifests(repository repositoryFolder) ([]digest.Digest, error) {
	revisions, err := listDigests(repository.revisions())
	if err != nil {
		return nil, err
	}
	// A delete removes the tags first. So a manifest that has a tag and no link
	// was not deleted: its link is lost.
	tags, err := g.storage.readTags(repository)
	if err != nil {
		return nil, err
	}
	var live []digest.Digest
	for _, manifest := range revisions {
		if len(tags[manifest]) > 0 {
			continue
		}
		if isGone(linkFile(repository.revisions(), manifest)) {
			g.tombstones = append(g.tombstones, tombstone{folder: linkFolder(repository.revisions(), manifest), manifest: manifest})
		} else {
			live = append(live, manifest)
		}
	}
	for manifest := range tags {
		// A tag with neither link nor file behind it is left from an older delete.
		dangling := isGone(linkFile(repository.revisions(), manifest)) && isGone(g.storage.blobFile(manifest))
		if !dangling {
			live = append(live, manifest)
		}
	}
	return live, nil
}

// followTombstones fills g.deleted. It returns the tombstones that this collection finishes with.
func (g *garbageCollection) followTombstones() (finished []tombstone) {
	for _, tombstone := range g.tombstones {
		named := map[digest.Digest]bool{}
		// If the manifest is damaged, its layers go later, as abandoned ones.
		_ = g.storage.addNamed(named, tombstone.manifest)
		maps.Copy(g.deleted, named)
		waiting := false
		for blob := range named {
			if !g.inUse[blob] && g.leased(blob) {
				g.spared = append(g.spared, blob)
				waiting = true
			}
		}
		if waiting {
			g.inUse[tombstone.manifest] = true // it is read again when the lease ends
		} else {
			finished = append(finished, tombstone)
		}
	}
	return finished
}

func (g *garbageCollection) sweepBlobs(abandonedBefore time.Time) error {
	blobs, err := g.storage.listBlobs()
	if err != nil {
		return err
	}
	var errs []error
	for _, blob := range blobs {
		if g.inUse[blob] {
			continue
		}
		names := []digest.Digest{blob}
		for _, link := range g.layerLinks[blob] {
			names = append(names, link.name)
		}
		deleted := slices.ContainsFunc(names, func(name digest.Digest) bool { return g.deleted[name] })
		unwanted := deleted || lastWrittenBefore(g.storage.blobFolder(blob), abandonedBefore)
		if !unwanted || slices.ContainsFunc(names, g.leased) {
			continue
		}
		for _, link := range g.layerLinks[blob] {
			errs = append(errs, os.RemoveAll(link.folder))
		}
		errs = append(errs, os.RemoveAll(g.storage.blobFolder(blob)))
	}
	return errors.Join(errs...)
}

func removeStaleUploads(repository repositoryFolder, abandonedBefore time.Time) error {
	ids, err := listFolders(repository.uploads())
	errs := []error{err}
	for _, id := range ids {
		upload := filepath.Join(repository.uploads(), id)
		if lastWrittenBefore(upload, abandonedBefore) {
			errs = append(errs, os.RemoveAll(upload))
		}
	}
	return errors.Join(errs...)
}

// lastWrittenBefore goes by the data file in the folder of a blob or an upload,
// or by the folder itself if it has none.
func lastWrittenBefore(folder string, limit time.Time) bool {
	info, err := os.Stat(filepath.Join(folder, "data"))
	if errors.Is(err, fs.ErrNotExist) {
		info, err = os.Stat(folder)
	}
	return err == nil && info.ModTime().Before(limit)
}

// addNamed adds a manifest to a set, with its blobs and with the manifests below it.
func (s *storage) addNamed(set map[digest.Digest]bool, manifest digest.Digest) error {
	set[manifest] = true
	data, err := s.readManifest(manifest)
	if err != nil {
		return err
	}
	named, err := parseManifest(data)
	if err != nil {
		return err
	}
	for _, blob := range named.blobs {
		set[blob] = true
	}
	var errs []error
	for _, child := range named.manifests {
		// An index may outlive a child that was deleted on purpose.
		if !set[child] && !isGone(s.blobFolder(child)) {
			errs = append(errs, s.addNamed(set, child))
		}
	}
	return errors.Join(errs...)
}

// namedContent is what one manifest or index names.
type namedContent struct{ blobs, manifests []digest.Digest }

func parseManifest(data []byte) (namedContent, error) {
	var manifest struct {
		SchemaVersion     int
		Config            ocispec.Descriptor
		Layers, Manifests []ocispec.Descriptor
	}
	if err := json.Unmarshal(data, &manifest); err != nil {
		return namedContent{}, err
	}
	if manifest.SchemaVersion != 2 {
		return namedContent{}, fmt.Errorf("it has the unknown schema version %d", manifest.SchemaVersion)
	}
	return namedContent{
		blobs:     validDigests(append(manifest.Layers, manifest.Config)),
		manifests: validDigests(manifest.Manifests),
	}, nil
}

func validDigests(descs []ocispec.Descriptor) []digest.Digest {
	var digests []digest.Digest
	for _, desc := range descs {
		if desc.Digest.Validate() == nil {
			digests = append(digests, desc.Digest)
		}
	}
	return digests
}
