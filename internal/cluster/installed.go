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

// Installed is the release that a cluster was last given.
type Installed struct {
	Name    string        `json:"name"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
	// Channel is name:tag, for a release that comes through one.
	Channel string `json:"channel,omitempty"`
	// Patches are the site's own, which no signature covers.
	Patches []string `json:"unsignedPatches"`
}

// InstalledIn gives the highest version among the top-level Kustomizations, less
// those on their way out. They differ only while an apply is unfinished.
func InstalledIn(tree *kube.Tree) Installed {
	installed := Installed{Name: tree.Blueprint, Channel: ChannelOf(tree), Patches: []string{}}
	for _, root := range tree.Roots {
		annotations := root.GetAnnotations()
		version := annotations[emit.VersionAnnotation]
		if installed.Version == "" || IsOlder(installed.Version, version) && tree.Decision(root) != kube.Drop {
			installed.Version, installed.Digest = version, digest.Digest(annotations[emit.DigestAnnotation])
		}
		for _, patch := range emit.PatchesOf(annotations) {
			if !slices.Contains(installed.Patches, patch) {
				installed.Patches = append(installed.Patches, patch)
			}
		}
	}
	return installed
}

func InstalledAs(r *release.Release, site emit.Site) Installed {
	installed := Installed{Name: r.Record().Name, Version: r.Record().Version, Digest: r.Digest(), Patches: []string{}}
	for _, patch := range site.Patches {
		installed.Patches = append(installed.Patches, patch.String())
	}
	return installed
}

func CheckDowngrade(next Installed, previous string, allowed bool) error {
	if IsOlder(next.Version, previous) && !allowed {
		return fmt.Errorf("%w, from %s %s to %s: add --allow-downgrade to roll back", ErrDowngrade, next.Name, previous, next.Version)
	}
	return nil
}

func IsOlder(version, than string) bool {
	a, errA := semver.NewVersion(version)
	b, errB := semver.NewVersion(than)
	return errA == nil && errB == nil && a.LessThan(b)
}

func ChannelOf(tree *kube.Tree) string {
	if tree.Follower == nil {
		return ""
	}
	return tree.Follower.GetAnnotations()[emit.ChannelAnnotation]
}

// ErrDowngrade says that a release has a lower version than the one it would replace.
var ErrDowngrade = errors.New("this would be a downgrade")
