package render

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
)

// errExternal ends the work on a node whose source the site serves.
var errExternal = errors.New("the site serves this source")

// sourceOf is the source that a Kustomization, HelmRelease or HelmChart names.
func sourceOf(o *object.Object, id object.ID) object.ID {
	for _, path := range [][]string{{"spec", "chartRef"}, {"spec", "chart", "spec", "sourceRef"}, {"spec", "sourceRef"}} {
		if ref := o.Field(path...); ref != nil {
			return referenceIn(ref, id.Namespace)
		}
	}
	return object.ID{}
}

// source looks at a source object itself. Most are fetched only for what builds
// from them; a HelmChart names a chart of its own.
func (p *pass) source(ctx context.Context, n *Node) (err error) {
	switch {
	case p.isExternal(n.ID):
		return errExternal
	case n.ID.Kind == object.ArtifactGenerator:
		if inputs := n.References("sources"); len(inputs) > 0 && !slices.ContainsFunc(inputs, func(id object.ID) bool { return !p.isExternal(id) }) {
			return errExternal
		}
	case n.ID.Kind == object.HelmChart && p.isExternal(n.Source):
		return errExternal
	case n.ID.Kind == object.HelmChart && p.in.Charts != NoCharts:
		n.Chart, err = p.helmChart(ctx, n.ID, placed{n.Object, n.Parent})
	}
	return err
}

// find gives the object of a source, with its spec in Flux's type.
func find[T any](p *pass, id object.ID, spec *T) (placed, error) {
	if p.isExternal(id) {
		return placed{}, errExternal
	}
	found := p.lookup(id)
	if found.object == nil {
		return found, missing(id)
	}
	err := decided(found.by, found.object, "url", "ref", "include", "layerSelector", "type")
	if err == nil {
		err = decodeSpec(p, found.object, spec)
	}
	return found, about(id, err)
}

func missing(id object.ID) error {
	if id.Name == "" {
		return errors.New("it names no source: give it a sourceRef")
	}
	return fmt.Errorf("nothing in the tree defines %s.\nAdd it; or list it in the blueprint under `self` if it means this repository, or under `external` if the site serves it", id)
}

func about(id object.ID, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", id, err)
}

// tree gives a source's files. via lists the sources that lead to this one.
func (p *pass) tree(ctx context.Context, id object.ID, via []object.ID) (*source.Tree, error) {
	switch {
	case p.isExternal(id):
		return nil, errExternal
	case slices.Contains(via, id):
		return nil, fmt.Errorf("%s takes its own files in, which is a cycle: remove that include", id)
	case p.isSelf(id):
		return p.selfTree(ctx, id, via)
	}
	switch id.Kind {
	case object.GitRepository:
		return p.gitTree(ctx, id, via)
	case object.OCIRepository:
		var spec sourcev1.OCIRepositorySpec
		layer, err := p.ociLayer(ctx, id, &spec)
		if err != nil {
			return nil, err
		}
		tree, err := p.ociTree(layer, spec)
		return tree, about(id, err)
	case object.ExternalArtifact:
		return p.generatedTree(ctx, id, via)
	case object.Bucket:
		return nil, BucketError(id)
	case "":
		return nil, missing(id)
	}
	return nil, fmt.Errorf("%s holds no files to build from: name a GitRepository, an OCIRepository or an ExternalArtifact", id)
}

// BucketError says that a Bucket can't be carried.
func BucketError(id object.ID) error {
	return fmt.Errorf("%s can't be carried, as a bucket has no version to pin.\nMove its files to Git or a registry, or list it under `external` if the site serves it", id)
}

// selfTree is the input's tree, under the rules of its source object if the
// tree holds one.
func (p *pass) selfTree(ctx context.Context, id object.ID, via []object.ID) (*source.Tree, error) {
	var spec sourcev1.GitRepositorySpec
	if id.Kind == object.GitRepository {
		if found := p.lookup(id); found.object != nil {
			if err := decode(found.object.Field("spec"), &spec); err != nil {
				return nil, about(id, err)
			}
		}
	}
	if spec.Ignore == nil && len(spec.Include)+len(spec.SparseCheckout) == 0 {
		return p.in.Tree, nil
	}
	return p.shaped(ctx, id, spec, via, fmt.Sprintf("%p", p.in.Tree), p.in.Tree.With)
}

