# The Prometheus operator runs spec.image, or else a base image with spec.version. Default versions are strings of its
# program. Every pod also runs the config reloader, which a flag names.
source:
  repository: github.com/prometheus-operator/prometheus-operator
  version: v0.93.0
  files: [pkg/operator/defaults.go, pkg/operator/image.go, pkg/prometheus/server/statefulset.go, pkg/alertmanager/statefulset.go, pkg/thanos/statefulset.go, cmd/operator/main.go]
operator: prometheus-operator
rules:
  - for: {group: monitoring.coreos.com, kinds: [Prometheus, PrometheusAgent, Alertmanager, ThanosRuler]}
    images:
      - operator.flags[?'prometheus-config-reloader'].orValue('quay.io/prometheus-operator/prometheus-config-reloader:' + operator.tag)
      - |
        ([[resource.spec, {'Alertmanager': 'alertmanager', 'ThanosRuler': 'thanos'}[?resource.kind].orValue('prometheus')]]
          + (has(resource.spec.thanos) ? [[resource.spec.thanos, 'thanos']] : [])
        ).map(part, cel.bind(spec, part[0], cel.bind(name, part[1],
          cel.bind(base, spec.?baseImage.or(operator.flags[?name + '-default-base-image'])
              .orValue(name == 'thanos' ? 'quay.io/thanos/thanos' : 'quay.io/prometheus/' + name),
            has(spec.image) ? spec.image
            : tagOf(base) != '' || base.contains('@') ? base
            : has(spec.sha) ? base + '@sha256:' + spec.sha
            : has(spec.tag) ? base + ':' + spec.tag
            : has(spec.version) ? base + ':' + (name == 'prometheus' && !spec.version.startsWith('v') ? 'v' : '') + spec.version
            : name == 'prometheus' ? base + ':' + newest(operator.strings(r'v[2-9]\.\d+\.\d+'))
            : cel.bind(known, registry.existing(operator.strings(r'v[01]\.\d+\.\d+').map(v, base + ':' + v)),
                // Thanos's version can be a tag of Alertmanager too, and it is the higher one.
                name == 'alertmanager' ? some(known) : newest(known))))))
---
tests:
  - name: a version is the tag, and a Thanos sidecar has a default
    operator: &operator
      image: quay.io/prometheus-operator/prometheus-operator:v0.93.0
      strings: [v0.33.1, v0.42.2, v0.93.0, v2.55.1, v3.9.0, v3.13.1]
    registry: &registry
      - quay.io/prometheus/alertmanager:v0.33.1
      - quay.io/prometheus/prometheus:v3.9.0
      - quay.io/prometheus/prometheus:v3.13.1
      - quay.io/prometheus/prometheus:v3.14.0
      - quay.io/thanos/thanos:v0.42.2
    resource: {apiVersion: monitoring.coreos.com/v1, kind: Prometheus, spec: {version: 3.5.0, thanos: {}}}
    images:
      - &reloader quay.io/prometheus-operator/prometheus-config-reloader:v0.93.0
      - quay.io/prometheus/prometheus:v3.5.0
      - quay.io/thanos/thanos:v0.42.2
  - name: the default is the highest version that the program knows
    operator: *operator
    registry: *registry
    resource: {apiVersion: monitoring.coreos.com/v1alpha1, kind: PrometheusAgent}
    images: [*reloader, 'quay.io/prometheus/prometheus:v3.13.1']
  - name: Alertmanager's default
    operator: *operator
    registry: *registry
    resource: {apiVersion: monitoring.coreos.com/v1, kind: Alertmanager}
    images: [*reloader, 'quay.io/prometheus/alertmanager:v0.33.1']
  - name: flags name the reloader and a base image with its tag
    operator: {<<: *operator, args: ['--prometheus-config-reloader=example.com/reloader:1', '--thanos-default-base-image=example.com/thanos:2']}
    resource: {apiVersion: monitoring.coreos.com/v1, kind: ThanosRuler, spec: {version: v0.40.0}}
    images: ['example.com/reloader:1', 'example.com/thanos:2']
