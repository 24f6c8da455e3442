package operator

import (
	"errors"
	"fmt"
	"hash/adler32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

var (
	// ErrLiveInput marks a provider that asks a service for its inputs.
	ErrLiveInput = errors.New("its inputs are known only at run time")
	// ErrNoProvider marks a provider that a ResourceSet names and that was not given.
	ErrNoProvider = errors.New("no such input provider")
)

const (
	providerKind    = "ResourceSetInputProvider"
	maxPermutations = 10_000 // the operator's limit
)

// input is what a template gets from `inputs`.
type input = map[string]any

// inputSource is the inputs of one object: the ResourceSet itself, or a provider.
type inputSource struct {
	name   string
	inputs []input
}

func newInputSource(from *unstructured.Unstructured, values ...input) inputSource {
	s := inputSource{name: from.GetName()}
	for _, value := range values {
		in := input{}
		maps.Copy(in, runtime.DeepCopyJSON(value)) // a template may call set or unset
		in["provider"] = map[string]any{"apiVersion": apiVersion, "kind": from.GetKind(), "name": from.GetName(), "namespace": from.GetNamespace()}
		s.inputs = append(s.inputs, in)
	}
	return s
}

// combineInputs joins the set's own inputs with its providers', as its inputStrategy says.
func (s *setSpec) combineInputs(set *unstructured.Unstructured, providers []*unstructured.Unstructured) ([]input, error) {
	picked, faults := s.pickProviders(set.GetNamespace(), providers)
	sources := []inputSource{newInputSource(set, s.Inputs...)}
	for _, name := range slices.Sorted(maps.Keys(picked)) {
		values, err := inputsOf(picked[name])
		sources = append(sources, newInputSource(picked[name], values...))
		faults = append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	switch s.InputStrategy.Name {
	case "", "Flatten":
		var inputs []input
		for _, source := range sources {
			inputs = append(inputs, source.inputs...)
		}
		return inputs, nil
	case "Permute":
		if !s.InputStrategy.IncludeEmptyProviders {
			sources = slices.DeleteFunc(sources, func(s inputSource) bool { return len(s.inputs) == 0 })
		}
		return permute(sources)
	}
	return nil, fmt.Errorf("there is no input strategy %q: use Flatten or Permute", s.InputStrategy.Name)
}

// pickProviders returns, by name, the providers that spec.inputsFrom names or selects.
func (s *setSpec) pickProviders(namespace string, providers []*unstructured.Unstructured) (map[string]*unstructured.Unstructured, []error) {
	inNamespace, picked := map[string]*unstructured.Unstructured{}, map[string]*unstructured.Unstructured{}
	for _, provider := range providers {
		if provider.GetKind() == providerKind && provider.GetNamespace() == namespace {
			inNamespace[provider.GetName()] = provider
		}
	}
	var faults []error
	for i, ref := range s.InputsFrom {
		selector, err := metav1.LabelSelectorAsSelector(ref.Selector)
		switch {
		case inNamespace[ref.Name] != nil:
			picked[ref.Name] = inNamespace[ref.Name]
		case ref.Name != "":
			faults = append(faults, fmt.Errorf("%w: %s/%s/%s. Add it to the repository, or write its values under spec.inputs; if the site has it, list a copy under `standIns`", ErrNoProvider, providerKind, namespace, ref.Name))
		case ref.Selector == nil:
			faults = append(faults, fmt.Errorf("spec.inputsFrom[%d] needs a name or a selector", i))
		case err != nil:
			faults = append(faults, fmt.Errorf("spec.inputsFrom[%d].selector: %w", i, err))
		default:
			for name, provider := range inNamespace {
				if selector.Matches(labels.Set(provider.GetLabels())) {
					picked[name] = provider
				}
			}
		}
	}
	return picked, faults
}

// Picks reports whether a ResourceSet names or selects a provider.
func Picks(set, provider *unstructured.Unstructured) bool {
	var spec setSpec
	_ = readSpec(set, &spec) // expanding the set reports this
	picked, _ := spec.pickProviders(set.GetNamespace(), []*unstructured.Unstructured{provider})
	return len(picked) > 0
}

// CheckSelectors fails if a selector of a ResourceSet matches none of the providers.
func CheckSelectors(set *unstructured.Unstructured, providers []*unstructured.Unstructured) error {
	var spec setSpec
	_ = readSpec(set, &spec) // expanding the set reports this
	for i, ref := range spec.InputsFrom {
		alone := setSpec{InputsFrom: spec.InputsFrom[i : i+1]}
		if picked, faults := alone.pickProviders(set.GetNamespace(), providers); len(picked) == 0 && len(faults) == 0 {
			return fmt.Errorf("spec.inputsFrom[%d] selects %s, which no %s in the repository has, so what the set makes at the site is unknown.\n"+
				"List copies of the site's providers under `standIns`; or list the set under `external`, to leave it and all that it makes to the site",
				i, metav1.FormatLabelSelector(ref.Selector), providerKind)
		}
	}
	return nil
}

// inputsOf returns what a provider has exported, if it comes from a cluster. Of any other it
// returns the one input of a Static provider, and any other type is an error.
func inputsOf(provider *unstructured.Unstructured) ([]input, error) {
	address := providerKind + "/" + provider.GetNamespace() + "/" + provider.GetName()
	if status, _ := provider.Object["status"].(map[string]any); status["exportedInputs"] != nil || status["lastExportedRevision"] != nil {
		var exported struct {
			Inputs []input `json:"exportedInputs"`
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(status, &exported); err != nil {
			return nil, fmt.Errorf("%s: status.exportedInputs is no list of maps: %w", address, err)
		}
		return exported.Inputs, nil
	}
	var spec struct {
		Type          string `json:"type"`
		DefaultValues input  `json:"defaultValues"`
	}
	if err := readSpec(provider, &spec); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	if spec.Type != "Static" {
		return nil, fmt.Errorf("%s has the type %q, so %w. Make it Static with the values under spec.defaultValues, or write them under the ResourceSet's spec.inputs; or list the ResourceSet under `external` to leave it, and all that it makes, to the site", address, spec.Type, ErrLiveInput)
	}
	values := input{}
	maps.Copy(values, spec.DefaultValues)
	// The operator derives the id from the provider's UID, which no cluster has
	// assigned yet. The address is as unique, and the same at every site.
	values["id"] = checksum(address)
	return []input{values}, nil
}

// permute makes one input for each way to take one input from every source, with the
// last source changing fastest. A template finds each part under its source's name.
func permute(sources []inputSource) ([]input, error) {
	if len(sources) == 0 {
		return nil, nil
	}
	count := 1
	for _, s := range sources {
		count *= len(s.inputs)
		if count > maxPermutations {
			return nil, fmt.Errorf("the inputs make more than %d permutations, the operator's limit: split the ResourceSet", maxPermutations)
		}
	}
	inputs := make([]input, count)
	for n := range inputs {
		in, stride := input{}, count
		var choices []string
		for _, s := range sources {
			stride /= len(s.inputs)
			key, choice := templateKey(s.name), n/stride%len(s.inputs)
			in[key] = s.inputs[choice]
			choices = append(choices, key+"="+strconv.Itoa(choice))
		}
		in["id"] = checksum(strings.Join(choices, "/"))
		inputs[n] = in
	}
	return inputs, nil
}

// templateKey makes an object's name fit to follow a dot in a template.
func templateKey(name string) string {
	return strings.Join(strings.FieldsFunc(name, unicode.IsPunct), "_")
}

func checksum(text string) string {
	return strconv.FormatUint(uint64(adler32.Checksum([]byte(text))), 10)
}
