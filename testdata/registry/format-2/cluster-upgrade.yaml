---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: "2027-01-02T16:53:49Z"
  labels:
    kubernetes.io/metadata.name: till2
    kustomize.toolkit.fluxcd.io/name: till2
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
    time: "2027-01-02T16:53:51Z"
  name: till2
  resourceVersion: "299"
  uid: 33934bd2-d327-4162-aef7-7eb5a02b2510
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    bundle/protected-for: till2
    kustomize.toolkit.fluxcd.io/prune: disabled
  creationTimestamp: "2027-01-02T16:53:52Z"
  labels:
    kubernetes.io/metadata.name: till2-data
    kustomize.toolkit.fluxcd.io/name: till2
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
    time: "2027-01-02T16:53:52Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:bundle/protected-for: {}
          f:kustomize.toolkit.fluxcd.io/prune: {}
    manager: bundle-protect
    operation: Apply
    time: "2027-01-02T16:54:29Z"
  name: till2-data
  resourceVersion: "520"
  uid: 1625dffa-a3f9-4726-b6c0-13b4e3bf8c68
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
data:
  value: kept
kind: ConfigMap
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"v1","data":{"value":"kept"},"kind":"ConfigMap","metadata":{"annotations":{},"name":"orders","namespace":"till2-data"}}
  creationTimestamp: "2027-01-02T16:54:17Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:value: {}
      f:metadata:
        f:annotations:
          .: {}
          f:kubectl.kubernetes.io/last-applied-configuration: {}
    manager: kubectl-client-side-apply
    operation: Update
    time: "2027-01-02T16:54:17Z"
  name: orders
  namespace: till2-data
  resourceVersion: "450"
  uid: 2987ed95-99eb-4edd-a3ed-738d92b6012e
---
apiVersion: v1
data:
  password: cm90YXRlZA==
  user: dGlsbA==
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:53:50Z"
  labels:
    kustomize.toolkit.fluxcd.io/name: till2
    kustomize.toolkit.fluxcd.io/namespace: flux-system
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:password: {}
    manager: bundle-site-patch
    operation: Apply
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:user: {}
      f:metadata:
        f:labels:
          f:kustomize.toolkit.fluxcd.io/name: {}
          f:kustomize.toolkit.fluxcd.io/namespace: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:53:52Z"
  name: db
  namespace: till2
  resourceVersion: "303"
  uid: b57e645b-dced-49c4-95bd-0bfa7d3c9df0
type: Opaque
---
apiVersion: v1
data:
  value: extra
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-02T16:53:57Z"
  labels:
    kustomize.toolkit.fluxcd.io/name: till2-extra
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
    time: "2027-01-02T16:53:57Z"
  name: extra
  namespace: till2
  resourceVersion: "326"
  uid: 80b6fba3-0e20-4698-b16b-961c91901f3a
---
apiVersion: v1
data:
  region: north
  timeout: 90s
  version: 1.1.0
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-02T16:53:52Z"
  labels:
    kustomize.toolkit.fluxcd.io/name: till2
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
    time: "2027-01-02T16:54:19Z"
  name: settings
  namespace: till2
  resourceVersion: "473"
  uid: b853d13d-9a17-439d-a010-43fb0d061c46
---
apiVersion: apps/v1
kind: Deployment
metadata:
  creationTimestamp: "2027-01-02T16:53:52Z"
  generation: 4
  labels:
    kustomize.toolkit.fluxcd.io/name: till2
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
    time: "2027-01-02T16:54:19Z"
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
    time: "2027-01-02T16:54:19Z"
  name: web
  namespace: till2
  resourceVersion: "477"
  uid: 3b6e8ccb-6524-43d9-874e-0fa5d2b83fcf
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
      - image: registry.example.test/till:1@sha256:478d181ee79f23e78ff89157859c8ec72aa90a385ba15daba92940c5f24a20a1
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
  .dockerconfigjson: eyJhdXRocyI6eyIxMjcuMC4wLjE6MTUwMjAiOnsidXNlcm5hbWUiOiJwdWxsIiwicGFzc3dvcmQiOiJUVVhDVDNTSzVPVUJZSlNWN01KWTQ3UFBZWCIsImF1dGgiOiJjSFZzYkRwVVZWaERWRE5UU3pWUFZVSlpTbE5XTjAxS1dUUTNVRkJaV0E9PSJ9fX0=
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:53:50Z"
  labels:
    bundle/blueprint: till2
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
    time: "2027-01-02T16:53:50Z"
  name: till2-pull
  namespace: flux-system
  resourceVersion: "273"
  uid: f7d79016-ee2b-45d9-bfd5-9239bd0fca57
