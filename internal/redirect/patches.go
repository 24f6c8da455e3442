package redirect

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/opencontainers/go-digest"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/operator"
	"github.com/bundle/bundle/pkg/release"
)

// Site says what a release's artifacts are called at one site.
type Site interface {
	// Source names the source object, of the given kind, through which a consumer
	// in a namespace reads an artifact. An empty artifact is the release's own tree.
	Source(kind string, artifact digest.Digest, namespace string) Reference
	// Watched names the OCIRepository of a source, with its namespace.
	Watched(source release.WatchedSource) Reference
	// Distribution returns the URL of Flux's manifests and the pull secret, for a FluxInstance.
	Distribution(artifact digest.Digest) (url, pullSecret string)
	// OperatorCanPull reports whether the Flux Operator can pull from the site's registry as it is.
	OperatorCanPull() bool
	// CA has the PEM certificates of the registry's private authority, if it has one.
	CA() []byte
	// Exemption is the match condition with which an admission policy passes over the release's sources.
	Exemption() admissionv1.MatchCondition
}

// SourceNameEnding is how the name of an artifact's source ends, at every site.
func SourceNameEnding(artifact digest.Digest) string { return fmt.Sprintf("-%.8s", artifact.Encoded()) }

// Reference is a sourceRef, a chartRef or an Alert's event source.
type Reference struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

// deletePatch deletes its target. kustomize wants a kind and a name in it, and ignores them.
const deletePatch = "$patch: delete\napiVersion: v1\nkind: Any\nmetadata:\n  name: any\n"

// Patches turns redirects into Flux patches, which go after a consumer's own.
func Patches(redirects []release.Redirect, site Site) []kustomize.Patch {
	var patches []kustomize.Patch
	for _, r := range redirects {
		text := deletePatch
		if r.Action != release.Remove {
			var patch jsonPatch
			addRedirect(&patch, "/spec", r, site)
			text = patch.String()
		}
		if text != "" { // a site may have no need of a redirect
			patches = append(patches, kustomize.Patch{Patch: text, Target: exactSelector(r.Target)})
		}
	}
	return patches
}

// addRedirect adds the operations that redirect one consumer. spec points at the
// consumer's spec, which lies deeper than /spec if it stands inside a ResourceSet.
func addRedirect(patch *jsonPatch, spec string, r release.Redirect, site Site) {
	switch r.Action {
	case release.UseSource:
		patch.add(spec+"/sourceRef", site.Source(object.OCIRepository, r.Artifact, r.Namespace))
		patch.setExpressions(spec, r.Expressions)
		for _, dependency := range r.Ordered {
			patch.add(fmt.Sprintf("%s/dependsOn/%d/readyExpr", spec, dependency.Index), readyExpr(dependency.ReadyExpr))
		}
		patch.removeItems(spec+"/healthChecks", r.DropChecks)
		patch.appendPatches(spec+"/patches", r.Append, Patches(r.Children, site))
	case release.UseChart, release.UseHelmChart:
		kind := object.OCIRepository
		if r.Action == release.UseHelmChart {
			kind = object.HelmChart
		}
		patch.add(spec+"/chartRef", site.Source(kind, r.Artifact, r.Namespace))
		patch.removeIfPresent(spec + "/chart")
		patch.setExpressions(spec, r.Expressions)
		patch.appendPatches(spec+"/postRenderers", r.Append, Patches(r.Children, site))
	case release.Expand:
		addExpansion(patch, spec, r, site)
	case release.UseDistribution:
		addDistribution(patch, spec, r, site)
	case release.Watch:
		for _, source := range r.Watched {
			patch.add(spec+"/eventSources/-", site.Watched(source))
		}
		patch.removeItems(spec+"/eventSources", r.DropChecks)
	case release.Exempt:
		patch.appendItem(spec+"/matchConditions", r.Append, site.Exemption())
	case release.TrustCA:
		addCA(patch, spec, r.Pod, site.CA())
	case release.Remove:
	}
}

