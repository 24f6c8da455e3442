// Package flux makes the Kubernetes objects with which stock Flux verifies and
// runs a release. It is the library form of `bundle emit`: open a release with
// package airgap or release, describe the site in a [Site], and apply what [Emit]
// returns with any tool.
package flux

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/release"
)

// Site holds the settings that differ from one site to the next. Only Registry,
// the prefix under which the cluster reaches the release, is required. Cluster,
// Namespace, PlainHTTP, CA, SecretRef, Provider and ServiceAccount stand for the
// flags of `bundle emit` that have those names.
type Site = emit.Site

// Emit returns the objects for a release at a site, in the order in which to apply
// them. Flux will trust the keys with which the release was opened.
//
// Emit contacts no cluster. It refuses a site patch that sets secret values, since
// the objects that it returns would show them.
func Emit(ctx context.Context, r *release.Release, site Site) ([]*unstructured.Unstructured, error) {
	want, err := emit.NewDesired(ctx, r, site, nil)
	if err != nil {
		return nil, err
	}
	return want.Printed(ctx, nil)
}
