package scaffold

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
)

var (
	// defaultSelf is the source that a blueprint takes for its own tree, unless it lists others.
	defaultSelf = object.NewID(object.GitRepository, fluxFolder, fluxFolder)
	// defaultRoot is the Kustomization that `flux bootstrap` makes.
	defaultRoot = object.NewID(object.Kustomization, fluxFolder, fluxFolder)
)

// clustersBody returns the part of a blueprint below its metadata, for a Flux repository.
// It adds the clusters to result.
func (t *tree) clustersBody(clusters []*candidate, result *Result) (string, error) {
	var text strings.Builder
	result.MultiTenant = slices.ContainsFunc(clusters, t.isMultiTenant)
	if result.MultiTenant {
		text.WriteString("# Flux runs with --no-cross-namespace-refs.\nmultiTenant: true\n")
	}
	if self := selfOf(clusters); !slices.Equal(self, []selfSource{{id: defaultSelf, base: "."}}) {
		text.WriteString("# The sources that mean this repository.\nself:\n")
		for _, source := range self {
			fmt.Fprintf(&text, "  - %s\n", yamlString(source.String()))
		}
	}
	text.WriteString("# One release serves every cluster; --cluster picks one.\nclusters:\n")
	taken := map[string]bool{}
	for _, c := range clusters {
		name := unusedName(taken, clusterName(c.folder))
		result.Clusters = append(result.Clusters, name)
		result.Roots = append(result.Roots, Finding{fluxPath(c.folder), c.reason})
		entry, err := c.entry()
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&text, "  - name: %s\n", yamlString(name))
		if version := c.fluxVersion(); version != "" {
			fmt.Fprintf(&text, "    fluxVersion: %q\n", version)
		}
		text.WriteString("    kustomize:\n" + entry)
	}
	result.Notes = branchNotes(clusters, result.Clusters)
	if base := clusters[0].base; base != "." {
		result.Notes = append(result.Notes, fmt.Sprintf("Flux's paths begin at %s, so `self` names that folder", fluxPath(base)))
	}
	return text.String(), nil
}

// selfOf lists the sources that mean this tree in any cluster. The first is one that a root builds from.
func selfOf(clusters []*candidate) (self []selfSource) {
	for _, c := range clusters {
		sources := c.self
		if len(sources) == 0 || sources[0].base != c.base {
			sources = slices.Concat([]selfSource{{id: defaultSelf, base: c.base}}, sources)
		}
		for _, source := range sources {
			if !source.implied && !slices.ContainsFunc(self, func(known selfSource) bool { return known.id == source.id }) {
				self = append(self, source)
			}
		}
	}
	return self
}

// minorVersion matches a version or a range that stays within one minor version of Flux.
var minorVersion = regexp.MustCompile(`^[v~]?(2\.\d+)(\.[\dx*]+)?$`)

// fluxVersion is that of a FluxInstance which the cluster does not apply, and so pack won't see. It may be "".
func (c *candidate) fluxVersion() string {
	if c.instance == nil || c.files[c.file] {
		return ""
	}
	version, _, _ := unstructured.NestedString(instanceSpec(c.instance), "distribution", "version")
	if match := minorVersion.FindStringSubmatch(version); match != nil {
		return match[1]
	}
	return ""
}

// entry is a cluster's root, as an item under `kustomize`.
func (c *candidate) entry() (string, error) {
	lines := []string{"name: " + fluxFolder}
	if c.kustomization != nil {
		id := idOf(c.kustomization)
		lines = []string{"name: " + yamlString(id.Name), "namespace: " + yamlString(id.Namespace)}
	}
	lines = append(lines, "path: "+yamlString(fluxPath(c.folder)))
	spec, err := yaml.Marshal(c.specToWrite())
	if err != nil {
		return "", fmt.Errorf("writing the Kustomization of %s: %w", c.file, err)
	}
	lines = append(lines, strings.Split(strings.TrimSuffix(string(spec), "\n"), "\n")...)
	return "      - " + strings.Join(lines, "\n        ") + "\n", nil
}

// specToWrite picks the fields of the root's spec that the blueprint must state. If the
// cluster applies the root's own file, pack reads them from there. Flux does not wait by
// default, and a blueprint does.
func (c *candidate) specToWrite() map[string]any {
	spec := map[string]any{"wait": false}
	if c.kustomization == nil {
		return spec
	}
	written, _ := c.kustomization.Field("spec").(map[string]any)
	switch {
	case !c.files[c.file]:
		maps.Copy(spec, written)
	case variable.MatchString(pathOf(c.kustomization)) && written["postBuild"] != nil:
		spec["postBuild"] = written["postBuild"] // without it, pack would not know the root by its path
	}
	// validation is a field of an API that Flux has retired.
	for _, field := range []string{"path", "sourceRef", "suspend", "validation"} {
		delete(spec, field)
	}
	return spec
}

// branchNotes points out clusters that sync different branches, since a release has only one.
func branchNotes(clusters []*candidate, names []string) []string {
	namesByBranch := map[string][]string{}
	for i, c := range clusters {
		if definition := c.rootSource(c); definition != nil && definition.GetKind() == object.GitRepository {
			branch := strings.TrimPrefix(source.FullReference(gitSpecOf(definition).Reference), "refs/heads/")
			namesByBranch[branch] = append(namesByBranch[branch], names[i])
		}
	}
	if len(namesByBranch) < 2 {
		return nil
	}
	note := "these clusters sync different branches, and a release gives all of them the files that are checked out:"
	for _, branch := range slices.Sorted(maps.Keys(namesByBranch)) {
		note += fmt.Sprintf("\n  %s: %s", branch, strings.Join(namesByBranch[branch], ", "))
	}
	return []string{note}
}
