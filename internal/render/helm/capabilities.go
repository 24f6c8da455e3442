package helm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/bundle/bundle/internal/object"
)

// defaultKubeVersion is what charts see unless the blueprint says otherwise. Helm's
// own default follows client-go, so a release's digest would move with our dependencies.
const defaultKubeVersion = "1.34.0"

func capabilitiesOf(kubeVersion string, apiVersions []string) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(cmp.Or(kubeVersion, defaultKubeVersion))
	if err != nil {
		return nil, fmt.Errorf("kubeVersion: %w", err)
	}
	minor, err := strconv.Atoi(version.Minor)
	if err != nil {
		return nil, fmt.Errorf("kubeVersion: %w", err)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	capabilities.APIVersions = slices.Concat(builtinAPIs(minor), apiVersions)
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
