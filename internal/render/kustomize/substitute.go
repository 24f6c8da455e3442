package kustomize

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"github.com/fluxcd/pkg/envsubst/parse"
	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/budget"
	"github.com/bundle/bundle/internal/yamlfile"
)

// Variables has the variables that an object uses. A variable is true if it is
// required, because some use of it has no default. The map is nil for an object that
// substitution leaves as it is.
type Variables map[string]bool

// optOut is the label or annotation with which an object turns substitution off.
const optOut = "kustomize.toolkit.fluxcd.io/substitute"

// IsSubstituted reports whether Flux fills in an object's variables.
func IsSubstituted(o *object.Object) bool {
	return o.Text("metadata", "labels", optOut) != fluxkustomize.DisabledValue && o.Text("metadata", "annotations", optOut) != fluxkustomize.DisabledValue
}

// VariablesOf finds the variables in an object.
func VariablesOf(o *object.Object) (Variables, error) {
	encoded := o.JSON()
	if !IsSubstituted(o) || !strings.Contains(encoded, "$") {
		return nil, nil
	}
	text, err := yaml.JSONToYAML([]byte(encoded))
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
		v[node.Param] = v[node.Param] || !hasDefault
		children = node.Args
	}
	for _, child := range children {
		v.collect(child)
	}
}

// Names lists the variables in order.
func (v Variables) Names() []string { return slices.Sorted(maps.Keys(v)) }

// Substitute fills in an object's variables, strictly, as Flux does.
func Substitute(ctx context.Context, o *object.Object, values map[string]string) (*object.Object, error) {
	defer budget.TakeTurn()()
	encoded := o.JSON()
	if err := checkSubstituted(encoded, values); err != nil {
		return nil, err
	}
	defer shareSchema()()
	res, err := provider.NewDefaultDepProvider().GetResourceFactory().FromBytes([]byte(encoded))
	if err != nil {
		return nil, err
	}
	// Flux refuses a variable such as ${1} by its name, so only leaving it unset can make it empty.
	named := maps.Clone(values)
	maps.DeleteFunc(named, func(name, value string) bool { return value == "" && strings.IndexAny(name, "0123456789") == 0 })
	kustomization := unstructured.Unstructured{Object: map[string]any{}}
	if err := unstructured.SetNestedStringMap(kustomization.Object, named, "spec", "postBuild", "substitute"); err != nil {
		return nil, err
	}
	if _, err := fluxkustomize.SubstituteVariables(ctx, nil, kustomization, res,
		fluxkustomize.SubstituteWithDryRun(true), fluxkustomize.SubstituteWithStrict(len(named) == len(values)), fluxkustomize.SubstituteWithAlways(true),
	); err != nil {
		return nil, err
	}
	content, err := contentOf(res)
	if err != nil {
		return nil, err
	}
	return o.With(content), nil
}

// checkSubstituted checks an object against the limits as it will be once its variables
// are filled in. Flux puts their text into the object's YAML, and parses the result.
func checkSubstituted(encoded string, values map[string]string) error {
	size, bringsSyntax := len(encoded), false
	for name, value := range values {
		size += strings.Count(encoded, "${"+name) * len(value)
		bringsSyntax = bringsSyntax || strings.ContainsAny(value, "*[{")
	}
	if size > yamlfile.MaxFileBytes {
		return fmt.Errorf("with its variables filled in, %w", yamlfile.ErrTooLarge)
	}
	if !bringsSyntax {
		return nil
	}
	text, err := yaml.JSONToYAML([]byte(encoded))
	if err != nil {
		return err
	}
	// Flux drops the line breaks in a value. Its own substitution reports any error.
	filled, _ := envsubst.Eval(string(text), func(name string) (string, bool) {
		return strings.ReplaceAll(values[name], "\n", ""), true
	})
	if err := yamlfile.Check([]byte(filled)); err != nil {
		return fmt.Errorf("with its variables filled in, %w", err)
	}
	return nil
}
