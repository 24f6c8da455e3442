package redirect

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// A readyExpr or a health check may read a field that a redirect removes or changes, such as
// a HelmRelease's spec.chart. It would then never pass. This file finds such expressions,
// and cel.go rewrites them.

// rewrittenExpressions gives the new text of each of a node's expressions that needs one.
// content is the node's object, before or after its variables are filled in.
func rewrittenExpressions(result *render.Result, n *render.Node, content map[string]any) []release.Expression {
	var rewritten []release.Expression
	visit := func(list string, index int, field string, rewrite func(string) string) {
		entry, _ := listIn(content, list)[index].(map[string]any)
		text, _ := entry[field].(string)
		if text == "" {
			return
		}
		if changed := rewrite(text); changed != text {
			rewritten = append(rewritten, release.Expression{List: list, Index: index, Field: field, Text: changed})
		}
	}

	dependencies := n.DependsOn()
	if n.ID.Kind == object.ResourceSet {
		dependencies = n.References("dependsOn")
	}
	for i := range min(len(dependencies), len(listIn(content, "dependsOn"))) {
		visit("dependsOn", i, "readyExpr", func(text string) string { return rewriteReadyExpr(text, n, result.Find(dependencies[i])) })
	}
	for i, entry := range listIn(content, "healthCheckExprs") {
		for _, field := range []string{"current", "inProgress", "failed"} {
			visit("healthCheckExprs", i, field, func(text string) string { return rewriteHealthCheck(text, checkedBy(result, n, entry)) })
		}
	}
	return rewritten
}

// rewriteReadyExpr rewrites the expression with which n waits for dependency, which may be nil.
func rewriteReadyExpr(text string, n, dependency *render.Node) string {
	variables := map[string]*render.Node{"self": n, "dep": dependency}
	spec := "dep.spec"
	if n.ID.Kind == object.ResourceSet {
		variables = map[string]*render.Node{fieldsAsVariables: dependency}
		spec = "spec"
	}
	rewritten, read := rewriteCEL(text, variables)
	if !read[dependency] || dependency.Chart == nil {
		return rewritten
	}
	// The expression no longer sees which chart the dependency has. Without this check, one
	// that still runs the last release's chart would pass.
	var endings []string
	for _, artifact := range artifactsOfChart(dependency) {
		endings = append(endings, SourceNameEnding(artifact))
	}
	return fmt.Sprintf("has(%s.chartRef) && %s.exists(ending, %[1]s.chartRef.name.endsWith(ending)) && (%[3]s\n)", spec, inlineJSON(endings), rewritten)
}

// checkedBy lists the consumers to which an entry of a node's healthCheckExprs applies.
func checkedBy(result *render.Result, n *render.Node, entry any) []*render.Node {
	fields, _ := entry.(map[string]any)
	apiVersion, _ := fields["apiVersion"].(string)
	group := schema.FromAPIVersionAndKind(apiVersion, "").Group

	checked := slices.Clone(n.Children)
	for _, id := range n.References("healthChecks") {
		if named := result.Find(id); named != nil && named.Parent != n {
			checked = append(checked, named)
		}
	}
	return slices.DeleteFunc(checked, func(other *render.Node) bool { return other.ID.Group != group })
}

// rewriteHealthCheck gives each checked object its own form of the expression, picked by its name.
func rewriteHealthCheck(text string, checked []*render.Node) string {
	var choices []string
	otherwise := "false" // not reached, if every object has its own form
	for _, n := range checked {
		rewritten, _ := rewriteCEL(text, map[string]*render.Node{fieldsAsVariables: n})
		if rewritten == text {
			otherwise = "(" + text + "\n)"
			continue
		}
		choices = append(choices, fmt.Sprintf("metadata.namespace == %s && metadata.name == %s ? (%s\n) : ", inlineJSON(n.ID.Namespace), inlineJSON(n.ID.Name), rewritten))
	}
	if len(choices) == 0 {
		return text
	}
	return strings.Join(choices, "") + otherwise
}

// expressionsFor plans the new expressions of a node. Their variables are left for the site to fill.
func (p Planner) expressionsFor(n *render.Node) ([]release.Expression, error) {
	if len(rewrittenExpressions(p.Result, n, n.Object.Object)) == 0 {
		return nil, nil
	}
	written := n.Object.Patchable().Object
	if n.ID.Kind == object.HelmRelease && n.Parent.Build != nil { // a build does not probe a HelmRelease's spec
		written = n.Parent.Build.Objects[slices.Index(n.Parent.Objects, n.Object)].Object
	}
	expressions := rewrittenExpressions(p.Result, n, written)
	for _, e := range expressions {
		if p.Result.HoldsPrivate(e.Text) {
			return nil, p.Result.Fault(n.Where(), fmt.Errorf("its %s[%d].%s reads a field that the release replaces, and rewriting it would carry a value of a Secret or a stand-in into the release.\n"+
				"Have the expression read a label instead", e.List, e.Index, e.Field))
		}
	}
	return expressions, nil
}

// setExpressions writes expressions into an object.
func setExpressions(content map[string]any, expressions []release.Expression) {
	for _, e := range expressions {
		listIn(content, e.List)[e.Index].(map[string]any)[e.Field] = e.Text
	}
}
