package nodes

import (
	"bytes"
	"fmt"

	"github.com/BurntSushi/toml"
	"sigs.k8s.io/yaml"
)

// File is one file of settings.
type File struct {
	// Path is the file's place in the output folder. It is empty if the format is one file.
	Path    string `json:"path,omitempty"`
	Content string `json:"content,omitempty"`
	// Secret says that the file holds the login.
	Secret bool `json:"secret"`
}

// mapping stands in for the Go types of other projects, which are too heavy to import.
type mapping = map[string]any

// addYAML adds a file with the documents as its content.
func (g *generator) addYAML(file File, documents ...mapping) error {
	var parts [][]byte
	for _, document := range documents {
		data, err := yaml.Marshal(document)
		if err != nil {
			return fmt.Errorf("encode the settings: %w", err)
		}
		parts = append(parts, data)
	}
	file.Content = string(bytes.Join(parts, []byte("---\n")))
	g.Files = append(g.Files, file)
	return nil
}

// addTOML adds a file with the document as its content.
func (g *generator) addTOML(file File, document any) error {
	var text bytes.Buffer
	if err := toml.NewEncoder(&text).Encode(document); err != nil {
		return fmt.Errorf("encode the settings: %w", err)
	}
	file.Content = text.String()
	g.Files = append(g.Files, file)
	return nil
}

// baseName names the files and objects that belong to this blueprint.
func (g *generator) baseName() string { return "bundle-" + g.record.Name }

// newObject makes a cluster-scoped Kubernetes object.
func (g *generator) newObject(apiVersion, kind, name string, spec mapping) mapping {
	labels := mapping{"app.kubernetes.io/managed-by": "bundle", "app.kubernetes.io/part-of": g.record.Name}
	return mapping{"apiVersion": apiVersion, "kind": kind, "metadata": mapping{"name": name, "labels": labels}, "spec": spec}
}
