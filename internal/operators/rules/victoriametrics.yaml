# The VictoriaMetrics operator takes a repository and a tag from the resource, from its variables or from its program.
# The program has one default version for each product, which is the highest of its versions that the repository has.
source:
  repository: github.com/VictoriaMetrics/operator
  version: v0.74.1
  files: [internal/config/config.go, internal/controller/operator/factory/build/defaults.go, internal/controller/operator/factory/build/container.go]
operator: victoriametrics/operator
rules:
  - for:
      group: operator.victoriametrics.com
      kinds: [VMAgent, VMAlert, VMAlertmanager, VMAnomaly, VMAuth, VMSingle, VMCluster, VLAgent, VLSingle, VLCluster, VTSingle, VTCluster]
    images:
      - |
        cel.bind(spec, resource.spec,
          // Each part: its settings if it runs, the start of its variables, its repository, its product, and the end of its tag.
          ({
            'VMAgent': [[optional.of(spec), 'VMAGENTDEFAULT', 'vmagent', 'METRICS', '']],
            'VMAlert': [[optional.of(spec), 'VMALERTDEFAULT', 'vmalert', 'METRICS', '']],
            'VMAnomaly': [[optional.of(spec), 'VMANOMALYDEFAULT', 'vmanomaly', 'ANOMALY', '']],
            'VMAuth': [[optional.of(spec), 'VMAUTHDEFAULT', 'vmauth', 'METRICS', '']],
            'VMSingle': [[optional.of(spec), 'VMSINGLEDEFAULT', 'victoria-metrics', 'METRICS', '']],
            'VLAgent': [[optional.of(spec), 'VLAGENTDEFAULT', 'vlagent', 'LOGS', '']],
            'VLSingle': [[optional.of(spec), 'VLSINGLEDEFAULT', 'victoria-logs', 'LOGS', '']],
            'VTSingle': [[optional.of(spec), 'VTSINGLEDEFAULT', 'victoria-traces', 'TRACES', '']],
            'VMCluster': ['vmselect', 'vminsert', 'vmstorage'].map(p, [spec[?p], 'VMCLUSTERDEFAULT_' + p.upperAscii() + 'DEFAULT', p, 'METRICS', '-cluster']),
            'VLCluster': ['vlselect', 'vlinsert', 'vlstorage'].map(p, [spec[?p], 'VLCLUSTERDEFAULT_' + p.upperAscii() + 'DEFAULT', 'victoria-logs', 'LOGS', '']),
            'VTCluster': ['select', 'insert', 'storage'].map(p, [spec[?p], 'VTCLUSTERDEFAULT_' + p.upperAscii(), 'victoria-traces', 'TRACES', ''])
          }[?resource.kind].orValue([]) + [
            [spec.?vmBackup.or(spec.?vmstorage.?vmBackup), 'VMBACKUP', 'vmbackupmanager', 'METRICS', '-enterprise'],
            [spec.?requestsLoadBalancer.?enabled.orValue(false) ? optional.of(spec.requestsLoadBalancer.?spec.orValue({})) : optional.none(),
              'VMAUTHDEFAULT', 'vmauth', 'METRICS', '']
          ]).filter(part, part[0].hasValue()).map(part,
            cel.bind(own, part[0].value(),
            cel.bind(path, own.?image.?repository.or(operator.env[?'VM_' + part[1] + '_IMAGE']).orValue('victoriametrics/' + part[2]),
            cel.bind(repository, size(path.split('/')) > 2 ? path
                : operator.env.?VM_CONTAINERREGISTRY.optMap(host, (host + '/' + path).replace('//', '/')).orValue(path),
            cel.bind(tag, own.?componentVersion.or(part[1].contains('CLUSTER') ? spec.?clusterVersion : optional.none())
                .or(operator.env[?'VM_' + part[1] + '_VERSION'])
                .or(operator.env[?'VM_' + part[3] + '_VERSION'].optMap(v, v + part[4]))
                .orValue(tagOf(newest(registry.existing(operator.strings(r'v[01]\.\d+\.\d+|default:"v[01]\.\d+\.\d+".*')
                  .map(text, repository + ':' + regex.extract(text, r'v[\d.]+').value() + part[4]))))),
              repository + ':' + own.?image.?tag.orValue(
                has(spec.license) && part[3] != 'TRACES' ? regex.replace(tag, r'^(v\d+\.\d+\.\d+)(-cluster|)$', r'\1-enterprise\2') : tag)
            ))))))
  - for: {group: operator.victoriametrics.com, kind: VMAlertmanager}
    images:
      - |
        cel.bind(path, resource.spec.?image.?repository.or(operator.env.?VM_VMALERTMANAGER_ALERTMANAGERDEFAULTBASEIMAGE).orValue('prom/alertmanager'),
          (size(path.split('/')) > 2 ? path : operator.env.?VM_CONTAINERREGISTRY.optMap(host, (host + '/' + path).replace('//', '/')).orValue(path))
          + ':' + resource.spec.?image.?tag.or(resource.spec.?componentVersion).or(operator.env.?VM_VMALERTMANAGER_ALERTMANAGERVERSION)
              .orValue(one(operator.strings(r'default:"v[\d.]+" env:"ALERTMANAGERVERSION"')).split('"')[1]))
  - for: {group: operator.victoriametrics.com, kinds: [VMAgent, VMAlert, VMAlertmanager, VMAuth, VMSingle]}
    when: |
      resource.kind != 'VMSingle' || !resource.spec.?ingestOnlyMode.orValue(true)
        || resource.spec.exists(field, field.matches('(?i)relabel|streamAggr'))
    images:
      - |
        resource.spec.?configReloaderImage.or(resource.spec.?configReloaderImageTag)
          .or(operator.env.?VM_CUSTOMCONFIGRELOADERIMAGE).or(operator.env.?VM_CONFIG_RELOADER_IMAGE).optMap(image, [image])
          .orValue(some(operator.strings(r'.*default:"[^"]*(config-reloader|configmap-reload)[^"]*".*'))
            .map(text, regex.extract(text, 'default:"([^"]*)"').value()
              .replace('${VM_OPERATOR_VERSION}', operator.env.?VM_OPERATOR_VERSION.orValue(regex.extract(operator.tag, r'v[\d.]+').value()))))
          .map(path, size(path.split('/')) > 2 ? path
            : operator.env.?VM_CONTAINERREGISTRY.optMap(host, (host + '/' + path).replace('//', '/')).orValue(path))
  - for: {group: operator.victoriametrics.com, kinds: [VMDistributed, VLDistributed]}
    images: ["unknown('each zone merges its own settings with common ones and with resources that exist')"]
  - for: {group: operator.victoriametrics.com, kinds: [VLogs, VMAlertmanagerConfig, VMAnomalyConfig]}
    images: []
