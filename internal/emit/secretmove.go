package emit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
)

// placeholder stands for a secret value in the patches that Flux gets. A last
// patch removes the field, so no applied object has it.
const placeholder = "bundle-moved-to-a-secret"

// moveSecretValues replaces d.Set, which has the site's patches as written, by a
// set in which only Secrets hold their secret values. It builds that one on clean.
//
// Every entry is added again with a placeholder for each secret value, so that the
// entries after it find the fields that they expect. Then each such field is removed:
//
//   - A key of a Secret goes into [Set.PatchedSecrets], for apply to write.
//   - A Helm value or a variable goes into a new Secret, which the HelmRelease or
//     Kustomization reads through valuesFrom or substituteFrom.
func (d *Desired) moveSecretValues(ctx context.Context, entries []*patchEntry, clean *Set) error {
	asWritten, err := d.Render(ctx)
	if err != nil {
		return err
	}
	var places []place
	for _, entry := range entries {
		if !entry.file.HasSecrets {
			entry.secrets = nil
		}
		if _, err := clean.addEntry(entry, withPlaceholders(entry)); err != nil {
			return entry.fail(patchError{err})
		}
		for _, secret := range entry.secrets {
			places = append(places, secret.places...)
		}
	}

	var edits []edit
	var patched []PatchedSecret
	for _, group := range groupByObject(places) {
		n := asWritten.Find(group[0].node)
		if n == nil {
			continue // a later entry removed it
		}
		var removal *edit
		if group[0].secret == (object.ID{}) {
			removal, err = clean.moveInputs(n, group)
		} else {
			removal, err = takeOutKeys(ctx, n, group, &patched)
		}
		if err != nil {
			return d.errCannotMove(asWritten, err)
		}
		if removal != nil {
			edits = append(edits, *removal)
		}
	}
	if _, err := clean.applyEdits(asWritten, edits); err != nil {
		return d.errCannotMove(asWritten, err)
	}
	clean.PatchedSecrets = patched
	d.Set = clean

	result, err := d.renamePatchedSecrets(ctx)
	if err != nil {
		return err
	}
	if err := checkMoved(asWritten, result); err != nil {
		return d.errCannotMove(result, err)
	}
	// apply writes these before Flux runs, so that no Pod starts without its values.
	for _, secret := range d.PatchedSecrets {
		d.ensureNamespace(secret.ID.Namespace)
	}
	return nil
}

func (d *Desired) errCannotMove(result *render.Result, cause error) error {
	var names []string
	for _, patch := range d.Site.Patches {
		if patch.HasSecrets {
			names = append(names, patch.Name)
		}
	}
	return patchErrorf("the secret values of the site patch %s can't be kept in Secrets: %s.\nCorrect the patch and give it again with --patch, or drop it with --drop-patch",
		strings.Join(names, " or "), result.Redact(cause.Error()))
}

// withPlaceholders returns an entry's body without its secret values.
func withPlaceholders(entry *patchEntry) any {
	body := mapPatchValues(entry.body, func(path fieldPath, value any) any {
		if slices.ContainsFunc(entry.secrets, func(secret secretValue) bool { return slices.Equal(secret.path, path) }) {
			return placeholder
		}
		return value
	})
	operations, isJSONPatch := body.([]any)
	if !isJSONPatch {
		return body
	}
	// A `test` has passed already, and would now meet a placeholder.
	return slices.DeleteFunc(operations, func(item any) bool {
		operation, _ := item.(map[string]any)
		return operation["op"] == "test"
	})
}

// groupByObject gathers the places that lie in one object, in order of first appearance.
func groupByObject(places []place) [][]place {
	var groups [][]place
	index := map[[2]object.ID]int{}
	for _, p := range places {
		key := [2]object.ID{p.node, p.secret}
		if _, known := index[key]; !known {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], p)
	}
	return groups
}

