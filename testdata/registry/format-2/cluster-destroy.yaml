---
apiVersion: v1
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-02T16:54:32Z"
  deletionGracePeriodSeconds: 0
  deletionTimestamp: "2027-01-02T16:54:34Z"
  finalizers:
  - example.test/slow
  labels:
    kustomize.toolkit.fluxcd.io/name: kiosk-pr-7-kiosk
    kustomize.toolkit.fluxcd.io/namespace: flux-system
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          v:"example.test/slow": {}
        f:labels:
          f:kustomize.toolkit.fluxcd.io/name: {}
          f:kustomize.toolkit.fluxcd.io/namespace: {}
    manager: kustomize-controller
    operation: Apply
    time: "2027-01-02T16:54:32Z"
  name: kiosk-pr-7
  namespace: default
  resourceVersion: "562"
  uid: 503dce9a-02c8-4c35-a612-31dd40ac4c12
---
apiVersion: v1
data:
  .dockerconfigjson: eyJhdXRocyI6eyIxMjcuMC4wLjE6MTUwMjAiOnsidXNlcm5hbWUiOiJwdWxsIiwicGFzc3dvcmQiOiJUVVhDVDNTSzVPVUJZSlNWN01KWTQ3UFBZWCIsImF1dGgiOiJjSFZzYkRwVVZWaERWRE5UU3pWUFZVSlpTbE5XTjAxS1dUUTNVRkJaV0E9PSJ9fX0=
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:54:31Z"
  labels:
    bundle/blueprint: kiosk-pr-7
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
    time: "2027-01-02T16:54:31Z"
  name: kiosk-pr-7-pull
  namespace: flux-system
  resourceVersion: "525"
  uid: 647f3983-1fdd-415b-8fef-c1193be3f04a
type: kubernetes.io/dockerconfigjson
---
apiVersion: v1
data:
  ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtRENDQVQyZ0F3SUJBZ0lVWTB3Y1JCZkt6WXYrTjVhTmFvZUhFR3BsTzlJd0NnWUlLb1pJemowRUF3SXcKSnpFbE1DTUdBMVVFQXhNY1luVnVaR3hsSUhObGNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQWdGdzAzTURBeApNREV3TURBd01EQmFHQTg1T1RrNU1USXpNVEl6TlRrMU9Wb3dKekVsTUNNR0ExVUVBeE1jWW5WdVpHeGxJSE5sCmNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VIQTBJQUJDZ2QKVS9lclorUGdlMG1NZXlzVFV6bzRtTUVzUW5mbnZ0VDUwM2d4SFNoRUZ4bkZUS2N3dXAwb0lMQ3U1MmFEZGphQwpjcEpVVVZsY0VDd2ptaUtXREFLalJUQkRNQTRHQTFVZER3RUIvd1FFQXdJQ0JEQVNCZ05WSFJNQkFmOEVDREFHCkFRSC9BZ0VBTUIwR0ExVWREZ1FXQkJTYTFNOXJZK2RVeStOTWFTZ2Iwa3p4dnFVR2d6QUtCZ2dxaGtqT1BRUUQKQWdOSkFEQkdBaUVBOWdEcWxtVzBuNE1BWW1jallUY1Z5VlRLd3I0NGxESVM5Q21NRXdiTzFPQUNJUURkUkJUaQp4Ri9aQ3NHTVVWNGo4SDdWVWMrN2JyQUFTbFlWdDk2bHFIdnN3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:54:31Z"
  labels:
    bundle/blueprint: kiosk-pr-7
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
    time: "2027-01-02T16:54:31Z"
  name: kiosk-pr-7-ca-053eecc7
  namespace: flux-system
  resourceVersion: "524"
  uid: bce41b0c-8850-4776-b25a-979b4d664b54
type: Opaque
---
apiVersion: v1
data:
  4731be40988923e9.pub: LS0tLS1CRUdJTiBQVUJMSUMgS0VZLS0tLS0KTUZrd0V3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFbDNhYTUwbzF3OEhROWtiL3ZBOXNvZXBBUmE1ZgpaaXMzNU5XckdRNXJHNHdhN3ZtWk1RaFVvZUxrN2VsNjQ1QmpubFdNa3IwVXIrb082VDBzMnBaaW9RPT0KLS0tLS1FTkQgUFVCTElDIEtFWS0tLS0tCg==
kind: Secret
metadata:
  creationTimestamp: "2027-01-02T16:54:31Z"
  labels:
    bundle/blueprint: kiosk-pr-7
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
    time: "2027-01-02T16:54:31Z"
  name: kiosk-pr-7-keys-72625212
  namespace: flux-system
  resourceVersion: "523"
  uid: 46ef2ff1-49fb-4cd4-bbf2-b78a46bf4785
