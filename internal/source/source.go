// Package source holds what a render reads. A [Tree] is the files of a Flux source,
// with the source's ignore rules and includes applied. A [Chart] is a packaged Helm
// chart. A [Fetcher] is how the renderer asks for either, so that it needs no
// network of its own. A [Selection] is the files that builds have read, which are
// the only ones that a release carries.
package source

import (
	"context"
	"errors"
	"io/fs"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/pkg/oci"
)

// ErrNoMatch marks an upstream that answered, and has no such branch, tag,
// version or file. The fix is in the repository, not in the network.
var ErrNoMatch = errors.New("no match upstream")

// Fetcher gets what a source object asks for. It is safe for concurrent use,
// and answers equal requests with the same result. The name is that of the
// object which asks, so that a user can update its pin by name.
type Fetcher interface {
	// Git reads spec's URL, Reference and RecurseSubmodules.
	Git(ctx context.Context, name string, spec sourcev1.GitRepositorySpec) (*Snapshot, error)
	// OCI reads spec's URL, Reference, LayerSelector and Insecure.
	OCI(ctx context.Context, name string, spec sourcev1.OCIRepositorySpec) (*Layer, error)
	// Chart takes the highest version in a range from an HTTP or OCI repository.
	Chart(ctx context.Context, name string, repository sourcev1.HelmRepositorySpec, chart, versions string) (*Chart, error)
	// File reads one HTTP URL.
	File(ctx context.Context, url string) ([]byte, error)
}

// Snapshot is a Git commit's files, with links unresolved and nothing ignored.
type Snapshot struct {
	Commit string
	Files  fs.ReadLinkFS
	Pin    lock.Request
}

// Layer is the layer that an OCIRepository selects.
type Layer struct {
	oci.Blob
	// Artifact is the upstream manifest, unchanged.
	Artifact oci.Artifact
	// Pin is the request that fetched the layer. It is zero for a layer that was made here.
	Pin lock.Request
}

// Chart is a packaged Helm chart.
type Chart struct {
	Name    string
	Version string
	// Layer holds the .tgz. Its artifact is the upstream's where the chart
	// comes unchanged from a registry, and is made from the .tgz otherwise.
	Layer
}
