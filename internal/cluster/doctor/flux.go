package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster/apply"
	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

const (
	// Flux 2.6 is the first to serve all that a release needs, and 2.7 the first to have every field.
	oldestUsableFlux    = 6
	oldestSupportedFlux = 7

	installFlux = "Install Flux 2.7 or later. If the release has Flux in it, `bundle apply REF --key PUB --bootstrap` does that; if not, ask its publisher to add it."
)

// servesFlux reports whether the cluster has the two kinds that every release needs.
func (e *examination) servesFlux() (bool, error) {
	served, err := e.cluster.Kube.Serves(object.Kustomization, "v1")
	if !served {
		return false, err
	}
	return e.cluster.Kube.Serves(object.OCIRepository, "v1")
}

// needsBootstrap reports whether the cluster lacks Flux, and the release has it.
func (e *examination) needsBootstrap(s *subject) bool {
	served, _ := e.servesFlux() // checkFlux reports a failure
	return !served && s.preflight != nil && apply.CanBootstrap(e.cluster, s.preflight.Rendered)
}

// checkFlux checks that Flux is there, is new enough, and runs.
func (e *examination) checkFlux(ctx context.Context) {
	served, err := e.servesFlux()
	if e.failed("Flux", err) {
		return
	}
	if !served {
		e.explainMissingFlux()
		return
	}
	flux, err := e.cluster.ReadFlux(ctx)
	if e.failed("Flux", err) {
		return
	}
	controllers := render.ControllersOf(flux.Deployments())
	if len(controllers) == 0 {
		e.skipf("Flux's version and flags, and whether it runs, since no Deployment of it was found")
		return
	}
	for _, name := range slices.Sorted(maps.Keys(controllers)) {
		switch minor := controllers[name].Minor; {
		case minor == 0 || minor >= oldestSupportedFlux:
		case minor >= oldestUsableFlux:
			e.warnf("%s is that of Flux 2.%d, and some releases need 2.%d or later", name, minor, oldestSupportedFlux)
		default:
			e.add(fluxTooOld, fmt.Sprintf("%s is that of Flux 2.%d", name, minor))
		}
	}
	var running []string
	for _, deployment := range flux.Deployments() {
		// Flux applies a release without its other controllers, and a shard may be idle.
		if _, isNeeded := controllers[deployment.GetName()]; isNeeded && e.checkController(ctx, object.New(deployment)) {
			running = append(running, deployment.GetName()+" "+deployment.GetLabels()["app.kubernetes.io/version"])
		}
	}
	if !e.has(Flux) {
		e.passf("Flux runs: %s", strings.Join(running, ", "))
	}
}

var fluxTooOld = Finding{Problem: Flux, Cause: "The cluster's Flux is too old.", Cure: installFlux}

func (e *examination) explainMissingFlux() {
	if i := slices.IndexFunc(e.subjects, e.needsBootstrap); i >= 0 {
		e.warnf("the cluster lacks Flux 2.7 or later, and %s has it: add --bootstrap to `bundle apply`", e.subjects[i])
		return
	}
	if isOlder, _ := e.cluster.Kube.Serves(object.Kustomization); isOlder {
		e.add(fluxTooOld, "it does not serve both Kustomization and OCIRepository in the API version v1")
		return
	}
	e.add(Finding{Problem: Flux, Cause: "Flux is not installed in the cluster, and it is what applies a release.", Cure: installFlux})
}

// checkController reports whether one of Flux's controllers runs. If not, its Pods may tell why.
func (e *examination) checkController(ctx context.Context, deployment *object.Object) (runs bool) {
	namespace, name := deployment.GetNamespace(), deployment.GetName()
	if deployment.Field("spec", "replicas") == int64(0) {
		e.add(Finding{
			Problem: Flux,
			Cause:   fmt.Sprintf("Flux's %s is turned off: it is scaled to 0 Pods.", name),
			Cure:    fmt.Sprintf("Run `kubectl scale deployment %s -n %s --replicas 1`.", name, namespace),
		})
		return false
	}
	if deployment.Field("status", "conditions") == nil || deployment.Field("status", "availableReplicas") != nil {
		return true
	}
	e.add(Finding{
		Problem: Flux,
		Cause:   "Flux is not running, so nothing is installed or repaired.",
		Cure: fmt.Sprintf("If it has only just started, run this again in a minute. Otherwise read its log with `kubectl logs -n %s deployment/%s`. "+
			"If the release has Flux in it, `bundle apply --bootstrap` installs that again.", namespace, name),
	}, name+" has no Pod that is ready", creationFailure(deployment))
	labels, _, _ := unstructured.NestedStringMap(deployment.Object, "spec", "selector", "matchLabels")
	listing, err := pods.List(ctx, e.cluster.Kube, []string{namespace}, client.MatchingLabels(labels))
	if e.failed("Flux's Pods", err) {
		return false
	}
	failures, err := pods.Trace(ctx, e.cluster.Kube, &kube.Tree{}, listing.Failures(time.Now()))
	if !e.failed("Flux's Pods", err) {
		e.explainPods(ctx, failures)
	}
	return false
}
