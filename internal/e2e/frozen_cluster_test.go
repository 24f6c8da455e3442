package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	stored "github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/lab/cluster"
	"github.com/bundle/bundle/internal/object"
)

// TestEveryFormatStillRuns puts into one cluster what each released version has left in its own.
func TestEveryFormatStillRuns(t *testing.T) {
	parallel(t)
	c := cluster.Start(t, cluster.Options{Kubelet: true})
	for format := range frozenFormats {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			parallel(t)
			s := newFrozenSite(t, format)
			s.env = append(s.env, "KUBECONFIG="+c.Kubeconfig)
			w := &window{user: s.user, Cluster: c}
			t.Run("an upgrade that was killed", func(t *testing.T) { s.finishesTheUpgrade(t, w) })
			if format >= 2 {
				t.Run("a destroy that gave up", func(t *testing.T) { s.finishesTheDestroy(t, w) })
			}
		})
	}
}

// restore creates the objects of a frozen file with their field managers, and deletes those that were being deleted.
// The API server gives each a new UID, which replaces the old one in the objects that follow.
func (s *frozenSite) restore(t *testing.T, w *window, name string) {
	t.Helper()
	objects, err := object.Parse(strings.NewReader(s.moved(s.read(t, name))))
	mustSucceed(t, err)
	patchOf := func(fields map[string]any) client.Patch {
		return client.RawPatch(types.MergePatchType, encode(t, fields))
	}
	var uids []string
	for _, was := range objects {
		o := &unstructured.Unstructured{}
		mustSucceed(t, o.UnmarshalJSON([]byte(strings.NewReplacer(uids...).Replace(string(encode(t, was.Object))))))
		if config := cluster.Field(o, "data", ".dockerconfigjson"); config != "" {
			login, err := base64.StdEncoding.DecodeString(config)
			mustSucceed(t, err)
			o.Object["data"] = map[string]any{".dockerconfigjson": base64.StdEncoding.EncodeToString([]byte(s.moved(string(login))))}
		}
		o.SetResourceVersion("")
		o.SetUID("")
		mustSucceed(t, w.Client.Create(t.Context(), o))
		uids = append(uids, string(was.GetUID()), string(o.GetUID()))

		// Whoever creates an object owns all its fields.
		mustSucceed(t, w.Client.Patch(t.Context(), o, patchOf(map[string]any{"metadata": map[string]any{"managedFields": was.GetManagedFields()}})))
		if cluster.Field(was, "spec", "suspend") == "true" { // Flux will not make its inventory again
			inventory, _, _ := unstructured.NestedMap(was.Object, "status", "inventory")
			mustSucceed(t, w.Client.Status().Patch(t.Context(), o, patchOf(map[string]any{"status": map[string]any{"inventory": inventory}})))
		}
		if was.GetDeletionTimestamp() != nil {
			mustSucceed(t, w.Client.Delete(t.Context(), o))
		}
	}
}

// assertStateOpens compares each key of the site's ConfigMap with what this build has made of it.
func assertStateOpens(t *testing.T, w *window, name string, keys ...string) {
	t.Helper()
	connection, err := stored.Connect(stored.ConnectOptions{Kubeconfig: w.Kubeconfig})
	mustSucceed(t, err)
	state, err := connection.ReadState(t.Context(), name)
	mustSucceed(t, err)
	read := map[string]any{
		"site": state.Site, "history": state.History,
		"images": state.Images, "earlierPatches": state.EarlierPatches, "patchedSecrets": state.PatchedSecrets,
	}
	for _, key := range keys {
		assertKeeps(t, key, string(encode(t, read[key])), cluster.Field(w.Get(t, "ConfigMap/flux-system/bundle-site-"+name), "data", key))
	}
}

