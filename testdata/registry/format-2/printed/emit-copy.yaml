---
apiVersion: v1
data:
  4731be40988923e9.pub: LS0tLS1CRUdJTiBQVUJMSUMgS0VZLS0tLS0KTUZrd0V3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFbDNhYTUwbzF3OEhROWtiL3ZBOXNvZXBBUmE1ZgpaaXMzNU5XckdRNXJHNHdhN3ZtWk1RaFVvZUxrN2VsNjQ1QmpubFdNa3IwVXIrb082VDBzMnBaaW9RPT0KLS0tLS1FTkQgUFVCTElDIEtFWS0tLS0tCg==
kind: Secret
metadata:
  labels:
    bundle/blueprint: kiosk-pr-7
  name: kiosk-pr-7-keys-72625212
  namespace: flux-system
---
apiVersion: v1
data:
  ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtRENDQVQyZ0F3SUJBZ0lVWTB3Y1JCZkt6WXYrTjVhTmFvZUhFR3BsTzlJd0NnWUlLb1pJemowRUF3SXcKSnpFbE1DTUdBMVVFQXhNY1luVnVaR3hsSUhObGNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQWdGdzAzTURBeApNREV3TURBd01EQmFHQTg1T1RrNU1USXpNVEl6TlRrMU9Wb3dKekVsTUNNR0ExVUVBeE1jWW5WdVpHeGxJSE5sCmNuWmxJRU5CSURNNU56WTNObVpqWWpGaU1EQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VIQTBJQUJDZ2QKVS9lclorUGdlMG1NZXlzVFV6bzRtTUVzUW5mbnZ0VDUwM2d4SFNoRUZ4bkZUS2N3dXAwb0lMQ3U1MmFEZGphQwpjcEpVVVZsY0VDd2ptaUtXREFLalJUQkRNQTRHQTFVZER3RUIvd1FFQXdJQ0JEQVNCZ05WSFJNQkFmOEVDREFHCkFRSC9BZ0VBTUIwR0ExVWREZ1FXQkJTYTFNOXJZK2RVeStOTWFTZ2Iwa3p4dnFVR2d6QUtCZ2dxaGtqT1BRUUQKQWdOSkFEQkdBaUVBOWdEcWxtVzBuNE1BWW1jallUY1Z5VlRLd3I0NGxESVM5Q21NRXdiTzFPQUNJUURkUkJUaQp4Ri9aQ3NHTVVWNGo4SDdWVWMrN2JyQUFTbFlWdDk2bHFIdnN3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
kind: Secret
metadata:
  labels:
    bundle/blueprint: kiosk-pr-7
  name: kiosk-pr-7-ca-053eecc7
  namespace: flux-system
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  labels:
    bundle/blueprint: kiosk-pr-7
  name: kiosk-pr-7-0eb01d6a
  namespace: flux-system
spec:
  certSecretRef:
    name: kiosk-pr-7-ca-053eecc7
  interval: 1h0m0s
  layerSelector:
    mediaType: application/vnd.cncf.flux.content.v1.tar+gzip
    operation: copy
  provider: gcp
  ref:
    digest: sha256:17987f77a9f0b3b47a4096982984938d6e3d71f9622c3bbc92bdd53c7f890f17
  url: oci://registry.internal/site/kiosk-pr-7
  verify:
    provider: cosign
    secretRef:
      name: kiosk-pr-7-keys-72625212
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    bundle/copy-of-blueprint: kiosk
    bundle/digest: sha256:17987f77a9f0b3b47a4096982984938d6e3d71f9622c3bbc92bdd53c7f890f17
    bundle/version: 1.0.0
  labels:
    bundle/blueprint: kiosk-pr-7
  name: kiosk-pr-7-kiosk
  namespace: flux-system
spec:
  interval: 1h0m0s
  path: ./root
  postBuild:
    substitute:
      name: kiosk-pr-7
  prune: true
  retryInterval: 2m0s
  sourceRef:
    kind: OCIRepository
    name: kiosk-pr-7-0eb01d6a
  timeout: 5m0s
  wait: true
