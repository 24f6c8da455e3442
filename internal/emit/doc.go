// Package emit makes the Kubernetes objects with which stock Flux verifies and
// runs a release at one site: a Secret with the public keys, a source for each
// artifact, pinned by digest, and the top-level Kustomizations. `bundle emit`
// prints these objects, `apply` writes them, and `promote` publishes them.
//
// [NewSet] makes a [Set] of them from the release's record alone, so pack can
// render and check the very objects that a site will apply. [NewDesired] is what the
// site's commands call. It also adds the site's patches, which takes a render,
// and keeps their secret values out of every object that is not a Secret.
//
// Nothing here talks to a cluster.
package emit
