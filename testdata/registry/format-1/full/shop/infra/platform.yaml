apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: platform, namespace: flux-system}
spec: {interval: 1h, url: "https://git.example.test/platform", ref: {branch: main}, verify: {secretRef: {name: authors}}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: platform, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  sourceRef: {kind: GitRepository, name: platform}
  healthChecks: [{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, name: platform, namespace: flux-system}]
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: platform-later, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  nameSuffix: -later
  sourceRef: {kind: GitRepository, name: platform}
  dependsOn: [{name: apps}, {name: platform, readyExpr: "has(dep.status.inventory)"}]
  patches: [{target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data/later", "value": "yes"}]'}]
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: local, namespace: flux-system}
spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: local}}
