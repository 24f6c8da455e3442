package cluster

import (
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// FluxVersions has the version of Flux that each FluxInstance installs.
type FluxVersions map[object.ID]string

// FluxVersionsIn lists what a cluster's instances have installed.
func FluxVersionsIn(tree *kube.Tree) FluxVersions {
	versions := FluxVersions{}
	for _, n := range tree.Nodes {
		if n.ID.Kind == object.FluxInstance && !n.SuspendedByUser() {
			versions[n.ID], _, _ = strings.Cut(n.Revision(), "@")
		}
	}
	return versions
}

// FluxVersionsOf lists what a release's instances install.
func FluxVersionsOf(result *render.Result) FluxVersions {
	versions := FluxVersions{}
	for n := range result.All() {
		if n.Distribution != nil {
			versions[n.ID] = n.Distribution.Version
		}
	}
	return versions
}

// CheckFluxVersion fails if a release takes Flux back to an earlier minor version. The Flux
// Operator refuses that, but only once the rest of the release is on its way.
func CheckFluxVersion(running FluxVersions, next *render.Result) error {
	for id, version := range FluxVersionsOf(next) {
		from, errFrom := semver.NewVersion(running[id])
		to, errTo := semver.NewVersion(version)
		if errFrom != nil || errTo != nil {
			continue // nothing is installed, or the range has no end
		}
		if to.LessThan(semver.New(from.Major(), from.Minor(), 0, "0", "")) {
			return fmt.Errorf("%s would go back from Flux %d.%d to %d.%d, which the Flux Operator refuses.\n"+
				"Pack this release again, under a new version, with spec.distribution.version at %[2]d.%[3]d.x or later",
				id, from.Major(), from.Minor(), to.Major(), to.Minor())
		}
	}
	return nil
}
