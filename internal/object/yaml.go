package object

import (
	"errors"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/yamlfile"
)

// Parse reads the objects in a YAML stream. It passes over empty documents, and
// gives the items of a List in the List's place.
func Parse(stream io.Reader) ([]*unstructured.Unstructured, error) {
	data, err := io.ReadAll(io.LimitReader(stream, yamlfile.MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	documents, err := yamlfile.Values(data)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for _, document := range documents {
		fields, isMapping := document.(map[string]any)
		content := &unstructured.Unstructured{Object: fields}
		switch {
		case document == nil, isMapping && len(fields) == 0:
		case content.GetKind() == "":
			return nil, errors.New("a document has no kind")
		case content.IsList():
			err := content.EachListItem(func(item runtime.Object) error {
				objects = append(objects, item.(*unstructured.Unstructured))
				return nil
			})
			if err != nil {
				return nil, err
			}
		default:
			objects = append(objects, content)
		}
	}
	return objects, nil
}
