---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: "2027-01-02T16:55:16Z"
  labels:
    kubernetes.io/metadata.name: till1
    kustomize.toolkit.fluxcd.io/name: till1
    kustomize.toolkit.fluxcd.io/namespace: flux-system
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:kustomize.toolkit.fluxcd.io/name: {}
          f:kustomize.toolkit.fluxcd.io/namespace: {}
      f:spec: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:16Z"
  name: till1
  resourceVersion: "290"
  uid: f8989e7e-4d4d-4af6-ad7d-a5d48e892864
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
data:
  password: cm90YXRlZA==
  user: dGlsbA==
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:55:16Z"
  labels:
    kustomize.toolkit.fluxcd.io/name: till1
    kustomize.toolkit.fluxcd.io/namespace: flux-system
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:password: {}
        f:user: {}
      f:metadata:
        f:labels:
          f:kustomize.toolkit.fluxcd.io/name: {}
          f:kustomize.toolkit.fluxcd.io/namespace: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:16Z"
  name: db
  namespace: till1
  resourceVersion: "292"
  uid: 042d540e-d553-46b7-920b-636a1c1c46b6
type: Opaque
---
apiVersion: v1
data:
  value: extra
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-02T16:55:22Z"
  labels:
    kustomize.toolkit.fluxcd.io/name: till1-extra
    kustomize.toolkit.fluxcd.io/namespace: flux-system
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:value: {}
      f:metadata:
        f:labels:
          f:kustomize.toolkit.fluxcd.io/name: {}
          f:kustomize.toolkit.fluxcd.io/namespace: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:22Z"
  name: extra
  namespace: till1
  resourceVersion: "314"
  uid: ea048911-0b69-4c4e-b00f-a55dff428215
---
apiVersion: v1
data:
  region: north
  timeout: 90s
  version: 1.1.0
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-02T16:55:16Z"
  labels:
    kustomize.toolkit.fluxcd.io/name: till1
    kustomize.toolkit.fluxcd.io/namespace: flux-system
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:region: {}
        f:timeout: {}
        f:version: {}
      f:metadata:
        f:labels:
          f:kustomize.toolkit.fluxcd.io/name: {}
          f:kustomize.toolkit.fluxcd.io/namespace: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:28Z"
  name: settings
  namespace: till1
  resourceVersion: "382"
  uid: a1b89463-42e2-4a2d-9f23-9b9e5c5a8905
---
apiVersion: apps/v1
kind: Deployment
metadata:
  creationTimestamp: "2027-01-02T16:55:16Z"
  generation: 1
  labels:
    kustomize.toolkit.fluxcd.io/name: till1
    kustomize.toolkit.fluxcd.io/namespace: flux-system
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:kustomize.toolkit.fluxcd.io/name: {}
          f:kustomize.toolkit.fluxcd.io/namespace: {}
      f:spec:
        f:selector: {}
        f:strategy: {}
        f:template:
          f:metadata:
            f:labels:
              f:app: {}
          f:spec:
            f:containers:
              k:{"name":"web"}:
                .: {}
                f:image: {}
                f:name: {}
                f:resources: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:16Z"
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:availableReplicas: {}
        f:conditions:
          .: {}
          k:{"type":"Available"}:
            .: {}
            f:lastTransitionTime: {}
            f:lastUpdateTime: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"Progressing"}:
            .: {}
            f:lastTransitionTime: {}
            f:lastUpdateTime: {}
            f:reason: {}
            f:status: {}
            f:type: {}
        f:observedGeneration: {}
        f:readyReplicas: {}
        f:replicas: {}
        f:updatedReplicas: {}
    manager: e2e.test
    operation: Update
    subresource: status
    time: "2027-01-02T16:55:16Z"
  name: web
  namespace: till1
  resourceVersion: "297"
  uid: 891b842c-c91f-499c-a613-af9595f4a643
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: web
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - image: registry.example.test/till:1
        imagePullPolicy: IfNotPresent
        name: web
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
---
apiVersion: v1
data:
  .dockerconfigjson: eyJhdXRocyI6eyIxMjcuMC4wLjE6MTUwMjAiOnsidXNlcm5hbWUiOiJwdWxsIiwicGFzc3dvcmQiOiJ1bnVzZWQiLCJhdXRoIjoiY0hWc2JEcDFiblZ6WldRPSJ9fX0=
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:55:15Z"
  labels:
    bundle/blueprint: till1
    bundle/pull-secret: "true"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:.dockerconfigjson: {}
      f:metadata:
        f:labels:
          f:bundle/blueprint: {}
          f:bundle/pull-secret: {}
      f:type: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:15Z"
  name: till1-pull
  namespace: flux-system
  resourceVersion: "269"
  uid: b67ef58f-6ace-4f15-8e83-fd23b222d790
