package pack

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// contents is what goes into the release: all that any cluster uses, each thing once.
//
// Of a source, only the files that some build read are shipped. Those of the
// blueprint's own folder become a layer of the release's manifest. Those of every
// other source become an OCI artifact of their own, as does each chart and image.
type contents struct {
	ownFiles source.Selection
	// ownLayer is ownFiles as a gzipped tar.
	ownLayer []byte
	// otherTrees has the files that were read from each other source.
	otherTrees map[*source.Tree]*treeFiles

	// The maps below are keyed by the digest of an artifact's manifest.

	// artifacts has every chart, source, image and file.
	artifacts map[digest.Digest]oci.Artifact
	// layers has the gzipped tar of every chart and source, for the proof to render from.
	layers map[digest.Digest][]byte
	// charts and sources are their entries in the release's record.
	charts  map[digest.Digest]release.Chart
	sources map[digest.Digest]release.Source
}

// treeFiles is what builds read from one GitRepository, OCIRepository or ExternalArtifact.
type treeFiles struct {
	source.Selection
	name string
	// folder is set for a source that begins at a folder of the blueprint's own tree.
	folder string
	// artifact is the digest under which the release carries the files.
	artifact digest.Digest
}

// collectRenderInputs lists the charts and the files from which the clusters were rendered.
func collectRenderInputs(clusters []*cluster) *contents {
	c := &contents{
		otherTrees: map[*source.Tree]*treeFiles{},
		artifacts:  map[digest.Digest]oci.Artifact{},
		layers:     map[digest.Digest][]byte{},
		charts:     map[digest.Digest]release.Chart{},
		sources:    map[digest.Digest]release.Source{},
	}
	for _, cluster := range clusters {
		for n := range cluster.All() {
			c.addInputsOf(n)
		}
	}
	return c
}

// collectContents lists all that the release will carry: the render's inputs, the
// blueprint's extra charts and files, and the images.
func collectContents(found resolved) (*contents, error) {
	c := collectRenderInputs(found.clusters)
	for _, chart := range found.extraCharts {
		if chart != nil {
			c.addChart(chart, nil)
		}
	}
	if err := c.packTrees(); err != nil {
		return nil, err
	}
	for _, image := range found.images {
		c.addArtifact(image.artifact)
	}
	for _, file := range found.files {
		c.addArtifact(file.artifact)
	}
	return c, nil
}

// addInputsOf adds the chart or the files from which a Flux object was rendered.
func (c *contents) addInputsOf(n *render.Node) {
	switch {
	case n.Chart != nil:
		c.addChart(n.Chart, n.PlainCopy)
	case n.Distribution != nil && n.Distribution.Manifests != nil: // a FluxInstance
		c.addSource(n.ID.Name, n.Distribution.Manifests.Artifact, n.Distribution.Manifests.Data)
	case n.Build != nil && n.Folder == ".":
		c.ownFiles.Add(n.Build.Read)
	case n.Build != nil:
		files := c.otherTrees[n.Tree]
		if files == nil {
			files = &treeFiles{name: n.Source.Name, folder: n.Folder}
			c.otherTrees[n.Tree] = files
		}
		// Several sources may give the same tree. Taking the first name in sort order keeps the release reproducible.
		files.name = min(files.name, n.Source.Name)
		files.Add(n.Build.Read)
	}
}

// filesOfFolder gives all that is shipped from the blueprint's folder, by the names that it has there.
func (c *contents) filesOfFolder() map[string][]byte {
	files := map[string][]byte{}
	maps.Copy(files, c.ownFiles.Files)
	for _, tree := range c.otherTrees {
		if tree.folder == "" {
			continue
		}
		for name, data := range tree.Files {
			files[path.Join(tree.folder, name)] = data
		}
	}
	return files
}

func (c *contents) addArtifact(artifact oci.Artifact) {
	if _, known := c.artifacts[artifact.Descriptor.Digest]; !known {
		c.artifacts[artifact.Descriptor.Digest] = artifact
	}
}

func manifestOf(artifact oci.Artifact) release.Manifest {
	root := artifact.Descriptor
	return release.Manifest{MediaType: root.MediaType, Digest: root.Digest, Size: root.Size}
}

// addChart adds a chart, and its plain copy unless that is nil.
func (c *contents) addChart(chart, plainCopy *source.Chart) {
	manifest := c.addLayer(chart.Artifact, chart.Data)
	entry := release.Chart{
		Name: chart.Name, Version: chart.Version, Manifest: manifest, LayerMediaType: chart.MediaType,
		PlainCopy: c.charts[manifest.Digest].PlainCopy,
	}
	if plainCopy != nil {
		entry.PlainCopy = c.addLayer(plainCopy.Artifact, plainCopy.Data)
	}
	c.charts[manifest.Digest] = entry
}

// addLayer adds an artifact that Flux pulls, with the layer that it selects.
func (c *contents) addLayer(artifact oci.Artifact, layer []byte) release.Manifest {
	c.addArtifact(artifact)
	c.layers[artifact.Descriptor.Digest] = layer
	return manifestOf(artifact)
}

var notInRepositoryName = regexp.MustCompile(`[^a-z0-9]+`)

// addSource adds a source under a name that a registry accepts. Where equal content
// goes by several names, the first in sort order stays. So the release does not
// depend on the order in which they were found.
func (c *contents) addSource(name string, artifact oci.Artifact, layer []byte) {
	manifest := c.addLayer(artifact, layer)
	name = notInRepositoryName.ReplaceAllString(strings.ToLower(name), "-")
	name = cmp.Or(strings.Trim(name, "-"), "source")
	if known, ok := c.sources[manifest.Digest]; !ok || name < known.Name {
		c.sources[manifest.Digest] = release.Source{Name: name, Manifest: manifest}
	}
}

// packTrees archives the files that were read, once all builds have been added.
func (c *contents) packTrees() error {
	var err error
	c.ownLayer, err = c.ownFiles.Layer()
	if err != nil {
		return err
	}
	for _, files := range c.otherTrees {
		layer, err := files.Layer()
		if err != nil {
			return err
		}
		artifact, err := release.NewSource(layer)
		if err != nil {
			return err
		}
		files.artifact = artifact.Descriptor.Digest
		c.addSource(files.name, artifact, layer)
	}
	return nil
}

// treeArtifacts says which artifact holds the files of each source but the blueprint's own.
func (c *contents) treeArtifacts() map[*source.Tree]digest.Digest {
	artifacts := map[*source.Tree]digest.Digest{}
	for tree, files := range c.otherTrees {
		artifacts[tree] = files.artifact
	}
	return artifacts
}
