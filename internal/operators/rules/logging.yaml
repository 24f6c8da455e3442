# The Logging operator gives its own tag to the images that are built with it. The versions of the others are strings
# of its program.
source:
  repository: github.com/kube-logging/logging-operator
  version: 6.7.0
  files:
    - pkg/sdk/logging/api/v1beta1/logging_types.go
    - pkg/sdk/logging/api/v1beta1/fluentd_types.go
    - pkg/sdk/logging/api/v1beta1/syslogng_types.go
    - pkg/sdk/extensions/extensionsconfig/config.go
operator: logging-operator
rules:
  - for: {group: logging.banzaicloud.io, kinds: [Logging, FluentbitAgent, FluentdConfig, SyslogNGConfig]}
    images:
      - |
        cel.bind(specs, resource.kind == 'Logging' ? resource.spec
            : {{'FluentbitAgent': 'fluentbit', 'FluentdConfig': 'fluentd', 'SyslogNGConfig': 'syslogNG'}[resource.kind]: resource.spec},
        cel.bind(own, 'ghcr.io/kube-logging/logging-operator/',
          // Each part: whether it runs, its image field, its repository, and its tag or a pattern for it.
          (specs.?fluentbit.optMap(s, [
            [true, s.?image, 'ghcr.io/fluent/fluent-bit', r'\d\.\d+\.\d+'],
            [has(s.configHotReload), s.?configHotReload.?image, own + 'config-reloader', operator.tag],
            [has(s.bufferVolumeMetrics), s.?bufferVolumeImage, own + 'node-exporter', operator.tag]
          ]).orValue([]) + specs.?fluentd.optMap(s, [
            [true, s.?image, own + 'fluentd', operator.tag + '-full'],
            [true, s.?configReloaderImage, own + 'config-reloader', operator.tag],
            [has(s.bufferVolumeMetrics), s.?bufferVolumeImage, own + 'node-exporter', operator.tag],
            [s.?volumeMountChmod.orValue(false), s.?volumeModImage, 'busybox', 'latest'],
            [s.?scaling.?drain.?enabled.orValue(false), s.?scaling.?drain.?image, own + 'fluentd-drain-watch', operator.tag],
            [s.?scaling.?drain.?enabled.orValue(false), s.?scaling.?drain.?pauseImage, 'registry.k8s.io/pause', r'3\.\d+']
          ]).orValue([]) + specs.?syslogNG.optMap(s, [
            [true, s.?syslogNGImage, 'ghcr.io/axoflow/axosyslog', r'\d\.\d+\.\d+'],
            [true, s.?configReloadImage, own + 'syslog-ng-reloader', operator.tag],
            [has(s.metrics), s.?metricsExporterImage, 'ghcr.io/axoflow/axosyslog-metrics-exporter', r'0\.\d+\.\d+'],
            [has(s.bufferVolumeMetrics), s.?bufferVolumeMetricsImage, own + 'node-exporter', operator.tag]
          ]).orValue([])).filter(part, part[0]).map(part,
            cel.bind(image, part[1].orValue({}),
            cel.bind(repository, image.?repository.orValue(part[2]),
              has(image.tag) ? repository + ':' + image.tag
              : !part[3].contains('\\') ? repository + ':' + part[3]
              : newest(registry.existing(operator.strings(part[3]).map(v, repository + ':' + v))))))
        ))
  - for: {group: logging.banzaicloud.io, kind: AxoSyslog}
    images: ["unknown('the defaults of an AxoSyslog are not known')"]
  - for: {group: logging-extensions.banzaicloud.io, kinds: [EventTailer, HostTailer]}
    images:
      - |
        resource.spec.?image.?repository.optMap(r, r + ':' + resource.spec.image.?tag.orValue('latest'))
          .orValue(one(operator.strings(resource.kind == 'HostTailer' ? r'\S+/fluent-bit:\d\S*' : r'\S+/eventrouter:\S+')))
---
tests:
  - name: a Logging runs Fluent Bit and Fluentd
    operator: &operator
      image: ghcr.io/kube-logging/logging-operator:6.7.0
      strings: [1.4.6, 4.25.0, 5.0.5, 'ghcr.io/fluent/fluent-bit:5.0.5', 'ghcr.io/kube-logging/eventrouter:1.0.0']
    registry: &registry ['ghcr.io/fluent/fluent-bit:1.4.6', 'ghcr.io/fluent/fluent-bit:5.0.5', 'ghcr.io/axoflow/axosyslog:4.25.0']
    resource: {apiVersion: logging.banzaicloud.io/v1beta1, kind: Logging, spec: {fluentbit: {}, fluentd: {configReloaderImage: {repository: example.com/reloader}}}}
    images: ['ghcr.io/fluent/fluent-bit:5.0.5', 'ghcr.io/kube-logging/logging-operator/fluentd:6.7.0-full', 'example.com/reloader:6.7.0']
  - name: syslog-ng as a resource of its own
    operator: *operator
    registry: *registry
    resource: {apiVersion: logging.banzaicloud.io/v1beta1, kind: SyslogNGConfig}
    images: ['ghcr.io/axoflow/axosyslog:4.25.0', 'ghcr.io/kube-logging/logging-operator/syslog-ng-reloader:6.7.0']
  - name: an AxoSyslog is a question
    operator: *operator
    resource: {apiVersion: logging.banzaicloud.io/v1beta1, kind: AxoSyslog}
    question: not known
  - name: a tailer's default is a whole name
    operator: *operator
    resource: {apiVersion: logging-extensions.banzaicloud.io/v1alpha1, kind: EventTailer}
    images: ['ghcr.io/kube-logging/eventrouter:1.0.0']
