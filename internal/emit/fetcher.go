package emit

import (
	"context"
	"errors"
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

var errNotInRelease = errors.New("is not in the release")

// Fetcher gives a renderer what a site's registry would give Flux: the release's
// artifacts, and nothing else.
type Fetcher struct {
	release Release
	layout  release.Layout
	layers  memo.Map[digest.Digest, *source.Layer]
}

// NewFetcher serves a release as if it were imported under a prefix.
func NewFetcher(r Release, prefix oci.Prefix) *Fetcher {
	return &Fetcher{release: r, layout: r.layout(prefix)}
}

// OCI implements [source.Fetcher]. Both the URL and the digest must be an artifact's.
func (f *Fetcher) OCI(ctx context.Context, _ string, spec sourcev1.OCIRepositorySpec) (*source.Layer, error) {
	if spec.Reference != nil {
		artifact := digest.Digest(spec.Reference.Digest)
		ref, chart := f.release.locate(f.layout, artifact)
		if ref.Digest == artifact && spec.URL == sourcev1.OCIRepositoryPrefix+ref.Name() {
			return f.layer(ctx, artifact, chart)
		}
	}
	return nil, fmt.Errorf("%s %w", spec.URL, errNotInRelease)
}

// Chart implements [source.Fetcher], for the charts that a HelmChart pulls by version.
func (f *Fetcher) Chart(ctx context.Context, _ string, repository sourcev1.HelmRepositorySpec, name, version string) (*source.Chart, error) {
	for _, chart := range f.release.Record.Charts {
		atURL := repository.URL+"/"+name == sourcev1.OCIRepositoryPrefix+f.layout.Chart(chart).Name()
		atVersion := chart.ByVersion && chart.ExactVersion() == version
		if !atURL || !atVersion {
			continue
		}
		layer, err := f.layer(ctx, chart.Digest, &chart)
		if err != nil {
			return nil, err
		}
		return &source.Chart{Name: chart.Name, Version: chart.Version, Layer: *layer}, nil
	}
	return nil, fmt.Errorf("the chart %s %w", name, errNotInRelease)
}

// Git implements [source.Fetcher]. A site reaches no Git repository.
func (*Fetcher) Git(_ context.Context, name string, _ sourcev1.GitRepositorySpec) (*source.Snapshot, error) {
	return nil, fmt.Errorf("the Git repository %s %w", name, errNotInRelease)
}

// File implements [source.Fetcher]. A site reaches no remote file.
func (*Fetcher) File(context.Context, string) ([]byte, error) {
	return nil, fmt.Errorf("a remote file %w", errNotInRelease)
}

// layer reads an artifact's files once. chart is nil unless the artifact is a chart.
func (f *Fetcher) layer(ctx context.Context, artifact digest.Digest, chart *release.Chart) (*source.Layer, error) {
	return f.layers.Get(artifact, func() (*source.Layer, error) {
		layer := &source.Layer{}
		layer.Artifact.Descriptor.Digest = artifact
		layer.MediaType = release.LayerMediaType
		if chart != nil {
			layer.MediaType = chart.LayerMediaType
		}
		if artifact == f.release.Digest {
			artifact = "" // the release's own files
		}
		var err error
		layer.Data, err = f.release.Layer(ctx, artifact)
		return layer, err
	})
}
