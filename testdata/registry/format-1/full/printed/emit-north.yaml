---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    toolkit.fluxcd.io/tenant: team
  name: team
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    toolkit.fluxcd.io/tenant: team
  name: team-test
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    bundle/blueprint: shop
    toolkit.fluxcd.io/tenant: team
  name: team
  namespace: team
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    bundle/blueprint: shop
    toolkit.fluxcd.io/tenant: team
  name: team-reconciler
  namespace: team
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: gotk:team:reconciler
- kind: ServiceAccount
  name: team
  namespace: team
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    bundle/blueprint: shop
    toolkit.fluxcd.io/tenant: team
  name: team
  namespace: team-test
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    bundle/blueprint: shop
    toolkit.fluxcd.io/tenant: team
  name: team-reconciler
  namespace: team-test
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: gotk:team-test:reconciler
- kind: ServiceAccount
  name: team
  namespace: team-test
- kind: ServiceAccount
  name: team
  namespace: team
---
apiVersion: v1
data:
  3255ea4fe02f37f3.pub: LS0tLS1CRUdJTiBQVUJMSUMgS0VZLS0tLS0KTUZrd0V3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFRmlkTUJnTjRpdHJSbzRzN1dpWWU0WTZ3RzBiUQpCV0FIQXJzeVpHTHFOKzEwTmJKYjhUTG5NdUdCdFpuQ0hBZk56RCt6SzJFclhiZ2lrK3MwVUJzTTZnPT0KLS0tLS1FTkQgUFVCTElDIEtFWS0tLS0tCg==
kind: Secret
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-keys-d0e3a370
  namespace: flux-system
---
apiVersion: v1
data:
  ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtRENDQVQyZ0F3SUJBZ0lVWTB3Y1JCZkt6WXYrTjVhTmFvZUhFR3BsTzlJd0NnWUlLb1pJemowRUF3SXcKSnpFbE1DTUdBMVVFQXhNY1luVnVaR3hsSUhObGNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQWdGdzAzTURBeApNREV3TURBd01EQmFHQTg1T1RrNU1USXpNVEl6TlRrMU9Wb3dKekVsTUNNR0ExVUVBeE1jWW5WdVpHeGxJSE5sCmNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VIQTBJQUJDZ2QKVS9lclorUGdlMG1NZXlzVFV6bzRtTUVzUW5mbnZ0VDUwM2d4SFNoRUZ4bkZUS2N3dXAwb0lMQ3U1MmFEZGphQwpjcEpVVVZsY0VDd2ptaUtXREFLalJUQkRNQTRHQTFVZER3RUIvd1FFQXdJQ0JEQVNCZ05WSFJNQkFmOEVDREFHCkFRSC9BZ0VBTUIwR0ExVWREZ1FXQkJTYTFNOXJZK2RVeStOTWFTZ2Iwa3p4dnFVR2d6QUtCZ2dxaGtqT1BRUUQKQWdOSkFEQkdBaUVBOWdEcWxtVzBuNE1BWW1jallUY1Z5VlRLd3I0NGxESVM5Q21NRXdiTzFPQUNJUURkUkJUaQp4Ri9aQ3NHTVVWNGo4SDdWVWMrN2JyQUFTbFlWdDk2bHFIdnN3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
kind: Secret
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-ca-053eecc7
  namespace: flux-system
---
apiVersion: v1
data:
  3255ea4fe02f37f3.pub: LS0tLS1CRUdJTiBQVUJMSUMgS0VZLS0tLS0KTUZrd0V3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFRmlkTUJnTjRpdHJSbzRzN1dpWWU0WTZ3RzBiUQpCV0FIQXJzeVpHTHFOKzEwTmJKYjhUTG5NdUdCdFpuQ0hBZk56RCt6SzJFclhiZ2lrK3MwVUJzTTZnPT0KLS0tLS1FTkQgUFVCTElDIEtFWS0tLS0tCg==
kind: Secret
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-keys-d0e3a370
  namespace: team
---
apiVersion: v1
data:
  ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtRENDQVQyZ0F3SUJBZ0lVWTB3Y1JCZkt6WXYrTjVhTmFvZUhFR3BsTzlJd0NnWUlLb1pJemowRUF3SXcKSnpFbE1DTUdBMVVFQXhNY1luVnVaR3hsSUhObGNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQWdGdzAzTURBeApNREV3TURBd01EQmFHQTg1T1RrNU1USXpNVEl6TlRrMU9Wb3dKekVsTUNNR0ExVUVBeE1jWW5WdVpHeGxJSE5sCmNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VIQTBJQUJDZ2QKVS9lclorUGdlMG1NZXlzVFV6bzRtTUVzUW5mbnZ0VDUwM2d4SFNoRUZ4bkZUS2N3dXAwb0lMQ3U1MmFEZGphQwpjcEpVVVZsY0VDd2ptaUtXREFLalJUQkRNQTRHQTFVZER3RUIvd1FFQXdJQ0JEQVNCZ05WSFJNQkFmOEVDREFHCkFRSC9BZ0VBTUIwR0ExVWREZ1FXQkJTYTFNOXJZK2RVeStOTWFTZ2Iwa3p4dnFVR2d6QUtCZ2dxaGtqT1BRUUQKQWdOSkFEQkdBaUVBOWdEcWxtVzBuNE1BWW1jallUY1Z5VlRLd3I0NGxESVM5Q21NRXdiTzFPQUNJUURkUkJUaQp4Ri9aQ3NHTVVWNGo4SDdWVWMrN2JyQUFTbFlWdDk2bHFIdnN3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
