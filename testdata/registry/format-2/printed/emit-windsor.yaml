---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
  name: system-gitops
---
apiVersion: v1
data:
  4731be40988923e9.pub: LS0tLS1CRUdJTiBQVUJMSUMgS0VZLS0tLS0KTUZrd0V3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFbDNhYTUwbzF3OEhROWtiL3ZBOXNvZXBBUmE1ZgpaaXMzNU5XckdRNXJHNHdhN3ZtWk1RaFVvZUxrN2VsNjQ1QmpubFdNa3IwVXIrb082VDBzMnBaaW9RPT0KLS0tLS1FTkQgUFVCTElDIEtFWS0tLS0tCg==
kind: Secret
metadata:
  labels:
    bundle/blueprint: windsor
  name: windsor-keys-72625212
  namespace: flux-system
---
apiVersion: v1
data:
  ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtRENDQVQyZ0F3SUJBZ0lVWTB3Y1JCZkt6WXYrTjVhTmFvZUhFR3BsTzlJd0NnWUlLb1pJemowRUF3SXcKSnpFbE1DTUdBMVVFQXhNY1luVnVaR3hsSUhObGNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQWdGdzAzTURBeApNREV3TURBd01EQmFHQTg1T1RrNU1USXpNVEl6TlRrMU9Wb3dKekVsTUNNR0ExVUVBeE1jWW5WdVpHeGxJSE5sCmNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VIQTBJQUJDZ2QKVS9lclorUGdlMG1NZXlzVFV6bzRtTUVzUW5mbnZ0VDUwM2d4SFNoRUZ4bkZUS2N3dXAwb0lMQ3U1MmFEZGphQwpjcEpVVVZsY0VDd2ptaUtXREFLalJUQkRNQTRHQTFVZER3RUIvd1FFQXdJQ0JEQVNCZ05WSFJNQkFmOEVDREFHCkFRSC9BZ0VBTUIwR0ExVWREZ1FXQkJTYTFNOXJZK2RVeStOTWFTZ2Iwa3p4dnFVR2d6QUtCZ2dxaGtqT1BRUUQKQWdOSkFEQkdBaUVBOWdEcWxtVzBuNE1BWW1jallUY1Z5VlRLd3I0NGxESVM5Q21NRXdiTzFPQUNJUURkUkJUaQp4Ri9aQ3NHTVVWNGo4SDdWVWMrN2JyQUFTbFlWdDk2bHFIdnN3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
kind: Secret
metadata:
  labels:
    bundle/blueprint: windsor
  name: windsor-ca-053eecc7
  namespace: flux-system
---
apiVersion: v1
data:
  region: north
kind: ConfigMap
metadata:
  labels:
    bundle/blueprint: windsor
  name: values-site
  namespace: system-gitops
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  labels:
    bundle/blueprint: windsor
  name: windsor-4eb9a55d
  namespace: flux-system
spec:
  certSecretRef:
    name: windsor-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:e3ddd4b87e29cbf5d714f7f21f63bf11ee3a38dd570d2ecc08038dcfc52f83fa
  url: oci://registry.internal/site/windsor
  verify:
    provider: cosign
    secretRef:
      name: windsor-keys-72625212
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  labels:
    bundle/blueprint: windsor
  name: windsor-1b67d39d
  namespace: flux-system
spec:
  certSecretRef:
    name: windsor-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  ref:
    digest: sha256:1b67d39d9d0590c795d711070ceb49644192e48ddb58e5b4339d274480bc3551
  url: oci://registry.internal/site/windsor__sources__platform
  verify:
    provider: cosign
    secretRef:
      name: windsor-keys-72625212
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:e3ddd4b87e29cbf5d714f7f21f63bf11ee3a38dd570d2ecc08038dcfc52f83fa
    bundle/version: 1.0.0
  labels:
    bundle/blueprint: windsor
  name: site
  namespace: system-gitops
spec:
  deletionPolicy: WaitForTermination
  interval: 5m0s
  path: ./kustomize/site
  postBuild:
    substituteFrom:
    - kind: ConfigMap
      name: values-site
  prune: true
  retryInterval: 2m0s
  sourceRef:
    kind: OCIRepository
    name: windsor-4eb9a55d
    namespace: flux-system
  timeout: 5m0s
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/digest: sha256:e3ddd4b87e29cbf5d714f7f21f63bf11ee3a38dd570d2ecc08038dcfc52f83fa
    bundle/version: 1.0.0
  labels:
    bundle/blueprint: windsor
  name: platform
  namespace: system-gitops
spec:
  deletionPolicy: WaitForTermination
  interval: 1h0m0s
  path: ./kustomize/base
  prune: true
  retryInterval: 2m0s
  sourceRef:
    kind: OCIRepository
    name: windsor-1b67d39d
    namespace: flux-system
  timeout: 5m0s
  wait: true
