package e2e

import (
	"context"
	"net/http"
	"path"
	"sync/atomic"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// fluxAppliesItAgain plays the moment, at each interval, in which Flux does not call a healthy Kustomization Ready.
func fluxAppliesItAgain(t *testing.T, w *window) {
	w.apply(t, 0, w.publish(t, "again", "1.0.0", "kustomize: [{name: again}]", map[string]string{"all.yaml": aConfigMap("again", "x")}))
	setConditions := func(conditions ...metav1.Condition) {
		var k kustomizev1.Kustomization
		if err := w.Client.Get(context.Background(), client.ObjectKey{Namespace: "flux-system", Name: "again"}, &k); err != nil {
			t.Error(err)
		}
		before := k.DeepCopy()
		k.Status.Conditions = nil
		for _, condition := range conditions {
			condition.ObservedGeneration, condition.LastTransitionTime = k.Generation, metav1.Now()
			k.Status.Conditions = append(k.Status.Conditions, condition)
		}
		if err := w.Client.Status().Patch(context.Background(), &k, client.MergeFrom(before)); err != nil {
			t.Error(err)
		}
	}
	// statusSees runs status, whose first look finds Flux at work, and whose second finds the result.
	statusSees := func(code int, result metav1.Condition) string {
		setConditions(
			metav1.Condition{Type: fluxmeta.ReadyCondition, Status: "Unknown", Reason: fluxmeta.ProgressingReason, Message: "Reconciliation in progress"},
			metav1.Condition{Type: fluxmeta.ReconcilingCondition, Status: "True", Reason: fluxmeta.ProgressingReason, Message: "Running health checks"},
		)
		var looks atomic.Int32
		kubeconfig := w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if path.Base(r.URL.Path) == "kustomizations" && looks.Add(1) == 2 {
				setConditions(result)
			}
			next.ServeHTTP(rw, r)
		})
		return w.says(t, code, "status", "again", "--kubeconfig", kubeconfig)
	}

	// Flux must not write meanwhile, so first let it finish all that it has queued.
	w.Reconcile(t, "Kustomization/flux-system/again")
	w.WaitReady(t, "Kustomization/flux-system/again")
	statusSees(0, metav1.Condition{Type: fluxmeta.ReadyCondition, Status: "True", Reason: fluxmeta.ReconciliationSucceededReason})
	said := statusSees(1, metav1.Condition{Type: fluxmeta.ReadyCondition, Status: "False", Reason: fluxmeta.HealthCheckFailedReason, Message: "web is down"})
	mentions(t, said, "web is down")
}
