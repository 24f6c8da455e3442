package render

import (
	"path"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	kustomizeController = "kustomize-controller"
	helmController      = "helm-controller"
)

// minorsBehindFlux has the controllers that are read. Flux 2.9 has kustomize-controller 1.9,
// and helm-controller 1.6.
var minorsBehindFlux = map[string]int{"source-controller": 0, kustomizeController: 0, helmController: 3}

// Controller is one of Flux's controllers, as its Deployment runs it.
type Controller struct {
	// Minor is the N of the Flux 2.N that it belongs to, or 0 if nothing tells. All that
	// is older than 2.1 counts as 2.1.
	Minor int
	Args  []string

	deployment, tag string
}

// Gate reads a feature gate from the controller's arguments.
func (c Controller) Gate(name string) (on, isSet bool) {
	for i, arg := range c.Args {
		gates, isGates := strings.CutPrefix(arg, "--feature-gates=")
		if !isGates && (i == 0 || c.Args[i-1] != "--feature-gates") {
			continue
		}
		for gate := range strings.SplitSeq(gates, ",") {
			key, value, _ := strings.Cut(gate, "=")
			if strings.TrimSpace(key) == name {
				on, _ = strconv.ParseBool(strings.TrimSpace(value)) // with another value the controller does not start
				isSet = true
			}
		}
	}
	return on, isSet
}

// ControllersOf finds source-controller, kustomize-controller and helm-controller among
// some Deployments, and gives them by those names.
func ControllersOf(deployments []*unstructured.Unstructured) map[string]Controller {
	controllers := map[string]Controller{}
	for _, deployment := range deployments {
		addControllers(controllers, deployment)
	}
	return controllers
}

// addControllers adds the controllers that a Deployment runs. Of two Deployments for
// one program, the one with the longer name is taken for a shard, and does not count.
func addControllers(controllers map[string]Controller, deployment *unstructured.Unstructured) {
	field, _, _ := unstructured.NestedFieldNoCopy(deployment.Object, "spec", "template", "spec", "containers")
	containers, _ := field.([]any)
	for _, entry := range containers {
		container, _ := entry.(map[string]any)
		program, tag := programIn(deployment, container)
		if _, isNamedForIt := minorsBehindFlux[deployment.GetName()]; isNamedForIt && program != "" && len(containers) == 1 {
			program = deployment.GetName()
		}
		behind, isController := minorsBehindFlux[program]
		known, isKnown := controllers[program]
		if !isController || isKnown && len(known.deployment) <= len(deployment.GetName()) {
			continue
		}
		c := Controller{deployment: deployment.GetName(), tag: tag}
		c.Args, _, _ = unstructured.NestedStringSlice(container, "args")
		// The tag wins over the label, since a patch may have replaced the image.
		switch version, err := semver.StrictNewVersion(strings.TrimPrefix(tag, "v")); {
		case err == nil && version.Major() == 0:
			c.Minor = 1
		case err == nil && version.Major() == 1:
			c.Minor = max(int(version.Minor())+behind, 1)
		default:
			c.Minor = minorOf(deployment.GetLabels()["app.kubernetes.io/version"])
		}
		controllers[program] = c
	}
}

// programIn gives the name and tag of the program that a container runs, if it is one of
// Flux's. k3s has a helm-controller too, and a mirror may give an image any name.
func programIn(deployment *unstructured.Unstructured, container map[string]any) (program, tag string) {
	image, _ := container["image"].(string)
	name, _, _ := strings.Cut(path.Base(image), "@")
	name, tag, _ = strings.Cut(name, ":")
	labels := deployment.GetLabels()
	isLabelled := labels["app.kubernetes.io/part-of"] == "flux"
	component := labels["app.kubernetes.io/component"]
	switch {
	case isLabelled && container["name"] == "manager" && component != "":
		return component, tag
	case isLabelled || strings.Contains(image, "flux"):
		return strings.TrimPrefix(strings.TrimPrefix(name, "fluxcd-"), "flux-"), tag
	}
	return "", ""
}

// minorOf gives [Controller.Minor] for a version of Flux, such as v2.8.8.
func minorOf(fluxVersion string) int {
	version, err := semver.NewVersion(fluxVersion)
	if err != nil || version.Major() != 2 {
		return 0
	}
	return max(int(version.Minor()), 1)
}
