package generator

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/source"
)

// The parser's own message can quote a value, which may be secret.
var errNotMaps = errors.New("both must be YAML maps: mend the files, or use the Overwrite strategy")

// mergeYAML merges as Helm merges values files: maps deeply, all else replaced.
func mergeYAML(files ...[]byte) ([]byte, error) {
	merged := map[string]any{}
	for _, file := range files {
		values := map[string]any{}
		for reader := k8syaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(file))); ; {
			text, err := reader.Read()
			if errors.Is(err, io.EOF) {
				break
			}
			var document map[string]any
			if err != nil || yaml.Unmarshal(text, &document) != nil {
				return nil, errNotMaps
			}
			overlay(values, document)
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
