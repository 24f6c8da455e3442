package helm

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/discovery"

	"github.com/bundle/bundle/internal/lab/cluster"
)

func TestAPIsFollowTheVersion(t *testing.T) {
	// The first version that serves each, and the first that no longer does.
	for api, versions := range map[string][2]string{
		"extensions/v1beta1":                   {"1.21", "1.22"},
		"batch/v1beta1/CronJob":                {"1.24.17", "1.25.0"},
		"batch/v1/CronJob":                     {"1.21", "1.20"},
		"policy/v1beta1/PodSecurityPolicy":     {"1.24", "v1.25.3-eks-1"},
		"autoscaling/v2":                       {"1.23", "1.22"},
		"autoscaling/v2beta2":                  {"1.25", "1.26"},
		"flowcontrol.apiserver.k8s.io/v1beta3": {"1.31", "1.32"},
		"resource.k8s.io/v1/ResourceClaim":     {"1.34", "1.33"},
	} {
		for i, version := range versions {
			capabilities, err := capabilitiesOf(version, nil)
			if err != nil {
				t.Fatal(err)
			}
			if got := capabilities.APIVersions.Has(api); got != (i == 0) {
				t.Errorf("%s has %s: %t", version, api, got)
			}
		}
	}
}

func TestAPIsAreThoseOfARealServer(t *testing.T) {
	client := discovery.NewDiscoveryClientForConfigOrDie(cluster.Start(t, cluster.Options{NoFlux: true}).Config)
	version, err := client.ServerVersion()
	if err != nil {
		t.Fatal(err)
	}
	_, lists, err := client.ServerGroupsAndResources()
	if err != nil {
		t.Fatal(err)
	}
	capabilities, err := capabilitiesOf(version.GitVersion, nil)
	if err != nil {
		t.Fatal(err)
	}
	var served []string
	for _, list := range lists {
		if list.GroupVersion == "admissionregistration.k8s.io/v1beta1" {
			continue // the lab turns it on
		}
		served = append(served, list.GroupVersion)
		for _, resource := range list.APIResources {
			kind := list.GroupVersion + "/" + resource.Kind
			if !strings.Contains(resource.Name, "/") && !capabilities.APIVersions.Has(kind) {
				t.Errorf("%s serves %s, and a chart is not told", version, kind)
			}
		}
	}
	for _, api := range capabilities.APIVersions {
		isKind := api != strings.ToLower(api)
		if !isKind && !slices.Contains(served, api) {
			t.Errorf("a chart is told of %s, which %s does not serve", api, version)
		}
	}
}
