package transition

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// AssumedScope is the scope of a custom kind whose CRD is not at hand.
type AssumedScope int

// The scopes.
const (
	AssumeClusterScoped AssumedScope = iota
	AssumeNamespaced
)

// PlaceByCRDs identifies objects by the CRDs in some renders, where there is no API discovery to ask.
func PlaceByCRDs(assumed AssumedScope, results ...*render.Result) PlaceFunc {
	namespaced := map[schema.GroupKind]bool{}
	for _, result := range results {
		for n := range result.All() {
			for _, o := range n.Objects {
				if o.GetKind() == object.CRD {
					kind := schema.GroupKind{Group: o.Text("spec", "group"), Kind: o.Text("spec", "names", "kind")}
					namespaced[kind] = o.Text("spec", "scope") != "Cluster"
				}
			}
		}
	}
	return func(o *unstructured.Unstructured, namespace string) object.ID {
		id := object.IDOf(o)
		isNamespaced, isKnown := namespaced[id.GroupKind()]
		isCustom := strings.Contains(id.Group, ".") && !strings.HasSuffix(id.Group, ".k8s.io") && !strings.Contains(id.Group, "fluxcd.")
		switch {
		case isKnown:
		case isCustom:
			isNamespaced = assumed == AssumeNamespaced
		default:
			isNamespaced = !object.ClusterScoped(id.Kind)
		}
		id.Namespace = cmp.Or(id.Namespace, namespace)
		if !isNamespaced {
			id.Namespace = ""
		}
		return id
	}
}
