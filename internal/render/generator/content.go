package generator

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
)

// errNotMaps stands in for the parser's own error, which may quote a secret value.
var errNotMaps = errors.New("both must be YAML maps: correct the files, or use the Overwrite strategy")

// mergeYAML merges as Helm merges values files: maps deeply, all else replaced.
func mergeYAML(files ...[]byte) ([]byte, error) {
	merged := map[string]any{}
	for _, file := range files {
		documents, err := yamlfile.Values(file)
		if yamlfile.SafeToShow(err) {
			return nil, err
		}
		if err != nil {
			return nil, errNotMaps
		}
		values := map[string]any{}
		for _, document := range documents {
			fields, isMap := document.(map[string]any)
			if !isMap && document != nil {
				return nil, errNotMaps
			}
			overlay(values, fields)
		}
		overlay(merged, values)
	}
	return yaml.Marshal(merged)
}

func overlay(base, top map[string]any) {
	for key, value := range top {
		below, belowIsMap := base[key].(map[string]any)
		if above, ok := value.(map[string]any); ok && belowIsMap {
			overlay(below, above)
		} else {
			base[key] = value
		}
	}
}

// withoutIgnored drops what Flux leaves out of any artifact by default, such as
// pictures and .sops.yaml. No .sourceignore file has a say here.
func withoutIgnored(staged *source.Files) (*source.Files, error) {
	kept, ignored := source.NewFiles(), sourceignore.NewDefaultMatcher(nil, nil)
	return kept, fs.WalkDir(staged, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || ignored.Match(strings.Split(name, "/"), entry.IsDir()) {
			return err
		}
		if entry.IsDir() {
			kept.AddDir(name)
			return nil
		}
		data, err := staged.ReadFile(name)
		kept.Add(name, data)
		return err
	})
}