---
tests:
  - name: an agent runs the default version and the reloader
    operator: &operator
      image: victoriametrics/operator:v0.74.1
      strings:
        - v1.30.0
        - v1.52.0
        - v1.148.0
        - default:"v0.31.0" env:"ALERTMANAGERVERSION"
        - default:"victoriametrics/operator:config-reloader-${VM_OPERATOR_VERSION}" env:",expand"
    registry: &registry
      - docker.io/victoriametrics/vmagent:v1.52.0
      - docker.io/victoriametrics/vmagent:v1.148.0
      - docker.io/victoriametrics/victoria-logs:v1.30.0
      - docker.io/victoriametrics/victoria-logs:v1.52.0
    resource: {apiVersion: operator.victoriametrics.com/v1beta1, kind: VMAgent}
    images: ['docker.io/victoriametrics/vmagent:v1.148.0', 'docker.io/victoriametrics/operator:config-reloader-v0.74.1']
  - name: logs have a version of their own
    operator: *operator
    registry: *registry
    resource: {apiVersion: operator.victoriametrics.com/v1, kind: VLSingle}
    images: ['docker.io/victoriametrics/victoria-logs:v1.52.0']
  - name: a licensed cluster with backups and a load balancer
    operator: {<<: *operator, env: {VM_METRICS_VERSION: v1.140.0}}
    resource:
      apiVersion: operator.victoriametrics.com/v1beta1
      kind: VMCluster
      spec:
        clusterVersion: v1.141.0-cluster
        license: {keyRef: {name: license}}
        vmselect: {image: {tag: custom}}
        vmstorage: {vmBackup: {destination: 's3://backups'}}
        requestsLoadBalancer: {enabled: true}
    images:
      - docker.io/victoriametrics/vmselect:custom
      - docker.io/victoriametrics/vmstorage:v1.141.0-enterprise-cluster
      - docker.io/victoriametrics/vmbackupmanager:v1.140.0-enterprise
      - docker.io/victoriametrics/vmauth:v1.140.0-enterprise
  - name: a variable sets the registry
    operator: {<<: *operator, env: {VM_CONTAINERREGISTRY: quay.io}}
    resource: {apiVersion: operator.victoriametrics.com/v1beta1, kind: VMAlertmanager}
    images: ['quay.io/prom/alertmanager:v0.31.0', 'quay.io/victoriametrics/operator:config-reloader-v0.74.1']
  - name: a distributed cluster is a question
    operator: *operator
    resource: {apiVersion: operator.victoriametrics.com/v1alpha1, kind: VMDistributed}
    question: each zone