// The cluster runs 1.1.0 with two site patches. 1.2.0 drops a Kustomization, and a Namespace that
// has somebody's data. Its apply was killed just before it switched the top-level Kustomization.
func (s *frozenSite) finishesTheUpgrade(t *testing.T, w *window) {
	name := fmt.Sprint("till", s.format)
	root, dropped, settings := "Kustomization/flux-system/"+name, "Kustomization/flux-system/"+name+"-extra", "ConfigMap/flux-system/bundle-site-"+name
	data, web := "Namespace/"+name+"-data", "Deployment/"+name+"/web"
	s.restore(t, w, "cluster-upgrade.yaml")
	w.WaitReady(t, root)

	keys := []string{"site", "history"}
	if s.format >= 2 {
		keys = append(keys, "images", "earlierPatches", "patchedSecrets")
	}
	assertStateOpens(t, w, name, keys...)
	mentions(t, w.says(t, 1, "status", name, "--history"), name+" 1.1.0", "hotfix.yaml", "rotate.yaml", "unfinished")
	sources := w.Get(t, "OCIRepository/flux-system/"+cluster.Field(w.Get(t, root), "spec", "sourceRef", "name"))

	w.says(t, 0, "apply", s.prefix+"/"+name+":1.2.0", "--key", s.vendor)
	w.holds(t, "ConfigMap/"+name+"/settings", "1.2.0", "data", "version")
	w.holds(t, "ConfigMap/"+name+"/settings", "north", "data", "region")
	w.holds(t, "ConfigMap/"+name+"/settings", "90s", "data", "timeout")
	w.secretHolds(t, name+"/db password=rotated", name+"/db user=till")
	w.holds(t, root, "kustomize-controller", "spec", "serviceAccountName")
	for _, field := range []string{"secretRef", "certSecretRef"} {
		source := "OCIRepository/flux-system/" + cluster.Field(w.Get(t, root), "spec", "sourceRef", "name")
		w.holds(t, source, cluster.Field(sources, "spec", field, "name"), "spec", field, "name")
	}
	w.lacks(t, dropped, "ConfigMap/"+name+"/extra", "ConfigMap/flux-system/bundle-unfinished-"+name)
	if s.format >= 2 {
		w.holds(t, "ConfigMap/"+name+"-data/orders", "kept", "data", "value")
		w.holds(t, data, "", "metadata", "annotations", "bundle/protected-for")
		w.holds(t, data, "Active", "status", "phase")
		mentions(t, cluster.Field(w.Get(t, web), "spec", "template", "spec", "containers"), "registry.example.test/till:1@sha256:")
	}

	mentions(t, w.says(t, 0, "rollback", name, "--key", s.vendor), name+" 1.1.0 is ready, in place of 1.2.0")
	w.holds(t, "ConfigMap/"+name+"/settings", "90s", "data", "timeout")

	w.Kubectl(t, "", "-n", "flux-system", "patch", "configmap", "bundle-site-"+name, "--type=merge", "-p", `{"data": {"format": "3", "site": "reshaped"}}`)
	mentions(t, w.says(t, 1, "apply", s.prefix+"/"+name+":1.2.0", "--key", s.vendor), settings, "format 3", "upgrade bundle")
}

// The Kustomization is gone, and only the record says that one of its objects has yet to go.
func (s *frozenSite) finishesTheDestroy(t *testing.T, w *window) {
	s.restore(t, w, "cluster-destroy.yaml")
	w.failsWith(t, "ConfigMap/default/kiosk-pr-7", "destroy", "kiosk-pr-7", "--yes")
	w.Kubectl(t, "", "patch", "configmap", "kiosk-pr-7", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	w.says(t, 0, "destroy", "kiosk-pr-7", "--yes")
	w.lacks(t, "ConfigMap/flux-system/bundle-unfinished-kiosk-pr-7")
	assertEqual(t, "what is left", w.labelled(t, "bundle/blueprint", "kiosk-pr-7", "ConfigMap", "Secret", "OCIRepository"), nil)
}
