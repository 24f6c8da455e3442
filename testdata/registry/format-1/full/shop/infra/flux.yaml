apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: teams, namespace: flux-system}
spec:
  steps:
    - name: settings
      resources:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: teams, namespace: flux-system}}
    - name: workloads
      timeout: 3m
      resources:
        - {apiVersion: v1, kind: ServiceAccount, metadata: {name: teams, namespace: flux-system}}
        - apiVersion: kustomize.toolkit.fluxcd.io/v1
          kind: Kustomization
          metadata: {name: teams, namespace: flux-system}
          spec: {interval: 1h, prune: true, nameSuffix: -teams, sourceRef: {kind: GitRepository, name: platform}}