type: kubernetes.io/dockerconfigjson
---
apiVersion: v1
data:
  patches: eyJyb3RhdGUueWFtbCI6W3sicGF0Y2giOiJ7XCJhcGlWZXJzaW9uXCI6XCJ2MVwiLFwia2luZFwiOlwiU2VjcmV0XCIsXCJtZXRhZGF0YVwiOntcIm5hbWVcIjpcImRiXCIsXCJuYW1lc3BhY2VcIjpcInRpbGwyXCJ9LFwic3RyaW5nRGF0YVwiOntcInBhc3N3b3JkXCI6XCJyb3RhdGVkXCJ9fSIsInRhcmdldCI6eyJraW5kIjoiU2VjcmV0IiwibmFtZXNwYWNlIjoidGlsbDIiLCJuYW1lIjoiZGIifX1dfQ==
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:53:50Z"
  labels:
    bundle/blueprint: till2
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:patches: {}
      f:metadata:
        f:labels:
          f:bundle/blueprint: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:53:50Z"
  name: bundle-site-till2
  namespace: flux-system
  resourceVersion: "283"
  uid: 31ee91ba-e0ae-4003-8fda-12f1d6f83425
type: Opaque
---
apiVersion: v1
data:
  ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtRENDQVQyZ0F3SUJBZ0lVWTB3Y1JCZkt6WXYrTjVhTmFvZUhFR3BsTzlJd0NnWUlLb1pJemowRUF3SXcKSnpFbE1DTUdBMVVFQXhNY1luVnVaR3hsSUhObGNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQWdGdzAzTURBeApNREV3TURBd01EQmFHQTg1T1RrNU1USXpNVEl6TlRrMU9Wb3dKekVsTUNNR0ExVUVBeE1jWW5WdVpHeGxJSE5sCmNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VIQTBJQUJDZ2QKVS9lclorUGdlMG1NZXlzVFV6bzRtTUVzUW5mbnZ0VDUwM2d4SFNoRUZ4bkZUS2N3dXAwb0lMQ3U1MmFEZGphQwpjcEpVVVZsY0VDd2ptaUtXREFLalJUQkRNQTRHQTFVZER3RUIvd1FFQXdJQ0JEQVNCZ05WSFJNQkFmOEVDREFHCkFRSC9BZ0VBTUIwR0ExVWREZ1FXQkJTYTFNOXJZK2RVeStOTWFTZ2Iwa3p4dnFVR2d6QUtCZ2dxaGtqT1BRUUQKQWdOSkFEQkdBaUVBOWdEcWxtVzBuNE1BWW1jallUY1Z5VlRLd3I0NGxESVM5Q21NRXdiTzFPQUNJUURkUkJUaQp4Ri9aQ3NHTVVWNGo4SDdWVWMrN2JyQUFTbFlWdDk2bHFIdnN3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:53:50Z"
  labels:
    bundle/blueprint: till2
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
    time: "2027-01-02T16:53:50Z"
  name: till2-ca-053eecc7
  namespace: flux-system
  resourceVersion: "272"
  uid: 52719ec7-4a90-4502-8b65-3514bfa116d1
