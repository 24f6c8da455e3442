// Package redirect points a tree's consumers at a release's artifacts, with no
// edit to the tree. It works the redirects out from a render, turns them into
// patches, and proves on a second render that they did their job.
package redirect

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/operator"
	"github.com/bundle/bundle/pkg/release"
)

// Site says what the artifacts are called at one site.
type Site interface {
	// Source names the object of a kind through which a consumer in a namespace
	// reads an artifact.
	Source(kind string, artifact digest.Digest, namespace string) Reference
	// Distribution is a FluxInstance's artifact URL and pull secret.
	Distribution(artifact digest.Digest) (url, pullSecret string)
}

// Reference is a sourceRef or a chartRef.
type Reference struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

// removal needs no real name, because the patch has a target.
const removal = "$patch: delete\napiVersion: v1\nkind: Any\nmetadata:\n  name: any\n"

// Patches turns redirects into the patches that follow a consumer's own.
//
// Every substituting ancestor rewrites "${X}" and "$$" in a child's patches, so
// no patch holds either: a "$" is written as an escape, which only the build
// that applies the patch reads back.
func Patches(redirects []release.Redirect, site Site) []kustomize.Patch {
	patches := make([]kustomize.Patch, len(redirects))
	for i, r := range redirects {
		patches[i] = kustomize.Patch{Patch: removal, Target: selector(r.Target)}
		if r.Action != release.Remove {
			var ops operations
			ops.redirect("", r, site)
			patches[i].Patch = ops.String()
		}
	}
	return patches
}

var firstOperation = regexp.MustCompile(`^\[?\{"\S.*\}\]?\n$|^- op: add\n  path: /spec/(patches|postRenderers)(/-)?\n  value:\n +(- )?(target: \{"|kustomize:\n +patches:\n +- target: \{")|^- \{op: add, path: /spec/((source|chart)Ref, value: \{"kind":|(resources|sync), value: ""|distribution/artifact, value: ")`)

// Wrote reports whether a patch's text is one that [Patches], [Aim] or [Route] writes.
func Wrote(patch string) bool { return patch == removal || firstOperation.MatchString(patch) }

func selector(target release.Target) *kustomize.Selector {
	exactly := func(text string) string {
		return strings.NewReplacer(`\$`, `\x24`, `\.`, `[.]`).Replace(regexp.QuoteMeta(text))
	}
	return &kustomize.Selector{
		Group: target.Group,
		Kind:  target.Kind,
		Name:  exactly(target.Name),
		// To kustomize, an object with no namespace is in "default".
		Namespace: exactly(cmp.Or(target.Namespace, "default")),
	}
}

// operations is a JSON patch in YAML. Nested patches are block scalars, since
// quoted ones would double in size at each level.
type operations struct{ strings.Builder }

func (ops *operations) redirect(at string, r release.Redirect, site Site) {
	spec := at + "/spec"
	switch r.Action {
	case release.UseSource:
		ops.add(spec+"/sourceRef", site.Source(object.OCIRepository, r.Artifact, r.Namespace))
		for _, dependency := range r.Ordered {
			ops.add(fmt.Sprintf("%s/dependsOn/%d/readyExpr", spec, dependency.Index), ReadyExpr(dependency.ReadyExpr))
		}
		ops.dropAll(spec+"/healthChecks", r.DropChecks)
		ops.nest(spec+"/patches", r, site)
	case release.UseChart, release.UseHelmChart:
		kind := object.OCIRepository
		if r.Action == release.UseHelmChart {
			kind = object.HelmChart
		}
		ops.add(spec+"/chartRef", site.Source(kind, r.Artifact, r.Namespace))
		ops.drop(spec + "/chart")
		ops.nest(spec+"/postRenderers", r, site)
	case release.Expand:
		ops.expand(spec, r, site)
	case release.UseDistribution:
		if r.DropSync {
			ops.drop(spec + "/sync")
		}
		if r.Artifact != "" {
			url, pullSecret := site.Distribution(r.Artifact)
			ops.add(spec+"/distribution/artifact", url)
			if ops.drop(spec + "/distribution/artifactPullSecret"); pullSecret != "" {
				ops.add(spec+"/distribution/artifactPullSecret", pullSecret)
			}
		}
	case release.Remove:
	}
}

