---
# Kustomization/flux-system/infra
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
  namespace: flux-system
spec:
  selector:
    matchLabels:
      app: cache
  template:
    metadata:
      labels:
        app: cache
    spec:
      containers:
      - env:
        - name: SIDECAR_IMAGE
          value: registry.example.test/absent:1
        image: redis:8
        name: redis
---
# Kustomization/flux-system/infra
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata:
  name: flux
  namespace: flux-system
spec:
  components:
  - source-controller
  distribution:
    artifact: oci://site.invalid/shop/sources/flux@sha256:064a6a026669b8798949b2344a6b2e1ade859693be38bb4b6451133fd0bffa5b
    registry: registry.example.test/flux
    version: 2.x
---
# Kustomization/flux-system/infra
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata:
  name: teams
  namespace: flux-system
spec:
  steps:
  - name: settings
    resources:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: teams
        namespace: flux-system
  - name: workloads
    resources:
    - apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: teams
        namespace: flux-system
    - apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      metadata:
        name: teams
        namespace: flux-system
      spec:
        interval: 1h
        nameSuffix: -teams
        prune: true
        sourceRef:
          kind: OCIRepository
          name: shop-1b67d39d
    timeout: 3m
---
# Kustomization/flux-system/infra
apiVersion: v1
kind: ConfigMap
metadata:
  name: teams
  namespace: flux-system
---
# Kustomization/flux-system/infra
apiVersion: v1
kind: ServiceAccount
metadata:
  name: teams
  namespace: flux-system
---
# Kustomization/flux-system/infra
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: teams
  namespace: flux-system
spec:
  interval: 1h
  nameSuffix: -teams
  prune: true
  sourceRef:
    kind: OCIRepository
    name: shop-1b67d39d
---
# Kustomization/flux-system/infra
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: known-sources
spec:
  matchConditions:
  - expression: "true"
    name: always
  - expression: '!(request.resource.group == "source.toolkit.fluxcd.io" && (object
      != null && has(object.spec.url) && [''/'', ''__'', ''.charts.''].exists(s, (object.spec.url
      + ''/'').startsWith("oci://site.invalid/shop" + s)) || oldObject != null &&
      has(oldObject.metadata.labels) && "bundle/blueprint" in oldObject.metadata.labels
      && (object == null || object.spec == oldObject.spec)))'
    name: bundle/not-a-source-of-the-release
  matchConstraints:
    resourceRules:
    - apiGroups:
      - source.toolkit.fluxcd.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      resources:
      - ocirepositories
  validations:
  - expression: object.spec.url.startsWith('oci://registry.example.test/')
---
# Kustomization/flux-system/infra
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata:
  name: till
  namespace: operators
spec:
  name: till
  source: shop
  sourceNamespace: olm
---
# Kustomization/flux-system/infra
apiVersion: olm.operatorframework.io/v1
kind: ClusterExtension
metadata:
  name: kiosk
spec:
  source:
    catalog:
      packageName: kiosk
      selector:
        matchLabels:
          tier: base
    sourceType: Catalog
---
# Kustomization/flux-system/infra
apiVersion: db.example.test/v1
kind: Database
metadata:
  name: orders
  namespace: flux-system
spec:
  major: "16"
---
# Kustomization/flux-system/infra
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: platform
  namespace: flux-system
spec:
  healthChecks: []
  interval: 1h
  prune: true
  sourceRef:
    kind: OCIRepository
    name: shop-1b67d39d
---
# Kustomization/flux-system/infra
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: platform-later
  namespace: flux-system
spec:
  dependsOn:
  - name: apps
  - name: platform
    readyExpr: |-
      dep.spec.sourceRef.name == self.spec.sourceRef.name && dep.metadata.generation == dep.status.observedGeneration && (has(dep.status.inventory)
      )
  interval: 1h
  nameSuffix: -later
  patches:
  - patch: '[{"op": "add", "path": "/data/later", "value": "yes"}]'
    target:
      kind: ConfigMap
  prune: true
  sourceRef:
    kind: OCIRepository
    name: shop-1b67d39d
---
# Kustomization/flux-system/infra
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: local
  namespace: flux-system
spec:
  interval: 1h
  prune: true
  sourceRef:
    kind: GitRepository
    name: local
---
# Kustomization/flux-system/infra
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: addons
  namespace: flux-system
spec:
  interval: 1h
  prune: true
  sourceRef:
    kind: OCIRepository
    name: shop-968fcdd7
---
# Kustomization/flux-system/infra
apiVersion: v1
data:
  value: downloaded
kind: ConfigMap
metadata:
  name: remote
  namespace: default
---
# Kustomization/flux-system/teams
apiVersion: v1
data:
  value: first
kind: ConfigMap
metadata:
  name: platform-teams
  namespace: default
---
# Kustomization/flux-system/platform
apiVersion: v1
data:
  value: first
kind: ConfigMap
metadata:
  name: platform
  namespace: default
---
# Kustomization/flux-system/platform-later
apiVersion: v1
data:
  later: "yes"
  value: first
kind: ConfigMap
metadata:
  name: platform-later
  namespace: default
---
# Kustomization/flux-system/addons
apiVersion: v1
kind: ConfigMap
metadata:
  name: addon
  namespace: flux-system
---
# Kustomization/flux-system/apps
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: raw
  namespace: flux-system
spec:
  chartRef:
    kind: OCIRepository
    name: shop-146ae7bc
  dependsOn:
  - name: web
  - name: web
    readyExpr: |-
      has(dep.spec.chartRef) && ["-26f82b1f","-03b42029"].exists(ending, dep.spec.chartRef.name.endsWith(ending)) && ("web" == 'web'
      )
  interval: 1h
---
# Kustomization/flux-system/apps
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    version: 1.0.0
  name: raw
---
# Kustomization/flux-system/apps
apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Alert
metadata:
  name: sources
  namespace: flux-system
spec:
  eventSources:
  - kind: OCIRepository
    name: shop-03b42029
    namespace: flux-system
  - kind: OCIRepository
    name: shop-1b67d39d
    namespace: flux-system
  providerRef:
    name: chat
---
# Kustomization/flux-system/apps
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: web
  namespace: flux-system
spec:
  chartRef:
    kind: OCIRepository
    name: shop-03b42029
  interval: 1h
  values:
    greeting: Welcome back
---
# Kustomization/flux-system/apps
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
        chart: 2.1.0
    spec:
      containers:
      - args:
        - Welcome back
        image: registry.example.test/web:1
        name: web
---
# Kustomization/flux-system/backup
apiVersion: v1
kind: ConfigMap
metadata:
  name: backup
  namespace: flux-system
---
# Kustomization/team/team
apiVersion: v1
data:
  since: 1.1.0
kind: ConfigMap
metadata:
  name: team
  namespace: team
---
# Kustomization/flux-system/operator
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flux-operator
  namespace: flux-system
spec:
  selector:
    matchLabels:
      app: flux-operator
  template:
    metadata:
      annotations:
        scrape: "true"
      labels:
        app: flux-operator
    spec:
      containers:
      - image: registry.example.test/tools:1
        name: sidecar
      - image: registry.example.test/flux-operator:1
        name: manager
        volumeMounts:
        - mountPath: /tmp
          name: temp
      volumes:
      - emptyDir: {}
        name: temp