type: Opaque
---
apiVersion: v1
data:
  4731be40988923e9.pub: LS0tLS1CRUdJTiBQVUJMSUMgS0VZLS0tLS0KTUZrd0V3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFbDNhYTUwbzF3OEhROWtiL3ZBOXNvZXBBUmE1ZgpaaXMzNU5XckdRNXJHNHdhN3ZtWk1RaFVvZUxrN2VsNjQ1QmpubFdNa3IwVXIrb082VDBzMnBaaW9RPT0KLS0tLS1FTkQgUFVCTElDIEtFWS0tLS0tCg==
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:53:50Z"
  labels:
    bundle/blueprint: till2
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:4731be40988923e9.pub: {}
      f:metadata:
        f:labels:
          f:bundle/blueprint: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:53:50Z"
  name: till2-keys-72625212
  namespace: flux-system
  resourceVersion: "271"
  uid: 03b59c7f-4e15-4e4c-9a71-116cc384729e
type: Opaque
---
apiVersion: v1
data:
  earlierPatches: '[{"name":"hotfix.yaml","entries":[{"patch":"{\"apiVersion\":\"v1\",\"data\":{\"timeout\":\"60s\"},\"kind\":\"ConfigMap\",\"metadata\":{\"name\":\"settings\",\"namespace\":\"till2\"}}","target":{"kind":"ConfigMap","namespace":"till2","name":"settings"}}]}]'
  format: "2"
  history: '[{"time":"2027-01-02T16:53:49Z","user":"admin","version":"1.0.0","digest":"sha256:d875a39f82cdc5823ce97ba25629f58db4b7d75c36c8789b0aaecb8712611543","keys":["sha256:4731be40988923e924f8685a6e15d1fd3f28758db764e3e9c174dee0e201c027"],"patches":["hotfix.yaml
    (sha256:939e06163ede)","rotate.yaml (with secret values)"],"outcome":"ready","prefix":"127.0.0.1:15020/site"},{"time":"2027-01-02T16:54:00Z","user":"admin","version":"1.1.0","digest":"sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f","keys":["sha256:4731be40988923e924f8685a6e15d1fd3f28758db764e3e9c174dee0e201c027"],"patches":["hotfix.yaml
    (sha256:939e06163ede)","rotate.yaml (with secret values)"],"outcome":"ready","prefix":"127.0.0.1:15020/site"},{"time":"2027-01-02T16:54:09Z","user":"admin","version":"1.0.0","digest":"sha256:d875a39f82cdc5823ce97ba25629f58db4b7d75c36c8789b0aaecb8712611543","keys":["sha256:4731be40988923e924f8685a6e15d1fd3f28758db764e3e9c174dee0e201c027"],"patches":["hotfix.yaml
    (sha256:939e06163ede)","rotate.yaml (with secret values)"],"outcome":"ready","prefix":"127.0.0.1:15020/site","rollback":true},{"time":"2027-01-02T16:54:17Z","user":"admin","version":"1.1.0","digest":"sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f","keys":["sha256:4731be40988923e924f8685a6e15d1fd3f28758db764e3e9c174dee0e201c027"],"patches":["hotfix.yaml
    (sha256:55daad303cbe)","rotate.yaml (with secret values)"],"outcome":"ready","prefix":"127.0.0.1:15020/site"},{"time":"2027-01-02T16:54:28Z","user":"admin","version":"1.2.0","digest":"sha256:45f9e888627bde54d3cfab66a55c1f14a1f1237492e8b3d0c83e13818d9cec99","keys":["sha256:4731be40988923e924f8685a6e15d1fd3f28758db764e3e9c174dee0e201c027"],"patches":["hotfix.yaml
    (sha256:55daad303cbe)","rotate.yaml (with secret values)"],"outcome":"unfinished","pending":{"version":"1.2.0","to":"sha256:45f9e888627bde54d3cfab66a55c1f14a1f1237492e8b3d0c83e13818d9cec99","from":"sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f","roots":["Kustomization/flux-system/till2"]},"prefix":"127.0.0.1:15020/site"}]'
  images: '{"release":"sha256:45f9e888627bde54d3cfab66a55c1f14a1f1237492e8b3d0c83e13818d9cec99","images":[{"ref":"registry.example.test/till:1","digest":"sha256:478d181ee79f23e78ff89157859c8ec72aa90a385ba15daba92940c5f24a20a1","narrowedFrom":"sha256:af918fb4f753f9cd0120d757a9c501ce8a941c38a4513de4a4b2bec1ccad0715"}],"ignored":["registry.example.test/debug"]}'
  patchedSecrets: '[{"Group":"","Kind":"Secret","Namespace":"till2","Name":"db"}]'
  site: '{"cluster":"north","namespace":"flux-system","ca":"LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtRENDQVQyZ0F3SUJBZ0lVWTB3Y1JCZkt6WXYrTjVhTmFvZUhFR3BsTzlJd0NnWUlLb1pJemowRUF3SXcKSnpFbE1DTUdBMVVFQXhNY1luVnVaR3hsSUhObGNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQWdGdzAzTURBeApNREV3TURBd01EQmFHQTg1T1RrNU1USXpNVEl6TlRrMU9Wb3dKekVsTUNNR0ExVUVBeE1jWW5WdVpHeGxJSE5sCmNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VIQTBJQUJDZ2QKVS9lclorUGdlMG1NZXlzVFV6bzRtTUVzUW5mbnZ0VDUwM2d4SFNoRUZ4bkZUS2N3dXAwb0lMQ3U1MmFEZGphQwpjcEpVVVZsY0VDd2ptaUtXREFLalJUQkRNQTRHQTFVZER3RUIvd1FFQXdJQ0JEQVNCZ05WSFJNQkFmOEVDREFHCkFRSC9BZ0VBTUIwR0ExVWREZ1FXQkJTYTFNOXJZK2RVeStOTWFTZ2Iwa3p4dnFVR2d6QUtCZ2dxaGtqT1BRUUQKQWdOSkFEQkdBaUVBOWdEcWxtVzBuNE1BWW1jallUY1Z5VlRLd3I0NGxESVM5Q21NRXdiTzFPQUNJUURkUkJUaQp4Ri9aQ3NHTVVWNGo4SDdWVWMrN2JyQUFTbFlWdDk2bHFIdnN3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K","secretRef":"till2-pull","serviceAccount":"kustomize-controller","patches":[{"name":"hotfix.yaml","entries":[{"patch":"{\"apiVersion\":\"v1\",\"data\":{\"timeout\":\"90s\"},\"kind\":\"ConfigMap\",\"metadata\":{\"name\":\"settings\",\"namespace\":\"till2\"}}","target":{"kind":"ConfigMap","namespace":"till2","name":"settings"}}]},{"name":"rotate.yaml","entries":null,"hasSecrets":true}],"pinnedImages":["registry.example.test/till:1"]}'
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-02T16:53:49Z"
  labels:
    bundle/blueprint: till2
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:earlierPatches: {}
        f:format: {}
        f:history: {}
        f:images: {}
        f:patchedSecrets: {}
        f:site: {}
      f:metadata:
        f:labels:
          .: {}
          f:bundle/blueprint: {}
    manager: bundle
    operation: Update
    time: "2027-01-02T16:54:28Z"
  name: bundle-site-till2
  namespace: flux-system
  resourceVersion: "514"
  uid: 2424b644-0195-496c-89d4-8112f2f395d7
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  annotations:
    reconcile.fluxcd.io/requestedAt: "2027-01-02T16:54:28.530084096Z"
  creationTimestamp: "2027-01-02T16:54:28Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  labels:
    bundle/blueprint: till2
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
    time: "2027-01-02T16:54:28Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:reconcile.fluxcd.io/requestedAt: {}
    manager: bundle
    operation: Update
    time: "2027-01-02T16:54:28Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"finalizers.fluxcd.io": {}
    manager: source-controller
    operation: Update
    time: "2027-01-02T16:54:28Z"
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
    time: "2027-01-02T16:54:28Z"
  name: till2-5ee62524
  namespace: flux-system
  resourceVersion: "513"
  uid: 2cf8d9d1-1314-4f28-bbcd-27a4cc98a425
