# Istio's Sail operator names the images of each Istio version in annotations of its own pod, as images.v1_30_3.istiod.
source:
  repository: github.com/istio-ecosystem/sail-operator
  version: 1.30.3
  files: [chart/values.yaml, chart/templates/deployment.yaml, pkg/istioversion/versions.yaml, api/v1/istio_types.go]
operator: sail-operator
rules:
  - for: {group: sailoperator.io, kinds: [Istio, IstioRevision, IstioCNI, ZTunnel]}
    images:
      - |
        cel.bind(table, operator.object.spec.template.metadata.annotations,
        cel.bind(wanted, resource.spec.?version.orValue('v').replace('-latest', '.').replace('.', '_'),
        cel.bind(version, !wanted.matches('^v$|_$') ? wanted
            : newest(table.filter(key, key.matches(r'^images\.v[\d_]+\.') && key.startsWith('images.' + wanted))
                .map(key, key.split('.')[1].replace('_', '.'))).replace('.', '_'),
          resource.spec.?values.orValue({}).exists(part, ['hub', 'tag', 'variant'].exists(f, type(resource.spec.values[part]) == map && f in resource.spec.values[part]))
            ? unknown('spec.values changes the hub, the tag or the variant')
            : {'IstioCNI': ['cni'], 'ZTunnel': ['ztunnel']}[?resource.kind].orValue(['istiod', 'proxy'])
                .map(part, table[?'images.' + version + '.' + part].orValue(unknown('the operator names no image for ' + version.replace('_', '.'))))
        )))
---
tests:
  - name: an alias means the newest patch
    operator: &operator
      image: quay.io/sail-dev/sail-operator:1.30.3
      annotations:
        images.v1_29_9.istiod: example.com/pilot:1.29.9
        images.v1_29_10.istiod: example.com/pilot:1.29.10
        images.v1_29_10.proxy: example.com/proxyv2:1.29.10
        images.v1_30_3.cni: example.com/install-cni:1.30.3
    resource: {apiVersion: sailoperator.io/v1, kind: Istio, spec: {version: v1.29-latest}}
    images: ['example.com/pilot:1.29.10', 'example.com/proxyv2:1.29.10']
  - name: the CNI plugin
    operator: *operator
    resource: {apiVersion: sailoperator.io/v1, kind: IstioCNI, spec: {version: v1.30.3}}
    images: ['example.com/install-cni:1.30.3']
  - name: another hub is a question
    operator: *operator
    resource: {apiVersion: sailoperator.io/v1, kind: Istio, spec: {version: v1.30.3, values: {profile: ambient, global: {hub: example.com}}}}
    question: changes the hub
