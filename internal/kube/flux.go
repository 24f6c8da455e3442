package kube

import (
	"strings"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// IsPartOfFlux reports whether an object belongs to an install of Flux or of the Flux
// Operator. It goes by the labels that their manifests bear. Their Namespace and their
// CRDs also count by name, whoever made them.
func IsPartOfFlux(o *object.Object) bool {
	labels := o.GetLabels()
	// Flux's example of monitoring labels its dashboards and PodMonitors so too, and Flux does not need those.
	isFluxs := labels["app.kubernetes.io/part-of"] == "flux" && labels["app.kubernetes.io/component"] != "monitoring"
	if isFluxs || labels["app.kubernetes.io/name"] == "flux-operator" {
		return true
	}
	switch name := o.GetName(); o.GetKind() {
	case object.FluxInstance:
		return true
	case "Namespace":
		return name == emit.DefaultNamespace
	case object.CRD:
		return strings.HasSuffix(name, ".toolkit.fluxcd.io") || strings.HasSuffix(name, "."+object.OperatorGroup)
	}
	return false
}

// RunsProgram reports whether an object is the Deployment of the named program.
func RunsProgram(o *object.Object, program string) bool {
	isNamed := strings.HasSuffix(o.GetName(), program) || o.GetLabels()["app.kubernetes.io/name"] == program
	return o.GetKind() == "Deployment" && isNamed
}

// IsFluxOperator reports whether an object is the Flux Operator's Deployment.
func IsFluxOperator(o *object.Object) bool { return RunsProgram(o, "flux-operator") }

// Marked reports whether an object has a label or an annotation with a value. Like Flux, it ignores case.
func Marked(o *object.Object, key, value string) bool {
	return strings.EqualFold(o.GetLabels()[key], value) || strings.EqualFold(o.GetAnnotations()[key], value)
}
