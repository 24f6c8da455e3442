package redirect

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/helm"
)

// fieldsAsVariables is the variable of an object whose own fields, such as spec, are the
// expression's variables.
const fieldsAsVariables = ""

// An expression is scanned and not parsed, since it may still have ${variables} in it, and
// all that is not rewritten must stay as it is written.
const (
	celString = `[rR](?:'[^']*'|"[^"]*")|(?s:""".*?"""|'''.*?''')|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`
	// celStep selects a field or an item: .a, .?a, ['a'] or [0].
	celStep = `\s*\.\??\s*[A-Za-z_]\w*|\[\??\s*(?:'[^']*'|"[^"]*"|\d+)\s*\]`
	celPath = `(?:[A-Za-z_]\w*|\.\??\s*[A-Za-z_]\w*)(?:` + celStep + `)*`
)

var (
	// celToken matches a string, a comment, has(path) or a path.
	celToken = regexp.MustCompile(celString + `|//[^\n]*|has\(\s*(` + celPath + `)\s*\)|(` + celPath + `)`)
	celSteps = regexp.MustCompile(`^[A-Za-z_]\w*|` + celStep)
)

// rewriteCEL makes an expression give at the site what it gives in the repository. A
// path to a field that a redirect changes becomes that field's value in the repository,
// and a chart's version in a status loses its suffix. variables gives the object that
// each variable stands for, or nil. read has the objects whose fields were written out.
func rewriteCEL(text string, variables map[string]*render.Node) (rewritten string, read map[*render.Node]bool) {
	read = map[*render.Node]bool{}
	rewritten = celToken.ReplaceAllStringFunc(text, func(token string) string {
		match := celToken.FindStringSubmatch(token)
		tested, path := match[1], match[1]+match[2]
		steps := celSteps.FindAllString(path, -1)
		if len(steps) == 0 {
			return token
		}
		n, fields := variables[steps[0]], steps[1:]
		if n == nil && !strings.HasPrefix(path, ".") { // such a path goes on from another value
			n, fields = variables[fieldsAsVariables], steps
		}
		value, rest, isChanged := valueInRepository(n, fields)
		if isChanged {
			read[n] = true
		}
		switch {
		case isChanged && tested != "" && rest == "":
			return "true"
		case isChanged && tested != "":
			return "has(" + value + rest + ")"
		case isChanged:
			return value + rest
		case tested != "":
			return token
		}
		return withoutSuffix(token, steps, variables)
	})
	return rewritten, read
}

func fieldOf(step string) string { return strings.Trim(step, ".?[]'\" \t\r\n") }

// valueInRepository follows steps into the fields that a redirect changes, as far as they
// lead. It returns the value that they reach as a literal, and the steps that are left.
func valueInRepository(n *render.Node, steps []string) (value, rest string, isChanged bool) {
	if n == nil || n.External || len(steps) < 2 {
		return "", "", false
	}
	reached, isChanged := changedFields(n)[fieldOf(steps[0])+"."+fieldOf(steps[1])]
	if !isChanged {
		return "", "", false
	}
	taken := 2
	if reached == nil { // the repository's object lacks the field, so select it from nothing
		reached, taken = map[string]any{}, 1
	}
	for ; taken < len(steps); taken++ {
		fields, _ := reached.(map[string]any)
		next, exists := fields[fieldOf(steps[taken])]
		if !exists {
			break
		}
		reached = next
	}
	value = celLiteral(reached)
	if isOptional(steps[:taken]) {
		value = "optional.of(" + value + ")"
	}
	return value, strings.Join(steps[taken:], ""), true
}

func isOptional(steps []string) bool {
	return slices.ContainsFunc(steps, func(step string) bool { return strings.Contains(step, "?") })
}

// changedFields gives the fields that a redirect changes, as a cluster that syncs from the repository has them.
func changedFields(n *render.Node) map[string]any {
	switch n.ID.Kind {
	case object.Kustomization:
		sourceRef := n.Object.Field("spec", "sourceRef")
		if n.Object.Text("spec", "sourceRef", "name") == "" { // a top-level Kustomization need not name its source
			sourceRef = map[string]any{"kind": n.Source.Kind, "name": n.Source.Name}
		}
		return map[string]any{"spec.sourceRef": sourceRef}
	case object.HelmRelease:
		fields := map[string]any{"spec.chartRef": n.Object.Field("spec", "chartRef"), "spec.chart": nil, "status.helmChart": nil}
		if chart, hasChart := n.Object.Field("spec", "chart").(map[string]any); hasChart {
			withDefaults := map[string]any{"version": "*", "reconcileStrategy": "ChartVersion"}
			maps.Copy(withDefaults, specOf(chart))
			chart = maps.Clone(chart)
			chart["spec"] = withDefaults
			fields["spec.chart"] = chart
			fields["status.helmChart"] = n.Source.Namespace + "/" + helmChartOf(n).Name
		}
		return fields
	}
	return nil
}

// helmChartOf is the HelmChart that helm-controller makes for a HelmRelease's spec.chart.
func helmChartOf(n *render.Node) object.ID {
	return object.NewID(object.HelmChart, n.Source.Namespace, n.ID.Namespace+"-"+n.ID.Name)
}

// celLiteral writes a value. Flux refuses a list or a map of mixed types, unless each item is dyn.
func celLiteral(value any) string {
	var items []string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			items = append(items, "dyn("+celLiteral(item)+")")
		}
		return "[" + strings.Join(items, ", ") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			items = append(items, inlineJSON(key)+": dyn("+celLiteral(value[key])+")")
		}
		return "dyn({" + strings.Join(items, ", ") + "})"
	}
	return inlineJSON(value)
}

// versionFields are the fields of a HelmRelease's status that hold its chart's version.
var versionFields = []string{"chartVersion", "lastAttemptedRevision"}

// withoutSuffix rewrites a path that reads a chart's version from a status. The path may start
// at a loop's variable, so the suffixes of all the expression's objects are taken out.
func withoutSuffix(path string, steps []string, variables map[string]*render.Node) string {
	at := slices.IndexFunc(steps, func(step string) bool { return step != fieldOf(step) && slices.Contains(versionFields, fieldOf(step)) })
	isInSpec := slices.ContainsFunc(steps[:max(at, 0)], func(step string) bool { return fieldOf(step) == "spec" || fieldOf(step) == "metadata" })
	if at < 0 || isInSpec {
		return path
	}
	var calls []string
	for _, n := range variables {
		if n == nil || !n.GainsSuffix {
			continue
		}
		for _, artifact := range artifactsOfChart(n) {
			suffixed, _ := helm.Suffixed(n.Chart.Version, artifact) // the render has parsed the version
			calls = append(calls, fmt.Sprintf(".replace(%s, %s)", inlineJSON(suffixed), inlineJSON(n.Chart.Version)))
		}
	}
	slices.Sort(calls)
	replace := strings.Join(slices.Compact(calls), "")
	if replace != "" && isOptional(steps[:at+1]) {
		replace = ".optMap(version, version" + replace + ")"
	}
	return strings.Join(steps[:at+1], "") + replace + strings.Join(steps[at+1:], "")
}

// artifactsOfChart lists what a HelmRelease may read at a site: its chart, or that chart's copy.
func artifactsOfChart(n *render.Node) []digest.Digest {
	artifacts := []digest.Digest{n.Chart.Artifact.Descriptor.Digest}
	if n.PlainCopy != nil {
		artifacts = append(artifacts, n.PlainCopy.Artifact.Descriptor.Digest)
	}
	return artifacts
}
