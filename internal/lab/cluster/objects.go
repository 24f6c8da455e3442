package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/lab"
)

// Get returns the object at an address, or nil if there is none. An address is
// Kind/namespace/name, or Kind/name when cluster-scoped.
func (c *Cluster) Get(t testing.TB, address string) *unstructured.Unstructured {
	t.Helper()
	object, err := c.get(address)
	if apierrors.IsNotFound(err) {
		return nil
	}
	check(t, err)
	return object
}

// List returns the objects of a kind in all namespaces.
func (c *Cluster) List(t testing.TB, kind string) []unstructured.Unstructured {
	t.Helper()
	objects, err := c.list(kind)
	check(t, err)
	return objects
}

// Eventually polls until done returns nil. After lab.Patience, or as soon as a
// server has died, it fails the test with what Flux has to say.
func (c *Cluster) Eventually(t testing.TB, done func() error) {
	t.Helper()
	deadline := time.Now().Add(lab.Patience)
	for err := done(); err != nil; err = done() {
		if dead := c.dead(); dead != nil || time.Now().After(deadline) {
			c.reported.Store(true)
			t.Fatalf("gave up waiting: %v\n%s", errors.Join(dead, err), c.report())
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// WaitCondition waits until an object has a condition with this status at its
// current generation, and returns the condition.
func (c *Cluster) WaitCondition(t testing.TB, address, conditionType string, status metav1.ConditionStatus) metav1.Condition {
	t.Helper()
	var found *metav1.Condition
	c.Eventually(t, func() error {
		object, err := c.get(address)
		if err != nil {
			return err
		}
		found = meta.FindStatusCondition(Conditions(object), conditionType)
		if found == nil || found.Status != status || (found.ObservedGeneration != 0 && found.ObservedGeneration != object.GetGeneration()) {
			return fmt.Errorf("%s is not %s=%s at generation %d", address, conditionType, status, object.GetGeneration())
		}
		return nil
	})
	return *found
}

// WaitReady waits until each object is Ready at its current generation. A new
// revision of its source is no new generation: call Reconcile first.
func (c *Cluster) WaitReady(t testing.TB, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		c.WaitCondition(t, address, fluxmeta.ReadyCondition, metav1.ConditionTrue)
	}
}

// WaitGone waits until none of the objects exists.
func (c *Cluster) WaitGone(t testing.TB, addresses ...string) {
	t.Helper()
	c.Eventually(t, func() error {
		for _, address := range addresses {
			if c.Get(t, address) != nil {
				return fmt.Errorf("%s still exists", address)
			}
		}
		return nil
	})
}

// Reconcile asks Flux to look at each object in turn, and waits until it has.
func (c *Cluster) Reconcile(t testing.TB, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		object, err := c.get(address)
		check(t, err)
		now := time.Now().Format(time.RFC3339Nano)
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, fluxmeta.ReconcileRequestAnnotation, now)
		check(t, c.Client.Patch(context.Background(), object, client.RawPatch(types.MergePatchType, patch)))
		c.Eventually(t, func() error {
			object, err := c.get(address)
			if err == nil && Field(object, "status", "lastHandledReconcileAt") != now {
				return fmt.Errorf("%s has not handled the request to reconcile", address)
			}
			return err
		})
	}
}

// Field returns the value at a path as text, or "" if the object is nil or has
// nothing there.
func Field(object *unstructured.Unstructured, path ...string) string {
	if object == nil {
		return ""
	}
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// Conditions returns the conditions in an object's status.
func Conditions(object *unstructured.Unstructured) []metav1.Condition {
	var view struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &view) != nil {
		return nil
	}
	return view.Status.Conditions
}

func (c *Cluster) get(address string) (*unstructured.Unstructured, error) {
	kind, name, _ := strings.Cut(address, "/")
	key := client.ObjectKey{Name: name}
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		key = client.ObjectKey{Namespace: namespace, Name: name}
	}
	gvk, err := c.resolve(kind)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(gvk)
	return object, c.Client.Get(context.Background(), key, object)
}

func (c *Cluster) list(kind string) ([]unstructured.Unstructured, error) {
	gvk, err := c.resolve(kind)
	if err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(gvk)
	err = c.Client.List(context.Background(), list)
	return list.Items, err
}

func (c *Cluster) resolve(kind string) (schema.GroupVersionKind, error) {
	singular := schema.GroupVersionResource{Resource: strings.ToLower(kind)}
	gvk, err := c.kinds.KindFor(singular)
	if meta.IsNoMatchError(err) {
		c.kinds.Reset() // its CRD may be new
		return c.kinds.KindFor(singular)
	}
	return gvk, err
}

func (c *Cluster) dead() error {
	for _, process := range c.processes {
		if process.Exited() {
			return fmt.Errorf("%s has exited", process.Name)
		}
	}
	return nil
}

// report says what a person would look up first: Flux's messages, then logs.
func (c *Cluster) report() string {
	var text strings.Builder
	text.WriteString("--- Flux objects\n")
	for _, kind := range []string{"GitRepository", "OCIRepository", "HelmRepository", "HelmChart", "Kustomization", "HelmRelease", "ResourceSet", "FluxInstance"} {
		objects, _ := c.list(kind)
		for _, object := range objects {
			fmt.Fprintf(&text, "%s/%s/%s", kind, object.GetNamespace(), object.GetName())
			if ready := meta.FindStatusCondition(Conditions(&object), fluxmeta.ReadyCondition); ready != nil {
				fmt.Fprintf(&text, " Ready=%s %s: %s", ready.Status, ready.Reason, ready.Message)
			}
			text.WriteString("\n")
		}
	}
	for _, process := range c.processes {
		if process.Exited() || strings.HasSuffix(process.Name, "-controller") || process.Name == operatorProgram {
			fmt.Fprintf(&text, "--- %s\n%s\n", process.Name, process.Tail(8))
		}
	}
	for name, err := range c.troubles.Range {
		fmt.Fprintf(&text, "--- last error of the stand-in for %s\n%v\n", name, err)
	}
	fmt.Fprintf(&text, "--- dialled: %v", c.Dialled())
	return text.String()
}
