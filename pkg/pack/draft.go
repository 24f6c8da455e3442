package pack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// cargo is the union of what the clusters use, each thing once.
type cargo struct {
	content map[digest.Digest]oci.Artifact
	// layers holds the files of each chart and source, and the tree's under "".
	layers  map[digest.Digest][]byte
	charts  map[digest.Digest]release.Chart
	sources map[digest.Digest]release.Source
	// read is what builds took from each tree. The release's own is under nil.
	read  map[*source.Tree]*source.Selection
	names map[*source.Tree]string
}

// draft gives a release that has passed the proof.
func (j *job) draft(ctx context.Context, found gathered) (draft release.Draft, err error) {
	load := cargo{
		content: map[digest.Digest]oci.Artifact{}, layers: map[digest.Digest][]byte{},
		charts: map[digest.Digest]release.Chart{}, sources: map[digest.Digest]release.Source{},
		read: map[*source.Tree]*source.Selection{nil: {}}, names: map[*source.Tree]string{},
	}
	for _, c := range found.clusters {
		for n := range c.All() {
			load.node(n)
		}
	}
	for _, chart := range found.charts {
		load.chart(chart, false)
	}
	if draft.Tree, err = load.read[nil].Layer(); err != nil {
		return draft, err
	}
	j.noteLineEndings(load.read[nil].Files)
	artifacts, err := load.trees()
	if err != nil {
		return draft, err
	}

	record := j.record(load, found.images)
	record.IgnoredImages = j.ignoredImages(found.clusters)
	j.addUpstreams(&record, found, artifacts)
	for _, c := range found.clusters {
		planner := redirect.Planner{Result: c.Result, Artifacts: artifacts, MultiTenant: j.bp.MultiTenant}
		record.Clusters = append(record.Clusters, j.clusterRecord(c, planner, record.Redirects))
	}
	draft.Record, draft.Content = record, load.content
	if err := j.faults.err(ctx); err != nil {
		return draft, err
	}
	load.layers[""] = draft.Tree
	return draft, j.prove(ctx, found.clusters, record, load.layers)
}

// noteLineEndings explains why a Windows checkout gives another digest. Files
// are never converted: one that a generator reads may need its CRLF.
func (j *job) noteLineEndings(files map[string][]byte) {
	var names []string
	for name, data := range files {
		if extension := path.Ext(name); (extension == ".yaml" || extension == ".yml") && bytes.Contains(data, []byte("\r\n")) {
			names = append(names, name)
		}
	}
	if slices.Sort(names); len(names) > 0 {
		j.report.notef("the CRLF line endings of %s are kept, so a checkout with LF gives a release with another digest", few(names))
	}
}

func (l cargo) node(n *render.Node) {
	switch {
	case n.Chart != nil:
		l.chart(n.Chart, n.Unsuffixed != "")
	case n.Distribution != nil && n.Distribution.Manifests != nil:
		l.source(n.ID.Name, n.Distribution.Manifests.Artifact, n.Distribution.Manifests.Data)
	case n.Build != nil && n.Self:
		l.read[nil].Add(n.Build.Read)
	case n.Build != nil:
		if l.read[n.Tree] == nil {
			l.read[n.Tree], l.names[n.Tree] = &source.Selection{}, n.Source.Name
		}
		l.names[n.Tree] = min(l.names[n.Tree], n.Source.Name)
		l.read[n.Tree].Add(n.Build.Read)
	}
}

func (l cargo) add(artifact oci.Artifact) release.Manifest {
	root := artifact.Descriptor
	if _, known := l.content[root.Digest]; !known {
		l.content[root.Digest] = artifact
	}
	return manifestOf(artifact)
}

func manifestOf(artifact oci.Artifact) release.Manifest {
	root := artifact.Descriptor
	return release.Manifest{MediaType: root.MediaType, Digest: root.Digest, Size: root.Size}
}

