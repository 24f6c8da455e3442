// Package flux takes a verified release to a cluster that runs stock Flux.
package flux

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/release"
)

// Site holds the settings that differ from one site to the next, such as the
// registry from which the cluster pulls.
type Site = emit.Site

// Emit makes the objects with which Flux verifies and runs a release, in the
// order in which to apply them. Flux will trust the keys that the release was
// opened with. Only a site with patches makes it read more than the record.
func Emit(ctx context.Context, r *release.Release, site Site) ([]*unstructured.Unstructured, error) {
	want, err := emit.Desire(ctx, r, site, nil)
	if err != nil {
		return nil, err
	}
	return want.Objects(), nil
}