type: kubernetes.io/dockerconfigjson
---
apiVersion: v1
data:
  ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtRENDQVQyZ0F3SUJBZ0lVWTB3Y1JCZkt6WXYrTjVhTmFvZUhFR3BsTzlJd0NnWUlLb1pJemowRUF3SXcKSnpFbE1DTUdBMVVFQXhNY1luVnVaR3hsSUhObGNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQWdGdzAzTURBeApNREV3TURBd01EQmFHQTg1T1RrNU1USXpNVEl6TlRrMU9Wb3dKekVsTUNNR0ExVUVBeE1jWW5WdVpHeGxJSE5sCmNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VIQTBJQUJDZ2QKVS9lclorUGdlMG1NZXlzVFV6bzRtTUVzUW5mbnZ0VDUwM2d4SFNoRUZ4bkZUS2N3dXAwb0lMQ3U1MmFEZGphQwpjcEpVVVZsY0VDd2ptaUtXREFLalJUQkRNQTRHQTFVZER3RUIvd1FFQXdJQ0JEQVNCZ05WSFJNQkFmOEVDREFHCkFRSC9BZ0VBTUIwR0ExVWREZ1FXQkJTYTFNOXJZK2RVeStOTWFTZ2Iwa3p4dnFVR2d6QUtCZ2dxaGtqT1BRUUQKQWdOSkFEQkdBaUVBOWdEcWxtVzBuNE1BWW1jallUY1Z5VlRLd3I0NGxESVM5Q21NRXdiTzFPQUNJUURkUkJUaQp4Ri9aQ3NHTVVWNGo4SDdWVWMrN2JyQUFTbFlWdDk2bHFIdnN3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:55:15Z"
  labels:
    bundle/blueprint: till1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:ca.crt: {}
      f:metadata:
        f:labels:
          f:bundle/blueprint: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:15Z"
  name: till1-ca-053eecc7
  namespace: flux-system
  resourceVersion: "268"
  uid: 64c04253-c03f-4d92-ad70-b00e9b9cfbf4
type: Opaque
---
apiVersion: v1
data:
  3255ea4fe02f37f3.pub: LS0tLS1CRUdJTiBQVUJMSUMgS0VZLS0tLS0KTUZrd0V3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFRmlkTUJnTjRpdHJSbzRzN1dpWWU0WTZ3RzBiUQpCV0FIQXJzeVpHTHFOKzEwTmJKYjhUTG5NdUdCdFpuQ0hBZk56RCt6SzJFclhiZ2lrK3MwVUJzTTZnPT0KLS0tLS1FTkQgUFVCTElDIEtFWS0tLS0tCg==
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:55:15Z"
  labels:
    bundle/blueprint: till1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:3255ea4fe02f37f3.pub: {}
      f:metadata:
        f:labels:
          f:bundle/blueprint: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:15Z"
  name: till1-keys-d0e3a370
  namespace: flux-system
  resourceVersion: "267"
  uid: 9f83a8d9-7ac8-4251-8b0c-ad93a5a8b3d8