func (l cargo) chart(chart *source.Chart, byVersion bool) {
	root := l.add(chart.Artifact)
	l.layers[root.Digest] = chart.Data
	l.charts[root.Digest] = release.Chart{
		Name: chart.Name, Version: chart.Version, Manifest: root,
		LayerMediaType: chart.MediaType, ByVersion: byVersion || l.charts[root.Digest].ByVersion,
	}
}

var notInRepositoryName = regexp.MustCompile(`[^a-z0-9]+`)

// source keeps the least of the names that equal content goes by, so that the
// order of discovery does not matter.
func (l cargo) source(name string, artifact oci.Artifact, layer []byte) digest.Digest {
	root := l.add(artifact)
	l.layers[root.Digest] = layer
	name = cmp.Or(strings.Trim(notInRepositoryName.ReplaceAllString(strings.ToLower(name), "-"), "-"), "source")
	if known, ok := l.sources[root.Digest]; !ok || name < known.Name {
		l.sources[root.Digest] = release.Source{Name: name, Manifest: root}
	}
	return root.Digest
}

// trees makes an artifact of what was read from each tree but the release's own.
func (l cargo) trees() (map[*source.Tree]digest.Digest, error) {
	artifacts := map[*source.Tree]digest.Digest{}
	for tree, name := range l.names {
		layer, err := l.read[tree].Layer()
		if err != nil {
			return nil, err
		}
		artifact, err := release.NewSource(layer)
		if err != nil {
			return nil, err
		}
		artifacts[tree] = l.source(name, artifact, layer)
	}
	return artifacts, nil
}

func (j *job) record(load cargo, images []pinnedImage) release.Record {
	record := release.Record{
		Name: j.bp.Name, Version: j.bp.Version, MultiTenant: j.bp.MultiTenant,
		Redirects: map[string][]release.Redirect{}, Images: []release.Image{},
		Charts:  slices.AppendSeq([]release.Chart{}, maps.Values(load.charts)),
		Sources: slices.AppendSeq([]release.Source{}, maps.Values(load.sources)),
	}
	slices.SortFunc(record.Charts, func(a, b release.Chart) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Digest, b.Digest))
	})
	slices.SortFunc(record.Sources, func(a, b release.Source) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest))
	})
	for _, image := range images {
		record.Images = append(record.Images, release.Image{Ref: image.ref, Manifest: load.add(image.Artifact)})
	}
	for _, tenant := range j.bp.Tenants {
		record.Tenants = append(record.Tenants, release.Tenant(tenant))
	}
	for _, ref := range j.bp.External {
		record.External = append(record.External, release.ObjectRef{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name})
	}
	return record
}

func (j *job) clusterRecord(c *cluster, planner redirect.Planner, sets map[string][]release.Redirect) release.Cluster {
	entry := release.Cluster{Name: c.Name, KubeVersion: c.KubeVersion, APIVersions: c.APIVersions}
	for i, root := range c.Roots {
		written := c.Kustomizations[i]
		spec, redirects, err := planner.Root(root)
		if fault := (render.Fault{}); errors.As(err, &fault) {
			j.faults.add(c, fault)
		} else if err != nil {
			j.faults.add(c, c.Fault(root.Where(), err))
		}
		k := release.Kustomization{
			Name: written.Name, Namespace: written.Namespace, Spec: spec, Source: planner.Artifacts[root.Tree],
			Keep: written.Keep, DestroyOnly: written.DestroyOnly,
		}
		if len(redirects) > 0 {
			k.Redirects = digest.FromString(object.Key(redirects)).Encoded()[:16]
			sets[k.Redirects] = redirects
		}
		entry.Kustomizations = append(entry.Kustomizations, k)
	}
	for _, given := range c.Objects {
		if given.GetKind() == object.ConfigMap {
			data, _, _ := unstructured.NestedStringMap(given.Object, "data")
			entry.ConfigMaps = append(entry.ConfigMaps, release.ConfigMap{Namespace: given.GetNamespace(), Name: given.GetName(), Data: data})
		}
	}
	return entry
}
