package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/generator"
	"github.com/bundle/bundle/internal/source"
)

// generatedTree finds the ArtifactGenerator that makes an ExternalArtifact, and runs it.
func (p *pass) generatedTree(ctx context.Context, id object.ID, via []object.ID) (*source.Tree, error) {
	for _, o := range p.list(object.ArtifactGenerator, id.Namespace) {
		maker, _ := o.ID(id.Namespace)
		parsed, err := generator.Parse(o.Unstructured)
		if err != nil {
			return nil, about(maker, err)
		}
		names := parsed.Outputs() // none if a pathPattern decides them
		makesOthers := len(names) > 0 && !slices.Contains(names, id.Name)
		if makesOthers || slices.Contains(via, maker) {
			continue
		}
		outputs, err := p.runGenerator(ctx, maker, o, parsed, append(slices.Clone(via), id, maker))
		if err != nil || outputs[id.Name] != nil {
			return outputs[id.Name], about(maker, err)
		}
	}
	return nil, p.missingSourceError(id)
}

// runGenerator gives the files of each artifact that a generator makes, by name.
func (p *pass) runGenerator(ctx context.Context, id object.ID, o *object.Object, parsed *generator.Generator, via []object.ID) (map[string]*source.Tree, error) {
	if p.isExternal(id) {
		return nil, errExternal
	}
	if err := checkDecided(p.peek(id).by, o, "sources", "artifacts"); err != nil {
		return nil, err
	}
	inputs := map[string]fs.FS{}
	var external []object.ID
	for _, input := range parsed.Sources {
		from := object.NewID(input.Kind, cmp.Or(input.Namespace, id.Namespace), input.Name)
		tree, err := p.inputTree(ctx, from, via)
		if errors.Is(err, errExternal) {
			external = append(external, from)
		} else if err != nil {
			return nil, err
		}
		inputs[input.Alias] = tree
	}
	if len(external) == len(parsed.Sources) {
		return nil, errExternal
	}
	if len(external) > 0 {
		return nil, mixedSourcesError(id, external[0])
	}

	key := object.Key(o.Field("spec"))
	for _, alias := range slices.Sorted(maps.Keys(inputs)) {
		key += fmt.Sprintf(" %p", inputs[alias])
	}
	return p.generated.Get(key, func() (map[string]*source.Tree, error) {
		outputs, err := parsed.Run(inputs)
		trees := map[string]*source.Tree{}
		for _, output := range outputs {
			trees[output.Name] = source.NewTree(output.Files, source.TreeOptions{Verbatim: true})
		}
		return trees, err
	})
}

// inputTree gives the files of a generator's source. A HelmChart gives its unpacked chart.
func (p *pass) inputTree(ctx context.Context, id object.ID, via []object.ID) (*source.Tree, error) {
	if id.Kind != object.HelmChart {
		return p.tree(ctx, id, via)
	}
	chart, err := p.namedHelmChart(ctx, id)
	if err != nil {
		return nil, err
	}
	return p.trees.Get(chart.Artifact.Descriptor.Digest.String(), func() (*source.Tree, error) {
		files, err := source.Untar(chart.Data)
		if err != nil {
			return nil, err
		}
		return source.NewTree(files, source.TreeOptions{Verbatim: true}), nil
	})
}
