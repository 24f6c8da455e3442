package emit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Input is the cluster as it stands once the set is applied, to be rendered
// with the release's [Fetcher]. What only destroy runs is among the roots.
func (s *Set) Input() render.Input {
	in := render.Input{KubeVersion: s.cluster.KubeVersion, APIVersions: s.cluster.APIVersions, Charts: render.AsWritten}
	for _, k := range s.Kustomizations {
		in.Roots = append(in.Roots, render.Root{Namespace: k.Namespace, Name: k.Name, Spec: k.Spec})
	}
	for _, given := range slices.Concat(s.Setup, s.Sources) {
		in.Given = append(in.Given, object.New(given))
	}
	for _, ref := range s.release.Record.External {
		in.External = append(in.External, ref.ID())
	}
	return in
}

var errNotCarried = errors.New("is not in the release")

// Fetcher stands for a site's registry: it has the release, and nothing else.
type Fetcher struct {
	release Release
	layout  release.Layout
	layers  memo.Map[digest.Digest, *source.Layer]
}

// NewFetcher serves a release as if it lay under a prefix.
func NewFetcher(r Release, prefix oci.Prefix) *Fetcher {
	return &Fetcher{release: r, layout: r.layout(prefix)}
}

// OCI implements [source.Fetcher].
func (f *Fetcher) OCI(ctx context.Context, _ string, spec sourcev1.OCIRepositorySpec) (*source.Layer, error) {
	if spec.Reference != nil {
		artifact := digest.Digest(spec.Reference.Digest)
		ref, chart := (&sources{release: f.release, layout: f.layout}).locate(artifact)
		if ref.Digest == artifact && spec.URL == sourcev1.OCIRepositoryPrefix+ref.Name() {
			return f.layer(ctx, artifact, chart)
		}
	}
	return nil, fmt.Errorf("%s %w", spec.URL, errNotCarried)
}

// Chart implements [source.Fetcher].
func (f *Fetcher) Chart(ctx context.Context, _ string, repository sourcev1.HelmRepositorySpec, name, version string) (*source.Chart, error) {
	for _, chart := range f.release.Record.Charts {
		if chart.ByVersion && chart.ExactVersion() == version && repository.URL+"/"+name == sourcev1.OCIRepositoryPrefix+f.layout.Chart(chart).Name() {
			layer, err := f.layer(ctx, chart.Digest, &chart)
			if err != nil {
				return nil, err
			}
			return &source.Chart{Name: chart.Name, Version: chart.Version, Layer: *layer}, nil
		}
	}
	return nil, fmt.Errorf("the chart %s %w", name, errNotCarried)
}

// Git implements [source.Fetcher].
func (*Fetcher) Git(_ context.Context, name string, _ sourcev1.GitRepositorySpec) (*source.Snapshot, error) {
	return nil, fmt.Errorf("the Git repository %s %w", name, errNotCarried)
}

// File implements [source.Fetcher].
func (*Fetcher) File(context.Context, string) ([]byte, error) {
	return nil, fmt.Errorf("a remote file %w", errNotCarried)
}

func (f *Fetcher) layer(ctx context.Context, artifact digest.Digest, chart *release.Chart) (*source.Layer, error) {
	return f.layers.Get(artifact, func() (layer *source.Layer, err error) {
		layer = &source.Layer{}
		layer.MediaType, layer.Artifact.Descriptor.Digest = release.LayerMediaType, artifact
		if chart != nil {
			layer.MediaType = chart.LayerMediaType
		}
		if artifact == f.release.Digest {
			artifact = ""
		}
		layer.Data, err = f.release.Layer(ctx, artifact)
		return layer, err
	})
}