func (p *pass) gitTree(ctx context.Context, id object.ID, via []object.ID) (*source.Tree, error) {
	var spec sourcev1.GitRepositorySpec
	found, err := find(p, id, &spec)
	if err != nil {
		return nil, err
	}
	snapshot, err := p.fetcher.Git(ctx, id.Name, spec)
	if err != nil {
		return nil, about(id, err)
	}
	noteFetched(ctx, Fetched{id, id.Namespace, found.object.Field("spec", "verify"), snapshot.Pin, nil})
	return p.shaped(ctx, id, spec, via, object.Key(snapshot.Commit, spec.RecurseSubmodules), func(opts source.TreeOptions) *source.Tree {
		return source.NewTree(snapshot.Files, opts)
	})
}

// shaped applies a GitRepository's ignore, sparseCheckout and include.
func (p *pass) shaped(ctx context.Context, id object.ID, spec sourcev1.GitRepositorySpec, via []object.ID, key string, open func(source.TreeOptions) *source.Tree) (*source.Tree, error) {
	opts := source.TreeOptions{Includes: map[string]fs.FS{}}
	if spec.Ignore != nil {
		opts.Ignore = *spec.Ignore
	}
	for _, folder := range spec.SparseCheckout {
		opts.Only = append(opts.Only, PathOf(folder))
	}
	key += object.Key(opts.Ignore, opts.Only)
	for _, include := range spec.Include {
		other := object.NewID(object.GitRepository, id.Namespace, include.GitRepositoryRef.Name)
		tree, err := p.tree(ctx, other, append(slices.Clone(via), id))
		if errors.Is(err, errExternal) {
			return nil, mixed(id, other)
		} else if err != nil {
			return nil, about(id, err)
		}
		from, fromErr := source.Clean(include.GetFromPath())
		to, toErr := source.Clean(include.GetToPath())
		if err := errors.Join(fromErr, toErr); err != nil {
			return nil, about(id, err)
		}
		if _, err := tree.Stat(from); err != nil {
			return nil, fmt.Errorf("%s: in %s, %w: correct the include's fromPath", id, other, err)
		}
		if opts.Includes[to], err = fs.Sub(tree, from); err != nil {
			return nil, about(id, err)
		}
		key += fmt.Sprintf(" %p %q %q", tree, from, to)
	}
	return p.trees.Get(key, func() (*source.Tree, error) { return open(opts), nil })
}

func mixed(id, external object.ID) error {
	return fmt.Errorf("%s takes files from %s, which is external: carry both, or list both under `external`", id, external)
}

// ociLayer fetches what an OCIRepository selects, and fills in its spec.
func (p *pass) ociLayer(ctx context.Context, id object.ID, spec *sourcev1.OCIRepositorySpec) (*source.Layer, error) {
	found, err := find(p, id, spec)
	if err != nil {
		return nil, err
	}
	layer, err := p.fetcher.OCI(ctx, id.Name, *spec)
	if err != nil {
		return nil, about(id, err)
	}
	noteFetched(ctx, Fetched{id, id.Namespace, found.object.Field("spec", "verify"), layer.Pin, layer})
	return layer, nil
}

func (p *pass) ociTree(layer *source.Layer, spec sourcev1.OCIRepositorySpec) (*source.Tree, error) {
	opts := source.TreeOptions{Verbatim: spec.LayerSelector != nil && spec.LayerSelector.Operation == sourcev1.OCILayerCopy}
	if spec.Ignore != nil {
		opts.Ignore = *spec.Ignore
	}
	return p.trees.Get(object.Key(layer.Artifact.Descriptor.Digest, layer.MediaType, opts.Verbatim, opts.Ignore), func() (*source.Tree, error) {
		files, err := source.Untar(layer.Data)
		if err != nil {
			return nil, err
		}
		return source.NewTree(files, opts), nil
	})
}
