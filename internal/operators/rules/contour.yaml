# Contour's provisioner runs Contour and Envoy for each Gateway of its class. Flags name them, or else its program does.
source:
  repository: github.com/projectcontour/contour
  version: v1.33.6
  files: [cmd/contour/gatewayprovisioner.go]
operator: projectcontour/contour
rules:
  - for: {group: gateway.networking.k8s.io, kind: Gateway}
    when: |
      cluster.objects('gateway.networking.k8s.io', 'GatewayClass').exists(c,
        c.metadata.name == resource.spec.?gatewayClassName.orValue('') && c.spec.controllerName.startsWith('projectcontour.io/'))
    images:
      - operator.flags[?'contour-image'].orValue(one(operator.strings(r'\S+/projectcontour/contour:\w\S*')))
      - operator.flags[?'envoy-image'].orValue(one(operator.strings(r'\S*envoyproxy/envoy:\w\S*')))
  - for: {group: projectcontour.io, kind: ContourDeployment}
    images: []
---
tests:
  - name: a flag and a default
    operator:
      image: &self ghcr.io/projectcontour/contour:v1.33.6
      args: [gateway-provisioner, '--envoy-image=example.com/envoy:1']
      strings: [*self, 'docker.io/envoyproxy/envoy:distroless-v1.38.3']
    objects: [{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: contour}, spec: {controllerName: projectcontour.io/gateway-controller}}]
    resource: {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, spec: {gatewayClassName: contour}}
    images: [*self, 'example.com/envoy:1']