// addExpansion replaces a ResourceSet's templates by the objects that they make,
// and then redirects those. A patch can't reach into a template.
func addExpansion(patch *jsonPatch, spec string, r release.Redirect, site Site) {
	patch.setExpressions(spec, r.Expressions)
	patch.removeItems(spec+"/dependsOn", r.DropChecks)
	if len(r.Steps) == 0 {
		return
	}
	for _, field := range resourceSetContent() {
		patch.removeIfPresent(spec + "/" + field)
	}
	hasSteps := r.Steps[0].Name != ""
	if hasSteps {
		patch.add(spec+"/steps", r.Steps)
	} else {
		patch.add(spec+"/resources", r.Steps[0].Resources)
	}
	for _, child := range r.Children {
		holder := spec
		if hasSteps {
			holder = fmt.Sprintf("%s/steps/%d", spec, child.Target.Step)
		}
		addRedirect(patch, fmt.Sprintf("%s/resources/%d/spec", holder, child.Target.Index), child, site)
	}
}

// resourceSetContent lists the fields of a ResourceSet's spec that say what it makes.
func resourceSetContent() []string { return append([]string{"resources"}, operator.TemplateFields...) }

// regexpEscapes respell two of QuoteMeta's escapes. A "$" must not stand in a
// patch (see [inlineJSON]), and a backslash doubles each time that it is nested.
var regexpEscapes = strings.NewReplacer(`\$`, `\x24`, `\.`, `[.]`)

// exactSelector selects one object. kustomize reads a name as a regular expression.
func exactSelector(target release.Target) *kustomize.Selector {
	quote := func(text string) string { return regexpEscapes.Replace(regexp.QuoteMeta(text)) }
	selector := &kustomize.Selector{Group: target.Group, Kind: target.Kind, Name: quote(target.Name)}
	if target.Kind != PolicyKind { // which is cluster-scoped
		// To kustomize, an object with no namespace is in "default".
		selector.Namespace = quote(cmp.Or(target.Namespace, "default"))
	}
	return selector
}

// generatedPatch matches how this package's patches begin.
var generatedPatch = regexp.MustCompile(strings.Join([]string{
	// A site patch, from PatchFor: JSON on one line.
	`^\[?\{"\S.*\}\]?\n$`,
	// Patches for a consumer's children, from Nest.
	`^- op: add\n  path: /spec/(patches|postRenderers)(/-)?\n  value:\n +(- )?(target: \{"|kustomize:\n +patches:\n +- target: \{")`,
	// A redirect, from Patches.
	`^- \{op: add, path: /spec/(((source|chart)Ref|eventSources/-), value: \{"kind":|(resources|sync), value: ""|distribution/artifact, value: ")`,
	// The same, for an admission policy or the Flux Operator's Deployment.
	`^(.*\n)?- \{op: add, path: /spec/(matchConditions/-, value: \{"name":"bundle/|template/metadata/annotations/bundle~1)`,
}, "|"))

// Wrote reports whether a patch's text came from this package, and not from the repository.
func Wrote(patch string) bool { return patch == deletePatch || generatedPatch.MatchString(patch) }

// readyExpr is the dependsOn expression that makes a Kustomization wait until its
// dependency runs the same release. Flux's built-in check compares revisions only
// if both read one source object. Here each release has a new source, so a Ready
// from the old release would pass.
//
// An expression replaces the built-in check. If the entry has one of its own, that
// one still decides what ready means.
func readyExpr(own string) string {
	const sameRelease = "dep.spec.sourceRef.name == self.spec.sourceRef.name && dep.metadata.generation == dep.status.observedGeneration"
	if own != "" {
		return sameRelease + " && (" + own + "\n)" // the newline ends a trailing comment
	}
	return sameRelease + " && dep.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')"
}