kind: Secret
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-ca-053eecc7
  namespace: team
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  annotations:
    bundle/destroy-only: '[{"apiVersion":"kustomize.toolkit.fluxcd.io/v1","kind":"Kustomization","metadata":{"annotations":{"bundle/destroy":"only","bundle/digest":"sha256:a3b53e8675d9609bab6f833580a3d687224a38e1a31cabd5d2a7e7237a3448ce","bundle/version":"1.0.0"},"labels":{"bundle/blueprint":"shop"},"name":"backup","namespace":"flux-system"},"spec":{"interval":"1h0m0s","path":"./backup","prune":true,"retryInterval":"2m0s","serviceAccountName":"kustomize-controller","sourceRef":{"kind":"OCIRepository","name":"shop-fad04d16"},"timeout":"5m0s","wait":true}}]'
  labels:
    bundle/blueprint: shop
  name: shop-fad04d16
  namespace: flux-system
spec:
  certSecretRef:
    name: shop-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:a3b53e8675d9609bab6f833580a3d687224a38e1a31cabd5d2a7e7237a3448ce
  secretRef:
    name: pull
  url: oci://registry.internal/site/shop
  verify:
    provider: cosign
    secretRef:
      name: shop-keys-d0e3a370
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-1b67d39d
  namespace: flux-system
spec:
  certSecretRef:
    name: shop-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:1b67d39d9d0590c795d711070ceb49644192e48ddb58e5b4339d274480bc3551
  secretRef:
    name: pull
  url: oci://registry.internal/site/shop/sources/platform
  verify:
    provider: cosign
    secretRef:
      name: shop-keys-d0e3a370
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-26f82b1f
  namespace: flux-system
spec:
  certSecretRef:
    name: shop-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:26f82b1fb76b3fa549f62af55b991b699e76b48e55dd3430ad89c291683c090d
  secretRef:
    name: pull
  url: oci://registry.internal/site/shop/charts/web
  verify:
    provider: cosign
    secretRef:
      name: shop-keys-d0e3a370
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-fad04d16
  namespace: team
spec:
  certSecretRef:
    name: shop-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:a3b53e8675d9609bab6f833580a3d687224a38e1a31cabd5d2a7e7237a3448ce
  secretRef:
    name: pull
  url: oci://registry.internal/site/shop
  verify:
    provider: cosign
    secretRef:
      name: shop-keys-d0e3a370
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-charts
  namespace: flux-system
spec:
  certSecretRef:
    name: shop-ca-053eecc7
  interval: 1h0m0s
  secretRef:
    name: pull
  type: oci
  url: oci://registry.internal/site/shop/charts
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmChart
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-1ef2a0dd
  namespace: flux-system
spec:
  chart: raw
  interval: 1h0m0s
  sourceRef:
    kind: HelmRepository
    name: shop-charts
  version: 1.0.0-bundle-1ef2a0dd
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/destroy: "false"
    bundle/digest: sha256:a3b53e8675d9609bab6f833580a3d687224a38e1a31cabd5d2a7e7237a3448ce
    bundle/version: 1.0.0
  labels:
    bundle/blueprint: shop
  name: infra
  namespace: flux-system
