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
  dependsOn:
    - {name: web}
    - {name: web, readyExpr: "dep.spec.chart.spec.chart == 'web'"}
---
apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Alert
metadata: {name: sources, namespace: flux-system}
spec:
  providerRef: {name: chat}
  eventSources: [{kind: HelmRepository, name: shop}, {kind: GitRepository, name: platform}]
