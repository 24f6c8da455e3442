package blueprint

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

const (
	windsorNamespace = "system-gitops"
	windsorFolder    = "kustomize"
	// windsorDeferred stands for a value that Terraform has yet to give.
	windsorDeferred = "<deferred>"
	composeAdvice   = "Compose the blueprint first: give bundle what `windsor show blueprint` prints."
)

// windsor turns a blueprint of the Windsor CLI into ours. The result has the same
// Kustomizations, sources and ConfigMaps that Windsor would apply.
type windsor struct {
	*reader
	root    *yamlfile.Node
	doc     windsorDocument
	notes   []string
	objects []*unstructured.Unstructured
	// sourceKinds has the kind of each source by its name, apart from the repository itself.
	sourceKinds map[string]string
}

func (r *reader) readWindsor(root *yamlfile.Node, b *Blueprint) {
	w := &windsor{reader: r, root: root, sourceKinds: map[string]string{}}
	w.checkComposed(root)
	r.Decode(root, &w.doc)
	r.checkName(root.At("metadata", "name"), w.doc.Metadata.Name, releaseName)
	w.addSources()

	var drafts []draft
	seen := firstLines{}
	for _, e := range w.entries() {
		if r.checkUnique(seen, e.node.At("name"), "Kustomization", e.Name) {
			drafts = append(drafts, w.draft(e))
		}
	}
	if len(drafts) == 0 {
		r.Faultf(root.At("kustomize"), "there is no Kustomization to run. %s", composeAdvice)
	}
	b.Name = w.doc.Metadata.Name
	b.Dir = windsorProject(b.Dir)
	b.Self = []object.ID{object.NewID(w.doc.Repository.kind(), windsorNamespace, b.Name)}
	b.Clusters = []Cluster{{Kustomizations: r.resolveDependencies(drafts), Objects: w.objects}}
	if b.Version == "" {
		b.Version = noVersion
		w.notef(root, "a Windsor blueprint has no version, so this one is %s. Set one with --version.", noVersion)
	}
	b.Notes = w.notes
}

func (w *windsor) notef(n *yamlfile.Node, format string, args ...any) {
	w.notes = append(w.notes, fmt.Sprintf("%s:%d: %s", w.File, n.Line, fmt.Sprintf(format, args...)))
}

// windsorProject finds the tree's root from the blueprint's folder. Windsor keeps its
// blueprints two levels down, in contexts/<name>.
func windsorProject(dir string) string {
	if _, err := os.Stat(filepath.Join(dir, windsorFolder)); err != nil && filepath.Base(filepath.Dir(dir)) == "contexts" {
		return filepath.Dir(filepath.Dir(dir))
	}
	return dir
}

// checkComposed refuses a blueprint whose ${...} expressions Windsor has yet to evaluate.
// It also notes the parts that bundle does not apply, such as terraform.
func (w *windsor) checkComposed(n *yamlfile.Node) {
	if n.Text == windsorDeferred || strings.Contains(n.Text, "${") {
		w.Rejectf(n, "%q is not evaluated. %s", n.Text, composeAdvice)
	}
	for _, child := range n.Children {
		switch child.Key {
		case "terraform", "backend", "messages", "secrets":
			if len(child.Children) > 0 || child.Text != "" {
				w.notef(child, "%s is passed over: it is Windsor's to apply, and not in the release.", child.Path())
			}
		case "substitute", "substitutions", "configMaps":
			w.checkValues(child)
		case "patch", "description", "when": // free text, or Flux's variables
		default:
			w.checkComposed(child)
		}
	}
}

// checkValues is checkComposed for variables. Those may well hold ${ as plain text, so
// that only gets a note.
func (w *windsor) checkValues(n *yamlfile.Node) {
	if n.Text == windsorDeferred {
		w.Faultf(n, "the value waits for a Terraform output. Apply that and compose again, or write the value here.")
	} else if strings.Contains(n.Text, "${") {
		w.notef(n, "%s holds ${...}, and is shipped as it is written.", n.Path())
	}
	for _, child := range n.Children {
		w.checkValues(child)
	}
}

