package emit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/blueprint"
)

// badPatch is a fault in what the operator wrote.
type badPatch struct{ error }

func (e badPatch) Unwrap() []error { return []error{blueprint.ErrInvalid, e.error} }

func badPatchf(format string, args ...any) error { return badPatch{fmt.Errorf(format, args...)} }

// ParsePatches reads a file of site patches. Each document is a list of Flux
// patches, such a list under `patches`, one such patch, or a strategic merge.
// Every patch that it gives has a target.
func ParsePatches(data []byte) (patches []kustomize.Patch, err error) {
	documents, err := documentsIn(data)
	for _, document := range documents {
		fields, isMap := document.(map[string]any)
		switch {
		case isMap && fields["metadata"] != nil:
			document = []any{map[string]any{"patch": object.Key(fields)}}
		case fields["patches"] != nil:
			document = fields["patches"]
		case isMap:
			document = []any{fields}
		}
		var entries []kustomize.Patch
		if yaml.UnmarshalStrict([]byte(object.Key(document)), &entries) != nil {
			return nil, badPatchf("it is neither a list of entries with `target` and `patch`, nor objects with a kind and a name")
		}
		for _, entry := range entries {
			targeted, err := withTargets(entry)
			if err != nil {
				return nil, badPatchf("entry %d: %w", len(patches)+1, err)
			}
			patches = append(patches, targeted...)
		}
	}
	if err == nil && len(patches) == 0 {
		err = badPatchf("it holds no patch")
	}
	return patches, err
}

// withTargets splits an entry into one for each of its documents.
func withTargets(entry kustomize.Patch) (patches []kustomize.Patch, err error) {
	documents, err := documentsIn([]byte(entry.Patch))
	if err == nil && len(documents) == 0 {
		err = errors.New("it has no `patch`")
	}
	for _, document := range documents {
		fields, _ := document.(map[string]any)
		target, named := entry.Target, unstructured.Unstructured{Object: fields}
		if target == nil {
			if named.GetKind() == "" || named.GetName() == "" {
				return nil, errors.New("it needs a `target`, or else a kind and a name")
			}
			target = &kustomize.Selector{
				Group: regexp.QuoteMeta(named.GroupVersionKind().Group), Kind: named.GetKind(),
				Namespace: named.GetNamespace(), Name: regexp.QuoteMeta(named.GetName()),
			}
		}
		if _, err := matcher(target); err != nil {
			return nil, err
		}
		patches = append(patches, kustomize.Patch{Patch: object.Key(document), Target: target})
	}
	return patches, err
}

func matcher(target *kustomize.Selector) (*jsondiff.SelectorRegex, error) {
	if target == nil {
		return nil, badPatchf("it has no target")
	}
	selector, err := jsondiff.NewSelectorRegex(&jsondiff.Selector{
		Group: target.Group, Version: target.Version, Kind: target.Kind, Namespace: target.Namespace, Name: target.Name,
		LabelSelector: target.LabelSelector, AnnotationSelector: target.AnnotationSelector,
	})
	if err != nil {
		return nil, badPatchf("its target: %w", err)
	}
	return selector, nil
}

var lineNumber = regexp.MustCompile(` line \d+|$`)

// documentsIn returns the documents that are not empty.
func documentsIn(data []byte) ([]any, error) {
	documents, err := yamlfile.Values(data)
	if yamlfile.SafeToShow(err) {
		return nil, badPatchf("%w", err)
	}
	if err != nil { // the parser's words may quote a Secret's value
		return nil, badPatchf("it is no valid YAML: see document %d%s", len(documents)+1, lineNumber.FindString(err.Error()))
	}
	return slices.DeleteFunc(documents, func(document any) bool { return document == nil }), nil
}
