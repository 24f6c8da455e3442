package plan

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/pack"
)

// This file makes one side of a comparison ready to be compared.

// renderedCluster is one cluster on one side of a comparison.
type renderedCluster struct {
	pack.SideCluster
	result *render.Result
	// sourceEndings takes the digest off the names of a release's sources. It is nil for a render with no redirects.
	sourceEndings *strings.Replacer

	topLevel []*unstructured.Unstructured
	// objects has each object once, under the first node that applies it. order lists its keys.
	objects map[renderedID]renderedObject
	order   []renderedID
}

// renderedID tells apart the objects that may share an address: a hook and its namesake,
// and those that are applied to different clusters.
type renderedID struct {
	object.ID
	isHook bool
	// remoteBy is the node that applies the object to another cluster, if any.
	remoteBy object.ID
}

type renderedObject struct {
	*object.Object
	// by is nil for a top-level Kustomization.
	by *render.Node
}

func (c *renderedCluster) index(place transition.PlaceFunc) {
	c.objects = map[renderedID]renderedObject{}
	add := func(id renderedID, o renderedObject) {
		if _, isKnown := c.objects[id]; !isKnown {
			c.objects[id] = o
			c.order = append(c.order, id)
		}
	}
	for _, root := range c.roots() {
		c.topLevel = append(c.topLevel, root.Object.Unstructured)
		add(renderedID{ID: root.ID}, renderedObject{root.Object, nil})
	}
	for _, n := range c.nodes() {
		for _, o := range n.Objects {
			id := renderedID{ID: place(o.Unstructured, n.DefaultNamespace()), isHook: o.Hook}
			if n.Object.Field("spec", "kubeConfig") != nil {
				id.remoteBy = n.ID
			}
			add(id, renderedObject{o, n})
		}
	}
}

func (c *renderedCluster) roots() []*render.Node {
	return slices.DeleteFunc(slices.Clone(c.result.Roots), func(root *render.Node) bool { return slices.Contains(c.DestroyOnly, root.ID.Name) })
}

// nodes lists those of a first install, parents first.
func (c *renderedCluster) nodes() (nodes []*render.Node) {
	for _, root := range c.roots() {
		nodes = slices.AppendSeq(nodes, root.All())
	}
	return nodes
}

// fails reports whether this render has a fault at a node of the other render, or above it.
// What is missing below such a node is unknown, and not absent.
func (c *renderedCluster) fails(other *render.Node) bool {
	for ; other != nil; other = other.Parent {
		if n := c.result.Find(other.ID); n != nil && (n.Err != nil || n.External) {
			return true
		}
	}
	return false
}

// ciphertext matches a value that SOPS encrypted.
var ciphertext = regexp.MustCompile(`ENC\[AES256_GCM,[^\]]*\]`)

// comparable gives an object without what differs though nothing has changed: bundle's own
// redirects, which follow every change to a file, and what SOPS makes anew when it encrypts.
func (c *renderedCluster) comparable(o *object.Object) *unstructured.Unstructured {
	content := o.Unstructured
	if c.sourceEndings != nil && strings.Contains(o.GetAPIVersion(), "fluxcd.") {
		content, _ = withoutRedirects(content)
		content = withText(content, c.sourceEndings.Replace)
		if o.GetKind() == object.HelmRelease { // a release of format 1 may read a chart through a HelmChart
			unstructured.RemoveNestedField(content.Object, "spec", "chartRef", "kind")
		}
	}
	if o.Encrypted() {
		content = withText(content, func(text string) string { return ciphertext.ReplaceAllString(text, "(encrypted)") })
		delete(content.Object, "sops")
	}
	return content
}

// withText returns a copy of an object, after an edit to its JSON that changes only the text within strings.
func withText(o *unstructured.Unstructured, edit func(string) string) *unstructured.Unstructured {
	edited := &unstructured.Unstructured{}
	if edited.UnmarshalJSON([]byte(edit(object.Key(o.Object)))) != nil {
		return o.DeepCopy()
	}
	return edited
}

func renderCluster(ctx context.Context, side *pack.Side, c pack.SideCluster) (*renderedCluster, error) {
	result, err := c.Render(ctx, render.ScrambleNothing)
	rendered := &renderedCluster{SideCluster: c, result: result}
	if !side.IsRedirected {
		return rendered, err
	}
	artifacts := []digest.Digest{side.Contents.Tree}
	for _, chart := range side.Contents.Record.Charts {
		artifacts = append(artifacts, chart.Digest, cmp.Or(chart.PlainCopy.Digest, chart.Digest))
	}
	for _, source := range side.Contents.Record.Sources {
		artifacts = append(artifacts, source.Digest)
	}
	var replacements []string
	for _, artifact := range artifacts {
		replacements = append(replacements, redirect.SourceNameEnding(artifact), "")
	}
	rendered.sourceEndings = strings.NewReplacer(replacements...)
	return rendered, err
}