// draft makes the Kustomization of an entry, with Windsor's defaults.
func (w *windsor) draft(e windsorEntry) draft {
	n := e.node
	if e.Name == "" {
		w.Faultf(n, `"name" is missing. Give it a value.`)
	}
	w.checkName(n.At("name"), e.Name, kustomizationName)
	w.checkName(n.At("namespace"), e.Namespace, dnsLabel)
	w.checkName(n.At("targetNamespace"), e.TargetNamespace, dnsLabel)
	d := draft{entries: []*yamlfile.Node{n}, Kustomization: Kustomization{
		Name: e.Name, Namespace: cmp.Or(e.Namespace, windsorNamespace), Line: n.Line,
		Keep: !trueByDefault(e.Destroy), DestroyOnly: e.DestroyOnly,
	}}
	d.Spec = kustomizev1.KustomizationSpec{
		SourceRef: w.source(e), Path: w.path(e), Patches: w.patches(e), PostBuild: w.postBuild(e, d.Namespace),
		Prune: trueByDefault(e.Prune), Wait: trueByDefault(e.Wait), Force: e.Force,
		TargetNamespace: e.TargetNamespace, Decryption: e.Decryption,
		RetryInterval:  &metav1.Duration{Duration: cmp.Or(e.RetryInterval.Duration, 2*time.Minute)},
		Timeout:        &metav1.Duration{Duration: cmp.Or(e.Timeout.Duration, 5*time.Minute)},
		Interval:       metav1.Duration{Duration: cmp.Or(e.Interval.Duration, time.Hour)},
		DeletionPolicy: kustomizev1.DeletionPolicyWaitForTermination,
	}
	if d.Spec.SourceRef.Name == "" {
		d.Spec.Interval.Duration = cmp.Or(e.Interval.Duration, 5*time.Minute)
	}
	if d.Keep {
		d.Spec.DeletionPolicy = kustomizev1.DeletionPolicyMirrorPrune
	}
	for _, name := range e.DependsOn {
		d.Spec.DependsOn = append(d.Spec.DependsOn, kustomizev1.DependencyReference{Name: name})
	}
	// An expression that came to nothing leaves an empty component.
	for _, component := range slices.DeleteFunc(slices.Clone(e.Components), func(c string) bool { return c == "" }) {
		d.Spec.Components = append(d.Spec.Components, w.relativePath(n.At("components"), component))
	}
	w.checkComponents(d)
	if err := convert(d.Spec, &d.written); err != nil {
		w.Faultf(n, "%v", err)
	}
	delete(d.written, "sourceRef")
	return d
}

// path returns an entry's path from the tree's root. Windsor's are below kustomize/.
func (w *windsor) path(e windsorEntry) string {
	clean := w.relativePath(e.node.At("path"), cmp.Or(e.Path, e.Name))
	if !strings.HasPrefix(clean+"/", windsorFolder+"/") {
		clean = path.Join(windsorFolder, clean)
	}
	return fluxPath(w.treePath(e.node.At("path"), clean))
}

func (w *windsor) patches(e windsorEntry) (patches []kustomize.Patch) {
	for i, p := range e.Patches {
		if p.Patch == "" {
			if p.Path != "" {
				w.Faultf(e.node.Item("patches", i), "the patch is still a file's name. %s", composeAdvice)
			}
			continue
		}
		patch := kustomize.Patch{Patch: p.Patch}
		if p.Target != nil { // Windsor drops the other selectors
			patch.Target = &kustomize.Selector{Kind: p.Target.Kind, Name: p.Target.Name, Namespace: p.Target.Namespace}
		}
		patches = append(patches, patch)
	}
	return patches
}
