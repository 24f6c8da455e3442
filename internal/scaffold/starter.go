package scaffold

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/yamlfile"
)

const exampleManifest = `# Replace this with your own manifests and HelmReleases.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hello
  namespace: default
data:
  greeting: Hello from bundle
`

const starterTail = `    # dependsOn: [another-name]
    # substitute: {region: north}
# Images are found in the manifests and charts. List here only the exceptions.
# images:
#   include: [ghcr.io/shop/tools:2.1]
#   ignore: ["ghcr.io/shop/debug:*"]
# platforms: [linux/amd64]
`

// starter returns the body of a blueprint for a tree with no Flux layout, and
// the files without which it would not work.
func (t scannedTree) starter() (body string, files []newFile) {
	folders, alternatives := t.kustomizeFolders()
	plain, loose := t.plainManifests()
	folders = append(folders, plain...)
	if len(folders) > 0 {
		loose = slices.DeleteFunc(loose, func(name string) bool { return path.Dir(name) != "." })
	}
	switch {
	case len(loose) > 0:
		// Left to itself, Flux would take every YAML file here for a manifest.
		text := "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n"
		for _, name := range loose {
			text += "  - " + yamlString(name) + "\n"
		}
		folders, files = slices.Insert(folders, 0, "."), []newFile{{"kustomization.yaml", text}}
	case len(folders) == 0:
		folder := t.unusedFolder("manifests")
		folders, files = []string{folder}, []newFile{{folder + "/hello.yaml", exampleManifest}}
	}

	body = "# Each entry becomes a Flux Kustomization, and takes any field of its spec.\nkustomize:\n"
	taken := map[string]bool{}
	for _, folder := range folders {
		body += fmt.Sprintf("  - name: %s\n    path: %s\n", yamlString(unusedName(taken, nameFrom(folder, "app"))), yamlString(fluxPath(folder)))
		for _, other := range alternatives[folder] {
			body += fmt.Sprintf("    # path: %s\n", yamlString(fluxPath(other)))
		}
	}
	return body + starterTail, files
}

func (t scannedTree) unusedFolder(name string) string {
	taken := map[string]bool{}
	entries, _ := fs.ReadDir(t.fs, ".") // the scan has read it
	for _, entry := range entries {
		taken[entry.Name()] = true
	}
	return unusedName(taken, name)
}

func (f scannedFile) isKustomization() bool {
	return strings.TrimSuffix(path.Base(f.path), path.Ext(f.path)) == "kustomization"
}

// kustomizeFolders returns the folders whose kustomization no other one uses.
// Overlays of one base would fight over its objects, so the first stands for
// all, and the others are its alternatives.
func (t scannedTree) kustomizeFolders() (folders []string, alternatives map[string][]string) {
	var candidates []string
	uses, used := map[string][]string{}, map[string]bool{}
	for _, file := range t.files {
		if !file.isKustomization() || len(file.documents) == 0 || file.documents[0].Lookup("kind").Text == "Component" {
			continue
		}
		dir := path.Dir(file.path)
		candidates = append(candidates, dir)
		for _, resource := range slices.Concat(file.documents[0].Lookup("resources").Children, file.documents[0].Lookup("bases").Children) {
			uses[dir] = append(uses[dir], path.Join(dir, resource.Text))
			used[path.Join(dir, resource.Text)] = true
		}
	}
	if slices.Contains(candidates, ".") {
		return []string{"."}, nil
	}
	alternatives = map[string][]string{}
	for _, dir := range slices.DeleteFunc(candidates, func(dir string) bool { return used[dir] }) {
		sharesABase := func(other string) bool {
			return slices.ContainsFunc(uses[dir], func(base string) bool { return slices.Contains(uses[other], base) })
		}
		if i := slices.IndexFunc(folders, sharesABase); i >= 0 {
			alternatives[folders[i]] = append(alternatives[folders[i]], dir)
		} else {
			folders = append(folders, dir)
		}
	}
	return folders, alternatives
}

// plainManifests finds the manifests that belong to no kustomization and no chart.
// It returns the highest folders that hold nothing but such manifests, which Flux
// can build as they are, and the manifests that lie in no such folder.
func (t scannedTree) plainManifests() (folders, loose []string) {
	var owned, others []string
	for _, file := range t.files {
		if file.isKustomization() || path.Base(file.path) == "Chart.yaml" {
			owned = append(owned, path.Dir(file.path))
		}
		if file.isKustomization() || !file.holdsOnlyObjects() {
			others = append(others, file.path)
		}
	}
	for _, file := range t.files {
		isManifest := len(file.documents) > 0 && file.holdsOnlyObjects()
		covered := withinAny(owned, file.path) || withinAny(folders, file.path)
		if !isManifest || covered {
			continue
		}
		highest := ""
		for dir := path.Dir(file.path); dir != "."; dir = path.Dir(dir) {
			if !slices.ContainsFunc(others, func(other string) bool { return within(dir, other) }) {
				highest = dir
			}
		}
		if highest == "" {
			loose = append(loose, file.path)
		} else {
			folders = append(folders, highest)
		}
	}
	return folders, loose
}

func (f scannedFile) holdsOnlyObjects() bool {
	return !f.unreadable && !slices.ContainsFunc(f.documents, func(n *yamlfile.Node) bool { return !isObject(n) })
}

// isObject reports whether a document is a Kubernetes object, or a list of them.
func isObject(n *yamlfile.Node) bool {
	typed := n.Has("apiVersion") && n.Has("kind")
	named := n.Lookup("metadata").Has("name") || n.Has("items")
	return typed && named && n.Get("kind").Text != "Blueprint"
}
