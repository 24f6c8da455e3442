// Package release defines what a release holds, and moves it in and out of registries.
//
// A release is one OCI artifact. Its config blob is the [Record], which pins every
// image, chart and source by digest, so a signature of the release covers them all.
// The release's own artifact, and each thing that the record pins, is called a part.
// [Layout] says where the parts go in a registry.
//
// There are only two ways to get a [Release]: [Seal] signs a new one, and
// [Origin.Open] verifies one in a registry or an archive. [Publish] writes it to a
// registry. [PlanPrune] works out which old releases can go, and [PrunePlan.Run]
// deletes them. Whatever changes tags in a registry first takes a lock there, so
// these are safe to run side by side. docs/formats.md describes all that is stored.
package release
