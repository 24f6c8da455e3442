package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// absentObjectsAreNotAskedFor counts what a first install asks about objects that can't exist yet.
func absentObjectsAreNotAskedFor(t *testing.T, w *window) {
	const many = 40
	objects := namespaceDoc("asked") + crdDoc("asked.example.test", "")
	for i := range many {
		objects += configDoc(fmt.Sprint("asked/c", i), "") + doc("asked.example.test/v1", fmt.Sprint("Widget/default/w", i), "", "")
	}
	ref := w.publish(t, "asked", "1.0.0", "kustomize: [{name: asked, path: ./all}]", map[string]string{"all/all.yaml": objects})

	var mu sync.Mutex
	var discoveries, readsInNamespace int
	kubeconfig := w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		switch {
		case r.URL.Path == "/apis":
			discoveries++
		case r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/namespaces/asked/"):
			readsInNamespace++
		}
		mu.Unlock()
		next.ServeHTTP(rw, r)
	})
	mentions(t, w.says(t, 0, "plan", ref, "--key", w.pub, "--kubeconfig", kubeconfig), "+ ConfigMap/asked/c39", "+ Widget/default/w39")
	mu.Lock()
	defer mu.Unlock()
	if discoveries > many/4 || readsInNamespace > 0 {
		t.Errorf("plan read the API's discovery %d times, and %d objects in a Namespace that is not there", discoveries, readsInNamespace)
	}
}

// aTeardownWatchesOneNode keeps a Kustomization from going for some polls. None of those
// may list the cluster's Kustomizations, apart from the look at Pods every two seconds.
func aTeardownWatchesOneNode(t *testing.T, w *window) {
	const heldPolls = 5
	w.apply(t, 0, w.publish(t, "watched", "1.0.0", "kustomize: [{name: watched, path: ./all}]", map[string]string{"all/all.yaml": aConfigMap("watched", "a")}))
	root := w.Get(t, "Kustomization/flux-system/watched")
	change := func(operation string) {
		if err := w.Client.Patch(t.Context(), root.DeepCopy(), client.RawPatch(types.JSONPatchType, []byte("["+operation+"]"))); err != nil {
			t.Error(err)
		}
	}
	change(`{"op": "add", "path": "/metadata/finalizers/0", "value": "example.test/hold"}`)

	var mu sync.Mutex
	var deletedAt time.Time
	var polls, lists int
	kubeconfig := w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		isRoot, isList := strings.HasSuffix(r.URL.Path, "/kustomizations/watched"), strings.HasSuffix(r.URL.Path, "/kustomizations")
		mu.Lock()
		switch {
		case isRoot && r.Method == http.MethodDelete:
			deletedAt = time.Now()
		case deletedAt.IsZero() || polls == heldPolls || !isRoot && !isList:
		default:
			polls++
			if isList {
				lists++
			}
			if polls == heldPolls {
				if allowed := int(time.Since(deletedAt) / (2 * time.Second)); lists > allowed {
					t.Errorf("%d of %d polls listed every Kustomization", lists, polls)
				}
				change(`{"op": "remove", "path": "/metadata/finalizers/0"}`)
			}
		}
		mu.Unlock()
		next.ServeHTTP(rw, r)
	})
	w.says(t, 0, "destroy", "watched", "--yes", "--kubeconfig", kubeconfig)
	w.lacks(t, "Kustomization/flux-system/watched", "ConfigMap/default/watched")
}
