# The Tempo operator takes each image from spec.images, or else from a RELATED_IMAGE variable.
source:
  repository: github.com/grafana/tempo-operator
  version: v0.22.0
  files: [api/config/v1alpha1/projectconfig_types.go, api/tempo/v1alpha1/tempostack_types.go, api/tempo/v1alpha1/tempomonolithic_types.go]
operator: tempo-operator
rules:
  - for: {group: tempo.grafana.com, kinds: [TempoStack, TempoMonolithic]}
    images:
      - resource.spec.?images.?tempo.orValue(operator.env.RELATED_IMAGE_TEMPO)
      - |
        !resource.spec.?template.?queryFrontend.?jaegerQuery.or(resource.spec.?jaegerui).?enabled.orValue(false) ? [] : [
          resource.spec.?images.?tempoQuery.orValue(operator.env.RELATED_IMAGE_TEMPO_QUERY),
          resource.spec.?images.?jaegerQuery.or(operator.env.?RELATED_IMAGE_JAEGER_QUERY),
          resource.spec.?images.?oauthProxy.or(operator.env.?RELATED_IMAGE_OAUTH_PROXY)
        ]
      - |
        !resource.spec.?template.?gateway.or(resource.spec.?multitenancy).?enabled.orValue(false) ? [] : [
          resource.spec.?images.?tempoGateway.orValue(operator.env.RELATED_IMAGE_TEMPO_GATEWAY),
          resource.spec.?images.?tempoGatewayOpa.or(operator.env.?RELATED_IMAGE_TEMPO_GATEWAY_OPA)
        ]
---
tests:
  - name: the Jaeger UI adds two images
    operator:
      image: ghcr.io/grafana/tempo-operator/tempo-operator:v0.22.0
      env:
        RELATED_IMAGE_TEMPO: example.com/tempo:2
        RELATED_IMAGE_TEMPO_QUERY: example.com/tempo-query:2
        RELATED_IMAGE_JAEGER_QUERY: example.com/jaeger-query:1
        RELATED_IMAGE_TEMPO_GATEWAY: example.com/gateway:1
    resource: {apiVersion: tempo.grafana.com/v1alpha1, kind: TempoMonolithic, spec: {jaegerui: {enabled: true}}}
    images: ['example.com/tempo:2', 'example.com/tempo-query:2', 'example.com/jaeger-query:1']
