package kustomize

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/bundle/bundle/internal/source"
)

// maxBaseDepth ends a loop of remote bases or links, whose paths never repeat.
const maxBaseDepth = 32

// pathFields are the places where a kustomization file names another file.
var pathFields = [][]string{
	{"resources"}, {"bases"}, {"components"}, {"crds"}, {"configurations"},
	{"generators"}, {"transformers"}, {"validators"}, {"openapi", "path"},
	{"patches"}, {"patches", "path"}, {"patchesStrategicMerge"}, {"patchesJson6902", "path"}, {"replacements", "path"},
	{"configMapGenerator", "files"}, {"configMapGenerator", "envs"}, {"configMapGenerator", "env"},
	{"secretGenerator", "files"}, {"secretGenerator", "envs"}, {"secretGenerator", "env"},
}

// pluginFields name the configurations of built-in plugins, and pluginPaths are
// the places where one of those names a file.
var (
	pluginFields = []string{"generators", "transformers", "validators"}
	pluginPaths  = [][]string{{"path"}, {"paths"}, {"files"}, {"envs"}, {"env"}, {"replacements", "path"}, {"targetFilePath"}}
	fileAtURL    = regexp.MustCompile(`(?i)^([^=\s]+=)?https?://`)
)

// survey walks the kustomization files before kustomize does. It brings remote
// bases in, so that kustomize never dials out, and it reports every bad path
// with its line, where kustomize stops at the first and gives none.
type survey struct {
	*view
	remote       source.Fetcher
	seen         map[string]bool
	customSchema bool
	// inPlugins is set below a plugin field, where resources are configurations.
	inPlugins bool
}

func (s *survey) folder(ctx context.Context, folder string, depth int) error {
	file, ok := s.kustomizationIn(folder)
	if !ok || s.seen[file] {
		return nil
	}
	s.seen[file] = true
	data, err := s.readFile(file)
	if err != nil {
		return err
	}
	rewritten, err := s.file(ctx, file, data, depth)
	if rewritten != nil {
		s.put(file, rewritten)
	}
	return err
}

// file checks one kustomization file. If that names anything remote, it returns
// a version which names the local copies.
func (s *survey) file(ctx context.Context, file string, data []byte, depth int) ([]byte, error) {
	if depth > maxBaseDepth {
		return nil, fmt.Errorf("%s: bases nest deeper than %d: look for a base that includes itself", file, maxBaseDepth)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(document.Content) == 0 {
		return nil, nil
	}
	root := document.Content[0]
	s.customSchema = s.customSchema || len(scalarsAt(root, "openapi", "path"))+len(scalarsAt(root, "openapi", "version")) > 0

	var faults []error
	changed := false
	for _, field := range pathFields {
		for _, entry := range scalarsAt(root, field...) {
			written := entry.Value
			if err := s.entry(ctx, path.Dir(file), field, entry, depth); err != nil {
				switch {
				case errors.As(err, new(placed)):
				case s.generated[file] != nil:
					err = fmt.Errorf("%s: %w", field[0], err) // no line of the user's
				default:
					err = placed{file, entry.Line, err}
				}
				faults = append(faults, err)
			}
			changed = changed || entry.Value != written
		}
	}
	if !changed || len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	return yaml.Marshal(&document)
}

func (s *survey) entry(ctx context.Context, folder string, field []string, entry *yaml.Node, depth int) error {
	key, location := "", entry.Value
	if !s.inPlugins && slices.Contains(pluginFields, field[0]) {
		s.inPlugins = true
		defer func() { s.inPlugins = false }()
	}
	if location == "" || strings.Contains(location, "\n") || strings.HasPrefix(location, "{") {
		return s.checkPlugins("the entry", []byte(location)) // written in place
	}
	if field[len(field)-1] == "files" {
		if before, after, found := strings.Cut(location, "="); found && !strings.Contains(before, "://") {
			key, location = before+"=", after
		}
	}
	if _, err := s.stat(path.Join(folder, location)); err != nil && isRemote(location) {
		if location, err = s.vendor(ctx, folder, location, len(field) == 1); err != nil {
			return err
		}
		entry.Value = key + location
	}

	name := path.Join(folder, location)
	if _, inside := source.Below(s.mountOf(folder), name); !inside || path.IsAbs(location) || name == ".." || strings.HasPrefix(name, "../") {
		return fmt.Errorf("%s leaves the tree: Flux reads only what is below the source's root, so copy it in", location)
	}
	isDir, err := s.stat(name)
	switch {
	case err != nil:
		return fmt.Errorf("%w: correct or remove the entry", err)
	case isDir:
		return s.folder(ctx, name, depth+1)
	case s.inPlugins:
		data, err := s.readFile(name)
		return errors.Join(err, s.checkPlugins(name, data))
	}
	return nil
}

// checkPlugins refuses a URL that kustomize would fetch by itself, here and at the site.
func (s *survey) checkPlugins(name string, data []byte) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); s.inPlugins; {
		var document yaml.Node
		if decoder.Decode(&document) != nil || len(document.Content) == 0 {
			break // kustomize reports what is no YAML
		}
		for _, field := range pluginPaths {
			if slices.ContainsFunc(scalarsAt(document.Content[0], field...), func(file *yaml.Node) bool { return fileAtURL.MatchString(file.Value) }) {
				return fmt.Errorf("%s loads a URL, which can't be carried from there: keep that file in the repository", name)
			}
		}
	}
	return nil
}

// scalarsAt gives the strings at a path of keys, looking through lists.
func scalarsAt(node *yaml.Node, keys ...string) (scalars []*yaml.Node) {
	switch {
	case node.Kind == yaml.AliasNode && node.Alias.Kind == yaml.ScalarNode:
		return scalarsAt(node.Alias, keys...)
	case node.Kind == yaml.ScalarNode && len(keys) == 0 && node.Tag != yaml.NodeTagNull:
		return []*yaml.Node{node}
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			scalars = append(scalars, scalarsAt(item, keys...)...)
		}
	case node.Kind == yaml.MappingNode && len(keys) > 0:
		for i := 0; i+1 < len(node.Content); i += 2 {
			if strings.EqualFold(node.Content[i].Value, keys[0]) {
				scalars = append(scalars, scalarsAt(node.Content[i+1], keys[1:]...)...)
			}
		}
	}
	return scalars
}

// placed is a fault on a line of a kustomization file.
type placed struct {
	file string
	line int
	err  error
}

func (p placed) Error() string { return fmt.Sprintf("%s:%d: %v", p.file, p.line, p.err) }
func (p placed) Unwrap() error { return p.err }
