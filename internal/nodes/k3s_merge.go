package nodes

import (
	"fmt"
	"maps"
	"os"
	"reflect"

	"sigs.k8s.io/yaml"
)

// k3sCatchAll is the rewrite pattern that covers a whole registry.
const k3sCatchAll = "^(.*)$"

// k3sRegistries is k3s's registries.yaml. Both maps are keyed by a registry's host.
type k3sRegistries struct {
	Mirrors map[string]mapping `json:"mirrors"`
	Configs map[string]mapping `json:"configs,omitempty"`
}

// addEarlierK3s adds to k3s settings what the file at path has for other registries.
// k3s reads one file for all blueprints, so replacing it would cut off the others' images.
func (f File) addEarlierK3s(path string) (File, error) {
	var earlier, merged k3sRegistries
	data, err := os.ReadFile(path)
	if err != nil || yaml.Unmarshal(data, &earlier) != nil {
		return f, nil // there is no file, or checkPlace has accepted it as settings of another format
	}
	if err := yaml.Unmarshal([]byte(f.Content), &merged); err != nil {
		return f, fmt.Errorf("merge the settings: %w", err)
	}
	for host, mirror := range earlier.Mirrors {
		// An entry with no rewrite only allows plain HTTP to the site, which the earlier one does too.
		hasOnlyEndpoint := merged.Mirrors[host]["rewrite"] == nil && mirror["rewrite"] != nil
		if merged.Mirrors[host] == nil || hasOnlyEndpoint {
			merged.Mirrors[host] = mirror
			continue
		}
		addRewrites(merged.Mirrors[host], mirror)
	}
	for host, config := range earlier.Configs {
		if merged.Configs == nil {
			merged.Configs = map[string]mapping{}
		}
		if merged.Configs[host] == nil {
			merged.Configs[host] = config
			f.Secret = f.Secret || config["auth"] != nil
		}
	}
	content, err := yaml.Marshal(merged)
	if err != nil {
		return f, fmt.Errorf("merge the settings: %w", err)
	}
	f.Content = string(content)
	return f, nil
}

// addRewrites keeps an earlier mirror's rules for single repositories, as a flat
// layout has them, if both mirrors lead to the same registry.
func addRewrites(mirror, earlier mapping) {
	rewrites, _ := mirror["rewrite"].(mapping)
	kept, _ := earlier["rewrite"].(mapping)
	coversAll := rewrites[k3sCatchAll] != nil || kept[k3sCatchAll] != nil
	if kept == nil || coversAll || !reflect.DeepEqual(mirror["endpoint"], earlier["endpoint"]) {
		return
	}
	maps.Copy(kept, rewrites)
	mirror["rewrite"] = kept
}
