# The Loki operator names Loki and its gateway in variables, and else in its program.
source:
  repository: github.com/grafana/loki
  version: 00b6549669c9a22c11a6269a83e2c2852f022b8a
  files: [operator/internal/handlers/lokistack_create_or_update.go]
operator: loki-operator
rules:
  - for: {group: loki.grafana.com, kind: LokiStack}
    images:
      - operator.env.?RELATED_IMAGE_LOKI.orValue(one(operator.strings(r'\S*grafana/loki:\w\S*')))
      - |
        !has(resource.spec.tenants) ? [] : [
          operator.env.?RELATED_IMAGE_GATEWAY.orValue(one(operator.strings(r'\S+/observatorium/api:\S+'))),
          resource.spec.tenants.?mode.orValue('').startsWith('openshift') ? [operator.env.RELATED_IMAGE_OPA] : []
        ]
---
tests:
  - name: tenants add the gateway
    operator: {image: 'docker.io/grafana/loki-operator:0.9.0', env: {RELATED_IMAGE_LOKI: 'example.com/loki:3'}, strings: ['quay.io/observatorium/api:latest']}
    resource: {apiVersion: loki.grafana.com/v1, kind: LokiStack, spec: {tenants: {mode: static}}}
    images: ['example.com/loki:3', 'quay.io/observatorium/api:latest']
