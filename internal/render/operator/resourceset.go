// Package operator works out what the Flux Operator would apply, with no cluster and no
// network. For a ResourceSet it runs the templates on the inputs. For a FluxInstance it
// finds the images and CRDs of the Flux that it installs, and the objects of its sync.
package operator

import (
	"errors"
	"fmt"
	"slices"

	ssautil "github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/budget"
)

const (
	apiVersion          = "fluxcd.controlplane.io/v1"
	reconcileAnnotation = "fluxcd.controlplane.io/reconcile"
)

// TemplateFields are the fields of a ResourceSet's spec that feed its templates, apart
// from resources. A set that is rewritten to hold its own expansion has none of them.
var TemplateFields = []string{"inputs", "inputsFrom", "inputStrategy", "resourcesTemplate", "steps"}

// Step is a group of objects that must be healthy before the next is applied.
type Step struct {
	Name    string // empty for the one step of a ResourceSet that has no spec.steps
	Timeout string
	Objects []*unstructured.Unstructured
}

// stepSpec is an entry of spec.steps, or all templates of a set that has no steps.
type stepSpec struct {
	Name              string           `json:"name"`
	Timeout           string           `json:"timeout"`
	Resources         []map[string]any `json:"resources"`
	ResourcesTemplate string           `json:"resourcesTemplate"`
}

type setSpec struct {
	Resources         []map[string]any `json:"resources"`
	ResourcesTemplate string           `json:"resourcesTemplate"`
	Steps             []stepSpec       `json:"steps"`
	Inputs            []input          `json:"inputs"`
	InputsFrom        []struct {
		Name     string                `json:"name"`
		Selector *metav1.LabelSelector `json:"selector"`
	} `json:"inputsFrom"`
	InputStrategy struct {
		Name                  string `json:"name"`
		IncludeEmptyProviders bool   `json:"includeEmptyProviders"`
	} `json:"inputStrategy"`
	CommonMetadata struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"commonMetadata"`
}

// ExpandResourceSet returns the objects that the operator would apply, in order.
// It picks the set's ResourceSetInputProviders from providers.
func ExpandResourceSet(set *unstructured.Unstructured, providers []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	steps, err := ExpandSteps(set, providers)
	var objects []*unstructured.Unstructured
	for _, step := range steps {
		objects = append(objects, step.Objects...)
	}
	return objects, err
}

// ExpandSteps is ExpandResourceSet with the objects kept in their steps.
func ExpandSteps(set *unstructured.Unstructured, providers []*unstructured.Unstructured) ([]Step, error) {
	var spec setSpec
	if err := readSpec(set, &spec); err != nil {
		return nil, err
	}
	stages := spec.Steps
	if len(stages) == 0 {
		stages = []stepSpec{{Resources: spec.Resources, ResourcesTemplate: spec.ResourcesTemplate}}
	} else if len(spec.Resources) > 0 || spec.ResourcesTemplate != "" {
		return nil, errors.New("spec.steps excludes spec.resources and spec.resourcesTemplate: move those into a step")
	}
	inputs, err := spec.combineInputs(set, providers)
	if err != nil {
		return nil, err
	}
	if len(inputs) == 0 && len(spec.InputsFrom) > 0 {
		return nil, nil // the providers gave nothing, so the operator applies nothing
	}
	var work budget.Budget
	defer work.Close()
	steps := make([]Step, len(stages))
	stepOf := map[object.ID]int{}
	for i, stage := range stages {
		field := "spec"
		if len(spec.Steps) > 0 {
			field = fmt.Sprintf("spec.steps[%d]", i)
		}
		objects, err := stage.expand(&work, field, inputs)
		if err != nil {
			return nil, err
		}
		for _, obj := range objects {
			if earlier, ok := stepOf[object.IDOf(obj)]; ok && earlier != i {
				return nil, fmt.Errorf("%s is in the steps %q and %q: keep it in one", ssautil.FmtUnstructured(obj), stages[earlier].Name, stage.Name)
			}
			stepOf[object.IDOf(obj)] = i
		}
		ssautil.SetCommonMetadata(objects, spec.CommonMetadata.Labels, spec.CommonMetadata.Annotations)
		steps[i] = Step{Name: stage.Name, Timeout: stage.Timeout, Objects: objects}
	}
	return steps, nil
}

// expand renders each template for each input. The first object of a name wins.
func (t stepSpec) expand(work *budget.Budget, field string, inputs []input) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for i, resource := range t.Resources {
		rendered, err := renderResource(work, fmt.Sprintf("%s.resources[%d]", field, i), resource, inputs)
		if err != nil {
			return nil, err
		}
		objects = append(objects, rendered...)
	}
	// With no inputs the operator takes spec.resources as they come, even disabled ones.
	unfiltered := 0
	if len(inputs) == 0 {
		unfiltered = len(objects)
	}
	rendered, err := render(work, field+".resourcesTemplate", t.ResourcesTemplate, inputs, ssautil.ReadObjects)
	if err != nil {
		return nil, err
	}
	var kept []*unstructured.Unstructured
	seen := map[object.ID]bool{}
	for i, obj := range slices.Concat(objects, rendered) {
		dropped := seen[object.IDOf(obj)] || obj.GetAnnotations()[reconcileAnnotation] == "disabled"
		if i < unfiltered || !dropped {
			seen[object.IDOf(obj)] = true
			kept = append(kept, obj)
		}
	}
	return kept, nil
}

func readSpec(obj *unstructured.Unstructured, spec any) error {
	fields, _ := obj.Object["spec"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, spec); err != nil {
		return fmt.Errorf("spec does not fit the %s schema: %w", obj.GetKind(), err)
	}
	return nil
}