type: Opaque
---
apiVersion: v1
data:
  history: '[{"time":"2027-01-02T16:55:15Z","user":"admin","version":"1.0.0","digest":"sha256:977aae4e53798112d8f2d08a6813811941e8af5cb6b32e0a0bdcaccbd0895a2b","keys":["sha256:3255ea4fe02f37f38ee79200e17eb2c3dabf8aa0c9168f8c4fa273fa1f7097f6"],"patches":["hotfix.yaml
    (sha256:608e37ed8a8c)","rotate.yaml (sha256:73c0f0f86cf9)"],"outcome":"ready"},{"time":"2027-01-02T16:55:24Z","user":"admin","version":"1.1.0","digest":"sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55","keys":["sha256:3255ea4fe02f37f38ee79200e17eb2c3dabf8aa0c9168f8c4fa273fa1f7097f6"],"patches":["hotfix.yaml
    (sha256:608e37ed8a8c)","rotate.yaml (sha256:73c0f0f86cf9)"],"outcome":"ready"},{"time":"2027-01-02T16:55:27Z","user":"admin","version":"1.1.0","digest":"sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55","keys":["sha256:3255ea4fe02f37f38ee79200e17eb2c3dabf8aa0c9168f8c4fa273fa1f7097f6"],"patches":["hotfix.yaml
    (sha256:7aa1487daf4c)","rotate.yaml (sha256:73c0f0f86cf9)"],"outcome":"ready"},{"time":"2027-01-02T16:55:32Z","user":"admin","version":"1.2.0","digest":"sha256:246e0aeeaa7257bdc46a9b442d0cf81a287f05ee0cc95e143e29ef3b5bcea387","keys":["sha256:3255ea4fe02f37f38ee79200e17eb2c3dabf8aa0c9168f8c4fa273fa1f7097f6"],"patches":["hotfix.yaml
    (sha256:7aa1487daf4c)","rotate.yaml (sha256:73c0f0f86cf9)"],"outcome":"unfinished"}]'
  site: '{"cluster":"north","namespace":"flux-system","plainHTTP":true,"ca":"LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtRENDQVQyZ0F3SUJBZ0lVWTB3Y1JCZkt6WXYrTjVhTmFvZUhFR3BsTzlJd0NnWUlLb1pJemowRUF3SXcKSnpFbE1DTUdBMVVFQXhNY1luVnVaR3hsSUhObGNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQWdGdzAzTURBeApNREV3TURBd01EQmFHQTg1T1RrNU1USXpNVEl6TlRrMU9Wb3dKekVsTUNNR0ExVUVBeE1jWW5WdVpHeGxJSE5sCmNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VIQTBJQUJDZ2QKVS9lclorUGdlMG1NZXlzVFV6bzRtTUVzUW5mbnZ0VDUwM2d4SFNoRUZ4bkZUS2N3dXAwb0lMQ3U1MmFEZGphQwpjcEpVVVZsY0VDd2ptaUtXREFLalJUQkRNQTRHQTFVZER3RUIvd1FFQXdJQ0JEQVNCZ05WSFJNQkFmOEVDREFHCkFRSC9BZ0VBTUIwR0ExVWREZ1FXQkJTYTFNOXJZK2RVeStOTWFTZ2Iwa3p4dnFVR2d6QUtCZ2dxaGtqT1BRUUQKQWdOSkFEQkdBaUVBOWdEcWxtVzBuNE1BWW1jallUY1Z5VlRLd3I0NGxESVM5Q21NRXdiTzFPQUNJUURkUkJUaQp4Ri9aQ3NHTVVWNGo4SDdWVWMrN2JyQUFTbFlWdDk2bHFIdnN3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K","secretRef":"till1-pull","serviceAccount":"kustomize-controller","patches":[{"name":"hotfix.yaml","entries":[{"patch":"{\"apiVersion\":\"v1\",\"data\":{\"timeout\":\"90s\"},\"kind\":\"ConfigMap\",\"metadata\":{\"name\":\"settings\",\"namespace\":\"till1\"}}","target":{"kind":"ConfigMap","namespace":"till1","name":"settings"}}]},{"name":"rotate.yaml","entries":[{"patch":"{\"apiVersion\":\"v1\",\"kind\":\"Secret\",\"metadata\":{\"name\":\"db\",\"namespace\":\"till1\"},\"stringData\":{\"password\":\"rotated\"}}","target":{"kind":"Secret","namespace":"till1","name":"db"}}]}]}'
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-02T16:55:15Z"
  labels:
    bundle/blueprint: till1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:history: {}
        f:site: {}
      f:metadata:
        f:labels:
          .: {}
          f:bundle/blueprint: {}
    manager: bundle
    operation: Update
    time: "2027-01-02T16:55:32Z"
  name: bundle-site-till1
  namespace: flux-system
  resourceVersion: "399"
  uid: caa0312c-7d8b-4395-9dc9-f16fab9a1f5c
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  annotations:
    reconcile.fluxcd.io/requestedAt: "2027-01-02T16:55:27.494248107Z"
  creationTimestamp: "2027-01-02T16:55:24Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  labels:
    bundle/blueprint: till1
  managedFields:
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:bundle/blueprint: {}
      f:spec:
        f:certSecretRef:
          f:name: {}
        f:insecure: {}
        f:interval: {}
        f:layerSelector:
          f:mediaType: {}
          f:operation: {}
        f:ref:
          f:digest: {}
        f:secretRef:
          f:name: {}
        f:url: {}
        f:verify:
          f:provider: {}
          f:secretRef:
            f:name: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:24Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"finalizers.fluxcd.io": {}
    manager: source-controller
    operation: Update
    time: "2027-01-02T16:55:24Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:reconcile.fluxcd.io/requestedAt: {}
    manager: bundle
    operation: Update
    time: "2027-01-02T16:55:27Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:artifact:
          .: {}
          f:digest: {}
          f:lastUpdateTime: {}
          f:metadata:
            .: {}
            f:org.opencontainers.image.title: {}
            f:org.opencontainers.image.version: {}
          f:path: {}
          f:revision: {}
          f:size: {}
          f:url: {}
        f:conditions: {}
        f:lastHandledReconcileAt: {}
        f:observedGeneration: {}
        f:observedLayerSelector:
          .: {}
          f:mediaType: {}
          f:operation: {}
        f:url: {}
    manager: source-controller
    operation: Update
    subresource: status
    time: "2027-01-02T16:55:27Z"
  name: till1-7f197167
  namespace: flux-system
  resourceVersion: "370"
  uid: 0ed1e662-0f7c-479b-93b2-e5e57d7b48af
