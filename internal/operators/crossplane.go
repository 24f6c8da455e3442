package operators

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/bundle/bundle/internal/imagescan"
	"github.com/bundle/bundle/pkg/oci"
)

// maxPackages bounds a package's dependencies, with theirs.
const maxPackages = 500

// packages lists a Crossplane package and all that it depends on. Crossplane installs
// each repository once, at the highest tag in the first range that asks for it.
func (r *registry) packages(name string) ([]string, error) {
	if hasVariable(name) {
		return []string{name}, nil
	}
	root, err := oci.ParseImage(name)
	if err != nil {
		return nil, err
	}
	all := []oci.Reference{root}
	var names []string
	for i := 0; i < len(all); i++ {
		if i == maxPackages {
			return nil, fmt.Errorf("%s depends on more than %d packages", name, maxPackages)
		}
		names = append(names, all[i].String())
		if r.ignores(all[i].String()) {
			continue
		}
		dependencies, err := r.lookInto(all[i], "dependencies", dependenciesOf)
		if err != nil {
			return nil, fmt.Errorf("package %s: %w", all[i], err)
		}
		for _, dependency := range dependencies {
			next, err := r.resolveDependency(all[i], dependency)
			if err != nil {
				return nil, fmt.Errorf("%s depends on %s: %w", all[i], dependency, err)
			}
			if !slices.ContainsFunc(all, func(known oci.Reference) bool { return known.Name() == next.Name() }) {
				all = append(all, next)
			}
		}
	}
	return names, nil
}

// dependenciesOf reads a package's package.yaml. Each result is a repository, a space and a version range.
func dependenciesOf(contents *imagescan.Contents) (dependencies []string) {
	for _, file := range contents.Files {
		if file.Path != "/package.yaml" {
			continue
		}
		// The package's own description comes before its CRDs, which may be cut off.
		documents, _ := parseYAML(file.Text)
		for _, document := range documents {
			fields, _ := document.(map[string]any)
			spec, _ := fields["spec"].(map[string]any)
			listed, _ := spec["dependsOn"].([]any)
			for _, entry := range listed {
				d, _ := entry.(map[string]any)
				repository := cmp.Or(text(d["package"]), text(d["provider"]), text(d["configuration"]), text(d["function"]))
				dependencies = append(dependencies, repository+" "+text(d["version"]))
			}
		}
	}
	return dependencies
}

func (r *registry) resolveDependency(of oci.Reference, dependency string) (oci.Reference, error) {
	name, versions, _ := strings.Cut(dependency, " ")
	if host, _, _ := strings.Cut(name, "/"); !strings.ContainsAny(host, ".:") {
		name = of.Registry + "/" + name // Crossplane 1 takes its default registry, which is where such packages are
	}
	if strings.HasPrefix(versions, "sha256:") {
		return oci.ParseImage(name + "@" + versions)
	}
	repository, err := oci.ParseImage(name)
	if err != nil {
		return repository, err
	}
	constraint, err := semver.NewConstraint(versions)
	if err != nil {
		return repository, err
	}
	tags, err := r.tags(repository, "highest tag in "+versions, func(all []string) ([]string, error) {
		all = slices.DeleteFunc(all, func(tag string) bool {
			version, err := semver.NewVersion(tag)
			return err != nil || !constraint.Check(version)
		})
		best, _ := newest(all)
		return strings.Fields(best), nil
	})
	if err == nil && len(tags) == 0 {
		err = fmt.Errorf("no tag is in that range")
	}
	if err != nil {
		return repository, err
	}
	return repository.WithTag(tags[0]), nil
}
