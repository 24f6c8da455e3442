package helm

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/kubernetes/scheme"
)

// builtinKind is one of Kubernetes' own kinds, with the minor versions of Kubernetes 1 from
// which, and from which no longer, a cluster serves it by default. removed is 0 for a stable one.
type builtinKind struct {
	groupVersion, kind  string
	introduced, removed int
}

// kindsOutsideClientGo are those of the API server's extensions, and those that client-go has dropped.
var kindsOutsideClientGo = []builtinKind{
	{"apiextensions.k8s.io/v1", "CustomResourceDefinition", 16, 0},
	{"apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", 7, 22},
	{"apiregistration.k8s.io/v1", "APIService", 10, 0},
	{"apiregistration.k8s.io/v1beta1", "APIService", 7, 22},
	{"autoscaling/v2beta1", "HorizontalPodAutoscaler", 8, 25},
	{"autoscaling/v2beta2", "HorizontalPodAutoscaler", 12, 26},
	{"policy/v1beta1", "PodSecurityPolicy", 10, 25},
}

// builtinKinds takes each kind's lifetime from its Go type, as the API server does.
var builtinKinds = sync.OnceValue(func() []builtinKind {
	kinds := slices.Clone(kindsOutsideClientGo)
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		isResource := !strings.HasSuffix(gvk.Kind, "List") && !strings.HasSuffix(gvk.Kind, "Options")
		if !isResource || !strings.HasPrefix(goType.PkgPath(), "k8s.io/api/") || strings.Contains(gvk.Version, "alpha") {
			continue
		}
		kind := builtinKind{groupVersion: gvk.GroupVersion().String(), kind: gvk.Kind}
		value := reflect.New(goType).Interface()
		if typed, ok := value.(interface{ APILifecycleIntroduced() (int, int) }); ok {
			_, kind.introduced = typed.APILifecycleIntroduced()
		}
		if typed, ok := value.(interface{ APILifecycleRemoved() (int, int) }); ok {
			_, kind.removed = typed.APILifecycleRemoved()
		}
		// Since 1.24 a new beta API is off by default, unless it follows one that was on.
		isOnByDefault := kind.removed != 0 && kind.introduced < 24 || gvk.Group == "flowcontrol.apiserver.k8s.io"
		if !strings.Contains(gvk.Version, "beta") || isOnByDefault {
			kinds = append(kinds, kind)
		}
	}
	return kinds
})

// builtinAPIs lists what Kubernetes 1.minor serves by default, as a cluster tells it to Helm:
// each group's versions, and each kind, as in apps/v1 and apps/v1/Deployment.
func builtinAPIs(minor int) []string {
	var served []string
	for _, kind := range builtinKinds() {
		if kind.introduced <= minor && (kind.removed == 0 || minor < kind.removed) {
			served = append(served, kind.groupVersion, kind.groupVersion+"/"+kind.kind)
		}
	}
	slices.Sort(served)
	return slices.Compact(served)
}
