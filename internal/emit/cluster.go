package emit

import (
	"fmt"
	"strings"

	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/release"
)

// ClusterOf picks one of a record's clusters. The name may be empty where there
// is only one.
func ClusterOf(record release.Record, name string) (release.Cluster, error) {
	var names []string
	for _, cluster := range record.Clusters {
		if cluster.Name == name || name == "" && len(record.Clusters) == 1 {
			return cluster, nil
		}
		names = append(names, cluster.Name)
	}
	choices := strings.Join(names, ", ")
	switch {
	case choices == "":
		return release.Cluster{}, fmt.Errorf("%w: %s %s lists no clusters, so leave --cluster out", blueprint.ErrInvalid, record.Name, record.Version)
	case name == "":
		return release.Cluster{}, fmt.Errorf("%w: %s %s serves several clusters; pick one with --cluster: %s", blueprint.ErrInvalid, record.Name, record.Version, choices)
	}
	return release.Cluster{}, fmt.Errorf("%w: %s %s has no cluster %q; it has %s", blueprint.ErrInvalid, record.Name, record.Version, name, choices)
}