spec:
  interval: 1h0m0s
  patches:
  - patch: |
      - {op: add, path: /spec/resources, value: ""}
      - {op: remove, path: /spec/resources}
      - {op: add, path: /spec/inputs, value: ""}
      - {op: remove, path: /spec/inputs}
      - {op: add, path: /spec/inputsFrom, value: ""}
      - {op: remove, path: /spec/inputsFrom}
      - {op: add, path: /spec/inputStrategy, value: ""}
      - {op: remove, path: /spec/inputStrategy}
      - {op: add, path: /spec/resourcesTemplate, value: ""}
      - {op: remove, path: /spec/resourcesTemplate}
      - {op: add, path: /spec/steps, value: ""}
      - {op: remove, path: /spec/steps}
      - {op: add, path: /spec/steps, value: [{"name":"settings","resources":[{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"teams","namespace":"flux-system"}}]},{"name":"workloads","timeout":"3m","resources":[{"apiVersion":"v1","kind":"ServiceAccount","metadata":{"name":"teams","namespace":"flux-system"}},{"apiVersion":"kustomize.toolkit.fluxcd.io/v1","kind":"Kustomization","metadata":{"name":"teams","namespace":"flux-system"},"spec":{"interval":"1h","nameSuffix":"-teams","prune":true,"sourceRef":{"kind":"GitRepository","name":"platform"}}}]}]}
      - {op: add, path: /spec/steps/1/resources/1/spec/sourceRef, value: {"kind":"OCIRepository","name":"shop-1b67d39d"}}
    target:
      group: fluxcd.controlplane.io
      kind: ResourceSet
      name: teams
      namespace: flux-system
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata:
        name: any
    target:
      group: source.toolkit.fluxcd.io
      kind: GitRepository
      name: platform
      namespace: flux-system
  - patch: |
      - {op: add, path: /spec/sourceRef, value: {"kind":"OCIRepository","name":"shop-1b67d39d"}}
      - {op: remove, path: /spec/healthChecks/0}
    target:
      group: kustomize.toolkit.fluxcd.io
      kind: Kustomization
      name: platform
      namespace: flux-system
  - patch: |
      - {op: add, path: /spec/sourceRef, value: {"kind":"OCIRepository","name":"shop-1b67d39d"}}
      - {op: add, path: /spec/dependsOn/1/readyExpr, value: "dep.spec.sourceRef.name == self.spec.sourceRef.name && dep.metadata.generation == dep.status.observedGeneration && (has(dep.status.inventory)\n)"}
    target:
      group: kustomize.toolkit.fluxcd.io
      kind: Kustomization
      name: platform-later
      namespace: flux-system
  path: ./infra
  prune: true
  retryInterval: 2m0s
  serviceAccountName: kustomize-controller
  sourceRef:
    kind: OCIRepository
    name: shop-fad04d16
  timeout: 5m0s
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:a3b53e8675d9609bab6f833580a3d687224a38e1a31cabd5d2a7e7237a3448ce
    bundle/version: 1.0.0
  labels:
    bundle/blueprint: shop
  name: apps
  namespace: flux-system
spec:
  dependsOn:
  - name: infra
    readyExpr: dep.spec.sourceRef.name == self.spec.sourceRef.name && dep.metadata.generation
      == dep.status.observedGeneration && dep.status.conditions.exists(c, c.type ==
      'Ready' && c.status == 'True')
  interval: 10m0s
  patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata:
        name: any
    target:
      group: source.toolkit.fluxcd.io
      kind: HelmRepository
      name: classic
      namespace: flux-system
  - patch: |
      - {op: add, path: /spec/chartRef, value: {"kind":"HelmChart","name":"shop-1ef2a0dd"}}
      - {op: add, path: /spec/chart, value: ""}
      - {op: remove, path: /spec/chart}
    target:
      group: helm.toolkit.fluxcd.io
      kind: HelmRelease
      name: raw
      namespace: flux-system
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata:
        name: any
    target:
      group: source.toolkit.fluxcd.io
      kind: HelmRepository
      name: shop
      namespace: flux-system
  - patch: |
      - {op: add, path: /spec/chartRef, value: {"kind":"OCIRepository","name":"shop-26f82b1f"}}
      - {op: add, path: /spec/chart, value: ""}
      - {op: remove, path: /spec/chart}
    target:
      group: helm.toolkit.fluxcd.io
      kind: HelmRelease
      name: web
      namespace: flux-system
  path: ./apps
  postBuild:
    substitute:
      chart: 2.x
      greeting: Welcome aboard
      region: north
    substituteFrom:
    - kind: ConfigMap
      name: site
  prune: true
  retryInterval: 2m0s
  serviceAccountName: kustomize-controller
  sourceRef:
    kind: OCIRepository
    name: shop-fad04d16
  timeout: 5m0s
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:a3b53e8675d9609bab6f833580a3d687224a38e1a31cabd5d2a7e7237a3448ce
    bundle/version: 1.0.0
  labels:
    bundle/blueprint: shop
  name: team
  namespace: team
spec:
  interval: 1h0m0s
  path: ./team
  prune: true
  retryInterval: 2m0s
  serviceAccountName: team
  sourceRef:
    kind: OCIRepository
    name: shop-fad04d16
  timeout: 5m0s
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:a3b53e8675d9609bab6f833580a3d687224a38e1a31cabd5d2a7e7237a3448ce
    bundle/version: 1.0.0
  labels:
    bundle/blueprint: shop
  name: operator
  namespace: flux-system
spec:
  interval: 1h0m0s
  patches:
  - patch: |
      - {op: add, path: /spec/distribution/artifact, value: "oci://registry.internal/site/shop/sources/flux@sha256:064a6a026669b8798949b2344a6b2e1ade859693be38bb4b6451133fd0bffa5b"}
      - {op: add, path: /spec/distribution/artifactPullSecret, value: ""}
      - {op: remove, path: /spec/distribution/artifactPullSecret}
      - {op: add, path: /spec/distribution/artifactPullSecret, value: "pull"}
    target:
      group: fluxcd.controlplane.io
      kind: FluxInstance
      name: flux
      namespace: flux-system
  path: ./operator
  prune: true
  retryInterval: 2m0s
  serviceAccountName: kustomize-controller
  sourceRef:
    kind: OCIRepository
    name: shop-fad04d16
  timeout: 5m0s
  wait: true
