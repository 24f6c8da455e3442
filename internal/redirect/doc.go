// Package redirect makes a repository's Kustomizations and HelmReleases read from
// a release instead of from Git, Helm repositories and other registries. The
// repository's files travel unchanged. Each change is a patch on the top-level
// Kustomization, nested once for every level on the way down to its object.
//
// [Planner] works the redirects out from a render when a release is packed. They
// are stored in the record as data, because the site's namespace and registry are
// not known yet. [Patches] turns them into Flux patches at the site. [Prove]
// compares the renders with and without them.
//
// A consumer, here, is an object that reads a source: a Kustomization, a
// HelmRelease, a FluxInstance, or a ResourceSet that makes one of these.
package redirect
