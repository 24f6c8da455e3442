# The MinIO operator takes a tenant's images from the resource, a variable or its program. The sidecar has a version of its own.
source:
  repository: github.com/minio/operator
  version: v7.1.1
  files: [pkg/apis/minio.min.io/v2/constants.go, pkg/resources/statefulsets/minio-sidecar.go, pkg/resources/statefulsets/minio-statefulset.go]
operator: minio/operator
rules:
  - for: {group: minio.min.io, kind: Tenant}
    images:
      - resource.spec.?image.or(operator.env.?TENANT_MINIO_IMAGE).orValue(one(operator.strings(r'\S*minio/minio:RELEASE\S+')))
      - resource.spec.?kes.optMap(kes, kes.?image.or(operator.env.?TENANT_KES_IMAGE).orValue(one(operator.strings(r'\S*minio/kes:\d\S+'))))
      - operator.env.?OPERATOR_SIDECAR_IMAGE.orValue(one(operator.strings(r'\S+/operator-sidecar:\S+')))
---
tests:
  - name: the defaults are strings of the program
    operator:
      image: quay.io/minio/operator:v7.1.1
      strings: ['minio/minio:RELEASE.2025-04-08T15-41-24Z', 'minio/kes:2025-03-12T09-35-18Z', 'quay.io/minio/operator-sidecar:v7.0.1']
    resource: {apiVersion: minio.min.io/v2, kind: Tenant, spec: {kes: {replicas: 2}}}
    images: ['docker.io/minio/minio:RELEASE.2025-04-08T15-41-24Z', 'docker.io/minio/kes:2025-03-12T09-35-18Z', 'quay.io/minio/operator-sidecar:v7.0.1']
