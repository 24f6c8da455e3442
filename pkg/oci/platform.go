package oci

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const dockerConfig = "application/vnd.docker.container.image.v1+json"

// Platforms lists those that an image is built for: the entries of its index, or else the one
// in its config. It is empty for what any node can pull, such as an artifact that is no image.
func (a Artifact) Platforms(ctx context.Context) ([]ocispec.Platform, error) {
	if IsIndex(a.Descriptor) {
		entries, err := a.Children(ctx)
		entries = slices.DeleteFunc(entries, isAttestation)
		if slices.ContainsFunc(entries, func(entry ocispec.Descriptor) bool { return entry.Platform == nil }) {
			return nil, nil
		}
		return platformsOf(entries), err
	}
	manifest, err := a.ReadManifest(ctx)
	isImage := manifest.Config.MediaType == ocispec.MediaTypeImageConfig || manifest.Config.MediaType == dockerConfig
	if err != nil || !isImage || manifest.Config.Size > maxManifestSize {
		return nil, err
	}
	data, err := ReadAll(ctx, a.Store, manifest.Config)
	if err != nil {
		return nil, err
	}
	var built ocispec.Platform
	if json.Unmarshal(data, &built) != nil || built.OS == "" || built.Architecture == "" || built.Architecture == "unknown" {
		return nil, nil
	}
	return []ocispec.Platform{built}, nil
}

func isAttestation(entry ocispec.Descriptor) bool { return entry.Annotations[attestedImage] != "" }

func platformsOf(entries []ocispec.Descriptor) []ocispec.Platform {
	var built []ocispec.Platform
	for _, entry := range entries {
		if entry.Platform != nil && !isAttestation(entry) {
			built = append(built, *entry.Platform)
		}
	}
	return built
}

// PulledBy picks from an image's platforms those that nodes of some platform would pull.
//
// That is the best match by containerd's rules, under which arm/v7 also runs arm/v6, and amd64
// runs 386. A platform with no variant stands for nodes of every variant.
func PulledBy(node ocispec.Platform, built []ocispec.Platform) []ocispec.Platform {
	matcher := platforms.Only(node)
	var best *ocispec.Platform
	for _, candidate := range built {
		candidate = machineOf(candidate)
		if matcher.Match(candidate) && (best == nil || matcher.Less(candidate, *best)) {
			best = &candidate
		}
	}
	return slices.DeleteFunc(slices.Clone(built), func(candidate ocispec.Platform) bool {
		candidate = machineOf(candidate)
		isBest := best != nil && platforms.Format(candidate) == platforms.Format(*best)
		// containerd does not ask an amd64 processor for its level, and so pulls the plain image.
		isPlainAMD64 := candidate.Architecture == "amd64" && candidate.Variant == ""
		suitsSomeNodes := SameArchitecture(candidate, node) && (node.Variant == "" || isPlainAMD64)
		return !isBest && !suitsSomeNodes
	})
}

// SameArchitecture compares two platforms without their variants.
func SameArchitecture(a, b ocispec.Platform) bool {
	a, b = machineOf(a), machineOf(b)
	return a.OS == b.OS && a.Architecture == b.Architecture
}

// machineOf spells a platform in its usual way. It leaves out the version of the operating
// system, since nothing here knows which Windows a node has.
func machineOf(p ocispec.Platform) ocispec.Platform {
	return platforms.Normalize(ocispec.Platform{OS: p.OS, Architecture: p.Architecture, Variant: p.Variant})
}

// PlatformNames spells platforms for a message, as in "linux/amd64, linux/arm/v7".
func PlatformNames(all ...ocispec.Platform) string {
	names := make([]string, len(all))
	for i, platform := range all {
		names[i] = printable(path.Join(platform.OS, platform.Architecture, platform.Variant))
	}
	return strings.Join(slices.Compact(names), ", ")
}
