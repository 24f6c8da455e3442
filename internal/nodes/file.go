package nodes

import (
	"bytes"
	"fmt"

	"github.com/BurntSushi/toml"
	"sigs.k8s.io/yaml"
)

// File is one file of settings.
type File struct {
	// Path is the file's place in a folder, and empty where the format is one file.
	Path    string `json:"path,omitempty"`
	Content string `json:"content,omitempty"`
	// Secret says that it holds the login.
	Secret bool `json:"secret"`
}

// fields is a mapping in a format that has no Go types worth importing.
type fields = map[string]any

func (w *writer) addYAML(secret bool, documents ...fields) error {
	var parts [][]byte
	for _, document := range documents {
		data, err := yaml.Marshal(document)
		if err != nil {
			return fmt.Errorf("encode the settings: %w", err)
		}
		parts = append(parts, data)
	}
	w.Files = append(w.Files, File{Content: string(bytes.Join(parts, []byte("---\n"))), Secret: secret})
	return nil
}

func (w *writer) addTOML(path string, secret bool, document any) error {
	var text bytes.Buffer
	if err := toml.NewEncoder(&text).Encode(document); err != nil {
		return fmt.Errorf("encode the settings: %w", err)
	}
	w.Files = append(w.Files, File{Path: path, Content: text.String(), Secret: secret})
	return nil
}