spec:
  certSecretRef:
    name: till2-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  provider: generic
  ref:
    digest: sha256:45f9e888627bde54d3cfab66a55c1f14a1f1237492e8b3d0c83e13818d9cec99
  secretRef:
    name: till2-pull
  timeout: 60s
  url: oci://127.0.0.1:15020/site/till2
  verify:
    provider: cosign
    secretRef:
      name: till2-keys-72625212
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  annotations:
    reconcile.fluxcd.io/requestedAt: "2027-01-02T16:54:18.054398047Z"
  creationTimestamp: "2027-01-02T16:54:18Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  labels:
    bundle/blueprint: till2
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
    time: "2027-01-02T16:54:18Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:reconcile.fluxcd.io/requestedAt: {}
    manager: bundle
    operation: Update
    time: "2027-01-02T16:54:18Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"finalizers.fluxcd.io": {}
    manager: source-controller
    operation: Update
    time: "2027-01-02T16:54:18Z"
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
    time: "2027-01-02T16:54:18Z"
  name: till2-b6e22bc7
  namespace: flux-system
  resourceVersion: "461"
  uid: db673970-d601-4cb0-b909-2918bf6255db
spec:
  certSecretRef:
    name: till2-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  provider: generic
  ref:
    digest: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f
  secretRef:
    name: till2-pull
  timeout: 60s
  url: oci://127.0.0.1:15020/site/till2
  verify:
    provider: cosign
    secretRef:
      name: till2-keys-72625212
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f
    bundle/patches: '["hotfix.yaml (sha256:55daad303cbe)","rotate.yaml (with secret
      values)"]'
    bundle/version: 1.1.0
  creationTimestamp: "2027-01-02T16:53:50Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 4
  labels:
    bundle/blueprint: till2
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
    time: "2027-01-02T16:54:18Z"
  - apiVersion: kustomize.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"finalizers.fluxcd.io": {}
    manager: gotk-kustomize-controller
    operation: Update
    time: "2027-01-02T16:53:51Z"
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
    time: "2027-01-02T16:54:24Z"
  name: till2
  namespace: flux-system
  resourceVersion: "485"
  uid: 79282b75-9242-47eb-9bdb-e1509dde43e3
