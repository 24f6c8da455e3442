package blueprint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
)

// ForCluster returns the blueprint of a release for the named cluster alone. Its version
// names the cluster, as in 1.4.0+cluster.plant-7, so that it has a tag of its own and
// still ranks as 1.4.0.
func (b *Blueprint) ForCluster(name string) (*Blueprint, error) {
	cluster, err := b.Cluster(name)
	if err != nil {
		return nil, err
	}
	narrowed := *b
	narrowed.OnlyCluster = cluster.Name
	narrowed.Clusters = []Cluster{cluster}
	narrowed.OtherClusters = slices.DeleteFunc(slices.Clone(b.Clusters), func(other Cluster) bool { return other.Name == cluster.Name })
	narrowed.Files = slices.DeleteFunc(slices.Clone(b.Files), func(file File) bool {
		return len(file.Clusters) > 0 && !slices.Contains(file.Clusters, cluster.Name)
	})
	narrowed.Version = versionForCluster(b.Version, cluster.Name)
	if len(narrowed.Version) > maxVersionLength {
		return nil, invalidf("the version %s is longer than the %d characters of a tag. Shorten the version or the cluster's name.", narrowed.Version, maxVersionLength)
	}
	return &narrowed, nil
}

var notInBuildMetadata = regexp.MustCompile(`[^0-9A-Za-z-]`)

func versionForCluster(version, cluster string) string {
	metadata := "cluster." + notInBuildMetadata.ReplaceAllString(cluster, "-")
	if notInBuildMetadata.MatchString(cluster) { // otherwise a_b and a-b would get the same version
		metadata += "." + digest.FromString(cluster).Encoded()[:8]
	}
	if strings.Contains(version, "+") {
		return version + "." + metadata
	}
	return version + "+" + metadata
}
