package kustomize

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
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

// precheck walks the kustomization files before kustomize does, for three reasons.
// It fetches remote bases, so that kustomize never dials out. It checks inline patches
// against the limits. And it reports every bad path with its line, where kustomize
// would stop at the first and give no line.
type precheck struct {
	*buildFS
	remote source.Fetcher
	seen   map[string]bool
	// customSchema records that some file brings an OpenAPI schema of its own.
	customSchema bool
	// inPlugins is set while the walk is below one of pluginFields. The resources
	// there are configurations of plugins, and not manifests.
	inPlugins bool
}

// folder checks the kustomization file in a folder, if it has one that is not checked yet.
func (c *precheck) folder(ctx context.Context, folder string, depth int) error {
	file, ok := c.kustomizationIn(folder)
	if !ok || c.seen[file] {
		return nil
	}
	c.seen[file] = true
	data, err := c.readFile(file)
	if err != nil {
		return err
	}
	rewritten, err := c.file(ctx, file, data, depth)
	if rewritten != nil {
		c.put(file, rewritten)
	}
	return err
}

// file checks one kustomization file. If that names anything remote, it returns
// a version which names the local copies.
func (c *precheck) file(ctx context.Context, file string, data []byte, depth int) ([]byte, error) {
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
	if err := checkEmbeddedYAML(root); err != nil {
		if c.generated[file] != nil {
			return nil, fmt.Errorf("a patch in its spec: %w", errors.Unwrap(err))
		}
		return nil, fmt.Errorf("%s:%w", file, err)
	}
	if scalarsAt(root, "openapi", "path") != nil || scalarsAt(root, "openapi", "version") != nil {
		c.customSchema = true
	}

	var faults []error
	// kustomize's own error would quote every literal of the Secret.
	for _, literal := range scalarsAt(root, "secretGenerator", "literals") {
		if strings.Index(literal.Value, "=") < 1 {
			faults = append(faults, c.atLine(file, []string{"secretGenerator"}, literal, errors.New("a Secret's literal has no key: write it as KEY=VALUE")))
		}
	}
	changed := false
	for _, field := range pathFields {
		for _, entry := range scalarsAt(root, field...) {
			written := entry.Value
			if err := c.entry(ctx, path.Dir(file), field, entry, depth); err != nil {
				faults = append(faults, c.atLine(file, field, entry, err))
			}
			changed = changed || entry.Value != written
		}
	}
	if !changed || len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	return kyaml.Marshal(&document)
}

// atLine says which entry an error is about, unless a deeper file has said so already.
func (c *precheck) atLine(file string, field []string, entry *yaml.Node, err error) error {
	switch {
	case errors.As(err, new(lineError)):
		return err
	case c.generated[file] != nil: // its lines mean nothing to the user
		return fmt.Errorf("%s: %w", field[0], err)
	default:
		return lineError{file, entry.Line, err}
	}
}

// checkEmbeddedYAML checks every string below a node against the limits, since
// kustomize parses patches and plugins that are written as strings. The error starts
// with the string's line.
func checkEmbeddedYAML(node *yaml.Node) error {
	if err := yamlfile.Check([]byte(node.Value)); err != nil {
		return fmt.Errorf("%d: in the YAML that is written here, %w", node.Line, err)
	}
	for _, child := range node.Content {
		if err := checkEmbeddedYAML(child); err != nil {
			return err
		}
	}
	return nil
}

// entry checks one path in a kustomization file. If the path is remote, it fetches
// that and changes the entry to name the copy.
func (c *precheck) entry(ctx context.Context, folder string, field []string, entry *yaml.Node, depth int) error {
	key, location := "", entry.Value
	if !c.inPlugins && slices.Contains(pluginFields, field[0]) {
		c.inPlugins = true
		defer func() { c.inPlugins = false }()
	}
	inline := strings.Contains(location, "\n") || strings.HasPrefix(location, "{")
	if inline || location == "" {
		return c.checkPlugins("the entry", []byte(location))
	}
	if field[len(field)-1] == "files" {
		if before, after, found := strings.Cut(location, "="); found && !strings.Contains(before, "://") {
			key, location = before+"=", after
		}
	}
	if _, err := c.stat(path.Join(folder, location)); err != nil && isRemote(location) {
		location, err = c.fetchRemote(ctx, folder, location, len(field) == 1)
		if err != nil {
			return err
		}
		entry.Value = key + location
	}

	name := path.Join(folder, location)
	_, inMount := source.Below(c.mountOf(folder), name)
	aboveRoot := name == ".." || strings.HasPrefix(name, "../")
	if !inMount || aboveRoot || path.IsAbs(location) {
		return fmt.Errorf("%s leaves the tree: Flux reads only what is below the source's root, so copy it in", location)
	}
	isDir, err := c.stat(name)
	switch {
	case err != nil:
		return fmt.Errorf("%w: correct or remove the entry", err)
	case isDir:
		return c.folder(ctx, name, depth+1)
	case c.inPlugins:
		data, err := c.readFile(name)
		return errors.Join(err, c.checkPlugins(name, data))
	}
	return nil
}

// checkPlugins checks the configurations of plugins, if the walk is among those. It
// refuses a URL, which kustomize would fetch by itself, here and again at the site.
func (c *precheck) checkPlugins(name string, data []byte) error {
	if !c.inPlugins {
		return nil
	}
	documents, _ := yamlfile.Documents(data) // kustomize reports what is not YAML
	isURL := func(file *yaml.Node) bool { return fileAtURL.MatchString(file.Value) }
	for _, document := range documents {
		if err := checkEmbeddedYAML(document); err != nil {
			return fmt.Errorf("%s:%w", name, err)
		}
		for _, field := range pluginPaths {
			if slices.ContainsFunc(scalarsAt(document, field...), isURL) {
				return fmt.Errorf("%s loads a URL, which can't be carried from there: keep that file in the repository", name)
			}
		}
	}
	return nil
}

// scalarsAt gives the strings at a path of keys. It looks through lists, aliases and merge keys.
func scalarsAt(node *yaml.Node, keys ...string) (scalars []*yaml.Node) {
	switch {
	case node.Kind == yaml.AliasNode: // the limits rule out a loop
		return scalarsAt(node.Alias, keys...)
	case node.Kind == yaml.ScalarNode && len(keys) == 0 && node.Tag != kyaml.NodeTagNull:
		return []*yaml.Node{node}
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			scalars = append(scalars, scalarsAt(item, keys...)...)
		}
	case node.Kind == yaml.MappingNode && len(keys) > 0:
		for i := 0; i+1 < len(node.Content); i += 2 {
			key, value := node.Content[i].Value, node.Content[i+1]
			if key == "<<" {
				scalars = append(scalars, scalarsAt(value, keys...)...)
			} else if strings.EqualFold(key, keys[0]) {
				scalars = append(scalars, scalarsAt(value, keys[1:]...)...)
			}
		}
	}
	return scalars
}

// lineError is a fault on a line of a kustomization file.
type lineError struct {
	file string
	line int
	err  error
}

func (p lineError) Error() string { return fmt.Sprintf("%s:%d: %v", p.file, p.line, p.err) }
func (p lineError) Unwrap() error { return p.err }
