// Package airgap writes a release to an archive, and reads it back without
// unpacking it.
//
// An archive is an uncompressed tar that is also an OCI image layout. The size
// of every blob is known from the manifests, so [Write] plans the offset of each
// before it fetches any, and then writes them side by side. [Open] reads only
// the tar's headers, and later each blob from its offset.
//
// An archive may be cut into parts, pass through a pipe ([WriteStream] and
// [OpenStream]), or be a delta. A delta leaves out the layers that a site
// already has, which the site lists in a receipt ([FormatReceipt]), and has
// patches for those that have changed.
//
// [ExtractFiles] and [ExtractImages] write out what a site needs before it has a registry.
package airgap
