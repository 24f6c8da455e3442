# NGINX Gateway Fabric runs NGINX for each Gateway of its class, with its own image as an init container.
# An NginxProxy of the Gateway or of its class can replace the repository and the tag.
source:
  repository: github.com/nginx/nginx-gateway-fabric
  version: v2.6.7
  files: [internal/controller/provisioner/objects.go, charts/nginx-gateway-fabric/values.yaml]
operator: nginx-gateway-fabric
rules:
  - for: {group: gateway.networking.k8s.io, kind: Gateway}
    when: |
      cluster.objects('gateway.networking.k8s.io', 'GatewayClass').exists(c,
        c.metadata.name == resource.spec.?gatewayClassName.orValue('') && c.spec.controllerName.startsWith('gateway.nginx.org/'))
    images:
      - operator.image
      - |
        cel.bind(names, [?resource.spec.?infrastructure.?parametersRef.?name] + cluster.objects('gateway.networking.k8s.io', 'GatewayClass')
            .filter(c, c.metadata.name == resource.spec.gatewayClassName).map(c, c.spec.?parametersRef.?name).unwrapOpt(),
        cel.bind(proxies, names.map(name, cluster.objects('gateway.nginx.org', 'NginxProxy').filter(p, p.metadata.name == name)).flatten(),
        cel.bind(images, proxies.map(p, p.?spec.?kubernetes.?deployment.or(p.?spec.?kubernetes.?daemonSet).?container.?image.orValue({})),
          // Before version 2, NGINX ran in the controller's own pod.
          satisfies(operator.tag, '<2.0.0-0') ? []
          : 'nginx-plus' in operator.flags ? unknown('NGINX Plus and its firewall come from a private registry')
          : images.map(i, i.?repository).unwrapOpt().first().orValue('ghcr.io/nginx/nginx-gateway-fabric/nginx')
              + ':' + images.map(i, i.?tag).unwrapOpt().first().orValue(operator.tag)
        )))
  - for: {group: gateway.nginx.org, kind: NginxProxy}
    images: []
---
tests:
  - name: NGINX has the controller's tag
    operator: &operator {image: &self 'ghcr.io/nginx/nginx-gateway-fabric:2.6.7'}
    objects:
      - &class
        apiVersion: gateway.networking.k8s.io/v1
        kind: GatewayClass
        metadata: {name: nginx}
        spec: {controllerName: gateway.nginx.org/nginx-gateway-controller, parametersRef: {kind: NginxProxy, name: shared}}
    resource: &gateway {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, spec: {gatewayClassName: nginx}}
    images: [*self, 'ghcr.io/nginx/nginx-gateway-fabric/nginx:2.6.7']
  - name: an NginxProxy moves it
    operator: *operator
    objects:
      - *class
      - {apiVersion: gateway.nginx.org/v1alpha2, kind: NginxProxy, metadata: {name: shared}, spec: {kubernetes: {daemonSet: {container: {image: {repository: example.com/nginx}}}}}}
    resource: *gateway
    images: [*self, 'example.com/nginx:2.6.7']
