// Package inspect describes a release that has been packed: what it holds, how it
// differs from another, which of its Flux objects make and wait for which, and
// its bill of materials. It reads the release's record and files, and never an
// image layer. It returns data, and leaves the printing to internal/ui.
package inspect

import (
	"cmp"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/release"
)

// Summary is what a release holds. It is a type apart from the release's record,
// because scripts rely on its JSON fields.
type Summary struct {
	Name    string        `json:"name"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
	// Verified says that a trusted key signed the release.
	Verified bool `json:"verified"`
	// Revision is the Git commit that a trusted signature names.
	Revision string `json:"revision,omitempty"`
	// Size counts shared layers once.
	Size           int64           `json:"size"`
	Kustomizations []Kustomization `json:"kustomizations"`
	Charts         []Artifact      `json:"charts"`
	Sources        []Artifact      `json:"sources"`
	Images         []Artifact      `json:"images"`
	Files          []File          `json:"files"`
	// Checks are the checks of upstream signatures that passed, or were waived, when packing.
	Checks []release.Check `json:"checks"`
	// ChangedLayers are those of a delta archive.
	release.ChangedLayers

	// Sizes can measure any group of the artifacts.
	Sizes    release.Sizes `json:"-"`
	Evidence EvidenceCount `json:"-"`
}

// Kustomization is one cluster's top-level Kustomization.
type Kustomization struct {
	Name      string   `json:"name"`
	Namespace string   `json:"namespace,omitempty"`
	Path      string   `json:"path"`
	DependsOn []string `json:"dependsOn,omitempty"`
	Cluster   string   `json:"cluster,omitempty"`
}

// Artifact is an image, which has a Ref, or a chart or a source, which has a Name.
type Artifact struct {
	Ref     string        `json:"ref,omitempty"`
	Name    string        `json:"name,omitempty"`
	Version string        `json:"version,omitempty"`
	Digest  digest.Digest `json:"digest"`
	// PlainCopy is the digest of a chart's copy that keeps its version. Size includes it.
	PlainCopy   digest.Digest        `json:"plainCopy,omitempty"`
	Size        int64                `json:"size"`
	Upstream    release.Upstream     `json:"upstream,omitzero"`
	Attachments []release.Attachment `json:"attachments,omitempty"`
}

// File is a file that `bundle extract` writes. Digest and Size are those of its own bytes.
type File struct {
	Name       string           `json:"name"`
	Digest     digest.Digest    `json:"digest"`
	Size       int64            `json:"size"`
	Executable bool             `json:"executable,omitempty"`
	Upstream   release.Upstream `json:"upstream,omitzero"`
}

// Summarize describes a release. The caller fills in the revision.
func Summarize(r release.Unverified, sizes release.Sizes, verified bool) Summary {
	record := r.Record
	summary := Summary{
		Name: record.Name, Version: record.Version, Digest: r.Digest, Verified: verified,
		Size: sizes.Total(), Sizes: sizes, Evidence: CountEvidence(record),
		// In JSON, an empty list is [] and not null.
		Charts: []Artifact{}, Sources: []Artifact{}, Images: []Artifact{}, Files: []File{},
		Checks: append([]release.Check{}, record.Checks...),
	}
	for _, cluster := range record.Clusters {
		for _, k := range cluster.Kustomizations {
			entry := Kustomization{Name: k.Name, Namespace: k.Namespace, Path: cmp.Or(k.Spec.Path, "."), Cluster: cluster.Name}
			for _, dependency := range k.Spec.DependsOn {
				entry.DependsOn = append(entry.DependsOn, dependency.Name)
			}
			summary.Kustomizations = append(summary.Kustomizations, entry)
		}
	}
	for _, chart := range record.Charts {
		summary.Charts = append(summary.Charts, Artifact{
			Name: chart.Name, Version: chart.Version, Digest: chart.Digest, PlainCopy: chart.PlainCopy.Digest,
			Size: sizes.Of(chart.Digest, chart.PlainCopy.Digest), Upstream: chart.Upstream, Attachments: chart.Attachments,
		})
	}
	for _, source := range record.Sources {
		summary.Sources = append(summary.Sources, Artifact{
			Name: source.Name, Digest: source.Digest, Size: sizes.Of(source.Digest), Upstream: source.Upstream,
		})
	}
	for _, image := range record.Images {
		summary.Images = append(summary.Images, Artifact{
			Ref: image.Ref.String(), Digest: image.Digest, Size: sizes.Of(image.Digest), Attachments: image.Attachments,
		})
	}
	for _, file := range record.Files {
		summary.Files = append(summary.Files, File{
			Name: file.Name, Digest: file.Content.Digest, Size: file.Content.Size, Executable: file.Executable, Upstream: file.Upstream,
		})
	}
	return summary
}

// EvidenceCount says how much a release has from its upstreams about their images and charts.
type EvidenceCount struct {
	// Attachments are signatures, attestations and SBOMs.
	Attachments int
	// Passed and Waived count the checks of signatures.
	Passed, Waived int
}

// CountEvidence counts the attachments and checks in a record.
func CountEvidence(record release.Record) EvidenceCount {
	var count EvidenceCount
	for _, image := range record.Images {
		count.Attachments += len(image.Attachments)
	}
	for _, chart := range record.Charts {
		count.Attachments += len(chart.Attachments)
	}
	for _, check := range record.Checks {
		if check.Waived != "" {
			count.Waived++
		} else {
			count.Passed++
		}
	}
	return count
}
