package redirect

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxapi "github.com/fluxcd/pkg/apis/kustomize"
	"github.com/wI2L/jsondiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/render/operator"
	"github.com/bundle/bundle/pkg/release"
)

// operation is one of a JSON 6902 patch.
type operation = map[string]any

// writtenSet is a ResourceSet with each of its objects written out, and its variables left in.
type writtenSet struct {
	// steps has the objects in the order of [render.Node.Objects].
	steps []operator.Step
	// operations give the set this form, in the build that applies it.
	operations []operation
}

// patchInSet turns patches for a ResourceSet's objects into operations on the set.
func patchInSet(n *render.Node, patches []fluxapi.Patch) ([]operation, error) {
	set, err := writeOut(n)
	if err != nil {
		return nil, fmt.Errorf("it concerns an object that %s makes, and no patch reaches those, because %w: patch %[1]s itself", n.ID, err)
	}
	// Going backwards, an object that is deleted moves none that is still to be patched.
	rendered := n.Objects
	for stepIndex, step := range slices.Backward(set.steps) {
		for i, written := range slices.Backward(step.Objects) {
			o := rendered[len(rendered)-1]
			rendered = rendered[:len(rendered)-1]
			pointer := fmt.Sprintf("%s/%d", set.resourcesPointer(stepIndex), i)
			if err := set.patchObject(pointer, o, written, patches); err != nil {
				return nil, fmt.Errorf("%s of %s: %w", o.Address(), n.ID, err)
			}
		}
	}
	return set.operations, nil
}

// writeOut replaces a set's templates by the objects that they make, unless it has only such objects already.
func writeOut(n *render.Node) (*writtenSet, error) {
	if n.Object.Field("spec", "inputsFrom") != nil {
		return nil, errors.New("its providers may give it other inputs at any time")
	}
	if object.IsCiphertext(n.Object.JSON()) {
		return nil, errors.New("SOPS decrypts its values only where they stand")
	}
	steps, err := expandAsWritten(n)
	if err != nil {
		return nil, err
	}
	set := &writtenSet{steps: steps}
	var literal []release.Step
	for _, step := range steps {
		kept := release.Step{Name: step.Name, Timeout: step.Timeout, Resources: []json.RawMessage{}}
		for _, o := range step.Objects {
			kept.Resources = append(kept.Resources, json.RawMessage(object.Key(operator.Literal(o).Object)))
		}
		literal = append(literal, kept)
	}
	field, content := "resources", any(literal[0].Resources)
	if set.hasSteps() {
		field, content = "steps", literal
	}

	spec := specOf(n.Object.Patchable().Object)
	for _, other := range resourceSetContent() {
		if other != field && spec[other] != nil {
			set.operations = append(set.operations, operation{"op": "remove", "path": "/spec/" + other})
		}
	}
	changes, err := difference(map[string]any{field: spec[field]}, map[string]any{field: content})
	// Only a Kustomization's set is known as it is written. Any other has values filled in, which may be the site's secrets.
	if len(changes) > 0 && n.Object.AsPatched == nil {
		return nil, fmt.Errorf("its templates come from %s", n.Parent.ID)
	}
	for _, op := range changes {
		op["path"] = fmt.Sprint("/spec", op["path"])
		if spec[field] == nil {
			op["op"] = "add"
		}
		set.operations = append(set.operations, op)
	}
	return set, err
}

func (s *writtenSet) hasSteps() bool { return s.steps[0].Name != "" }

func (s *writtenSet) resourcesPointer(step int) string {
	if s.hasSteps() {
		return fmt.Sprintf("/spec/steps/%d/resources", step)
	}
	return "/spec/resources"
}

// patchObject adds the operations for those patches that select one object, which stands at pointer in the set.
func (s *writtenSet) patchObject(pointer string, rendered *object.Object, written *unstructured.Unstructured, patches []fluxapi.Patch) error {
	selector := exactSelector(targetOf(rendered.Patchable()))
	before := object.New(written)
	for _, patch := range patches {
		if *patch.Target != *selector {
			continue
		}
		patch.Target = &fluxapi.Selector{Kind: written.GetKind()} // its name may hold a variable
		results, err := kustomize.PostRender([]*object.Object{before}, helmv2.Kustomize{Patches: []fluxapi.Patch{patch}})
		if err != nil {
			return err
		}
		if len(results) == 0 {
			s.operations = append(s.operations, operation{"op": "remove", "path": pointer})
			return nil
		}
		after := results[0]
		if source := after.GetAnnotations()[object.CopyFromKey]; source != "" && dataOf(before) != dataOf(after) {
			return fmt.Errorf("the Flux Operator fills it from %s/%s: change that one", after.GetKind(), source)
		}
		operations, err := operationsOf(patch, before, after)
		if err != nil {
			return err
		}
		for _, op := range operations {
			s.operations = append(s.operations, below(pointer, op))
		}
		before = after
	}
	return nil
}

func dataOf(o *object.Object) string { return object.Key(o.Field("data"), o.Field("stringData")) }

// operationsOf returns a JSON patch as it is. A strategic merge can't reach into a set, so it
// becomes the operations that have its effect. These hold no value that it leaves as it was.
func operationsOf(patch fluxapi.Patch, before, after *object.Object) (operations []operation, err error) {
	if yaml.Unmarshal([]byte(patch.Patch), &operations, keepNumbers) == nil {
		return operations, nil
	}
	return difference(before.Object, after.Object)
}

// difference returns the operations that turn one value into another.
func difference(before, after map[string]any) (operations []operation, err error) {
	patch, err := jsondiff.Compare(before, after)
	if err == nil {
		err = yaml.Unmarshal([]byte(object.Key(patch)), &operations, keepNumbers)
	}
	return operations, err
}

func keepNumbers(d *json.Decoder) *json.Decoder {
	d.UseNumber()
	return d
}

// below moves an operation to an object in a set, and keeps the operator from reading it as a template.
func below(pointer string, op operation) operation {
	op = operator.Literal(&unstructured.Unstructured{Object: op}).Object
	for _, key := range []string{"path", "from"} {
		if path, ok := op[key].(string); ok {
			op[key] = pointer + path
		}
	}
	return op
}
