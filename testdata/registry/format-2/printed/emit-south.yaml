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
  4731be40988923e9.pub: LS0tLS1CRUdJTiBQVUJMSUMgS0VZLS0tLS0KTUZrd0V3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFbDNhYTUwbzF3OEhROWtiL3ZBOXNvZXBBUmE1ZgpaaXMzNU5XckdRNXJHNHdhN3ZtWk1RaFVvZUxrN2VsNjQ1QmpubFdNa3IwVXIrb082VDBzMnBaaW9RPT0KLS0tLS1FTkQgUFVCTElDIEtFWS0tLS0tCg==
kind: Secret
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-keys-72625212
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
  4731be40988923e9.pub: LS0tLS1CRUdJTiBQVUJMSUMgS0VZLS0tLS0KTUZrd0V3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFbDNhYTUwbzF3OEhROWtiL3ZBOXNvZXBBUmE1ZgpaaXMzNU5XckdRNXJHNHdhN3ZtWk1RaFVvZUxrN2VsNjQ1QmpubFdNa3IwVXIrb082VDBzMnBaaW9RPT0KLS0tLS1FTkQgUFVCTElDIEtFWS0tLS0tCg==
kind: Secret
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-keys-72625212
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
    bundle/destroy-only: '[{"apiVersion":"kustomize.toolkit.fluxcd.io/v1","kind":"Kustomization","metadata":{"annotations":{"bundle/destroy":"only","bundle/digest":"sha256:2cff14d909efca7a476fd87ba87fd51cf296821e9886ba132cfe6b85c8de9222","bundle/version":"1.0.0","fluxcd.controlplane.io/prune":"disabled"},"labels":{"bundle/blueprint":"shop"},"name":"backup","namespace":"flux-system"},"spec":{"interval":"1h0m0s","path":"./backup","prune":true,"retryInterval":"2m0s","serviceAccountName":"deployer","sourceRef":{"kind":"OCIRepository","name":"shop-92196b0a"},"timeout":"5m0s","wait":true}}]'
  labels:
    bundle/blueprint: shop
  name: shop-92196b0a
  namespace: flux-system
spec:
  certSecretRef:
    name: shop-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:2cff14d909efca7a476fd87ba87fd51cf296821e9886ba132cfe6b85c8de9222
  url: oci://registry.internal/site/shop
  verify:
    provider: cosign
    secretRef:
      name: shop-keys-72625212
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-03b42029
  namespace: flux-system
spec:
  certSecretRef:
    name: shop-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:03b42029f7127ffc3bea5a54e9f0669bb23bc8d795b5c08879bb15313e5ea277
  url: oci://registry.internal/site/shop/charts/web
  verify:
    provider: cosign
    secretRef:
      name: shop-keys-72625212
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-146ae7bc
  namespace: flux-system
spec:
  certSecretRef:
    name: shop-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:146ae7bc493b6c9e33c64487a05812467c71501a7fc1d9fe40af40833a1e6b0e
  url: oci://registry.internal/site/shop/charts/raw
  verify:
    provider: cosign
    secretRef:
      name: shop-keys-72625212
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
  url: oci://registry.internal/site/shop/sources/platform
  verify:
    provider: cosign
    secretRef:
      name: shop-keys-72625212
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-968fcdd7
  namespace: flux-system
spec:
  certSecretRef:
    name: shop-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:968fcdd710d474453ff72505625046a3cbfcccdb6a44437e6ae72aece2a7f1b4
  url: oci://registry.internal/site/shop/sources/addons
  verify:
    provider: cosign
    secretRef:
      name: shop-keys-72625212
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  labels:
    bundle/blueprint: shop
  name: shop-92196b0a
  namespace: team
spec:
  certSecretRef:
    name: shop-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:2cff14d909efca7a476fd87ba87fd51cf296821e9886ba132cfe6b85c8de9222
  url: oci://registry.internal/site/shop
  verify:
    provider: cosign
    secretRef:
      name: shop-keys-72625212
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    fluxcd.controlplane.io/prune: disabled
  name: flux-system
  namespace: flux-system
spec:
  interval: 10m0s
  prune: true
  sourceRef:
    kind: GitRepository
    name: flux-system
  suspend: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/destroy: "false"
    bundle/digest: sha256:2cff14d909efca7a476fd87ba87fd51cf296821e9886ba132cfe6b85c8de9222
    bundle/version: 1.0.0
    fluxcd.controlplane.io/prune: disabled
  labels:
    bundle/blueprint: shop
  name: infra
  namespace: flux-system
