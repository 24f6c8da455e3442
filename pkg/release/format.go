package release

import "slices"

// Format is the highest version of the record that this build reads and writes.
const Format = 2

// lowestFormat is the first format that can say all that the record holds. A build that
// would pass over a field then refuses the release, and any other build still takes it.
// [Cluster.VariableVersions] does not count, since only a warning comes of it.
func (r Record) lowestFormat() int {
	carriesMore := len(r.plainCopies()) > 0 || len(r.Files) > 0
	isVariant := r.OnlyCluster != "" || r.CopyOf != ""
	namesFlux := slices.ContainsFunc(r.Clusters, func(c Cluster) bool { return c.FluxVersion != "" })
	if carriesMore || isVariant || namesFlux {
		return 2
	}
	for _, redirects := range r.Redirects {
		if slices.ContainsFunc(redirects, Redirect.needsFormat2) {
			return 2
		}
	}
	return 1
}

func (r Redirect) needsFormat2() bool {
	hasNewAction := slices.Contains([]Action{Watch, Exempt, TrustCA}, r.Action)
	hasNewField := len(r.Expressions) > 0 || r.EmbeddedVersion != ""
	return hasNewAction || hasNewField || slices.ContainsFunc(r.Children, Redirect.needsFormat2)
}
