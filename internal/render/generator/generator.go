// Package generator does what Flux's source-watcher does for an ArtifactGenerator. From
// the files of the generator's sources it makes the ExternalArtifacts that
// Kustomizations and HelmReleases then build from. It works in memory.
package generator

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/source"
)

// Generator is an ArtifactGenerator that has been checked.
type Generator struct {
	Sources []Input

	pattern   *pathPattern // nil without spec.pathPattern
	artifacts []artifact
}

// Input is a source that the copy steps know by its alias.
type Input struct {
	Alias     string `json:"alias"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Output is an ExternalArtifact in the generator's namespace.
type Output struct {
	Name  string
	Files *source.Files
}

type artifact struct {
	Name     string     `json:"name"`
	Revision string     `json:"revision"`
	Copy     []copyStep `json:"copy"`
}

// Parse reads an ArtifactGenerator, and reports every fault that shows without its files.
func Parse(obj *unstructured.Unstructured) (*Generator, error) {
	var parsed struct {
		Spec struct {
			Sources     []Input    `json:"sources"`
			PathPattern string     `json:"pathPattern"`
			Artifacts   []artifact `json:"artifacts"`
		} `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &parsed); err != nil {
		return nil, fmt.Errorf("spec does not fit the ArtifactGenerator schema: %w", err)
	}
	g := &Generator{Sources: parsed.Spec.Sources, artifacts: parsed.Spec.Artifacts}
	if len(g.Sources) == 0 || len(g.artifacts) == 0 {
		return nil, errors.New("spec.sources and spec.artifacts each need at least one entry")
	}
	var faults []error
	for i := range g.Sources {
		input := &g.Sources[i]
		input.Namespace = cmp.Or(input.Namespace, obj.GetNamespace())
		if slices.Contains([]string{input.Alias, input.Kind, input.Name}, "") {
			faults = append(faults, fmt.Errorf("spec.sources[%d] needs an alias, a kind and a name", i))
		} else if slices.Index(g.aliases(), input.Alias) < i {
			faults = append(faults, fmt.Errorf("two sources have the alias %q: rename one", input.Alias))
		}
	}
	if text := parsed.Spec.PathPattern; text != "" {
		var err error
		g.pattern, err = g.parsePattern(text)
		if err != nil {
			return nil, errors.Join(append(faults, fmt.Errorf("spec.pathPattern %q: %w", text, err))...)
		}
	} else {
		faults = append(faults, checkNames(g.artifacts))
	}
	for _, a := range g.artifacts {
		faults = append(faults, g.check(a)...)
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *Generator) check(a artifact) []error {
	var faults []error
	if len(a.Copy) == 0 {
		faults = append(faults, fmt.Errorf("artifact %q copies nothing: add a step under copy", a.Name))
	}
	if a.Revision != "" {
		if err := g.checkAlias(strings.TrimPrefix(a.Revision, "@")); err != nil {
			faults = append(faults, fmt.Errorf("artifact %q, revision: %w", a.Name, err))
		}
	}
	for i, step := range a.Copy {
		alias, _, err := splitAlias(step.From)
		if err == nil {
			err = cmp.Or(g.checkAlias(alias), step.check())
		}
		if err != nil {
			faults = append(faults, a.stepError(i, err))
		}
	}
	return faults
}

func (a artifact) stepError(i int, err error) error {
	return fmt.Errorf("artifact %q, copy[%d] (%s to %s): %w", a.Name, i, a.Copy[i].From, a.Copy[i].To, err)
}

func (g *Generator) aliases() []string {
	aliases := make([]string, len(g.Sources))
	for i, input := range g.Sources {
		aliases[i] = input.Alias
	}
	return aliases
}

func (g *Generator) checkAlias(alias string) error {
	if !slices.Contains(g.aliases(), alias) {
		return fmt.Errorf("no source has the alias %q: add it to spec.sources, or use one of %s", alias, strings.Join(g.aliases(), ", "))
	}
	return nil
}

func splitAlias(text string) (alias, rest string, err error) {
	alias, rest, ok := strings.Cut(text, "/")
	if !ok || !strings.HasPrefix(alias, "@") {
		return "", "", fmt.Errorf("%q names no source: write it as @alias/path", text)
	}
	return alias[1:], rest, nil
}

func checkNames(artifacts []artifact) error {
	var faults []error
	seen := map[string]bool{}
	for _, a := range artifacts {
		if len(validation.IsDNS1123Subdomain(a.Name)) > 0 {
			faults = append(faults, fmt.Errorf("artifact %q has no valid name: use lower-case letters, digits, dashes and dots", a.Name))
		} else if seen[a.Name] {
			faults = append(faults, fmt.Errorf("two artifacts are named %q: give each a name of its own", a.Name))
		}
		seen[a.Name] = true
	}
	return errors.Join(faults...)
}

// Outputs names the artifacts. With a pathPattern it names none, since the
// source's folders decide which there are.
func (g *Generator) Outputs() []string {
	if g.pattern != nil {
		return nil
	}
	names := make([]string, len(g.artifacts))
	for i, a := range g.artifacts {
		names[i] = a.Name
	}
	return names
}

// Run makes the artifacts from the sources' files, which are keyed by alias and hold no links.
func (g *Generator) Run(inputs map[string]fs.FS) ([]Output, error) {
	for _, input := range g.Sources {
		if inputs[input.Alias] == nil {
			return nil, fmt.Errorf("no files were given for the source %q", input.Alias)
		}
	}
	artifacts := g.artifacts
	if g.pattern != nil {
		var err error
		artifacts, err = g.pattern.expand(inputs[g.pattern.alias], artifacts)
		if err != nil {
			return nil, fmt.Errorf("spec.pathPattern %q: %w", g.pattern.text, err)
		}
	}
	var outputs []Output
	var faults []error
	for _, a := range artifacts {
		files, err := a.build(inputs)
		outputs = append(outputs, Output{Name: a.Name, Files: files})
		faults = append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return outputs, nil
}

func (a artifact) build(inputs map[string]fs.FS) (*source.Files, error) {
	staged := source.NewFiles()
	for i, step := range a.Copy {
		if err := step.run(inputs, staged); err != nil {
			return nil, a.stepError(i, err)
		}
	}
	return withoutIgnored(staged)
}
