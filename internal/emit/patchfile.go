package emit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/blueprint"
)

// Patch is one file of site patches. Its entries may hold secret values, so print
// only [Patch.String].
type Patch struct {
	// Name is the file's base name.
	Name string `json:"name"`
	// Entries each have a target, and one document as their patch.
	Entries []kustomize.Patch `json:"entries"`
	// HasSecrets says that the entries set secret values, and so must be stored in
	// a Secret. [NewDesired] sets it, and never clears it.
	HasSecrets bool `json:"hasSecrets,omitempty"`
}

// String is the patch's name and a short digest of its entries. A patch with
// secret values gets no digest, because guesses could be checked against it.
func (p Patch) String() string {
	if p.HasSecrets {
		return p.Name + " (with secret values)"
	}
	return fmt.Sprintf("%s (%.19s)", p.Name, digest.FromString(object.Key(p.Entries)))
}

// patchError is a mistake in a site patch. It counts as [blueprint.ErrInvalid],
// without that error's words in its text.
type patchError struct{ error }

func (e patchError) Unwrap() []error { return []error{blueprint.ErrInvalid, e.error} }

func patchErrorf(format string, args ...any) error { return patchError{fmt.Errorf(format, args...)} }

// ParsePatch reads a file of site patches. Each YAML document in it is one of:
// a list of Flux patches, such a list under `patches`, a single Flux patch, or a
// strategic-merge patch.
func ParsePatch(name string, data []byte) (Patch, error) {
	entries, err := parseEntries(data)
	if err != nil {
		return Patch{}, patchErrorf("the site patch %s: %w", name, err)
	}
	return Patch{Name: name, Entries: entries}, nil
}

func parseEntries(data []byte) ([]kustomize.Patch, error) {
	documents, err := parseDocuments(data)
	if err != nil {
		return nil, err
	}
	var entries []kustomize.Patch
	for _, document := range documents {
		var written []kustomize.Patch
		if yaml.UnmarshalStrict([]byte(object.Key(asEntryList(document))), &written) != nil {
			return nil, errors.New("it is neither a list of entries with `target` and `patch`, nor objects with a kind and a name: write it in one of these forms")
		}
		for _, entry := range written {
			split, err := splitEntry(entry)
			if err != nil {
				return nil, fmt.Errorf("entry %d: %w", len(entries)+1, err)
			}
			entries = append(entries, split...)
		}
	}
	if len(entries) == 0 {
		return nil, errors.New("it holds no patch: to remove a kept patch, use --drop-patch")
	}
	return entries, nil
}

// asEntryList turns each form of document into a list of Flux patches.
func asEntryList(document any) any {
	fields, isMap := document.(map[string]any)
	switch {
	case !isMap:
		return document
	case fields["metadata"] != nil:
		return []any{map[string]any{"patch": object.Key(fields)}}
	case fields["patches"] != nil:
		return fields["patches"]
	}
	return []any{fields}
}

// splitEntry makes one entry for each document in an entry's patch. If the entry
// has no target, each document targets the object that it names.
func splitEntry(entry kustomize.Patch) ([]kustomize.Patch, error) {
	documents, err := parseDocuments([]byte(entry.Patch))
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, errors.New("it has no `patch`: add one beside its `target`")
	}
	var entries []kustomize.Patch
	for _, document := range documents {
		target := entry.Target
		if target == nil {
			target = targetNamedBy(document)
		}
		if _, err := compileTarget(target); err != nil {
			return nil, err
		}
		entries = append(entries, kustomize.Patch{Patch: object.Key(document), Target: target})
	}
	return entries, nil
}

// targetNamedBy returns nil unless the document has a kind and a name.
func targetNamedBy(document any) *kustomize.Selector {
	fields, _ := document.(map[string]any)
	named := unstructured.Unstructured{Object: fields}
	if named.GetKind() == "" || named.GetName() == "" {
		return nil
	}
	return &kustomize.Selector{
		Group:     regexp.QuoteMeta(named.GroupVersionKind().Group),
		Kind:      named.GetKind(),
		Namespace: named.GetNamespace(),
		Name:      regexp.QuoteMeta(named.GetName()),
	}
}

func compileTarget(target *kustomize.Selector) (*jsondiff.SelectorRegex, error) {
	if target == nil {
		return nil, patchErrorf("it needs a `target`, or else a kind and a name")
	}
	selector, err := jsondiff.NewSelectorRegex(&jsondiff.Selector{
		Group: target.Group, Version: target.Version, Kind: target.Kind, Namespace: target.Namespace, Name: target.Name,
		LabelSelector: target.LabelSelector, AnnotationSelector: target.AnnotationSelector,
	})
	if err != nil {
		return nil, patchErrorf("its `target` is not valid: %w", err)
	}
	return selector, nil
}

var lineNumber = regexp.MustCompile(` line \d+`)

// parseDocuments reads a YAML stream, and passes over empty documents.
func parseDocuments(data []byte) ([]any, error) {
	documents, err := yamlfile.Values(data)
	if yamlfile.SafeToShow(err) {
		return nil, patchError{err}
	}
	if err != nil {
		// The parser's own message is left out, because it may quote a secret value.
		return nil, patchErrorf("it is no valid YAML: see document %d%s", len(documents)+1, lineNumber.FindString(err.Error()))
	}
	return slices.DeleteFunc(documents, func(document any) bool { return document == nil }), nil
}
