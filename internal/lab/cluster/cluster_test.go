package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

func want(t *testing.T, what, got, wanted string) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s = %q, want %q", what, got, wanted)
	}
}

func apply(t *testing.T, c *cluster.Cluster, format string, args ...any) {
	t.Helper()
	c.Kubectl(t, fmt.Sprintf(format, args...), "apply", "-f", "-")
}

// One cluster serves all the checks. It is locked down, which adds to what Flux
// does by default and takes nothing away from an account that may do anything.
func TestCluster(t *testing.T) {
	c := cluster.Start(t, cluster.Options{NoFlux: true, Lockdown: true, Kubelet: true})
	if crds := c.List(t, "CustomResourceDefinition"); len(crds) != 0 {
		t.Fatalf("a cluster without Flux has %d CRDs", len(crds))
	}
	c.StartFlux(t)
	registry := lab.NewRegistry(t, lab.RegistryOptions{})

	t.Run("a Kustomization turns healthy and prunes", func(t *testing.T) { testKustomization(t, c, registry) })
	t.Run("a HelmRelease installs, upgrades and uninstalls", func(t *testing.T) { testChartRef(t, c, registry) })
	t.Run("spec.chart, dependsOn, CRDs and lockdown", func(t *testing.T) { testChartTemplate(t, c) })
	t.Run("the Flux Operator makes and deletes a set's objects", func(t *testing.T) {
		c.StartOperator(t)
		apply(t, c, `{"apiVersion": "fluxcd.controlplane.io/v1", "kind": "ResourceSet", "metadata": {"name": "maps"},
			"spec": {"inputs": [{"name": "made"}], "resources": [
				{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "<< inputs.name >>", "namespace": "default"}}]}}`)
		c.WaitReady(t, "ResourceSet/default/maps")
		want(t, "the owner", c.Get(t, "ConfigMap/default/made").GetLabels()["resourceset.fluxcd.controlplane.io/name"], "maps")
		c.Kubectl(t, "", "delete", "resourceset", "maps")
		c.WaitGone(t, "ConfigMap/default/made")
	})
	t.Run("the tripwire trips", func(t *testing.T) {
		want(t, "dialled so far", strings.Join(c.Dialled(), " "), "")
		apply(t, c, `{"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "outside"},
			"spec": {"interval": "1h", "url": "https://charts.example.test"}}`)
		c.WaitCondition(t, "HelmRepository/default/outside", "Ready", "False")
		want(t, "dialled", strings.Join(c.Dialled(), " "), "charts.example.test:443")
	})
}

func testKustomization(t *testing.T, c *cluster.Cluster, registry *lab.Registry) {
	const pod = `selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}`
	registry.PushFluxArtifact(t, "tree:1", map[string]string{
		"namespace.yaml":   `{apiVersion: v1, kind: Namespace, metadata: {name: web}}`,
		"deployment.yaml":  `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {` + pod + `}}`,
		"statefulset.yaml": `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web}, spec: {` + pod + `}}`,
		"daemonset.yaml":   `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: web}, spec: {` + pod + `}}`,
		"job.yaml":         `{apiVersion: batch/v1, kind: Job, metadata: {name: web}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}`,
		"pod.yaml":         `{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: c, image: i}]}}`,
		"claim.yaml":       `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: web}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`,
	})
	apply(t, c, `
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: tree, namespace: flux-system}
spec: {interval: 1h, url: "oci://%s/tree", insecure: true, ref: {tag: "1"}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: web, namespace: flux-system}
spec: {interval: 1h, prune: true, wait: true, targetNamespace: web, serviceAccountName: kustomize-controller, sourceRef: {kind: OCIRepository, name: tree}}
---
apiVersion: v1
kind: Pod
metadata: {name: stuck, annotations: {%s: ""}}
spec: {containers: [{name: c, image: i}]}
`, registry.Host, cluster.UnreadyAnnotation)
	c.WaitReady(t, "Kustomization/flux-system/web")
	want(t, "ready replicas", cluster.Field(c.Get(t, "Deployment/web/web"), "status", "readyReplicas"), "1")
	want(t, "the unready pod's phase", cluster.Field(c.Get(t, "Pod/default/stuck"), "status", "phase"), "Pending")

	c.Kubectl(t, "", "create", "configmap", "stray", "--namespace=web")
	c.Kubectl(t, "", "delete", "kustomization", "web", "--namespace=flux-system")
	c.WaitGone(t, "Namespace/web", "ConfigMap/web/stray")
}