spec:
  certSecretRef:
    name: till1-ca-053eecc7
  insecure: true
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  provider: generic
  ref:
    digest: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55
  secretRef:
    name: till1-pull
  timeout: 60s
  url: oci://127.0.0.1:15020/site/till1
  verify:
    provider: cosign
    secretRef:
      name: till1-keys-d0e3a370
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  annotations:
    reconcile.fluxcd.io/requestedAt: "2027-01-02T16:55:32.363942429Z"
  creationTimestamp: "2027-01-02T16:55:32Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  labels:
    bundle/blueprint: till1
  managedFields:
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:bundle/blueprint: {}
      f:spec:
        f:certSecretRef:
          f:name: {}
        f:insecure: {}
        f:interval: {}
        f:layerSelector:
          f:mediaType: {}
          f:operation: {}
        f:ref:
          f:digest: {}
        f:secretRef:
          f:name: {}
        f:url: {}
        f:verify:
          f:provider: {}
          f:secretRef:
            f:name: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:32Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:reconcile.fluxcd.io/requestedAt: {}
    manager: bundle
    operation: Update
    time: "2027-01-02T16:55:32Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"finalizers.fluxcd.io": {}
    manager: source-controller
    operation: Update
    time: "2027-01-02T16:55:32Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:artifact:
          .: {}
          f:digest: {}
          f:lastUpdateTime: {}
          f:metadata:
            .: {}
            f:org.opencontainers.image.title: {}
            f:org.opencontainers.image.version: {}
          f:path: {}
          f:revision: {}
          f:size: {}
          f:url: {}
        f:conditions: {}
        f:lastHandledReconcileAt: {}
        f:observedGeneration: {}
        f:observedLayerSelector:
          .: {}
          f:mediaType: {}
          f:operation: {}
        f:url: {}
    manager: source-controller
    operation: Update
    subresource: status
    time: "2027-01-02T16:55:32Z"
  name: till1-feb5a4d9
  namespace: flux-system
  resourceVersion: "408"
  uid: 6012f63e-fa1f-4884-9a04-69a84d01f771
