package blueprint

import "testing"

func TestEachClusterGetsAVersionOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for _, version := range []string{"1.4.0", "1.4.0-rc.1", "1.4.0+build.7"} {
		for _, cluster := range []string{"plant-7", "plant_7", "plant.7", "plant..7", "Plant-7", "007"} {
			got := versionForCluster(version, cluster)
			if _, err := releaseVersion(got); err != nil || seen[got] {
				t.Errorf("%s for %s is %s, which is taken or invalid: %v", version, cluster, got, err)
			}
			seen[got] = true
		}
	}
}
