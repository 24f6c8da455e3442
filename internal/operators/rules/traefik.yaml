# Traefik serves a Gateway from its own pods.
source:
  repository: github.com/traefik/traefik-helm-chart
  version: v41.3.0
  files: [traefik/templates/gatewayclass.yaml]
operator: traefik
rules:
  - for: {group: gateway.networking.k8s.io, kind: Gateway}
    when: |
      cluster.objects('gateway.networking.k8s.io', 'GatewayClass').exists(c,
        c.metadata.name == resource.spec.?gatewayClassName.orValue('') && c.spec.controllerName == 'traefik.io/gateway-controller')
    images: []
---
tests:
  - name: a Gateway starts no pod
    operator: {image: 'docker.io/library/traefik:v3.7.0'}
    objects: [{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: edge}, spec: {controllerName: traefik.io/gateway-controller}}]
    resource: {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, spec: {gatewayClassName: edge}}
    images: []
