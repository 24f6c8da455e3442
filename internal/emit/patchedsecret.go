package emit

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
)

// PatchedSecret is a Secret of the release in which a site patch sets some keys.
// Flux applies the Secret without those keys, and apply writes them into it under
// a field manager of its own.
type PatchedSecret struct {
	ID object.ID
	// Owner is the Kustomization or HelmRelease that applies the Secret.
	Owner object.ID
	// Values are the keys that the patch sets, decoded.
	Values map[string][]byte
	// Merged is the rendered Secret with Values in it.
	Merged *unstructured.Unstructured

	// target is [place.secret].
	target object.ID
}

// takeOutKeys appends to patched the values that site patches gave one Secret of
// owner's. It returns the edit that removes their keys from the Secret, or nil if
// later entries have removed them all.
func takeOutKeys(ctx context.Context, owner *render.Node, places []place, patched *[]PatchedSecret) (*edit, error) {
	secret, target, err := findSecret(ctx, owner, places[0].secret)
	if secret == nil {
		return nil, err
	}
	values := map[string][]byte{}
	for _, p := range places {
		field, key := p.path[0], p.path[1]
		value := secret.Field(field, key)
		if value == nil {
			continue
		}
		values[key], err = decodeValue(field, value)
		if err != nil {
			return nil, fmt.Errorf("%s.%s of %s %w", field, key, secret.Address(), err)
		}
		if owner.Undecided("", string(values[key])) != nil {
			return nil, fmt.Errorf("%s.%s of %s uses a variable that only Flux can read", field, key, secret.Address())
		}
	}
	if len(values) == 0 {
		return nil, nil
	}
	if reason := whyNotWritable(owner, secret, target); reason != "" {
		return nil, fmt.Errorf("apply can't write into %s, because %s", secret.Address(), reason)
	}

	var operations []any
	for _, key := range slices.Sorted(maps.Keys(values)) {
		for _, field := range []string{"data", "stringData"} {
			if secret.Field(field, key) != nil {
				operations = append(operations, removeOperation(fieldPath{field, key}))
			}
		}
	}
	found := PatchedSecret{Owner: owner.ID, Values: values, target: places[0].secret}
	found.setRendered(owner, secret)
	*patched = append(*patched, found)
	return &edit{owner: owner, target: target, body: operations}, nil
}

// findSecret finds one of a node's Secrets by [place.secret]. It returns nil if
// the node has no such Secret.
func findSecret(ctx context.Context, owner *render.Node, id object.ID) (secret *object.Object, target *unstructured.Unstructured, err error) {
	targets, err := patchTargets(ctx, owner, object.Secret)
	i := slices.IndexFunc(targets, func(target *unstructured.Unstructured) bool { return object.IDOf(target) == id })
	if i < 0 {
		return nil, nil, err
	}
	return owner.Objects[i], targets[i], nil
}

func decodeValue(field string, value any) ([]byte, error) {
	text, isString := value.(string)
	if !isString {
		return nil, errors.New("is not a string, and needs quotes")
	}
	if field == "stringData" {
		return []byte(text), nil
	}
	decoded, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, errors.New("is not base64, and so belongs under stringData")
	}
	return decoded, nil
}

// whyNotWritable says why apply and Flux can't share a Secret, or returns "".
func whyNotWritable(owner *render.Node, secret *object.Object, target *unstructured.Unstructured) string {
	namespace := cmp.Or(secret.GetNamespace(), owner.DefaultNamespace())
	nameHasHash := object.New(target).Text("metadata", "annotations", "internal.config.kubernetes.io/needsHashSuffix") != ""
	switch {
	case appliesElsewhere(owner):
		return owner.ID.String() + " applies it to another cluster"
	case namespace == "":
		return "it has no namespace"
	case secret.Hook:
		return "it is a Helm hook, which Helm deletes and creates again"
	case secret.Field("immutable") == true:
		return "it is immutable"
	case owner.ID.Kind == object.Kustomization && render.LeftToSite(secret):
		return "its " + object.SSAKey + " leaves it to the site, which can set the value with kubectl"
	case owner.Undecided("", namespace+"/"+secret.GetName()) != nil:
		return "its name depends on a variable that only Flux can read"
	case nameHasHash && redact.HoldsCiphertext(secret.Unstructured):
		return "its name ends in a hash of data that only Flux can decrypt"
	}
	return ""
}

// setRendered sets ID and Merged from the Secret as owner renders it.
func (p *PatchedSecret) setRendered(owner *render.Node, secret *object.Object) {
	p.ID, _ = secret.ID(owner.DefaultNamespace())
	p.Merged = WithSecretData(secret.Unstructured, p.Values)
	p.Merged.SetNamespace(p.ID.Namespace)
}

// WithSecretData returns a copy of a Secret with some keys set. A nil value removes its key.
func WithSecretData(secret *unstructured.Unstructured, values map[string][]byte) *unstructured.Unstructured {
	secret = secret.DeepCopy()
	data, _ := secret.Object["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range values {
		unstructured.RemoveNestedField(secret.Object, "stringData", key)
		delete(data, key)
		if value != nil {
			data[key] = base64.StdEncoding.EncodeToString(value)
		}
	}
	secret.Object["data"] = data
	return secret
}

// WithPatchedValues returns rendered objects with the site's values put back into
// each [PatchedSecret] among them. It is for objects that are applied before Flux runs.
func (s *Set) WithPatchedValues(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	objects = slices.Clone(objects)
	for _, secret := range s.PatchedSecrets {
		for i, o := range objects {
			if object.IDOf(o) == secret.ID {
				objects[i] = WithSecretData(o, secret.Values)
			}
		}
	}
	return objects
}

// renamePatchedSecrets gives d.PatchedSecrets the names that they have without
// their patched keys, and returns the final render. A generated Secret's name ends
// in a hash of its data. What reads such a Secret renders correctly only once the
// new name is known, and may itself make another, so this repeats until no name changes.
func (d *Desired) renamePatchedSecrets(ctx context.Context) (*render.Result, error) {
	for round := 0; ; round++ {
		result, err := d.Render(ctx)
		if err != nil {
			return nil, err
		}
		renamed := false
		for i := range d.PatchedSecrets {
			patched := &d.PatchedSecrets[i]
			owner := result.Find(patched.Owner)
			if owner == nil || owner.Err != nil {
				continue // a later round mends it, or checkMoved reports it
			}
			secret, _, err := findSecret(ctx, owner, patched.target)
			if err != nil {
				return nil, err
			}
			if secret != nil && secret.GetName() != patched.ID.Name {
				patched.setRendered(owner, secret)
				renamed = true
			}
		}
		if !renamed || round == render.MaxDepth {
			return result, nil
		}
	}
}