spec:
  force: false
  interval: 1h0m0s
  patches:
  - patch: |
      {"apiVersion":"v1","data":{"timeout":"90s"},"kind":"ConfigMap","metadata":{"name":"settings","namespace":"till2"}}
    target:
      kind: ConfigMap
      name: settings
      namespace: till2
  - patch: |
      {"apiVersion":"v1","kind":"Secret","metadata":{"name":"db","namespace":"till2"},"stringData":{"password":"bundle-moved-to-a-secret"}}
    target:
      kind: Secret
      name: db
      namespace: till2
  - patch: |
      [{"op":"remove","path":"/stringData/password"}]
    target:
      kind: Secret
      name: db
      namespace: till2
  - patch: |
      [{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"registry.example.test/till:1@sha256:478d181ee79f23e78ff89157859c8ec72aa90a385ba15daba92940c5f24a20a1"}]
    target:
      group: apps
      kind: Deployment
      name: web
      namespace: till2
  path: ./root
  postBuild:
    substitute:
      region: north
  prune: true
  retryInterval: 2m0s
  serviceAccountName: kustomize-controller
  sourceRef:
    kind: OCIRepository
    name: till2-b6e22bc7
  timeout: 5m0s
  wait: true
status:
  conditions:
  - lastTransitionTime: "2027-01-02T16:54:24Z"
    message: 'Applied revision: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f'
    observedGeneration: 4
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2027-01-02T16:54:24Z"
    message: Health check passed in 5.069087505s
    observedGeneration: 4
    reason: Succeeded
    status: "True"
    type: Healthy
  history:
  - digest: sha256:1a2446538aceb30d6081a0c5b1e3e8453e0d3ed06372ca293e97fef7f934959a
    firstReconciled: "2027-01-02T16:54:24Z"
    lastReconciled: "2027-01-02T16:54:24Z"
    lastReconciledDuration: 5.738413987s
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f
    totalReconciliations: 1
  - digest: sha256:dedae4c61b482e87108df9d7750b2e74de269a3badb549760c6ab466d3eec9d4
    firstReconciled: "2027-01-02T16:54:15Z"
    lastReconciled: "2027-01-02T16:54:15Z"
    lastReconciledDuration: 5.912938014s
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: sha256:d875a39f82cdc5823ce97ba25629f58db4b7d75c36c8789b0aaecb8712611543
    totalReconciliations: 1
  - digest: sha256:543a012c5b23394452fc48c2d274613863cc12c2694f76f29aacf28f86cc69bb
    firstReconciled: "2027-01-02T16:54:06Z"
    lastReconciled: "2027-01-02T16:54:06Z"
    lastReconciledDuration: 5.623952806s
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f
    totalReconciliations: 1
  - digest: sha256:b7e30d0e7fd5653436b0ea405173019e27e85069059830e08542699f1a9fba05
    firstReconciled: "2027-01-02T16:53:57Z"
    lastReconciled: "2027-01-02T16:53:57Z"
    lastReconciledDuration: 5.982062211s
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: sha256:d875a39f82cdc5823ce97ba25629f58db4b7d75c36c8789b0aaecb8712611543
    totalReconciliations: 1
  inventory:
    entries:
    - id: _till2__Namespace
      v: v1
    - id: _till2-data__Namespace
      v: v1
    - id: till2_settings__ConfigMap
      v: v1
    - id: till2_db__Secret
      v: v1
    - id: till2_web_apps_Deployment
      v: v1
  lastAppliedRevision: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f
  lastAttemptedRevision: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f
  observedGeneration: 4
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f
    bundle/fate: drop
    bundle/patches: '["hotfix.yaml (sha256:55daad303cbe)","rotate.yaml (with secret
      values)"]'
    bundle/version: 1.1.0
    kustomize.toolkit.fluxcd.io/prune: disabled
    reconcile.fluxcd.io/requestedAt: "2027-01-02T16:54:28.920700996Z"
  creationTimestamp: "2027-01-02T16:53:51Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 5
  labels:
    bundle/blueprint: till2
    bundle/held-for: till2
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
    time: "2027-01-02T16:54:18Z"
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
    time: "2027-01-02T16:54:28Z"
  - apiVersion: kustomize.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"finalizers.fluxcd.io": {}
    manager: gotk-kustomize-controller
    operation: Update
    time: "2027-01-02T16:53:51Z"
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
    time: "2027-01-02T16:54:28Z"
  name: till2-extra
  namespace: flux-system
  resourceVersion: "516"
  uid: 297c0134-fdd4-4506-9caa-2f233cca91a4
