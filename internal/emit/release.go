package emit

import (
	"context"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Release is the part of a release that emitting and rendering need. pack fills
// one in for a release that it has not signed yet. Other callers use [ReleaseOf].
type Release struct {
	Record release.Record
	// Digest is the digest of the release's manifest.
	Digest digest.Digest
	// Tree is the digest of the layer with the release's own files.
	Tree digest.Digest
	// Layer reads the files of a chart or source, or the release's own files if
	// artifact is empty.
	Layer func(ctx context.Context, artifact digest.Digest) ([]byte, error)
	// Layout says where the release lies under a prefix. If it is nil, the layout
	// is the nested one.
	Layout func(prefix oci.Prefix) release.Layout
}

// ReleaseOf describes a release that was opened from an archive or a registry.
func ReleaseOf(r release.Unverified) Release {
	return Release{Record: r.Record, Digest: r.Digest, Tree: r.Tree, Layer: r.Layer, Layout: r.Layout}
}

func (r Release) layout(prefix oci.Prefix) release.Layout {
	if r.Layout == nil {
		return release.Layout{Prefix: prefix, Name: r.Record.Name}
	}
	return r.Layout(prefix)
}

// locate returns an artifact's reference in a registry, and its entry in the
// record if it is a chart. Any other digest gives the release's own reference.
func (r Release) locate(layout release.Layout, artifact digest.Digest) (oci.Reference, *release.Chart) {
	if chart, isChart := r.Record.Chart(artifact); isChart {
		return layout.Chart(chart), &chart
	}
	for _, source := range r.Record.Sources {
		if source.Digest == artifact {
			return layout.Source(source), nil
		}
	}
	ref := layout.Release("")
	ref.Digest = r.Digest
	return ref, nil
}

// ClusterOf picks one of a record's clusters by name. The name may be empty if
// the record has only one.
func ClusterOf(record release.Record, name string) (release.Cluster, error) {
	if name == "" && len(record.Clusters) == 1 {
		return record.Clusters[0], nil
	}
	var names []string
	for _, cluster := range record.Clusters {
		if cluster.Name == name {
			return cluster, nil
		}
		names = append(names, cluster.Name)
	}
	choices := strings.Join(names, ", ")
	switch {
	case record.OnlyCluster != "":
		return release.Cluster{}, invalidf("%s %s was packed for the cluster %q alone, and not for %q: use the whole release, or one packed with --cluster %[4]s",
			record.Name, record.Version, record.OnlyCluster, name)
	case choices == "":
		return release.Cluster{}, invalidf("%s %s lists no clusters, so leave --cluster out", record.Name, record.Version)
	case name == "":
		return release.Cluster{}, invalidf("%s %s serves several clusters; pick one with --cluster: %s", record.Name, record.Version, choices)
	}
	return release.Cluster{}, invalidf("%s %s has no cluster %q; pick one with --cluster: %s", record.Name, record.Version, name, choices)
}

// invalidf makes an error that blames the user's input, and so gives exit code 2.
func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", blueprint.ErrInvalid, fmt.Sprintf(format, args...))
}
