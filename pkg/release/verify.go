package release

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// VerifyOptions adjust [Origin.Verify].
type VerifyOptions struct {
	// Quick checks signatures, manifests and tags, and reads no layer.
	Quick    bool
	Progress oci.Progress
}

// Report is what [Origin.Verify] has checked and found.
type Report struct {
	Name    string        `json:"name"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
	Images  int           `json:"images"`
	Charts  int           `json:"charts"`
	Sources int           `json:"sources"`
	Files   int           `json:"files"`
	// Blobs and Bytes count shared content once.
	Blobs    int       `json:"blobs"`
	Bytes    int64     `json:"bytes"`
	Findings []Finding `json:"findings"`
	// Omitted counts the blobs that were not checked, because the archive is a delta and leaves them out.
	Omitted int `json:"omitted,omitempty"`
	// TagConflicts are warnings: image tags that lead to what another trusted release in the registry pins.
	TagConflicts []TagConflict `json:"tagConflicts"`
}

// Finding is one fault of a release.
type Finding struct {
	// Subject is "image docker.io/library/redis:8", or likewise a chart, a source or the release.
	Subject string `json:"subject"`
	Problem string `json:"problem"`
	// Unchecked says that the subject could not be read, not that it is wrong.
	Unchecked bool `json:"unchecked,omitempty"`
}

// Verify checks the signatures as Flux would, and then every byte. In a registry
// it reads a shared layer from each repository that has it, and checks the tags too.
//
// It goes on past each fault. With findings it returns both the report and an
// error that lists them. If the release's own signature fails, the report is empty.
func (o Origin) Verify(ctx context.Context, keys sign.PublicKeys, opts VerifyOptions) (Report, error) {
	r, signatures, err := o.open(ctx, keys)
	if err != nil {
		return Report{}, err
	}
	items := r.items()
	registry, inRegistry := o.store.(registryStore)
	layout := r.Layout(LayoutOf(registry.ref).Prefix)
	if inRegistry {
		for i, p := range r.parts {
			items[i].To = p.repository(layout)
		}
	}
	checked, err := oci.Check(ctx, items, oci.CheckOptions{ManifestsOnly: opts.Quick, Progress: opts.Progress})
	if err != nil {
		return Report{}, err
	}
	report := Report{
		Name: r.record.Name, Version: r.record.Version, Digest: r.Digest(),
		Images: len(r.record.Images), Charts: len(r.record.Charts), Sources: len(r.record.Sources), Files: len(r.record.Files),
		Blobs: checked.Blobs, Bytes: checked.Bytes,
		Findings: []Finding{}, TagConflicts: []TagConflict{},
	}
	faults := slices.Concat(signatures.damaged, signatures.unsigned, r.signaturesFluxIgnores(ctx), withoutOmitted(checked.Faults))
	if !opts.Quick {
		faults = append(faults, r.checkPatches(ctx, r.gaps.Patches)...)
		// This fails on a damaged manifest, which is among the faults already and must not hide the others.
		if err := r.subtractOmitted(ctx, &report); err != nil && len(faults) == 0 {
			return Report{}, err
		}
	}
	if inRegistry {
		conflicts, tagFaults := r.verifyTags(ctx, registry.client, layout)
		report.TagConflicts = append(report.TagConflicts, conflicts...)
		faults = slices.Concat(faults, tagFaults, r.verifyEvidenceSets(ctx, registry.client, layout))
	}
	if o.damage != nil {
		report.Findings = append(report.Findings, Finding{Subject: r.root().name, Problem: o.damage.Error()})
	}
	for _, fault := range faults {
		report.Findings = append(report.Findings, Finding{Subject: fault.Item, Problem: fault.Err.Error(), Unchecked: !failsVerification(fault)})
	}
	return report, joinFaults(o.damage, faults)
}