type: Opaque
---
apiVersion: v1
data:
  format: "2"
  history: '[{"time":"2027-01-02T16:54:31Z","user":"admin","version":"1.0.0","digest":"sha256:17987f77a9f0b3b47a4096982984938d6e3d71f9622c3bbc92bdd53c7f890f17","keys":["sha256:4731be40988923e924f8685a6e15d1fd3f28758db764e3e9c174dee0e201c027"],"patches":[],"outcome":"ready","prefix":"127.0.0.1:15020/site"}]'
  images: '{"release":"sha256:17987f77a9f0b3b47a4096982984938d6e3d71f9622c3bbc92bdd53c7f890f17","images":null}'
  site: '{"ca":"LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtRENDQVQyZ0F3SUJBZ0lVWTB3Y1JCZkt6WXYrTjVhTmFvZUhFR3BsTzlJd0NnWUlLb1pJemowRUF3SXcKSnpFbE1DTUdBMVVFQXhNY1luVnVaR3hsSUhObGNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQWdGdzAzTURBeApNREV3TURBd01EQmFHQTg1T1RrNU1USXpNVEl6TlRrMU9Wb3dKekVsTUNNR0ExVUVBeE1jWW5WdVpHeGxJSE5sCmNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VIQTBJQUJDZ2QKVS9lclorUGdlMG1NZXlzVFV6bzRtTUVzUW5mbnZ0VDUwM2d4SFNoRUZ4bkZUS2N3dXAwb0lMQ3U1MmFEZGphQwpjcEpVVVZsY0VDd2ptaUtXREFLalJUQkRNQTRHQTFVZER3RUIvd1FFQXdJQ0JEQVNCZ05WSFJNQkFmOEVDREFHCkFRSC9BZ0VBTUIwR0ExVWREZ1FXQkJTYTFNOXJZK2RVeStOTWFTZ2Iwa3p4dnFVR2d6QUtCZ2dxaGtqT1BRUUQKQWdOSkFEQkdBaUVBOWdEcWxtVzBuNE1BWW1jallUY1Z5VlRLd3I0NGxESVM5Q21NRXdiTzFPQUNJUURkUkJUaQp4Ri9aQ3NHTVVWNGo4SDdWVWMrN2JyQUFTbFlWdDk2bHFIdnN3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K","secretRef":"kiosk-pr-7-pull"}'
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-02T16:54:31Z"
  labels:
    bundle/blueprint: kiosk-pr-7
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:format: {}
        f:history: {}
        f:images: {}
        f:site: {}
      f:metadata:
        f:labels:
          .: {}
          f:bundle/blueprint: {}
    manager: bundle
    operation: Update
    time: "2027-01-02T16:54:33Z"
  name: bundle-site-kiosk-pr-7
  namespace: flux-system
  resourceVersion: "552"
  uid: c9eb9ac9-0215-494f-8ccb-07559e61ed2f
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  annotations:
    reconcile.fluxcd.io/requestedAt: "2027-01-02T16:54:31.594391295Z"
  creationTimestamp: "2027-01-02T16:54:31Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  labels:
    bundle/blueprint: kiosk-pr-7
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
    time: "2027-01-02T16:54:31Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:reconcile.fluxcd.io/requestedAt: {}
    manager: bundle
    operation: Update
    time: "2027-01-02T16:54:31Z"
  - apiVersion: source.toolkit.fluxcd.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"finalizers.fluxcd.io": {}
    manager: source-controller
    operation: Update
    time: "2027-01-02T16:54:31Z"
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
    time: "2027-01-02T16:54:31Z"
  name: kiosk-pr-7-0eb01d6a
  namespace: flux-system
  resourceVersion: "534"
  uid: a45dd018-31c6-4aab-acaf-6e9fc5fd0fb7
spec:
  certSecretRef:
    name: kiosk-pr-7-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  provider: generic
  ref:
    digest: sha256:17987f77a9f0b3b47a4096982984938d6e3d71f9622c3bbc92bdd53c7f890f17
  secretRef:
    name: kiosk-pr-7-pull
  timeout: 60s
  url: oci://127.0.0.1:15020/site/kiosk-pr-7
  verify:
    provider: cosign
    secretRef:
      name: kiosk-pr-7-keys-72625212
---
apiVersion: v1
data:
  unfinished: '{"deleting":{"id":{"Group":"kustomize.toolkit.fluxcd.io","Kind":"Kustomization","Namespace":"flux-system","Name":"kiosk-pr-7-kiosk"},"uid":"7ccf4ebc-bd9f-4a9d-9b0a-4dcb88d78716","objects":[{"id":{"Group":"","Kind":"ConfigMap","Namespace":"default","Name":"kiosk-pr-7"},"uid":"503dce9a-02c8-4c35-a612-31dd40ac4c12"}]}}'
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-02T16:54:34Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:unfinished: {}
    manager: bundle
    operation: Update
    time: "2027-01-02T16:54:34Z"
  name: bundle-unfinished-kiosk-pr-7
  namespace: flux-system
  resourceVersion: "557"
  uid: d34592e8-2e5b-447e-b178-e7bdc90a7157
