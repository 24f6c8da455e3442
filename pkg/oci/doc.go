// Package oci names content in OCI registries, reads and writes it, and copies
// it from one place to another.
//
// A [Reference] names a repository, with a tag or a digest, and a [Prefix] is a
// path under which repositories are kept. An [Artifact] is a manifest together
// with the [Store] that holds its content, which may be a registry, an archive
// or memory.
//
// Every transfer takes the same two steps. [Walk] reads the manifests of some
// artifacts and returns a [Graph], which lists each blob once. Then
// [Client.Push] sends the graph to a registry, or [Graph.Copy] writes its blobs
// elsewhere. Blobs move side by side, and each is checked against its digest as
// it streams.
package oci
