package kustomize

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

// indexAnnotation holds an object's index in the input while kustomize runs, so that
// the object can be recognised even if a patch renames it.
const indexAnnotation = "bundle.internal/place"

// PostRender runs one of a HelmRelease's post-renderers.
func PostRender(objects []*object.Object, renderer helmv2.Kustomize) ([]*object.Object, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	for i, patch := range renderer.Patches {
		if err := yamlfile.Check([]byte(patch.Patch)); err != nil {
			return nil, fmt.Errorf("postRenderers, patch %d: %w", i+1, err)
		}
	}
	documents := make([]string, len(objects))
	for i, o := range objects {
		marked := object.WithMetadata([]*object.Object{o}, nil, map[string]string{indexAnnotation: strconv.Itoa(i)})
		documents[i] = marked[0].JSON()
	}
	// Flux's patches and images are spelled as kustomize's are.
	kustomization := object.Key(map[string]any{"resources": []string{"chart.yaml"}, "patches": renderer.Patches, "images": renderer.Images})
	files := filesys.MakeFsInMemory()
	if err := errors.Join(
		files.WriteFile("chart.yaml", []byte(strings.Join(documents, "\n---\n"))),
		files.WriteFile("kustomization.yaml", []byte(kustomization)),
	); err != nil {
		return nil, err
	}
	patched, err := run(files, ".", false, nil)
	if err != nil {
		return nil, fmt.Errorf("postRenderers: %w", err)
	}
	for i, o := range patched {
		index, err := strconv.Atoi(o.Text("metadata", "annotations", indexAnnotation))
		inRange := index >= 0 && index < len(objects)
		if err != nil || !inRange {
			continue // a patch replaced the annotations
		}
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", indexAnnotation)
		if left, _ := o.Field("metadata", "annotations").(map[string]any); len(left) == 0 {
			unstructured.RemoveNestedField(o.Object, "metadata", "annotations")
		}
		patched[i] = objects[index].With(o.Unstructured)
	}
	return patched, nil
}
