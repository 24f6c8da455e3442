# istiod runs a proxy for each Gateway of its classes, which it creates itself. The proxy's name is made from the values
# in the injector's ConfigMap, and the mesh's settings or the Gateway can pick a variant.
source:
  repository: github.com/istio/istio
  version: 1.30.3
  files: [pkg/kube/inject/inject.go, pkg/config/constants/constants.go, manifests/charts/istio-control/istio-discovery/files/kube-gateway.yaml]
operator: pilot
rules:
  - for: {group: gateway.networking.k8s.io, kind: Gateway}
    when: |
      cel.bind(name, resource.spec.?gatewayClassName.orValue(''), name in ['istio', 'istio-waypoint', 'istio-east-west']
        || cluster.objects('gateway.networking.k8s.io', 'GatewayClass').exists(c,
          c.metadata.name == name && c.spec.controllerName.matches('^istio[.]io/(gateway|mesh|eastwest)-controller$')))
    images:
      - |
        cel.bind(maps, cluster.objects('', 'ConfigMap').filter(c, c.metadata.name.startsWith('istio')),
        cel.bind(annotations, resource.spec.?infrastructure.?annotations.or(resource.metadata.?annotations).orValue({}),
        cel.bind(meshType, maps.filter(c, c.?data.?mesh.hasValue()).map(c, yaml(c.data.mesh).?defaultConfig.?image.?imageType).unwrapOpt().first(),
        cel.bind(injectors, maps.filter(c, c.metadata.name.startsWith('istio-sidecar-injector')).map(c, yaml(c.data.values).global),
          size(injectors) == 0 ? unknown('ConfigMap/istio-sidecar-injector is not in the manifests') : injectors.map(global,
            cel.bind(name, annotations[?'sidecar.istio.io/proxyImage'].or(global.?proxy.?image).orValue('proxyv2'),
            cel.bind(variant, annotations[?'sidecar.istio.io/proxyImageType'].or(meshType).or(global.?variant).orValue(''),
              name.contains('/') ? name : global.hub + '/' + name + ':' + (variant == '' ? string(global.tag)
                : regex.replace(string(global.tag), '-(distroless|debug)$', '') + (variant == 'default' ? '' : '-' + variant)))))
        ))))
  - for: {group: extensions.istio.io, kinds: [WasmPlugin, TrafficExtension]}
    images: []
  - for: {group: networking.istio.io, kinds: [Gateway, ProxyConfig]}
    images: []
  - for: {group: security.istio.io, kinds: [AuthorizationPolicy, PeerAuthentication, RequestAuthentication]}
    images: []
  - for: {group: telemetry.istio.io, kind: Telemetry}
    images: []
---
tests:
  - name: a waypoint runs the injector's proxy
    operator: &operator {image: 'docker.io/istio/pilot:1.30.3'}
    objects:
      - &injector
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: istio-sidecar-injector}
        data: {values: '{"global": {"hub": "example.com/istio", "tag": "1.30.3", "variant": "", "proxy": {"image": "proxyv2"}}}'}
    resource: &gateway {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, spec: {gatewayClassName: istio-waypoint}}
    images: ['example.com/istio/proxyv2:1.30.3']
  - name: the mesh picks a variant
    operator: *operator
    objects:
      - *injector
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: istio}, data: {mesh: 'defaultConfig: {image: {imageType: distroless}}'}}
    resource: *gateway
    images: ['example.com/istio/proxyv2:1.30.3-distroless']
  - name: with no injector it is a question
    operator: *operator
    resource: *gateway
    question: istio-sidecar-injector is not in the manifests
