package blueprint

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/yamlfile"
)

// specFields holds some fields of a Kustomization's spec, in JSON's types. Unlike the
// struct, it can tell "wait: false" from a field that was not written. A field that was
// written with its zero value is nil. Clusters share these maps, so none is changed in place.
type specFields = map[string]any

// Over returns base with the fields that the blueprint wrote laid over it, and
// none of the defaults. Variables and other mappings merge, and the blueprint's
// patches follow those of base.
func (k Kustomization) Over(base kustomizev1.KustomizationSpec) (kustomizev1.KustomizationSpec, error) {
	var under specFields
	var spec kustomizev1.KustomizationSpec
	err := convert(base, &under)
	if err == nil {
		err = convert(overlay(under, k.written), &spec)
	}
	if err != nil {
		return spec, fmt.Errorf("merging the spec of Kustomization %s: %w", k.Name, err)
	}
	return k.inCopy.spec(spec, k.Namespace), nil
}

func defaultSpec() kustomizev1.KustomizationSpec {
	return kustomizev1.KustomizationSpec{
		Path: "./", Prune: true, Wait: true,
		Interval:      metav1.Duration{Duration: time.Hour},
		RetryInterval: &metav1.Duration{Duration: 2 * time.Minute},
		Timeout:       &metav1.Duration{Duration: 5 * time.Minute},
	}
}

// convert copies a value into another type, by way of JSON.
func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// overlay lays one spec over another. Mappings merge, patches are appended, and any other
// field is replaced.
func overlay(under, over specFields) specFields {
	merged := make(specFields, len(under)+len(over))
	maps.Copy(merged, under)
	for key, value := range over {
		list, isList := under[key].([]any)
		if mapping, ok := value.(specFields); ok {
			below, _ := under[key].(specFields)
			value = overlay(below, mapping)
		} else if isList && key == "patches" {
			more, _ := value.([]any)
			value = slices.Concat(list, more)
		}
		merged[key] = value
	}
	return merged
}

// fieldsWrittenIn picks from a whole spec the fields that an entry sets.
func fieldsWrittenIn(n *yamlfile.Node, all specFields) specFields {
	written := specFields{}
	for _, child := range n.Children {
		value, present := all[child.Key]
		if child.Kind == yaml.MappingNode {
			inner, _ := value.(specFields)
			written[child.Key] = fieldsWrittenIn(child, inner)
			continue
		}
		emptyVariable := present && value == "" // written as "name:", with nothing after it
		if !child.Null || emptyVariable {
			written[child.Key] = value
		}
	}
	return written
}

func specWithVariables(variables map[string]string) specFields {
	return specFields{"postBuild": specFields{"substitute": anyValues(variables)}}
}

func anyValues(texts map[string]string) map[string]any {
	values := make(map[string]any, len(texts))
	for key, text := range texts {
		values[key] = text
	}
	return values
}
