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

// defaultKubeVersion is what charts see unless the blueprint says otherwise. Helm's
// own default follows client-go, so a release's digest would move with our dependencies.
const defaultKubeVersion = "1.34.0"

// builtinKinds lists Kubernetes' stable kinds, as in apps/v1/Deployment. A real cluster
// reports them to Helm, whose own default has only the groups and versions.
var builtinKinds = sync.OnceValue(func() []string {
	kinds := []string{"apiextensions.k8s.io/v1/CustomResourceDefinition", "apiregistration.k8s.io/v1", "apiregistration.k8s.io/v1/APIService"}
	for kind := range scheme.Scheme.AllKnownTypes() {
		stable := len(kind.Version) == 2 // v1, and not v1beta1
		isResource := !strings.HasSuffix(kind.Kind, "List") && !strings.HasSuffix(kind.Kind, "Options")
		if stable && isResource {
			kinds = append(kinds, kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	slices.Sort(kinds)
	return kinds
})

func capabilitiesOf(kubeVersion string, apiVersions []string) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(cmp.Or(kubeVersion, defaultKubeVersion))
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
