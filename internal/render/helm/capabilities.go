package helm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bundle/bundle/internal/object"
)

// DefaultKubeVersion is fixed, where Helm's follows client-go, so that a
// release's digest does not move with our dependencies.
const DefaultKubeVersion = "1.34.0"

// builtinKinds are in a cluster's answer to Helm, and not in Helm's own default.
var builtinKinds = sync.OnceValue(func() []string {
	kinds := []string{"apiextensions.k8s.io/v1/CustomResourceDefinition", "apiregistration.k8s.io/v1", "apiregistration.k8s.io/v1/APIService"}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if stable := len(kind.Version) == 2; stable && !strings.HasSuffix(kind.Kind, "List") && !strings.HasSuffix(kind.Kind, "Options") {
			kinds = append(kinds, kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	slices.Sort(kinds)
	return kinds
})

func capabilitiesOf(kubeVersion string, apiVersions []string) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(cmp.Or(kubeVersion, DefaultKubeVersion))
	if err != nil {
		return nil, fmt.Errorf("kubeVersion: %w", err)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	capabilities.APIVersions = slices.Concat(capabilities.APIVersions, builtinKinds(), apiVersions)
	return capabilities, nil
}

// ServedBy lists what the CRDs among some objects add to .Capabilities.APIVersions.
func ServedBy(objects ...*object.Object) (apiVersions []string) {
	for _, o := range objects {
		if id, _ := o.ID(""); id.Kind != object.CRD {
			continue
		}
		versions, _ := o.Field("spec", "versions").([]any)
		for _, entry := range versions {
			if version, _ := entry.(map[string]any); version["served"] != false {
				groupVersion := fmt.Sprintf("%s/%v", o.Text("spec", "group"), version["name"])
				apiVersions = append(apiVersions, groupVersion, groupVersion+"/"+o.Text("spec", "names", "kind"))
			}
		}
	}
	return apiVersions
}
