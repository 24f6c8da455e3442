package blueprint

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/object"
)

// CopyOptions say how a copy differs from its blueprint.
type CopyOptions struct {
	// Name replaces metadata.name, and is put before the name of each top-level Kustomization.
	Name string
	// Set has variables for each top-level Kustomization that substitutes. They win over all others.
	Set map[string]string
}

// Copy returns the blueprint under another name or with other variables, as for a preview.
// The objects in the tree keep their names, so only variables can tell one copy's from another's.
func (b *Blueprint) Copy(opts CopyOptions) (*Blueprint, error) {
	copied := *b
	if opts.Name == b.Name {
		return nil, invalidf("%q is the blueprint's own name, so this release would replace it. Give the copy another --name, or leave that out.", b.Name)
	}
	if opts.Name != "" {
		if err := CheckName(opts.Name); err != nil {
			return nil, err
		}
		copied.Name, copied.CopyOf = opts.Name, b.Name
	}
	copied.Overrides = nil
	for _, name := range slices.Sorted(maps.Keys(opts.Set)) {
		if !variableName.MatchString(name) {
			return nil, invalidf("Flux can't substitute a variable named %q. Use letters, digits and underscores, and no digit first.", name)
		}
		copied.Overrides = append(copied.Overrides, Override{Name: name, Value: opts.Set[name], Declared: b.declares(name)})
	}
	copied.Clusters = nil
	for _, cluster := range b.Clusters {
		changes := copyChanges{set: opts.Set}
		if copied.CopyOf != "" {
			changes.names = namesInCopy(cluster, copied.Name)
		}
		copied.Clusters = append(copied.Clusters, changes.cluster(cluster))
	}
	return &copied, nil
}

// Override is a variable of [CopyOptions.Set].
type Override struct {
	Name, Value string
	// Declared says that the blueprint has it under `substitute`.
	Declared bool
}

func (b *Blueprint) declares(variable string) bool {
	for _, cluster := range b.Clusters {
		for _, k := range cluster.Kustomizations {
			if k.Spec.PostBuild == nil {
				continue
			}
			if _, found := k.Spec.PostBuild.Substitute[variable]; found {
				return true
			}
		}
	}
	return false
}

// copyChanges is what a copy changes in one cluster. The zero value changes nothing.
type copyChanges struct {
	set map[string]string
	// names has the new name of each object that the blueprint itself defines.
	names map[object.ID]string
}

// inSiteNamespace identifies an object, and takes the namespace that the site will choose to be flux-system.
func inSiteNamespace(kind, namespace, name string) object.ID {
	return object.NewID(kind, cmp.Or(namespace, defaultSelf.Namespace), name)
}

func namesInCopy(cluster Cluster, prefix string) map[object.ID]string {
	names := map[object.ID]string{}
	for _, k := range cluster.Kustomizations {
		names[inSiteNamespace(object.Kustomization, k.Namespace, k.Name)] = prefixed(prefix, k.Name)
	}
	for _, implied := range cluster.Objects {
		if implied.GetKind() == object.ConfigMap { // the implied sources never reach a cluster
			names[object.IDOf(implied)] = prefixed(prefix, implied.GetName())
		}
	}
	return names
}

// prefixed joins two names. Where the result is too long for a label's value, a hash replaces its end.
func prefixed(prefix, name string) string {
	joined := prefix + "-" + name
	if len(joined) <= validation.LabelValueMaxLength {
		return joined
	}
	return strings.TrimRight(joined[:maxNameLength], "-.") + "-" + digest.FromString(joined).Encoded()[:8]
}

// name is what an object is called in the copy.
func (c copyChanges) name(kind, namespace, name string) string {
	return cmp.Or(c.names[inSiteNamespace(kind, namespace, name)], name)
}

func (c copyChanges) cluster(original Cluster) Cluster {
	copied := original
	copied.Kustomizations, copied.Objects = nil, nil
	for _, k := range original.Kustomizations {
		k.Name = c.name(object.Kustomization, k.Namespace, k.Name)
		k.Spec = c.spec(k.Spec, k.Namespace)
		k.inCopy = c
		copied.Kustomizations = append(copied.Kustomizations, k)
	}
	for _, implied := range original.Objects {
		implied = implied.DeepCopy()
		implied.SetName(c.name(implied.GetKind(), implied.GetNamespace(), implied.GetName()))
		copied.Objects = append(copied.Objects, implied)
	}
	return copied
}

// spec returns the spec of a top-level Kustomization in a namespace, with the copy's names and variables.
func (c copyChanges) spec(original kustomizev1.KustomizationSpec, namespace string) kustomizev1.KustomizationSpec {
	spec := *original.DeepCopy()
	for i, dependency := range spec.DependsOn {
		name := c.name(object.Kustomization, cmp.Or(dependency.Namespace, namespace), dependency.Name)
		if name == dependency.Name && dependency.Namespace == "" {
			name = c.name(object.Kustomization, "", name)
		}
		spec.DependsOn[i].Name = name
	}
	for i, check := range spec.HealthChecks {
		spec.HealthChecks[i].Name = c.name(check.Kind, cmp.Or(check.Namespace, namespace), check.Name)
	}
	if spec.PostBuild == nil {
		return spec
	}
	for i, from := range spec.PostBuild.SubstituteFrom {
		spec.PostBuild.SubstituteFrom[i].Name = c.name(from.Kind, namespace, from.Name)
	}
	if spec.PostBuild.Substitute == nil {
		spec.PostBuild.Substitute = maps.Clone(c.set)
	}
	maps.Copy(spec.PostBuild.Substitute, c.set)
	return spec
}