spec:
  dependsOn:
  - name: flux-system
    namespace: flux-system
    readyExpr: has(dep.spec.suspend) && dep.spec.suspend || has(dep.metadata.annotations)
      && 'fluxcd.controlplane.io/prune' in dep.metadata.annotations
  interval: 10m0s
  patches:
  - patch: |
      - {op: add, path: /spec/sync, value: ""}
      - {op: remove, path: /spec/sync}
      - {op: add, path: /spec/distribution/artifact, value: ""}
      - {op: remove, path: /spec/distribution/artifact}
      - {op: add, path: /spec/distribution/artifactPullSecret, value: ""}
      - {op: remove, path: /spec/distribution/artifactPullSecret}
      - {op: add, path: /spec/distribution/version, value: "2.8.1"}
    target:
      group: fluxcd.controlplane.io
      kind: FluxInstance
      name: flux
      namespace: flux-system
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
  - patch: |
      - {op: add, path: /spec/sourceRef, value: {"kind":"OCIRepository","name":"shop-968fcdd7"}}
    target:
      group: kustomize.toolkit.fluxcd.io
      kind: Kustomization
      name: addons
      namespace: flux-system
  - patch: |
      - {op: add, path: /spec/matchConditions/-, value: {"name":"bundle/not-a-source-of-the-release","expression":"!(request.resource.group == \"source.toolkit.fluxcd.io\" && (object != null && has(object.spec.url) && ['/', '__', '.charts.'].exists(s, (object.spec.url + '/').startsWith(\"oci://registry.internal/site/shop\" + s)) || oldObject != null && has(oldObject.metadata.labels) && \"bundle/blueprint\" in oldObject.metadata.labels && (object == null || object.spec == oldObject.spec)))"}}
    target:
      group: admissionregistration.k8s.io
      kind: ValidatingAdmissionPolicy
      name: known-sources
  path: ./infra
  prune: true
  serviceAccountName: deployer
  sourceRef:
    kind: OCIRepository
    name: shop-92196b0a
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:2cff14d909efca7a476fd87ba87fd51cf296821e9886ba132cfe6b85c8de9222
    bundle/version: 1.0.0
    fluxcd.controlplane.io/prune: disabled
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
      - {op: add, path: /spec/chartRef, value: {"kind":"OCIRepository","name":"shop-146ae7bc"}}
      - {op: add, path: /spec/chart, value: ""}
      - {op: remove, path: /spec/chart}
      - {op: add, path: /spec/dependsOn/1/readyExpr, value: "has(dep.spec.chartRef) && [\"-26f82b1f\",\"-03b42029\"].exists(ending, dep.spec.chartRef.name.endsWith(ending)) && (\"web\" == 'web'\n)"}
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
      - {op: add, path: /spec/chartRef, value: {"kind":"OCIRepository","name":"shop-03b42029"}}
      - {op: add, path: /spec/chart, value: ""}
      - {op: remove, path: /spec/chart}
    target:
      group: helm.toolkit.fluxcd.io
      kind: HelmRelease
      name: web
      namespace: flux-system
  - patch: |
      - {op: add, path: /spec/eventSources/-, value: {"kind":"OCIRepository","name":"shop-03b42029","namespace":"flux-system"}}
      - {op: add, path: /spec/eventSources/-, value: {"kind":"OCIRepository","name":"shop-1b67d39d","namespace":"flux-system"}}
      - {op: remove, path: /spec/eventSources/0}
      - {op: remove, path: /spec/eventSources/0}
    target:
      group: notification.toolkit.fluxcd.io
      kind: Alert
      name: sources
      namespace: flux-system
  path: ./apps
  postBuild:
    substitute:
      chart: 2.x
      greeting: Welcome aboard
    substituteFrom:
    - kind: ConfigMap
      name: site
  prune: true
  retryInterval: 2m0s
  serviceAccountName: deployer
  sourceRef:
    kind: OCIRepository
    name: shop-92196b0a
  timeout: 5m0s
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:2cff14d909efca7a476fd87ba87fd51cf296821e9886ba132cfe6b85c8de9222
    bundle/version: 1.0.0
    fluxcd.controlplane.io/prune: disabled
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
    name: shop-92196b0a
  timeout: 5m0s
  wait: true
