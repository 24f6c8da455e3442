# Calico's operator joins a registry, a path, a component's name and Calico's version. The version is a string of
# its program. The program also holds Calico Enterprise's version, which is lower.
source:
  repository: github.com/tigera/operator
  version: v1.42.4
  files: [pkg/components/calico.go, pkg/components/images.go, pkg/components/references.go, pkg/render/node.go, pkg/render/csi.go]
operator: tigera/operator
rules:
  - for:
      group: operator.tigera.io
      kinds: [Installation, APIServer, Goldmane, Whisker, GatewayAPI, Istio, ManagementClusterConnection]
    images:
      - |
        cel.bind(install, resource.kind == 'Installation' ? resource.spec
            : cluster.objects('operator.tigera.io', 'Installation').map(i, i.?spec.orValue({})).first().orValue({}),
        cel.bind(components, {
            'Installation': ['node', 'typha', 'kube-controllers']
              + (install.?cni.?type.orValue('Calico') == 'Calico' ? ['cni'] : [])
              + (install.?flexVolumePath.orValue('') == 'None' ? [] : ['pod2daemon-flexvol'])
              + (install.?kubeletVolumePluginPath.orValue('') == 'None' ? [] : ['csi', 'node-driver-registrar'])
              + (has(install.certificateManagement) ? ['key-cert-provisioner'] : [])
              + (install.?calicoNetwork.?windowsDataplane.orValue('') == 'HNS' ? ['node-windows', 'cni-windows'] : []),
            'APIServer': ['apiserver'],
            'Goldmane': ['goldmane'],
            'Whisker': ['whisker', 'whisker-backend'],
            'GatewayAPI': ['envoy-gateway', 'envoy-proxy', 'envoy-ratelimit'],
            'Istio': ['istio-pilot', 'istio-install-cni', 'istio-ztunnel', 'istio-proxyv2'],
            'ManagementClusterConnection': ['guardian']
          }[resource.kind],
        // Releases before 1.39 pull from Docker Hub.
        cel.bind(host, install.?registry.orValue(satisfies(operator.tag, '<1.39.0-0') ? 'docker.io' : 'quay.io'),
        cel.bind(prefix, (host + '/' + install.?imagePath.orValue('calico') + '/').replace('//', '/') + install.?imagePrefix.orValue(''),
        cel.bind(version, tagOf(newest(registry.existing(operator.strings(r'v3\.\d+\.\d+').map(v, prefix + 'node:' + v)))),
        cel.bind(pins, cluster.objects('operator.tigera.io', 'ImageSet')
            .filter(s, s.metadata.name == 'calico-' + version).map(s, s.spec.images).flatten(),
          install.?variant.orValue('Calico') != 'Calico' ? unknown('only open-source Calico is known, and the variant is ' + install.variant)
          : install.?fipsMode.orValue('') == 'Enabled' ? unknown('only some components have a FIPS image')
          : [
              components.map(c, prefix + c + (size(pins) > 0 ? '@' + one(pins.filter(p, p.image == 'calico/' + c)).digest : ':' + version)),
              // Newer releases run admission webhooks beside the API server.
              resource.kind == 'APIServer' ? registry.existing([prefix + 'webhooks:' + version]) : []
            ]
        ))))))
  - for: {group: operator.tigera.io, kinds: [ImageSet, TigeraStatus]}
    images: []
  # The operator installs the CRDs of these groups itself.
  - {for: {group: crd.projectcalico.org, kinds: [FelixConfiguration, GlobalNetworkPolicy, IPPool, NetworkPolicy]}, images: []}
  - {for: {group: projectcalico.org, kinds: [FelixConfiguration, GlobalNetworkPolicy, IPPool, NetworkPolicy]}, images: []}
---
tests:
  - name: an Installation runs the highest version that the program names
    operator: &operator {image: 'quay.io/tigera/operator:v1.42.4', strings: [v3.9.1, v3.23.1, v3.32.1, v3.32.1-fips, v3.99.0]}
    registry: &registry ['quay.io/calico/node:v3.23.1', 'quay.io/calico/node:v3.32.1', 'quay.io/calico/webhooks:v3.32.1']
    resource: {apiVersion: operator.tigera.io/v1, kind: Installation, spec: {flexVolumePath: None}}
    images:
      - quay.io/calico/node:v3.32.1
      - quay.io/calico/typha:v3.32.1
      - quay.io/calico/kube-controllers:v3.32.1
      - quay.io/calico/cni:v3.32.1
      - quay.io/calico/csi:v3.32.1
      - quay.io/calico/node-driver-registrar:v3.32.1
  - name: the API server comes with its webhooks
    operator: *operator
    registry: *registry
    resource: {apiVersion: operator.tigera.io/v1, kind: APIServer}
    images: ['quay.io/calico/apiserver:v3.32.1', 'quay.io/calico/webhooks:v3.32.1']
  - name: other kinds follow the Installation's registry
    operator: *operator
    registry: ['mirror.example.com/net/oss-node:v3.32.1']
    objects:
      - {apiVersion: operator.tigera.io/v1, kind: Installation, metadata: {name: default}, spec: {registry: mirror.example.com/, imagePath: net, imagePrefix: oss-}}
    resource: {apiVersion: operator.tigera.io/v1, kind: Whisker}
    images: ['mirror.example.com/net/oss-whisker:v3.32.1', 'mirror.example.com/net/oss-whisker-backend:v3.32.1']
  - name: an ImageSet pins digests, and an old release pulls from Docker Hub
    operator: {image: 'quay.io/tigera/operator:v1.38.6', strings: [v3.30.3]}
    registry: ['docker.io/calico/node:v3.30.3']
    objects:
      - apiVersion: operator.tigera.io/v1
        kind: ImageSet
        metadata: {name: calico-v3.30.3}
        spec: {images: [{image: calico/goldmane, digest: 'sha256:1111111111111111111111111111111111111111111111111111111111111111'}]}
    resource: {apiVersion: operator.tigera.io/v1, kind: Goldmane}
    images: ['docker.io/calico/goldmane@sha256:1111111111111111111111111111111111111111111111111111111111111111']
  - name: the enterprise variant is a question
    operator: *operator
    resource: {apiVersion: operator.tigera.io/v1, kind: Installation, spec: {variant: TigeraSecureEnterprise}}
    question: only open-source Calico