func removeOperation(path fieldPath) map[string]any {
	return map[string]any{"op": "remove", "path": path.pointer()}
}

// moveInputs adds a Secret to the set that holds some of a HelmRelease's values,
// or of a Kustomization's variables. It returns the edit that removes them from
// the node and has it read the Secret, or nil if none of them is left.
func (s *Set) moveInputs(n *render.Node, places []place) (*edit, error) {
	moved := map[string]any{}
	for _, p := range places {
		// Helm replaces a list and never merges it, so a list moves as a whole.
		path, value := fieldAt(n.Object.Object, p.path)
		if value == nil {
			continue
		}
		if n.Parent.Undecided("", object.Key(value)) != nil {
			return nil, fmt.Errorf("%s of %s uses a variable that only Flux can read", strings.Join(path, "."), n.ID)
		}
		if err := unstructured.SetNestedField(moved, value, path...); err != nil {
			return nil, err
		}
	}
	if len(moved) == 0 {
		return nil, nil
	}

	data := map[string][]byte{}
	inline, references := fieldPath{"spec", "values"}, fieldPath{"spec", "valuesFrom"}
	if n.ID.Kind == object.HelmRelease {
		_, values := fieldAt(moved, inline)
		data["values.yaml"] = []byte(object.Key(values))
	} else {
		inline, references = fieldPath{"spec", "postBuild", "substitute"}, fieldPath{"spec", "postBuild", "substituteFrom"}
		for _, variable := range scalarsIn(moved) {
			data[variable.path[len(variable.path)-1]] = []byte(redact.Scalar(variable.value))
		}
	}
	blueprint := s.release.Record.Name
	name := blueprint + "-patch-" + shortHash(digest.FromString(n.ID.String()))
	metadata := metav1.ObjectMeta{Namespace: n.ID.Namespace, Name: name, Labels: map[string]string{BlueprintLabel: blueprint}}
	s.ensureNamespace(n.ID.Namespace)
	s.Setup = append(s.Setup, newSecret(metadata, data))

	operations := removeMoved(n.Object.Object, moved, inline)
	// The last reference wins over the others, as the inline values did.
	if n.Object.Field(references...) == nil {
		operations = append(operations, map[string]any{"op": "add", "path": references.pointer(), "value": []any{}})
	}
	reference := map[string]any{"kind": object.Secret, "name": name}
	operations = append(operations, map[string]any{"op": "add", "path": references.child("-").pointer(), "value": reference})
	return &edit{owner: n.Parent, target: n.Object.Patchable(), body: operations}, nil
}

// removeMoved returns the operations that remove from content, at or below path, the
// fields that moved has. A map that would be left empty goes too. The API server
// drops such a map, so Flux would see drift in it for ever.
func removeMoved(content, moved map[string]any, path fieldPath) []any {
	_, whole := fieldAt(content, path)
	_, part := fieldAt(moved, path)
	if object.Key(whole) == object.Key(part) {
		return []any{removeOperation(path)}
	}
	var operations []any
	fields, _ := part.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		operations = append(operations, removeMoved(content, moved, path.child(key))...)
	}
	return operations
}

// checkMoved makes sure that moving the secret values broke no node, and left no
// placeholder in an object. One is left if a patch copies or renames a secret field.
func checkMoved(asWritten, moved *render.Result) error {
	for n := range moved.All() {
		was := asWritten.Find(n.ID)
		failedAnyway := was != nil && was.Err != nil
		if n.Err != nil && !failedAnyway {
			return moved.FaultsOf(n)[0]
		}
		for _, o := range append(slices.Clip(n.Objects), n.Object) {
			if !strings.Contains(o.JSON(), placeholder) {
				continue
			}
			for _, f := range ownFields(o) {
				if f.value == placeholder {
					return fmt.Errorf("a patch copies or moves one to %s of %s", strings.Join(f.path, "."), o.Address())
				}
			}
		}
	}
	return nil
}
