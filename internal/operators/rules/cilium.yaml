# Cilium serves a Gateway from the Envoy that is already on each node. Its chart makes the class only where the API exists.
source:
  repository: github.com/cilium/cilium
  version: 02515d1e12e7023ae3b799785f2b5731effd3308
  files: [install/kubernetes/cilium/templates/cilium-gateway-api-class.yaml]
operator: cilium/operator(-[a-z]+)?
rules:
  - for: {group: gateway.networking.k8s.io, kind: Gateway}
    when: |
      cel.bind(name, resource.spec.?gatewayClassName.orValue(''),
        cluster.objects('gateway.networking.k8s.io', 'GatewayClass').filter(c, c.metadata.name == name)
          .map(c, c.spec.controllerName == 'io.cilium/gateway-controller').first().orValue(name == 'cilium'))
    images: []
  - for: {group: cilium.io, kinds: [CiliumNetworkPolicy, CiliumClusterwideNetworkPolicy]}
    images: []
---
tests:
  - name: a Gateway starts no pod
    operator: {image: 'quay.io/cilium/operator-generic:v1.19.0'}
    resource: {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, spec: {gatewayClassName: cilium}}
    images: []
