package nodes

import (
	"bytes"
	"encoding/pem"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/BurntSushi/toml"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/outfile"
)

// Write saves the settings at output, which is a folder for containerd and a
// file for every other format. It returns the path of each file in s.Files.
//
// Older node settings are replaced, except that k3s's keep their entries for
// other registries. If any other kind of file or one of the inputs is in the way,
// nothing is written. A runtime never sees half of a file, and only its owner can
// read one that holds the login.
func (s *Settings) Write(output string, inputs []string) ([]string, error) {
	paths := make([]string, len(s.Files))
	for i, file := range s.Files {
		paths[i] = filepath.Join(output, filepath.FromSlash(file.Path))
		if err := file.checkPlace(paths[i], inputs); err != nil {
			return nil, err
		}
		if s.format == K3s {
			merged, err := file.addEarlierK3s(paths[i])
			if err != nil {
				return nil, err
			}
			s.Files[i] = merged
		}
	}
	for i, file := range s.Files {
		if err := os.MkdirAll(filepath.Dir(paths[i]), 0o755); err != nil {
			return nil, invalidf("%s can't be written: %v", paths[i], err)
		}
		var mode fs.FileMode = 0o644
		if file.Secret {
			mode = 0o600
		}
		if err := outfile.Replace(paths[i], []byte(file.Content), mode); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// checkPlace fails if writing the file to path would lose anything but older settings.
func (f File) checkPlace(path string, inputs []string) error {
	// A file with the same content loses nothing, even if it is the one that --ca names.
	unchanged := kindOf("", func(old []byte) bool { return string(old) == f.Content })
	if outfile.Check(path, unchanged) == nil {
		return nil
	}
	if err := outfile.CheckNotInput([]string{path}, inputs); err != nil {
		return err
	}
	if filepath.Ext(f.Path) == ".crt" {
		return outfile.Check(path, kindOf("a file of certificates", onlyCertificates))
	}
	return outfile.Check(path, kindOf("a file of node settings", func(old []byte) bool {
		return isTOMLSettings(old) || isYAMLSettings(old)
	}))
}

// maxSettingsSize is far above the settings for thousands of images.
const maxSettingsSize = 16 << 20

func kindOf(name string, matches func(old []byte) bool) outfile.Kind {
	return outfile.Kind{Name: name, Matches: func(content io.Reader) bool {
		old, err := io.ReadAll(io.LimitReader(content, maxSettingsSize))
		complete := err == nil && len(old) < maxSettingsSize
		return complete && matches(old)
	}}
}

func onlyCertificates(data []byte) bool {
	block, rest := pem.Decode(data)
	if block == nil || block.Type != "CERTIFICATE" {
		return false
	}
	return !bytes.Contains(rest, []byte("-----BEGIN")) || onlyCertificates(rest)
}

// isTOMLSettings recognises containerd's hosts.toml and CRI-O's registries.conf.
func isTOMLSettings(data []byte) bool {
	var document map[string]any
	if err := toml.Unmarshal(data, &document); err != nil {
		return false
	}
	return hasOnlyKeys(document, "server", "capabilities", "override_path", "ca", "header", "host") ||
		hasOnlyKeys(document, "registry", "aliases")
}

// isYAMLSettings recognises the settings for k3s, Talos and OpenShift, and the admission policy.
func isYAMLSettings(data []byte) bool {
	objectKinds := []string{"ImageDigestMirrorSet", "ImageTagMirrorSet", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"}
	for text := range bytes.SplitSeq(data, []byte("\n---")) {
		var document map[string]any
		if err := yaml.Unmarshal(text, &document); err != nil {
			return false
		}
		// A whole Talos machine config has more keys, and holds the cluster's secrets.
		machine, _ := document["machine"].(map[string]any)
		isTalosPatch := hasOnlyKeys(document, "machine") && hasOnlyKeys(machine, "registries")
		isK3s := hasOnlyKeys(document, "mirrors", "configs")
		kind, _ := document["kind"].(string)
		isObject := slices.Contains(objectKinds, kind)
		if !isTalosPatch && !isK3s && !isObject {
			return false
		}
	}
	return true
}

// hasOnlyKeys reports whether a mapping has some of the given keys, and no other.
func hasOnlyKeys(document mapping, keys ...string) bool {
	for key := range document {
		if !slices.Contains(keys, key) {
			return false
		}
	}
	return len(document) > 0
}
