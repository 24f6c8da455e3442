package plan

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/redact"
)

func TestAChangedRedirectGetsOneLine(t *testing.T) {
	redirectedTo := func(source string) *unstructured.Unstructured {
		patch := `- {op: add, path: /spec/sourceRef, value: {"kind":"OCIRepository","name":"` + source + `"}}`
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
			"spec": map[string]any{"patches": []any{map[string]any{"patch": patch}}},
		}}
	}
	pair := diff.Pair{Old: redirectedTo("shop-1"), New: redirectedTo("shop-2")}
	if got, want := diffText(pair, redirectsPart, &redact.Origins{}), "  (its redirects or site patches change)\n"; got != want || !pair.Differs() {
		t.Errorf("got %q, want %q", got, want)
	}
}
