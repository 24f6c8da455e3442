apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec:
  distribution: {version: 2.x, registry: registry.example.test/flux, artifact: "oci://registry.example.test/flux/manifests:latest"}
  components: [source-controller]
  sync: {kind: GitRepository, url: "https://git.example.test/shop", ref: refs/heads/main, path: ./infra}
---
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: known-sources}
spec:
  matchConditions: [{name: always, expression: "true"}]
  matchConstraints:
    resourceRules: [{apiGroups: [source.toolkit.fluxcd.io], apiVersions: ["*"], operations: [CREATE], resources: [ocirepositories]}]
  validations: [{expression: "object.spec.url.startsWith('oci://registry.example.test/')"}]
