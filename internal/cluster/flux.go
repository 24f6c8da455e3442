package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// controllerOf names the program that acts on each kind.
var controllerOf = map[string]string{object.Kustomization: "kustomize-controller", object.HelmRelease: "helm-controller"}

// Flux is the Flux that a cluster runs, as its Deployments tell. What they don't tell, and
// any version that is newer, counts as Flux 2.9 with its defaults.
type Flux struct {
	deployments []*unstructured.Unstructured
	controllers map[string]render.Controller
}

// NewFlux picks Flux's controllers from some Deployments.
func NewFlux(deployments []*unstructured.Unstructured) Flux {
	return Flux{deployments, render.ControllersOf(deployments)}
}

// ReadFlux finds Flux's Deployments by their label. A user who may not list them finds none.
func (c *Cluster) ReadFlux(ctx context.Context) (Flux, error) {
	found, err := c.Kube.Find(ctx, object.ID{Group: "apps", Kind: "Deployment"}, client.MatchingLabels{"app.kubernetes.io/part-of": "flux"})
	if apierrors.IsForbidden(err) { // a user who works in one namespace need not see Flux's own
		return Flux{}, nil
	}
	var deployments []*unstructured.Unstructured
	for _, deployment := range found {
		deployments = append(deployments, deployment.Unstructured)
	}
	return NewFlux(deployments), err
}

// ForRender is nil if no controller was found. A render then goes by the Flux in the release.
func (f Flux) ForRender() *render.Flux {
	if len(f.controllers) == 0 {
		return nil
	}
	return new(render.FluxOf(f.deployments))
}

// Deployments are those that bear Flux's label.
func (f Flux) Deployments() []*unstructured.Unstructured { return f.deployments }

// DefaultAccount is the ServiceAccount that Flux acts as for an object of a kind that names none. It may be empty.
func (f Flux) DefaultAccount(kind string) string {
	return flagValue(f.controllers[controllerOf[kind]].Args, "--default-service-account")
}

// InstallsServerSide reports whether Helm installs with server-side apply by default, as it does from Flux 2.8.
func (f Flux) InstallsServerSide() bool {
	helm := f.controllers[controllerOf[object.HelmRelease]]
	helm3Defaults, _ := helm.Gate("UseHelm3Defaults")
	return !helm3Defaults && (helm.Minor == 0 || helm.Minor >= 8)
}

// AppliesOnlyCRDs reports whether other objects in a chart's crds folder are left out, as they are from Flux 2.9.
func (f Flux) AppliesOnlyCRDs() bool {
	minor := f.controllers[controllerOf[object.HelmRelease]].Minor
	return minor == 0 || minor >= 9
}

// flagValue finds a flag's last value among a container's args, as --flag=value or as two args.
func flagValue(args []string, flag string) (value string) {
	for i, arg := range args {
		if joined, ok := strings.CutPrefix(arg, flag+"="); ok {
			value = joined
		} else if arg == flag && i+1 < len(args) {
			value = args[i+1]
		}
	}
	return value
}

// switchValue is flagValue for a flag that is true if it stands alone.
func switchValue(args []string, flag string, byDefault bool) bool {
	isOn := byDefault
	for _, arg := range args {
		if joined, ok := strings.CutPrefix(arg, flag+"="); ok {
			isOn, _ = strconv.ParseBool(joined) // with another value the controller does not start
		} else if arg == flag {
			isOn = true
		}
	}
	return isOn
}

// Finding is one cause for which Flux would not run some objects.
type Finding struct {
	// Cause is a clause that speaks of the objects as "these". Fix is a sentence.
	Cause, Fix string
	Objects    []object.ID
}

// namedInFinding is how many objects a finding's text names.
const namedInFinding = 5

func (f Finding) String() string {
	var names []string
	for _, id := range f.Objects[:min(len(f.Objects), namedInFinding)] {
		names = append(names, id.String())
	}
	if more := len(f.Objects) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("%s:\n  %s\n%s", f.Cause, strings.Join(names, "\n  "), f.Fix)
}

// CheckFlags finds the Kustomizations and HelmReleases that a controller's flags keep it from
// running. Where the release has that controller, the flags are those that it will have.
func (f Flux) CheckFlags(result *render.Result) (findings []Finding) {
	inRelease := NewFlux(appliedHere(result, "Deployment"))
	for _, kind := range slices.Sorted(maps.Keys(controllerOf)) {
		program, flux := controllerOf[kind], f
		if _, isReplaced := inRelease.controllers[program]; isReplaced {
			flux = inRelease
		}
		args := flux.controllers[program].Args
		denied := Finding{
			Cause: program + " runs with --no-cross-namespace-refs, and these read a source in another namespace",
			Fix:   "Set `multiTenant: true` in the blueprint, which puts each source beside its readers, and pack again",
		}
		unwatched := Finding{
			Cause: program + " runs with --watch-all-namespaces=false, and these lie outside its namespace",
			Fix:   "Move them there, or take the flag off",
		}
		for n := range result.All() {
			if n.ID.Kind != kind || n.Object.Field("spec", "suspend") == true {
				continue
			}
			readsAcross := n.Source.Namespace != "" && n.Source.Namespace != n.ID.Namespace
			if readsAcross && switchValue(args, "--no-cross-namespace-refs", false) {
				denied.Objects = append(denied.Objects, n.ID)
			}
			if !switchValue(args, "--watch-all-namespaces", true) && !flux.runsIn(n.ID.Namespace) {
				unwatched.Objects = append(unwatched.Objects, n.ID)
			}
		}
		findings = append(findings, denied, unwatched)
	}
	return slices.DeleteFunc(findings, func(finding Finding) bool { return len(finding.Objects) == 0 })
}

func (f Flux) runsIn(namespace string) bool {
	return slices.ContainsFunc(f.deployments, func(deployment *unstructured.Unstructured) bool {
		return deployment.GetNamespace() == namespace && len(render.ControllersOf([]*unstructured.Unstructured{deployment})) > 0
	})
}

// appliedHere lists a render's objects of a kind, apart from those for other clusters.
func appliedHere(result *render.Result, kind string) (objects []*unstructured.Unstructured) {
	for n := range result.All() {
		for _, o := range n.Objects {
			if o.GetKind() == kind && n.Object.Field("spec", "kubeConfig") == nil {
				objects = append(objects, o.Unstructured)
			}
		}
	}
	return objects
}
