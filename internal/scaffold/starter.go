package scaffold

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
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
`

// starter returns the body of a blueprint for a tree with no Flux layout, and the files
// without which it would not work. leftOut has the folders that were no cluster's after all.
func (t *tree) starter(dir string, leftOut map[string]string, result *Result) (string, []newFile, error) {
	folders := t.outermostFolders()
	plain, loose := t.plainManifests()
	folders = append(folders, plain...)
	all, offered := slices.Clone(folders), findings(leftOut)
	folders = slices.DeleteFunc(folders, func(folder string) bool {
		if reason := t.reasonToLeaveOut(folder, all, leftOut); reason != "" && !isHidden(folder) {
			leftOut[folder] = reason
		}
		return leftOut[folder] != "" || isHidden(folder)
	})
	if len(folders) > 0 {
		loose = slices.DeleteFunc(loose, func(name string) bool { return path.Dir(name) != "." })
	}
	loose = slices.DeleteFunc(loose, func(name string) bool { return isFixture(name, nil) || isHidden(name) })
	result.LeftOut = findings(leftOut)
	if len(t.files) > 0 {
		result.Notes = []string{"The blueprint lists no clusters, since no Kustomization or FluxInstance here syncs one from this folder."}
	}
	if len(offered) == 0 {
		offered = result.LeftOut
	}
	if err := t.starterChoiceError(dir, folders, loose, offered); err != nil {
		return "", nil, err
	}

	switch {
	case len(loose) > 0:
		// Left to itself, Flux would take every YAML file here for a manifest.
		text := "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n"
		for _, name := range loose {
			text += "  - " + yamlString(name) + "\n"
		}
		return starterBody(slices.Insert(folders, 0, ".")), []newFile{{"kustomization.yaml", text}}, nil
	case len(folders) == 0:
		folder := t.unusedFolder("manifests")
		return starterBody([]string{folder}), []newFile{{folder + "/hello.yaml", exampleManifest}}, nil
	}
	return starterBody(folders), nil, nil
}

func starterBody(folders []string) string {
	body := "# Each entry becomes a Flux Kustomization, and takes any field of its spec.\nkustomize:\n"
	taken := map[string]bool{}
	for _, folder := range folders {
		body += fmt.Sprintf("  - name: %s\n    path: %s\n", yamlString(unusedName(taken, nameFrom(folder, "app"))), yamlString(fluxPath(folder)))
	}
	return body + starterTail
}

// reasonToLeaveOut says why one of a starter's folders is not meant to run, or gives "".
func (t *tree) reasonToLeaveOut(folder string, all []string, leftOut map[string]string) string {
	for _, other := range slices.Sorted(maps.Keys(leftOut)) {
		if within(other, folder) {
			return leftOut[other]
		}
	}
	if isFixture(folder+"/", nil) {
		return fixtureReason
	}
	for _, other := range all {
		isOverlay := t.contentsOf(folder).folders[other]
		if other != folder && within(other, folder) && !isOverlay && t.hasKustomization(other) {
			return fmt.Sprintf("it is switched off: the kustomization.yaml of %s does not list it", fluxPath(other))
		}
	}
	return ""
}

// starterChoiceError is nil if a starter's folders plainly belong in one cluster. leftOut has
// what to offer if nothing else is left.
func (t *tree) starterChoiceError(dir string, folders, loose []string, leftOut []Finding) error {
	failure := &ChoiceError{}
	charts := slices.DeleteFunc(slices.Clone(t.files), func(f *file) bool { return path.Base(f.path) != "Chart.yaml" })
	apart := func(folder string) bool { return path.Dir(folder) != path.Dir(folders[0]) }
	first, second := t.overlaysOfOneBase(folders)
	switch {
	case len(folders)+len(loose) == 0 && len(leftOut) > 0:
		failure.Problem = "none of its folders seems meant to run"
		for _, folder := range leftOut {
			failure.Choices = append(failure.Choices, Choice{dir, folder.Path, folder.Reason})
		}
	case first != "":
		failure.Problem = fmt.Sprintf("%s and %s share a base, so one cluster can't run both", fluxPath(first), fluxPath(second))
	case len(charts) > 0 && slices.ContainsFunc(folders, apart):
		failure.Problem = fmt.Sprintf("its manifests lie scattered among Helm charts, such as %s. A chart is packed only if a HelmRelease in the blueprint's folders installs it",
			fluxPath(path.Dir(charts[0].path)))
	default:
		return nil
	}
	failure.Problem = fmt.Sprintf("no Kustomization or FluxInstance in %s syncs a cluster from it, and %s.\nPick a folder, or repeat --path for several:", dir, failure.Problem)
	for _, folder := range folders {
		failure.Choices = append(failure.Choices, Choice{Dir: dir, Path: fluxPath(folder)})
	}
	return failure
}

// overlaysOfOneBase finds two folders that would fight over the objects of a base.
func (t *tree) overlaysOfOneBase(folders []string) (first, second string) {
	readBy := map[*file]string{}
	for _, folder := range folders {
		for _, f := range t.contentsOf(folder).manifests {
			if other := readBy[f]; other != "" && other != folder {
				return other, folder
			}
			readBy[f] = folder
		}
	}
	return "", ""
}

func (t *tree) unusedFolder(name string) string {
	taken := map[string]bool{}
	entries, _ := fs.ReadDir(t.disk, ".") // the scan has read it
	for _, entry := range entries {
		taken[entry.Name()] = true
	}
	return unusedName(taken, name)
}

// plainManifests finds the manifests that belong to no kustomization and no chart.
// It returns the highest folders that hold nothing but such manifests, which Flux
// can build as they are, and the manifests that lie in no such folder.
func (t *tree) plainManifests() (folders, loose []string) {
	var owned, others []string
	for _, file := range t.files {
		if isKustomizationFile(file.path) || path.Base(file.path) == "Chart.yaml" {
			owned = append(owned, path.Dir(file.path))
		}
		if isKustomizationFile(file.path) || !file.onlyObjects {
			others = append(others, file.path)
		}
	}
	for _, file := range t.files {
		isManifest := !file.isEmpty && file.onlyObjects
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
