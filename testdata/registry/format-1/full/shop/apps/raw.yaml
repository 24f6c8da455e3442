apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: classic, namespace: flux-system}
spec: {url: "https://www.example.test/charts", interval: 1h}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: raw, namespace: flux-system}
spec:
  interval: 1h
  chart: {spec: {chart: raw, version: 1.x, sourceRef: {kind: HelmRepository, name: classic}}}