spec:
  certSecretRef:
    name: till1-ca-053eecc7
  insecure: true
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  provider: generic
  ref:
    digest: sha256:246e0aeeaa7257bdc46a9b442d0cf81a287f05ee0cc95e143e29ef3b5bcea387
  secretRef:
    name: till1-pull
  timeout: 60s
  url: oci://127.0.0.1:15020/site/till1
  verify:
    provider: cosign
    secretRef:
      name: till1-keys-d0e3a370
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55
    bundle/patches: '["hotfix.yaml (sha256:7aa1487daf4c)","rotate.yaml (sha256:73c0f0f86cf9)"]'
    bundle/version: 1.1.0
  creationTimestamp: "2027-01-02T16:55:15Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 3
  labels:
    bundle/blueprint: till1
  managedFields:
  - apiVersion: kustomize.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:bundle/digest: {}
          f:bundle/patches: {}
          f:bundle/version: {}
        f:labels:
          f:bundle/blueprint: {}
      f:spec:
        f:interval: {}
        f:patches: {}
        f:path: {}
        f:postBuild:
          f:substitute:
            f:region: {}
        f:prune: {}
        f:retryInterval: {}
        f:serviceAccountName: {}
        f:sourceRef:
          f:kind: {}
          f:name: {}
        f:timeout: {}
        f:wait: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:27Z"
  - apiVersion: kustomize.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"finalizers.fluxcd.io": {}
    manager: gotk-kustomize-controller
    operation: Update
    time: "2027-01-02T16:55:15Z"
  - apiVersion: kustomize.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:conditions: {}
        f:history: {}
        f:inventory:
          .: {}
          f:entries: {}
        f:lastAppliedRevision: {}
        f:lastAttemptedRevision: {}
        f:observedGeneration: {}
    manager: gotk-kustomize-controller
    operation: Update
    subresource: status
    time: "2027-01-02T16:55:28Z"
  name: till1
  namespace: flux-system
  resourceVersion: "387"
  uid: 0843b322-d2bf-4054-8e39-6f6d91d52ed0
spec:
  force: false
  interval: 1h0m0s
  patches:
  - patch: |
      {"apiVersion":"v1","data":{"timeout":"90s"},"kind":"ConfigMap","metadata":{"name":"settings","namespace":"till1"}}
    target:
      kind: ConfigMap
      name: settings
      namespace: till1
  - patch: |
      {"apiVersion":"v1","kind":"Secret","metadata":{"name":"db","namespace":"till1"},"stringData":{"password":"rotated"}}
    target:
      kind: Secret
      name: db
      namespace: till1
  path: ./root
  postBuild:
    substitute:
      region: north
  prune: true
  retryInterval: 2m0s
  serviceAccountName: kustomize-controller
  sourceRef:
    kind: OCIRepository
    name: till1-7f197167
  timeout: 5m0s
  wait: true
