//go:build linux

package prune

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

const workloads = `
apiVersion: v1
kind: Pod
metadata: {name: stuck, namespace: kube-public}
spec:
  initContainers: [{name: init, image: "busybox"}]
  containers: [{name: web, image: "registry.internal/site/ghcr.io/shop/web:1"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: ending
  namespace: kube-public
  finalizers: [example.test/slow]
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: gone, uid: "2", controller: true}]
spec: {containers: [{name: web, image: "ghcr.io/shop/web:destroyed"}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup, namespace: default}
spec:
  schedule: "0 0 * * *"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: "ghcr.io/shop/backup:1"}]}}}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: history
  namespace: default
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: "1"}]
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: "ghcr.io/shop/web:0"}]}}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: by-hand, namespace: default}
spec: {suspend: true, interval: 1h, url: "oci://registry.internal/site/shop", ref: {digest: "sha256:DIGEST"}}
`

func TestReadUsage(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	running := "sha256:" + strings.Repeat("a", 64)
	c.Kubectl(t, strings.ReplaceAll(workloads, "sha256:DIGEST", running), "apply", "-f", "-")
	c.Kubectl(t, "", "patch", "pod", "stuck", "-n", "kube-public", "--subresource=status", "--type=merge", "-p",
		`{"status":{"containerStatuses":[{"name":"web","image":"web","imageID":"ghcr.io/shop/web@`+running+`","ready":true,"restartCount":0}]}}`)
	c.Kubectl(t, "", "delete", "pod", "ending", "-n", "kube-public", "--wait=false")
	read := func(config *rest.Config) (usage, error) {
		client, err := kube.New(config)
		if err != nil {
			t.Fatal(err)
		}
		return readUsage(t.Context(), client, "shop")
	}

	used, err := read(c.Config)
	var got []string
	for _, image := range used.images {
		got = append(got, image.User+" "+image.Ref.Repository+" "+image.Ref.Tag+image.Ref.Digest.String())
	}
	want := []string{
		"CronJob/default/backup shop/backup 1",
		"Pod/kube-public/stuck site/ghcr.io/shop/web 1", "Pod/kube-public/stuck library/busybox latest", "Pod/kube-public/stuck  " + running,
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	if len(used.artifacts) != 1 || used.artifacts[0].String() != running {
		t.Errorf("Flux uses %v, want %s", used.artifacts, running)
	}

	// A FluxInstance outlives the blueprint's Kustomizations and sources.
	manifests := "sha256:" + strings.Repeat("b", 64)
	c.Kubectl(t, "", "apply", "--server-side", "-f", cluster.OperatorCRDs(t))
	c.Kubectl(t, "", "wait", "--for=condition=Established", "--timeout=2m", "crd/fluxinstances.fluxcd.controlplane.io")
	c.Kubectl(t, "{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, metadata: {name: flux, namespace: default}, spec: {distribution: "+
		"{version: 2.x, registry: ghcr.io/fluxcd, artifact: 'oci://registry.internal/site/shop/sources/flux@"+manifests+"'}}}", "create", "-f", "-")
	used, err = read(c.Config)
	if err != nil || len(used.artifacts) != 2 || used.artifacts[1].String() != manifests {
		t.Errorf("Flux uses %v (%v), want %s too", used.artifacts, err, manifests)
	}

	withoutRights := rest.CopyConfig(c.Config)
	withoutRights.Impersonate.UserName = "nobody"
	if _, err := read(withoutRights); !apierrors.IsForbidden(err) {
		t.Errorf("a login that may list nothing gave %v", err)
	}
	if _, err := read(&rest.Config{Host: lab.NewServer(t, http.NotFoundHandler(), lab.ServerOptions{}).URL}); err == nil {
		t.Error("a server that is no cluster passed for an empty one")
	}
}