// expand takes a ResourceSet's templates away, since a patch can't reach into them.
func (ops *operations) expand(spec string, r release.Redirect, site Site) {
	ops.dropAll(spec+"/dependsOn", r.DropChecks)
	if len(r.Steps) == 0 {
		return
	}
	for _, field := range append([]string{"resources"}, operator.TemplateFields...) {
		ops.drop(spec + "/" + field)
	}
	stepless := r.Steps[0].Name == ""
	if stepless {
		ops.add(spec+"/resources", r.Steps[0].Resources)
	} else {
		ops.add(spec+"/steps", r.Steps)
	}
	for _, child := range r.Children {
		at := spec
		if !stepless {
			at = fmt.Sprintf("%s/steps/%d", spec, child.Target.Step)
		}
		ops.redirect(fmt.Sprintf("%s/resources/%d", at, child.Target.Index), child, site)
	}
}

// nest appends the patches for a consumer's children. A strategic merge would
// replace the consumer's own.
func (ops *operations) nest(list string, r release.Redirect, site Site) {
	if len(r.Children) > 0 {
		ops.append(list, r.Append, Patches(r.Children, site))
	}
}

func (ops *operations) append(list string, exists bool, patches []kustomize.Patch) {
	var entries []string
	for _, patch := range patches {
		entries = append(entries, "target: "+flow(patch.Target)+"\npatch: |\n"+indent(patch.Patch, "  "))
	}
	if strings.HasSuffix(list, "/postRenderers") {
		entries = []string{"kustomize:\n  patches:\n" + indent(sequence(entries), "  ")}
	}
	if !exists {
		fmt.Fprintf(ops, "- op: add\n  path: %s\n  value:\n%s", list, indent(sequence(entries), "  "))
		return
	}
	for _, entry := range entries {
		fmt.Fprintf(ops, "- op: add\n  path: %s/-\n  value:\n%s", list, indent(entry, "    "))
	}
}

func (ops *operations) add(path string, value any) {
	fmt.Fprintf(ops, "- {op: add, path: %s, value: %s}\n", path, flow(value))
}

// drop removes a field that may be absent.
func (ops *operations) drop(path string) {
	ops.add(path, "")
	fmt.Fprintf(ops, "- {op: remove, path: %s}\n", path)
}

func (ops *operations) dropAll(list string, ascending []int) {
	for gone, index := range ascending {
		fmt.Fprintf(ops, "- {op: remove, path: %s/%d}\n", list, index-gone)
	}
}

var escapes = strings.NewReplacer("$", `\u0024`, `\\`, `\\`, `\u0026`, "&")

func flow(value any) string { return escapes.Replace(object.Key(value)) }

func indent(lines, by string) string {
	return by + strings.ReplaceAll(strings.TrimSuffix(lines, "\n"), "\n", "\n"+by) + "\n"
}

func sequence(entries []string) string {
	var text strings.Builder
	for _, entry := range entries {
		text.WriteString("- " + indent(entry, "  ")[2:])
	}
	return text.String()
}

// ReadyExpr makes a dependent wait until its dependency has moved to the same
// source too. Flux's own check lets the dependency's old Ready pass, as sources
// are named after their content. An expression replaces that check, so the
// user's own, if any, still decides what ready means.
func ReadyExpr(own string) string {
	const current = "dep.spec.sourceRef.name == self.spec.sourceRef.name && dep.metadata.generation == dep.status.observedGeneration && "
	if own != "" {
		return current + "(" + own + "\n)" // the expression may end in a comment
	}
	return current + "dep.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')"
}
