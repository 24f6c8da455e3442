# The OpenTelemetry operator takes an image from the resource, a flag or a variable. Else it fills a format string with
# a version that is set when the program is linked. Its own components share its minor version.
source:
  repository: github.com/open-telemetry/opentelemetry-operator
  version: v0.158.0
  files: [internal/config/config.go, internal/config/cli.go, internal/config/env.go, internal/instrumentation/annotation.go, versions.txt]
operator: opentelemetry-operator
rules:
  - for: {group: opentelemetry.io, kinds: [OpenTelemetryCollector, TargetAllocator, OpAMPBridge, ClusterObservability]}
    images:
      - |
        // Each part: its settings, its name in flags and variables, and the end of its repository.
        {
          'OpenTelemetryCollector': [[resource.spec, 'collector', 'opentelemetry-collector']]
            + (resource.spec.?targetAllocator.?enabled.orValue(false) ? [[resource.spec.targetAllocator, 'target-allocator', 'target-allocator']] : []),
          'TargetAllocator': [[resource.spec, 'target-allocator', 'target-allocator']],
          'OpAMPBridge': [[resource.spec, 'operator-opamp-bridge', 'operator-opamp-bridge']],
          'ClusterObservability': [[{}, 'clusterobservability-collector', 'opentelemetry-collector-k8s']]
        }[resource.kind].map(part,
          part[0].?image.or(operator.flags[?part[1] + '-image']).or(operator.env[?'RELATED_IMAGE_' + part[1].upperAscii().replace('-', '_')])
            .orValue(cel.bind(pattern, one(operator.strings(r'\S+/' + part[2] + ':%s')),
              some(registry.existing(operator.strings(regex.extract(operator.tag, r'\d+\.\d+').value() + r'\.\d+').map(v, pattern.replace('%s', v)))))))
  # Nothing in the program says which version belongs to which language, so each one that is a tag there is carried.
  - for: {group: opentelemetry.io, kinds: [Instrumentation, ClusterObservability]}
    images:
      - |
        cel.bind(annotations, ['Deployment', 'StatefulSet', 'DaemonSet'].map(kind, cluster.objects('apps', kind)).flatten()
            .map(w, w.?spec.?template.?metadata.?annotations.orValue({}))
            + cluster.objects('', 'Namespace').map(n, n.metadata.?annotations.orValue({})),
        cel.bind(fields, {'java': 'java', 'nodejs': 'nodejs', 'python': 'python', 'dotnet': 'dotnet', 'go': 'go', 'apache-httpd': 'apacheHttpd', 'nginx': 'nginx'},
        cel.bind(used, fields.filter(l, fields[l] in resource.spec || annotations.exists(a, 'instrumentation.opentelemetry.io/inject-' + l in a)),
          (size(used) > 0 ? used : fields.map(l, l)).map(language,
            resource.spec[?fields[language]].?image.or(operator.flags[?'auto-instrumentation-' + language + '-image'])
              .or(operator.env[?'RELATED_IMAGE_AUTO_INSTRUMENTATION_' + language.upperAscii().replace('-', '_')])
              .orValue(cel.bind(versions, operator.strings(r'v?\d+\.\d+(\.\d+|b\d+)'),
                cel.bind(found, operator.strings(r'\S+/autoinstrumentation-' + language.replace('nginx', 'apache-httpd') + ':%s')
                    .map(pattern, registry.tags(pattern.replace(':%s', ''), r'v?\d.*').filter(v, v in versions).map(v, pattern.replace('%s', v))).flatten(),
                  language in used ? some(found) : found))))
        )))
---
tests:
  - name: a collector and its allocator have the operator's minor version
    operator: &operator
      image: &self ghcr.io/open-telemetry/opentelemetry-operator/opentelemetry-operator:0.158.1
      strings:
        - example.com/otel/opentelemetry-collector:%s
        - example.com/otel/opentelemetry-collector-k8s:%s
        - example.com/otel/target-allocator:%s
        - example.com/otel/autoinstrumentation-java:%s
        - example.com/otel/autoinstrumentation-python:%s
        - 0.61.0
        - 0.158.0
        - 0.158.1
        - 2.30.0
        - 0.64b0
    registry: &registry
      - example.com/otel/opentelemetry-collector:0.61.0
      - example.com/otel/opentelemetry-collector:0.158.0
      - example.com/otel/target-allocator:0.158.1
      - example.com/otel/autoinstrumentation-java:2.30.0
      - example.com/otel/autoinstrumentation-java:2.31.0
      - example.com/otel/autoinstrumentation-python:0.64b0
    resource: {apiVersion: opentelemetry.io/v1beta1, kind: OpenTelemetryCollector, spec: {targetAllocator: {enabled: true}}}
    images: ['example.com/otel/opentelemetry-collector:0.158.0', 'example.com/otel/target-allocator:0.158.1']
  - name: the chart's flag names the collector
    operator: {image: *self, args: ['--collector-image=otel/opentelemetry-collector-k8s:0.158.0']}
    resource: {apiVersion: opentelemetry.io/v1beta1, kind: OpenTelemetryCollector}
    images: ['docker.io/otel/opentelemetry-collector-k8s:0.158.0']
  - name: an annotation picks the language
    operator: *operator
    registry: *registry
    objects:
      - {apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {instrumentation.opentelemetry.io/inject-python: 'true'}}}
    resource: &instrumentation {apiVersion: opentelemetry.io/v1alpha1, kind: Instrumentation}
    images: ['example.com/otel/autoinstrumentation-python:0.64b0']
  - name: with no sign of a language, all are carried
    operator: *operator
    registry: *registry
    resource: *instrumentation
    images: ['example.com/otel/autoinstrumentation-java:2.30.0', 'example.com/otel/autoinstrumentation-python:0.64b0']
