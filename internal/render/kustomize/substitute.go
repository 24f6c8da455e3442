package kustomize

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst/parse"
	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
)

// Variables maps each variable that an object uses to whether some use of it
// has no default. It is nil for an object that substitution leaves as it is.
type Variables map[string]bool

// VariablesOf finds the variables in an object.
func VariablesOf(o *object.Object) (Variables, error) {
	const optOut = "kustomize.toolkit.fluxcd.io/substitute"
	if !strings.Contains(o.JSON(), "$") ||
		o.Text("metadata", "labels", optOut) == fluxkustomize.DisabledValue ||
		o.Text("metadata", "annotations", optOut) == fluxkustomize.DisabledValue {
		return nil, nil
	}
	text, err := yaml.JSONToYAML([]byte(o.JSON()))
	if err != nil {
		return nil, err
	}
	tree, err := parse.Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("postBuild can't read a ${…} in it (%w): write $${…} to keep one, or annotate the object %s: disabled", err, optOut)
	}
	used := Variables{}
	used.collect(tree.Root)
	return used, nil
}

func (v Variables) collect(node parse.Node) {
	var children []parse.Node
	switch node := node.(type) {
	case *parse.ListNode:
		children = node.Nodes
	case *parse.FuncNode:
		hasDefault := slices.Contains([]string{"-", "+", "=", "?"}, strings.TrimPrefix(node.Name, ":"))
		v[node.Param], children = v[node.Param] || !hasDefault, node.Args
	}
	for _, child := range children {
		v.collect(child)
	}
}

// Names lists the variables in order.
func (v Variables) Names() []string { return slices.Sorted(maps.Keys(v)) }

// Substitute fills in an object's variables, strictly, as Flux does.
func Substitute(ctx context.Context, o *object.Object, values map[string]string) (*object.Object, error) {
	defer shareSchema()()
	res, err := provider.NewDefaultDepProvider().GetResourceFactory().FromBytes([]byte(o.JSON()))
	if err != nil {
		return nil, err
	}
	kustomization := unstructured.Unstructured{Object: map[string]any{}}
	if err := unstructured.SetNestedStringMap(kustomization.Object, values, "spec", "postBuild", "substitute"); err != nil {
		return nil, err
	}
	if _, err := fluxkustomize.SubstituteVariables(ctx, nil, kustomization, res,
		fluxkustomize.SubstituteWithDryRun(true), fluxkustomize.SubstituteWithStrict(true), fluxkustomize.SubstituteWithAlways(true),
	); err != nil {
		return nil, err
	}
	content, err := contentOf(res)
	if err != nil {
		return nil, err
	}
	return o.With(content), nil
}