spec:
  dependsOn:
  - name: till2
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
    name: till2-b6e22bc7
  suspend: true
  timeout: 5m0s
  wait: true
status:
  conditions:
  - lastTransitionTime: "2027-01-02T16:54:25Z"
    message: 'Applied revision: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f'
    observedGeneration: 4
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2027-01-02T16:54:25Z"
    message: Health check passed in 24.077351ms
    observedGeneration: 4
    reason: Succeeded
    status: "True"
    type: Healthy
  history:
  - digest: sha256:6e48b64ac9efe4caf9f99dd4d949cc05bcfc3703505ec817aa760f6611c55b50
    firstReconciled: "2027-01-02T16:53:57Z"
    lastReconciled: "2027-01-02T16:54:25Z"
    lastReconciledDuration: 420.890794ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f
    totalReconciliations: 4
  inventory:
    entries:
    - id: till2_extra__ConfigMap
      v: v1
  lastAppliedRevision: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f
  lastAttemptedRevision: sha256:a2da6219b2fb91a6b142467401e6f81d5dadf8c0b8bb185a1933c80388b4776f
  lastHandledReconcileAt: "2027-01-02T16:54:28.920700996Z"
  observedGeneration: 5
---
apiVersion: v1
data:
  unfinished: '{"protected":[{"object":{"Group":"","Kind":"Namespace","Namespace":"","Name":"till2-data"},"owner":{"Group":"kustomize.toolkit.fluxcd.io","Kind":"Kustomization","Namespace":"flux-system","Name":"till2"}}]}'
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-02T16:54:29Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:unfinished: {}
    manager: bundle
    operation: Update
    time: "2027-01-02T16:54:29Z"
  name: bundle-unfinished-till2
  namespace: flux-system
  resourceVersion: "519"
  uid: 1a086630-b2f8-4a66-b7f6-109f2527ed7d
