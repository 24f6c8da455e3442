package operator

import (
	"regexp"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

var featureGates = regexp.MustCompile(`--feature-gates=[\w=, ]+`)

// Controllers outlines the Deployments of the instance's components, and needs no artifact.
// Each is labelled with the given version of Flux, and its only arguments are the feature
// gates that the instance's patches add.
func (i *Instance) Controllers(version string) ([]*unstructured.Unstructured, error) {
	var deployments []*unstructured.Unstructured
	for _, component := range i.spec.Components {
		deployments = append(deployments, outline(component, version, "latest"))
	}
	patches := onlyFeatureGates(targeted(i.spec.Kustomize.Patches))
	if len(patches) == 0 {
		return deployments, nil
	}
	return build(deployments, nil, types.Kustomization{Patches: patches})
}

// outline is as much of a component's Deployment as patches need in order to select it, and to change its images and arguments.
func outline(component, version, tag string) *unstructured.Unstructured {
	container := map[string]any{"name": "manager", "image": "fluxcd/" + component + ":" + tag, "args": []any{}}
	deployment := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apps/v1", "kind": "Deployment",
		"spec": map[string]any{"template": map[string]any{"spec": map[string]any{"containers": []any{container}, "volumes": []any{}}}},
	}}
	deployment.SetName(component)
	deployment.SetLabels(map[string]string{
		"app.kubernetes.io/part-of": "flux", "app.kubernetes.io/component": component,
		"app.kubernetes.io/version": version, "control-plane": "controller",
	})
	return deployment
}

// onlyFeatureGates turns each feature gate in a patch into a patch that appends it to the
// arguments of the same target. The rest of a patch may need the real manifests.
func onlyFeatureGates(patches []types.Patch) []types.Patch {
	var result []types.Patch
	for _, patch := range patches {
		var content any // the patch without its comments
		if patch.Target == nil || yamlfile.Unmarshal([]byte(patch.Patch), &content) != nil {
			continue
		}
		target := *patch.Target
		target.Namespace = "" // the outlines have none
		for _, arg := range featureGates.FindAllString(object.Key(content), -1) {
			operation := map[string]any{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": arg}
			result = append(result, types.Patch{Target: &target, Patch: object.Key([]any{operation})})
		}
	}
	return result
}

// HighestAllowed is a release of the highest minor version that spec.distribution.version allows.
// It is "" for a range with no end, such as 2.x.
func (i *Instance) HighestAllowed() string {
	const beyondAnyRelease = 50
	allowed, err := semver.NewConstraint(i.spec.Distribution.Version)
	if err != nil || allowed.Check(semver.New(2, beyondAnyRelease, 0, "", "")) {
		return ""
	}
	for minor := uint64(beyondAnyRelease); minor > 0; minor-- {
		for patch := range uint64(beyondAnyRelease) {
			if version := semver.New(2, minor, patch, "", ""); allowed.Check(version) {
				return version.String()
			}
		}
	}
	return ""
}
