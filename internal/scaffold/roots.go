package scaffold

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

const (
	clustersFolder = "clusters"
	fluxFolder     = "flux-system"
	syncFile       = "gotk-sync.yaml"
)

// clusterRoot is the Kustomization from which Flux syncs one cluster. Its name,
// namespace and source are empty if the repository doesn't declare them.
type clusterRoot struct {
	cluster, path   string
	name, namespace string
	source          object.ID
}

// clusterRoots finds the clusters that a gotk-sync.yaml or a FluxInstance declares,
// and then adds each folder under clusters/ that none of those covers.
func (t scannedTree) clusterRoots() []clusterRoot {
	var roots []clusterRoot
	for _, file := range t.files {
		if root, ok := t.bootstrapRoot(file); ok {
			roots = append(roots, root)
		}
		roots = append(roots, t.operatorRoots(file)...)
	}
	for _, folder := range t.clusterFolders() {
		overlaps := func(root clusterRoot) bool { return within(folder, root.path) || within(root.path, folder) }
		if !slices.ContainsFunc(roots, overlaps) {
			roots = append(roots, clusterRoot{path: folder})
		}
	}
	// Where two roots have one path, keep the one that has a name.
	slices.SortStableFunc(roots, func(a, b clusterRoot) int { return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(b.name, a.name)) })
	roots = slices.CompactFunc(roots, func(a, b clusterRoot) bool { return a.path == b.path })
	taken := map[string]bool{}
	for i, root := range roots {
		roots[i].cluster = unusedName(taken, clusterName(root.path))
	}
	return roots
}

// clusterFolders returns the folders under clusters/, or those one level
// deeper where they are the ones that hold a flux-system folder.
func (t scannedTree) clusterFolders() (folders []string) {
	for _, folder := range t.folders(clustersFolder) {
		nested := slices.DeleteFunc(t.folders(folder), func(inner string) bool { return !t.isDir(path.Join(inner, fluxFolder)) })
		if len(nested) == 0 || t.isDir(path.Join(folder, fluxFolder)) {
			nested = []string{folder}
		}
		folders = append(folders, nested...)
	}
	return folders
}

func clusterName(dir string) string {
	if _, below, ok := strings.Cut("/"+dir, "/"+clustersFolder+"/"); ok {
		dir = below
	}
	name := strings.ReplaceAll(strings.TrimSuffix(dir, "/"+fluxFolder), "/", "-")
	if len(validation.IsValidLabelValue(name)) == 0 {
		return name
	}
	return nameFrom(dir, "default")
}

// bootstrapRoot reads the gotk-sync.yaml that `flux bootstrap` writes. That file
// lies in a folder named after Flux's namespace, inside the cluster's folder.
func (t scannedTree) bootstrapRoot(file scannedFile) (clusterRoot, bool) {
	if path.Base(file.path) != syncFile {
		return clusterRoot{}, false
	}
	root := clusterRoot{path: path.Dir(path.Dir(file.path))}
	for _, document := range file.documents {
		if document.Lookup("kind").Text != "Kustomization" {
			continue
		}
		root.name, root.namespace = document.Lookup("metadata", "name").Text, document.Lookup("metadata", "namespace").Text
		ref := document.Lookup("spec", "sourceRef")
		root.source = object.NewID(
			cmp.Or(ref.Lookup("kind").Text, defaultSelf.Kind),
			cmp.Or(ref.Lookup("namespace").Text, root.namespace, defaultSelf.Namespace),
			cmp.Or(ref.Lookup("name").Text, defaultSelf.Name),
		)
		// People copy this file to another cluster's folder, and correct its path with a
		// patch. So under clusters/, a path that leads elsewhere is not believed.
		declared, exists := t.syncPath(document.Lookup("spec", "path").Text)
		copied := within(clustersFolder, root.path) && !within(root.path, declared)
		if exists && !copied {
			root.path = declared
		}
		return root, true
	}
	return root, path.Base(path.Dir(file.path)) == fluxFolder
}

// operatorRoots reads the sync of each FluxInstance in a file.
func (t scannedTree) operatorRoots(file scannedFile) (roots []clusterRoot) {
	for _, document := range file.documents {
		sync := instanceSpec(document).Lookup("sync")
		if dir, ok := t.syncPath(sync.Lookup("path").Text); ok {
			namespace := cmp.Or(document.Lookup("metadata", "namespace").Text, defaultSelf.Namespace)
			name := cmp.Or(sync.Lookup("name").Text, namespace)
			source := object.NewID(cmp.Or(sync.Lookup("kind").Text, defaultSelf.Kind), namespace, name)
			roots = append(roots, clusterRoot{path: dir, name: name, namespace: namespace, source: source})
		}
	}
	return roots
}

// innerRoot finds a subfolder that a FluxInstance's sync path is relative to. That
// happens where the repository is pushed as an artifact from the subfolder.
func (t scannedTree) innerRoot() (string, bool) {
	for _, file := range t.files {
		for _, document := range file.documents {
			declared := instanceSpec(document).Lookup("sync", "path").Text
			for dir := path.Dir(file.path); declared != "" && dir != "."; dir = path.Dir(dir) {
				if t.isDir(path.Join(dir, declared)) {
					return dir, true
				}
			}
		}
	}
	return "", false
}

// instanceSpec returns the spec of a FluxInstance, also of one that the operator's chart makes.
func instanceSpec(document *yamlfile.Node) *yamlfile.Node {
	switch document.Lookup("kind").Text {
	case "FluxInstance":
		return document.Lookup("spec")
	case "HelmRelease":
		return document.Lookup("spec", "values", "instance")
	case "": // a file of values
		return document.Lookup("instance")
	default:
		return &yamlfile.Node{}
	}
}

// syncPath cleans a declared path, and reports whether it is a folder of this tree.
func (t scannedTree) syncPath(declared string) (string, bool) {
	clean := path.Clean("./" + strings.ReplaceAll(declared, `\`, "/"))
	return clean, declared != "" && t.isDir(clean)
}

// multiTenant reports whether the repository runs Flux with --no-cross-namespace-refs.
func (t scannedTree) multiTenant() bool {
	for _, file := range t.files {
		if file.hasLockdownFlag && t.configuresFlux(file.path) {
			return true
		}
		for _, document := range file.documents {
			spec := instanceSpec(document)
			patchedIn := file.hasLockdownFlag && spec.Has("kustomize")
			if patchedIn || spec.Lookup("cluster", "multitenant").Text == "true" {
				return true
			}
		}
	}
	return false
}

// configuresFlux reports whether a file lies in Flux's own folder, whatever that is called.
func (t scannedTree) configuresFlux(name string) bool {
	return strings.Contains("/"+name, "/"+fluxFolder+"/") ||
		slices.ContainsFunc(t.files, func(file scannedFile) bool { return file.path == path.Join(path.Dir(name), syncFile) })
}
