package render

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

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

// source evaluates the node of a source object. A source is fetched only when something
// builds from it, so there is mostly nothing to do. But a HelmChart's chart is always carried.
func (p *pass) source(ctx context.Context, n *Node) (err error) {
	switch {
	case p.isExternal(n.ID):
		return errExternal
	case n.ID.Kind == object.ArtifactGenerator:
		inputs := n.References("sources")
		isCarried := func(id object.ID) bool { return !p.isExternal(id) }
		if len(inputs) > 0 && !slices.ContainsFunc(inputs, isCarried) {
			return errExternal
		}
	case n.ID.Kind == object.HelmChart && p.isExternal(n.Source):
		return errExternal
	case n.ID.Kind == object.HelmChart && p.in.Charts != NoCharts:
		n.Chart, err = p.helmChart(ctx, n.ID, definition{n.Object, n.Parent})
	}
	return err
}

// findSource finds the object of a source, and decodes its spec.
func findSource[T any](p *pass, id object.ID, spec *T) (definition, error) {
	if p.isExternal(id) {
		return definition{}, errExternal
	}
	found := p.lookUp(id)
	if found.object == nil {
		return found, p.missingSourceError(id)
	}
	err := checkDecided(found.by, found.object, "url", "ref", "include", "layerSelector", "type")
	if err == nil {
		err = decodeSpec(p, found.object, spec)
	}
	return found, about(id, err)
}

// errMissingSource marks a source that no object of the render defines.
var errMissingSource = errors.New("nothing in the tree defines")

func (p *pass) missingSourceError(id object.ID) error {
	if id.Name == "" {
		return errors.New("it names no source: give it a sourceRef")
	}
	err := fmt.Errorf("%w %s.\nAdd it; or list it in the blueprint under `external` if the site serves it", errMissingSource, id)
	if id.Kind == object.HelmRepository || id.Kind == object.HelmChart {
		return err
	}
	// A blueprint that starts to list `self` loses the default, so name all that it must list.
	var self []string
	for _, known := range p.in.Self {
		self = append(self, strings.TrimSuffix(known.String()+"//"+p.in.SelfFolders[known], "//"))
	}
	return fmt.Errorf("%w; or, if it means this repository, write `self: [%s]`", err, strings.Join(append(self, id.String()), ", "))
}

// about says which object an error, if there is one, is about.
func about(id object.ID, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", id, err)
}

// tree gives a source's files. via lists the includes and generators that led here, in
// order to catch a cycle.
func (p *pass) tree(ctx context.Context, id object.ID, via []object.ID) (tree *source.Tree, err error) {
	defer func() { recordTree(ctx, id, tree) }()
	switch {
	case p.isExternal(id):
		return nil, errExternal
	case slices.Contains(via, id):
		return nil, fmt.Errorf("%s takes its own files in, which is a cycle: remove that include", id)
	}
	if folder := p.selfFolder(id); folder != "" {
		return p.selfTree(ctx, id, folder, via)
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
		return nil, p.missingSourceError(id)
	}
	return nil, fmt.Errorf("%s holds no files to build from: name a GitRepository, an OCIRepository or an ExternalArtifact", id)
}

// BucketError says that a Bucket can't be carried.
func BucketError(id object.ID) error {
	return fmt.Errorf("%s can't be carried, as a bucket has no version to pin.\nMove its files to Git or a registry, or list it under `external` if the site serves it", id)
}

func (p *pass) gitTree(ctx context.Context, id object.ID, via []object.ID) (*source.Tree, error) {
	var spec sourcev1.GitRepositorySpec
	found, err := findSource(p, id, &spec)
	if err != nil {
		return nil, err
	}
	snapshot, err := p.fetcher.Git(ctx, id.Name, spec)
	if err != nil {
		return nil, about(id, err)
	}
	recordFetched(ctx, Fetched{By: id, Namespace: id.Namespace, Verify: found.object.Field("spec", "verify"), Pin: snapshot.Pin})
	return p.applyGitOptions(ctx, id, spec, via, snapshot.Commit, func(opts source.TreeOptions) *source.Tree {
		return source.NewTree(snapshot.Files, opts)
	})
}

// applyGitOptions calls open with a GitRepository's ignore, sparseCheckout and include.
// key identifies the files that open reads, for the cache.
func (p *pass) applyGitOptions(ctx context.Context, id object.ID, spec sourcev1.GitRepositorySpec, via []object.ID, key string, open func(source.TreeOptions) *source.Tree) (*source.Tree, error) {
	opts := source.TreeOptions{FromGit: true, NoSubmodules: !spec.RecurseSubmodules, Includes: map[string]fs.FS{}}
	if spec.Ignore != nil {
		opts.Ignore = *spec.Ignore
	}
	for _, folder := range spec.SparseCheckout {
		opts.Only = append(opts.Only, source.Clean(folder))
	}
	key += object.Key(opts.Ignore, opts.Only, opts.NoSubmodules)
	for _, include := range spec.Include {
		other := object.NewID(object.GitRepository, id.Namespace, include.GitRepositoryRef.Name)
		tree, err := p.tree(ctx, other, append(slices.Clone(via), id))
		if errors.Is(err, errExternal) {
			return nil, mixedSourcesError(id, other)
		} else if err != nil {
			return nil, about(id, err)
		}
		from, to := source.Clean(include.GetFromPath()), source.Clean(include.GetToPath())
		if _, err := tree.Stat(from); err != nil {
			return nil, fmt.Errorf("%s: in %s, %w: correct the include's fromPath", id, other, err)
		}
		opts.Includes[to], err = fs.Sub(tree, from)
		if err != nil {
			return nil, about(id, err)
		}
		key += fmt.Sprintf(" %p %q %q", tree, from, to)
	}
	return p.trees.Get(key, func() (*source.Tree, error) { return open(opts), nil })
}

func mixedSourcesError(id, external object.ID) error {
	return fmt.Errorf("%s takes files from %s, which is external: carry both, or list both under `external`", id, external)
}

// ociLayer fetches what an OCIRepository selects, and fills in its spec.
func (p *pass) ociLayer(ctx context.Context, id object.ID, spec *sourcev1.OCIRepositorySpec) (*source.Layer, error) {
	found, err := findSource(p, id, spec)
	if err != nil {
		return nil, err
	}
	layer, err := p.fetcher.OCI(ctx, id.Name, *spec)
	if err != nil {
		return nil, about(id, err)
	}
	recordFetched(ctx, Fetched{By: id, Namespace: id.Namespace, Verify: found.object.Field("spec", "verify"), Pin: layer.Pin, Layer: layer})
	return layer, nil
}

// ociTree unpacks a layer as an OCIRepository's artifact would have it.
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
