package render

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/kustomize"
)

// kustomization does what kustomize-controller does before it applies: it builds,
// substitutes variables, and adds commonMetadata.
func (p *pass) kustomization(ctx context.Context, n *Node) error {
	if err := checkDecided(n.Parent, n.Object, "sourceRef", "path", "components"); err != nil {
		return err
	}
	var spec kustomizev1.KustomizationSpec
	err := decodeSpec(p, n.Object, &spec)
	if err != nil {
		return err
	}
	if n.Source.Name == "" {
		n.Source = n.selfSource
	}
	if n.Parent == nil && n.Source.Name == "" { // a root builds from the repository, even if no source means that
		n.Folder = "."
		n.Tree = p.in.Tree
		recordTree(ctx, n.Source, n.Tree)
	} else {
		n.Folder = p.selfFolder(n.Source)
		n.Tree, err = p.tree(ctx, n.Source, nil)
	}
	if err != nil {
		return err
	}

	key, _ := p.buildKeys.Get(n.Object, func() (digest.Digest, error) { return digest.FromString(object.Key(kustomize.SpecOf(n.Object))), nil })
	n.Build, err = p.builds.Get(fmt.Sprintf("%p %s", n.Tree, key), func() (*kustomize.Output, error) {
		return p.build(ctx, n, key)
	})
	if err != nil && n.Folder != "." {
		return fmt.Errorf("in %s: %w", cmp.Or(n.Folder, n.Source.String()), err)
	}
	if err != nil {
		return err
	}
	n.Objects = n.Build.Objects
	if spec.PostBuild != nil {
		// Objects that fail are left out, so that faults below the rest still show.
		err = p.substitute(ctx, n, *spec.PostBuild)
	}
	if spec.CommonMetadata != nil {
		n.Objects = p.withMetadata(n.Objects, spec.CommonMetadata.Labels, spec.CommonMetadata.Annotations)
	}
	if spec.Decryption != nil && p.in.Live != nil {
		n.Objects = p.renamed(n.Objects, p.in.Live.DecryptedNames(n))
	}
	if spec.Decryption == nil && slices.ContainsFunc(n.Objects, (*object.Object).Encrypted) {
		n.warnf("it applies objects that SOPS encrypted, and has no `decryption`: Flux will fail on them unless the controller has a default key. Add spec.decryption")
	}
	return err
}

// build runs kustomize for a node. specKey stands for the fields of its spec that decide the build.
func (p *pass) build(ctx context.Context, n *Node, specKey digest.Digest) (*kustomize.Output, error) {
	build := func() (*kustomize.Output, error) {
		return kustomize.Build(ctx, n.Tree, kustomize.SpecOf(n.Object), p.fetcher, p.pool)
	}
	if p.comparison == nil {
		return build()
	}
	return p.comparison.reuseOrBuild(specKey, n.Tree, build)
}

func (p *pass) withMetadata(objects []*object.Object, labels, annotations map[string]string) []*object.Object {
	if len(labels)+len(annotations) == 0 {
		return objects
	}
	marked, _ := p.derived.Get(addressKey(objects)+object.Key(labels, annotations), func() (marked []*object.Object, _ error) {
		for i := range objects { // one at a time, so that only one whole copy exists
			copied := object.WithMetadata(objects[i:i+1], labels, annotations)
			p.pool.Share(copied...)
			marked = append(marked, copied...)
		}
		return marked, nil
	})
	return marked
}

// renamed replaces names wherever they stand. They end in a hash, so no other text is mistaken for one.
func (p *pass) renamed(objects []*object.Object, names map[string]string) []*object.Object {
	if len(names) == 0 {
		return objects
	}
	renamed, _ := p.derived.Get(addressKey(objects)+object.Key(names), func() ([]*object.Object, error) {
		var pairs []string
		for old, name := range names {
			pairs = append(pairs, old, name)
		}
		replacer, renamed := strings.NewReplacer(pairs...), slices.Clone(objects)
		for i, o := range objects {
			content := &unstructured.Unstructured{}
			if text := replacer.Replace(o.JSON()); text != o.JSON() && content.UnmarshalJSON([]byte(text)) == nil {
				renamed[i] = o.With(content)
			}
		}
		return renamed, nil
	})
	return renamed
}

// addressKey makes a cache key of the objects' addresses. That is sound because objects
// never change, and the cache keeps them alive.
func addressKey(objects []*object.Object) string {
	var key strings.Builder
	for _, o := range objects {
		fmt.Fprintf(&key, "%p", o)
	}
	return key.String()
}
