package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/pkg/release"
)

// ErrDowngrade says that a release has a lower version than the one it would replace.
var ErrDowngrade = errors.New("this would be a downgrade")

// Installed names the release that a cluster was last given.
type Installed struct {
	Name    string        `json:"name"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
	// Channel is name:tag, for a release that comes through a channel.
	Channel string `json:"channel,omitempty"`
	// Patches are the site's own changes, which no signature covers.
	Patches []string `json:"unsignedPatches"`
}

// InstalledIn reads the release from the annotations of the top-level Kustomizations.
// These differ only while an apply is unfinished. The highest version then counts,
// and those that are being dropped count only if there are no others.
func InstalledIn(tree *kube.Tree) Installed {
	roots := slices.DeleteFunc(slices.Clone(tree.Roots), func(root *kube.Node) bool { return tree.Decision(root) == kube.Drop })
	if len(roots) == 0 {
		roots = tree.Roots
	}
	installed := Installed{Name: tree.Blueprint, Channel: ChannelOf(tree), Patches: []string{}}
	for _, root := range roots {
		annotations := root.GetAnnotations()
		version := annotations[emit.VersionAnnotation]
		if installed.Version == "" || IsOlder(installed.Version, version) {
			installed.Version = version
			installed.Digest = digest.Digest(annotations[emit.DigestAnnotation])
		}
	}
	for _, root := range tree.Roots {
		for _, patch := range emit.PatchesOf(root.GetAnnotations()) {
			if !slices.Contains(installed.Patches, patch) {
				installed.Patches = append(installed.Patches, patch)
			}
		}
	}
	return installed
}

// InstalledAs is what [InstalledIn] will find once a release is installed with a site's settings.
func InstalledAs(r *release.Release, site emit.Site) Installed {
	installed := Installed{Name: r.Record().Name, Version: r.Record().Version, Digest: r.Digest(), Patches: []string{}}
	for _, patch := range site.Patches {
		installed.Patches = append(installed.Patches, patch.String())
	}
	return installed
}

// CheckDowngrade fails with [ErrDowngrade] if the next release is older than the
// previous version, or if that can't be told. An empty version means a first install.
func CheckDowngrade(next Installed, previous string, allowed bool) error {
	if allowed || previous == "" {
		return nil
	}
	if _, err := semver.NewVersion(previous); err != nil {
		return fmt.Errorf("%w, or may be: the version in place, %q, is no semantic version, so it can't be compared with %s. Add --allow-downgrade to go on", ErrDowngrade, previous, next.Version)
	}
	if IsOlder(next.Version, previous) {
		return fmt.Errorf("%w, from %s %s to %s: add --allow-downgrade to roll back", ErrDowngrade, next.Name, previous, next.Version)
	}
	return nil
}

// IsOlder compares two semantic versions. It is false if either is none.
func IsOlder(version, than string) bool {
	a, errA := semver.NewVersion(version)
	b, errB := semver.NewVersion(than)
	return errA == nil && errB == nil && a.LessThan(b)
}

// ChannelOf returns name:tag of the channel that the cluster follows, or "".
func ChannelOf(tree *kube.Tree) string {
	if tree.Follower == nil {
		return ""
	}
	return tree.Follower.GetAnnotations()[emit.ChannelAnnotation]
}
