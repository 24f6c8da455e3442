package object

import (
	"bufio"
	"errors"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Parse reads a YAML stream. It passes over empty documents and opens lists.
func Parse(stream io.Reader) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(stream)); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		content := &unstructured.Unstructured{}
		if err == nil {
			err = utilyaml.Unmarshal(document, &content.Object)
		}
		switch {
		case err != nil:
		case len(content.Object) == 0:
		case content.GetKind() == "":
			err = errors.New("a document has no kind")
		case content.IsList():
			err = content.EachListItem(func(item runtime.Object) error {
				objects = append(objects, item.(*unstructured.Unstructured))
				return nil
			})
		default:
			objects = append(objects, content)
		}
		if err != nil {
			return nil, err
		}
	}
}