status:
  conditions:
  - lastTransitionTime: "2027-01-02T16:55:28Z"
    message: 'Applied revision: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55'
    observedGeneration: 3
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2027-01-02T16:55:28Z"
    message: Health check passed in 142.896799ms
    observedGeneration: 3
    reason: Succeeded
    status: "True"
    type: Healthy
  history:
  - digest: sha256:b89259c13eef219d16fd81c3d85ee54b7436a04af31e391fa635039e95e0d3ef
    firstReconciled: "2027-01-02T16:55:28Z"
    lastReconciled: "2027-01-02T16:55:28Z"
    lastReconciledDuration: 1.074160698s
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55
    totalReconciliations: 1
  - digest: sha256:d12b5e56e11b7368ef06031678a2100761119f59af905d0579f7593ee4678efc
    firstReconciled: "2027-01-02T16:55:25Z"
    lastReconciled: "2027-01-02T16:55:25Z"
    lastReconciledDuration: 732.076353ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55
    totalReconciliations: 1
  - digest: sha256:b68f20489cb7078cf27b884aeb00f8767e41cb9517ecf51cf4ca6a9587835040
    firstReconciled: "2027-01-02T16:55:21Z"
    lastReconciled: "2027-01-02T16:55:21Z"
    lastReconciledDuration: 5.62883386s
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: sha256:977aae4e53798112d8f2d08a6813811941e8af5cb6b32e0a0bdcaccbd0895a2b
    totalReconciliations: 1
  inventory:
    entries:
    - id: _till1__Namespace
      v: v1
    - id: till1_settings__ConfigMap
      v: v1
    - id: till1_db__Secret
      v: v1
    - id: till1_web_apps_Deployment
      v: v1
  lastAppliedRevision: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55
  lastAttemptedRevision: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55
  observedGeneration: 3
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55
    bundle/fate: drop
    bundle/patches: '["hotfix.yaml (sha256:7aa1487daf4c)","rotate.yaml (sha256:73c0f0f86cf9)"]'
    bundle/version: 1.1.0
    kustomize.toolkit.fluxcd.io/prune: disabled
    reconcile.fluxcd.io/requestedAt: "2027-01-02T16:55:32.866619556Z"
  creationTimestamp: "2027-01-02T16:55:15Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 3
  labels:
    bundle/blueprint: till1
    bundle/held-for: till1
  managedFields:
  - apiVersion: kustomize.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:bundle/digest: {}
          f:bundle/patches: {}
          f:bundle/version: {}
        f:labels:
          f:bundle/blueprint: {}
      f:spec:
        f:dependsOn: {}
        f:interval: {}
        f:path: {}
        f:prune: {}
        f:retryInterval: {}
        f:serviceAccountName: {}
        f:sourceRef:
          f:kind: {}
          f:name: {}
        f:timeout: {}
        f:wait: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:55:27Z"
  - apiVersion: kustomize.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:bundle/fate: {}
          f:kustomize.toolkit.fluxcd.io/prune: {}
          f:reconcile.fluxcd.io/requestedAt: {}
        f:labels:
          f:bundle/held-for: {}
      f:spec:
        f:suspend: {}
    manager: bundle
    operation: Apply
    time: "2027-01-02T16:55:32Z"
  - apiVersion: kustomize.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"finalizers.fluxcd.io": {}
    manager: gotk-kustomize-controller
    operation: Update
    time: "2027-01-02T16:55:15Z"
  - apiVersion: kustomize.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:conditions: {}
        f:history: {}
        f:inventory:
          .: {}
          f:entries: {}
        f:lastAppliedRevision: {}
        f:lastAttemptedRevision: {}
        f:lastHandledReconcileAt: {}
        f:observedGeneration: {}
    manager: gotk-kustomize-controller
    operation: Update
    subresource: status
    time: "2027-01-02T16:55:32Z"
  name: till1-extra
  namespace: flux-system
  resourceVersion: "410"
  uid: a4aada1d-a4a3-49c0-8935-bc92df103a7f
spec:
  dependsOn:
  - name: till1
    readyExpr: dep.spec.sourceRef.name == self.spec.sourceRef.name && dep.metadata.generation
      == dep.status.observedGeneration && dep.status.conditions.exists(c, c.type ==
      'Ready' && c.status == 'True')
  force: false
  interval: 1h0m0s
  path: ./extra
  prune: true
  retryInterval: 2m0s
  serviceAccountName: kustomize-controller
  sourceRef:
    kind: OCIRepository
    name: till1-7f197167
  suspend: true
  timeout: 5m0s
  wait: true
status:
  conditions:
  - lastTransitionTime: "2027-01-02T16:55:29Z"
    message: 'Applied revision: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55'
    observedGeneration: 2
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2027-01-02T16:55:29Z"
    message: Health check passed in 48.411946ms
    observedGeneration: 2
    reason: Succeeded
    status: "True"
    type: Healthy
  history:
  - digest: sha256:ca5feabccedc2c0b17e2f56b30fb8a29556c29a8aecd4ea2298dae384fb733be
    firstReconciled: "2027-01-02T16:55:22Z"
    lastReconciled: "2027-01-02T16:55:29Z"
    lastReconciledDuration: 851.37094ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55
    totalReconciliations: 3
  inventory:
    entries:
    - id: till1_extra__ConfigMap
      v: v1
  lastAppliedRevision: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55
  lastAttemptedRevision: sha256:faea979cdfc2910a013049cc2d25f65ec8803911cf7364c71c1c1472bbc69e55
  lastHandledReconcileAt: "2027-01-02T16:55:32.866619556Z"
  observedGeneration: 3