func testChartRef(t *testing.T, c *cluster.Cluster, registry *lab.Registry) {
	const address = "HelmRelease/flux-system/shop"
	chart := registry.PushChart(t, "charts", lab.NewChart(t, lab.ChartFiles(t, "app", "v1.0.0")))
	apply(t, c, `
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: app, namespace: flux-system}
spec: {interval: 1h, url: "oci://%s/charts/app", insecure: true, ref: {digest: %q}, layerSelector: {operation: copy}}
---
apiVersion: v1
kind: Secret
metadata: {name: values, namespace: flux-system}
stringData: {text: "a,b"}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: shop, namespace: flux-system}
spec:
  interval: 1h
  serviceAccountName: helm-controller
  targetNamespace: default
  chartRef: {kind: OCIRepository, name: app}
  valuesFrom: [{kind: Secret, name: values, valuesKey: text, targetPath: message, literal: true}]
  postRenderers: [{kustomize: {images: [{name: registry.example.test/shop/migrate, newTag: patched}]}}]
`, registry.Host, chart.Digest)
	c.WaitReady(t, address)
	deployment := c.Get(t, "Deployment/default/default-shop")
	want(t, "chart label", cluster.Field(deployment, "metadata", "labels", "helm.sh/chart"), "app-1.0.0_"+chart.Digest[7:19])
	want(t, "origin label", cluster.Field(deployment, "metadata", "labels", "helm.toolkit.fluxcd.io/name"), "shop")
	const container = "--output=jsonpath={.spec.template.spec.containers[0]."
	want(t, "value from the Secret", c.Kubectl(t, "", "get", "deployment/default-shop", container+"env[0].value}"), "a,b")
	want(t, "hook image", c.Kubectl(t, "", "get", "job/default-shop-migrate", container+"image}"), "registry.example.test/shop/migrate:patched")

	revision := func() string {
		return lab.Run(t, "helm", "get", "all", "default-shop", "--namespace=flux-system", "--kubeconfig="+c.Kubeconfig, "--template={{.Release.Version}}")
	}
	patch := func(patch string) {
		c.Kubectl(t, "", "patch", "helmrelease/shop", "--namespace=flux-system", "--type=merge", "--patch="+patch)
		c.Reconcile(t, address)
	}
	patch(`{"spec": {"interval": "2h"}}`)
	want(t, "revision with the same chart and values", revision(), "1")
	patch(`{"spec": {"suspend": true, "values": {"replicaCount": 3}}}`)
	want(t, "revision while suspended", revision(), "1")
	patch(`{"spec": {"suspend": false}}`)
	want(t, "revision with new values", revision(), "2")
	want(t, "replicas", cluster.Field(c.Get(t, "Deployment/default/default-shop"), "spec", "replicas"), "3")

	patch(`{"spec": {"values": {"replicaCount": -1}}}`)
	want(t, "reason to stall", c.WaitCondition(t, address, "Stalled", "True").Reason, "RetriesExceeded")
	want(t, "cause", c.WaitCondition(t, address, "Released", "False").Reason, "UpgradeFailed")
	c.Reconcile(t, address)
	want(t, "revision after a request to a stalled release", revision(), "3")
	patch(`{"spec": {"values": {"replicaCount": 2}}}`)
	c.WaitReady(t, address)

	c.Kubectl(t, "", "delete", "helmrelease/shop", "--namespace=flux-system")
	c.WaitGone(t, "Deployment/default/default-shop", "Secret/flux-system/sh.helm.release.v1.default-shop.v1")
}

func testChartTemplate(t *testing.T, c *cluster.Cluster) {
	charts := lab.NewHelmRepository(t)
	charts.Add(t, lab.NewChart(t, lab.ChartFiles(t, "podinfo", "6.0.0")), lab.NewChart(t, lab.ChartFiles(t, "gateway-helm", "1.0.0")))
	const release = `
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s, namespace: %s}
spec: {interval: 1h, chart: {spec: {chart: %s, sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}}}, %s}
`
	apply(t, c, `{"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "charts", "namespace": "flux-system"},
		"spec": {"interval": "1h", "url": %q}}`, charts.URL)
	apply(t, c, `{"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "across", "namespace": "default"},
		"spec": {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": "app", "namespace": "flux-system"}}}`)
	apply(t, c, release, "powerless", "flux-system", "podinfo", "")
	apply(t, c, release, "podinfo", "flux-system", "podinfo",
		"serviceAccountName: helm-controller, dependsOn: [{name: gateway}], values: {httpRoute: {enabled: true}}")
	want(t, "reason", c.WaitCondition(t, "HelmRelease/default/across", "Ready", "False").Reason, "AccessDenied")
	want(t, "reason", c.WaitCondition(t, "HelmRelease/flux-system/podinfo", "Ready", "False").Reason, "DependencyNotReady")

	apply(t, c, release, "gateway", "flux-system", "gateway-helm", "serviceAccountName: helm-controller")
	c.WaitReady(t, "HelmRelease/flux-system/podinfo", "HelmChart/flux-system/flux-system-podinfo")
	want(t, "route", cluster.Field(c.Get(t, "HTTPRoute/flux-system/podinfo"), "metadata", "name"), "podinfo")
	c.Eventually(t, func() error {
		if message := c.WaitCondition(t, "HelmRelease/flux-system/powerless", "Ready", "False").Message; !strings.Contains(message, "forbidden") {
			return fmt.Errorf("the default account's release says %q", message)
		}
		return nil
	})

	c.Kubectl(t, "", "delete", "helmrelease/podinfo", "--namespace=flux-system")
	c.WaitGone(t, "HelmChart/flux-system/flux-system-podinfo", "HTTPRoute/flux-system/podinfo")
}
