# Envoy Gateway runs a proxy and a shutdown manager for each Gateway of its class. An EnvoyProxy of the Gateway, of its
# class or in the operator's settings can replace the proxy's image, whose default is a string of the program.
source:
  repository: github.com/envoyproxy/gateway
  version: v1.9.0
  files: [api/v1alpha1/shared_types.go, api/v1alpha1/envoygateway_helpers.go, internal/infrastructure/kubernetes/proxy/resource.go, charts/gateway-helm/templates/_helpers.tpl]
operator: envoyproxy/gateway(-dev)?
rules:
  - for: {group: gateway.networking.k8s.io, kind: Gateway}
    when: |
      cluster.objects('gateway.networking.k8s.io', 'GatewayClass').exists(c,
        c.metadata.name == resource.spec.?gatewayClassName.orValue('') && c.spec.controllerName.startsWith('gateway.envoyproxy.io/'))
    images:
      - |
        cel.bind(refs, [?resource.spec.?infrastructure.?parametersRef.optMap(r, {'name': r.name, ?'namespace': resource.metadata[?'namespace']})]
            + cluster.objects('gateway.networking.k8s.io', 'GatewayClass')
                .filter(c, c.metadata.name == resource.spec.gatewayClassName && has(c.spec.parametersRef)).map(c, c.spec.parametersRef),
        cel.bind(proxies, refs.map(r, cluster.objects('gateway.envoyproxy.io', 'EnvoyProxy')
              .filter(p, p.metadata.name == r.name && p.metadata[?'namespace'] == r[?'namespace']).map(p, p.?spec.orValue({}))).flatten()
            + [?operator.config[?'envoy-gateway.yaml'].optFlatMap(text, yaml(text).?envoyProxy)],
        // The first EnvoyProxy hides the others, unless it asks to be merged with them.
        cel.bind(container, proxies.transformList(i, p, i == 0 || has(proxies[0].mergeType),
              p.?provider.?kubernetes.?envoyDeployment.?container.or(p.?provider.?kubernetes.?envoyDaemonSet.?container).orValue({}))
            .filter(c, has(c.image) || has(c.imageRepository)).first().orValue({}),
          container.?image.orValue(cel.bind(standard, one(operator.strings(r'\S*envoyproxy/envoy:\w\S*')),
            has(container.imageRepository) ? container.imageRepository + ':' + tagOf(standard) : standard))
        )))
      - |
        cel.bind(settings, operator.config[?'envoy-gateway.yaml'].optMap(text, yaml(text)).orValue({}), [
          settings.?provider.?kubernetes.?shutdownManager.?image.orValue(one(operator.strings(r'\S*envoyproxy/gateway(-dev)?:\w\S*'))),
          !has(settings.rateLimit) ? [] : settings.?provider.?kubernetes.?rateLimitDeployment.?container.?image
            .orValue(one(operator.strings(r'\S*envoyproxy/ratelimit:\w\S*')))
        ])
  - for: {group: gateway.envoyproxy.io, kinds: [EnvoyProxy, EnvoyExtensionPolicy]}
    images: []
---
tests:
  - name: a Gateway runs the program's proxy
    operator: &operator
      image: &self docker.io/envoyproxy/gateway:v1.9.0
      config: {envoy-gateway.yaml: '{provider: {kubernetes: {shutdownManager: {image: "docker.io/envoyproxy/gateway:v1.9.0"}}}}'}
      strings: &strings ['docker.io/envoyproxy/envoy:distroless-v1.39.0', 'docker.io/envoyproxy/gateway-dev:latest', 'docker.io/envoyproxy/ratelimit:17b1956c']
    objects:
      - &class {apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: envoy}, spec: {controllerName: gateway.envoyproxy.io/gatewayclass-controller}}
    resource: &gateway {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, spec: {gatewayClassName: envoy}}
    images: [*self, 'docker.io/envoyproxy/envoy:distroless-v1.39.0']
  - name: the class's EnvoyProxy moves the repository and keeps the tag
    operator: *operator
    objects:
      - &tunedClass
        <<: *class
        spec: {controllerName: gateway.envoyproxy.io/gatewayclass-controller, parametersRef: {kind: EnvoyProxy, name: shared, namespace: net}}
      - &shared
        apiVersion: gateway.envoyproxy.io/v1alpha1
        kind: EnvoyProxy
        metadata: {name: shared, namespace: net}
        spec: {provider: {kubernetes: {envoyDeployment: {container: {imageRepository: mirror.example.com/envoy}}}}}
    resource: *gateway
    images: [*self, 'mirror.example.com/envoy:distroless-v1.39.0']
  - name: the Gateway's own EnvoyProxy comes first
    operator: *operator
    objects:
      - *tunedClass
      - *shared
      - apiVersion: gateway.envoyproxy.io/v1alpha1
        kind: EnvoyProxy
        metadata: {name: own, namespace: shop}
        spec: {provider: {kubernetes: {envoyDaemonSet: {container: {image: 'example.com/envoy:1'}}}}}
    resource:
      <<: *gateway
      metadata: {name: web, namespace: shop}
      spec: {gatewayClassName: envoy, infrastructure: {parametersRef: {kind: EnvoyProxy, name: own}}}
    images: [*self, 'example.com/envoy:1']
  - name: global rate limits add a service
    operator: {image: *self, config: {envoy-gateway.yaml: 'rateLimit: {backend: {type: Redis}}'}, strings: *strings}
    objects: [*class]
    resource: *gateway
    images: *strings
