package blueprint

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

const commonValues = "values-common"

var ociAddress = regexp.MustCompile(`^(oci://.*?)(?::([^/:@]+))?(?:@([^/]+))?$`)

func (r windsorRepository) kind() string {
	if strings.HasPrefix(r.URL, "oci://") {
		return "OCIRepository"
	}
	return "GitRepository"
}

// installs reports whether Windsor applies the source's CRDs. By default it does for an
// OCI source.
func (s windsorSource) installs() bool {
	if s.Install == nil {
		return s.kind() == "OCIRepository"
	}
	return *s.Install
}

// isTree reports whether a source's name means the repository itself. Windsor's source
// "template" does, unless it has a URL.
func (w *windsor) isTree(source string) bool {
	if source == "template" && w.sourceKinds[source] == "" {
		return true
	}
	return source == "" || source == w.doc.Metadata.Name
}

func (w *windsor) addSources() {
	seen := firstLines{}
	for i, source := range w.doc.Sources {
		n := w.root.Item("sources", i)
		w.checkName(n.At("name"), source.Name, objectName)
		w.checkUnique(seen, n.At("name"), "source", source.Name)
		isLocal := source.URL == "" && w.isTree(source.Name)
		if isLocal || source.Name == w.doc.Metadata.Name {
			continue
		}
		if source.URL == "" {
			w.Faultf(n.At("url"), `"url" is missing. Give it a value.`)
		}
		w.sourceKinds[source.Name] = source.kind()
		w.addObject("source.toolkit.fluxcd.io/v1", source.kind(), windsorNamespace, source.Name, "spec", source.spec())
	}
}

// spec returns the spec of the GitRepository or OCIRepository for a source.
func (r windsorRepository) spec() map[string]any {
	url := strings.TrimSpace(r.URL)
	ref := map[string]any{"branch": r.Ref.Branch, "tag": r.Ref.Tag, "semver": r.Ref.SemVer, "commit": r.Ref.Commit}
	switch parts := ociAddress.FindStringSubmatch(url); {
	case parts != nil && parts[2]+parts[3] != "":
		url, ref = parts[1], map[string]any{"tag": parts[2], "digest": parts[3]}
	case parts != nil:
		ref = map[string]any{"tag": r.Ref.Tag, "semver": r.Ref.SemVer, "digest": r.Ref.Commit}
	case strings.HasPrefix(url, "git@"):
		url = "ssh://" + strings.Replace(url, ":", "/", 1)
	case !strings.Contains(url, "://"):
		url = "https://" + url
	}
	spec := map[string]any{"url": url, "interval": "1h"}
	maps.DeleteFunc(ref, func(_ string, value any) bool { return value == "" })
	if len(ref) > 0 {
		spec["ref"] = ref
	}
	if r.SecretName != "" {
		spec["secretRef"] = map[string]any{"name": r.SecretName}
	}
	return spec
}

func (w *windsor) source(e windsorEntry) kustomizev1.CrossNamespaceSourceReference {
	if w.isTree(e.Source) {
		return kustomizev1.CrossNamespaceSourceReference{}
	}
	if w.sourceKinds[e.Source] == "" {
		n := e.node
		for !n.Has("source") && n.Parent != nil { // a tier inherits its system's source
			n = n.Parent
		}
		w.Faultf(n.At("source"), "there is no source %q. Add it under `sources`, or remove the field to build from this tree.", e.Source)
	}
	return kustomizev1.CrossNamespaceSourceReference{Kind: w.sourceKinds[e.Source], Namespace: windsorNamespace, Name: e.Source}
}

// postBuild returns an entry's substituteFrom, and adds the ConfigMaps that it names to the
// entry's namespace. The shared ConfigMaps come last, so their values win.
func (w *windsor) postBuild(e windsorEntry, namespace string) *kustomizev1.PostBuild {
	if e.Name == crdLayer || strings.HasPrefix(e.Name, crdLayer+"-") {
		return nil
	}
	var from []kustomizev1.SubstituteReference
	use := func(name string) {
		reference := kustomizev1.SubstituteReference{Kind: "ConfigMap", Name: name}
		from = append(slices.DeleteFunc(from, func(r kustomizev1.SubstituteReference) bool { return r == reference }), reference)
	}
	if own := w.variables(e.node, e.Substitutions, e.Substitute); len(own) > 0 {
		maps.Copy(w.configMap(namespace, "values-"+e.Name), own)
		use("values-" + e.Name)
	}
	if common := w.variables(w.root, w.doc.Substitutions, w.doc.Substitute); len(common) > 0 {
		addMissing(w.configMap(namespace, commonValues), overlay(common, anyValues(w.doc.ConfigMaps[commonValues])))
		use(commonValues)
	}
	for _, name := range slices.Sorted(maps.Keys(w.doc.ConfigMaps)) {
		w.checkName(w.root.At("configMaps", name), name, objectName)
		w.checkVariables(w.root.At("configMaps"), name)
		addMissing(w.configMap(namespace, name), anyValues(w.doc.ConfigMaps[name]))
		use(name)
	}
	if from == nil {
		return nil
	}
	return &kustomizev1.PostBuild{SubstituteFrom: from}
}

// variables joins `substitutions` and `substitute`, which mean the same to Windsor.
func (w *windsor) variables(owner *yamlfile.Node, substitutions, substitute map[string]string) map[string]any {
	w.checkVariables(owner, "substitutions")
	w.checkVariables(owner, "substitute")
	return overlay(anyValues(substitutions), anyValues(substitute))
}

// addMissing adds the values that data lacks.
func addMissing(data, values map[string]any) { maps.Copy(data, overlay(values, data)) }

// configMap returns the data of a ConfigMap, which it adds where it is new.
func (w *windsor) configMap(namespace, name string) map[string]any {
	for _, existing := range w.objects {
		data, isConfigMap := existing.Object["data"].(map[string]any)
		if isConfigMap && object.IDOf(existing) == object.NewID(object.ConfigMap, namespace, name) {
			return data
		}
	}
	data := map[string]any{}
	w.addObject("v1", "ConfigMap", namespace, name, "data", data)
	return data
}

func (w *windsor) addObject(apiVersion, kind, namespace, name, key string, content map[string]any) {
	w.objects = append(w.objects, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind,
		"metadata": map[string]any{"namespace": namespace, "name": name},
		key:        content,
	}})
}
