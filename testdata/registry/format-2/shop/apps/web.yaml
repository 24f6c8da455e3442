apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: shop, namespace: flux-system}
spec: {type: oci, url: "oci://registry.example.test/charts", interval: 1h}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web, namespace: flux-system}
spec:
  interval: 1h
  chart:
    spec:
      chart: web
      version: ${chart}
      sourceRef: {kind: HelmRepository, name: shop}
  values:
    greeting: ${greeting}
