# Elastic Cloud on Kubernetes joins its container-registry setting, a path for each product, and spec.version.
# Stack monitoring adds Metricbeat and Filebeat as sidecars, in the same version.
source:
  repository: github.com/elastic/cloud-on-k8s
  version: v3.5.0
  files: [pkg/controller/common/container/container.go, pkg/controller/common/stackmon/sidecar.go, deploy/eck-operator/templates/configmap.yaml]
operator: eck-operator(-ubi8?)?(-fips)?
rules:
  - for: {group: elasticsearch.k8s.elastic.co, kind: Elasticsearch}
    images: &images
      - resource.spec.?image
      - |
        cel.bind(file, operator.config[?'eck.yaml'].optMap(text, yaml(text)).orValue({}),
        cel.bind(settings, ['container-registry', 'container-repository', 'container-suffix', 'ubi-only'].transformMapEntry(i, key, {
            key: operator.flags[?key].or(operator.env[?key.upperAscii().replace('-', '_')]).or(file[?key].optMap(v, string(dyn(v)))).orValue('')}),
        cel.bind(version, resource.spec.version,
        cel.bind(suffix, settings['ubi-only'] != 'true' ? settings['container-suffix']
            : satisfies(version, '>=9') ? '' : satisfies(version, '>=8.12 || ~7.17.16') ? '-ubi' : '-ubi8',
          [
            has(resource.spec.image) ? [] : [{
              'Agent': satisfies(version, '<9') ? 'beats/elastic-agent' : 'elastic-agent/elastic-agent',
              'ApmServer': 'apm/apm-server',
              'AutoOpsAgentPolicy': 'elastic-agent/elastic-otel-collector-wolfi',
              'Beat': 'beats/' + resource.spec.?type.orValue(''),
              'ElasticMapsServer': 'elastic-maps-service/elastic-maps-server',
              'Elasticsearch': 'elasticsearch/elasticsearch',
              'EnterpriseSearch': 'enterprise-search/enterprise-search',
              'Kibana': 'kibana/kibana',
              'Logstash': 'logstash/logstash',
              'PackageRegistry': 'package-registry/distribution'
            }[resource.kind]],
            resource.spec.?monitoring.?metrics.?elasticsearchRefs.hasValue() ? ['beats/metricbeat'] : [],
            resource.spec.?monitoring.?logs.?elasticsearchRefs.hasValue() ? ['beats/filebeat'] : []
          ].flatten().map(path,
            (settings['container-registry'] == '' ? 'docker.elastic.co' : settings['container-registry']) + '/'
            + (settings['container-repository'] == '' ? path : settings['container-repository'] + '/' + path.split('/')[1])
            + suffix + ':' + (resource.kind == 'PackageRegistry' ? 'lite-' : '') + version)
        ))))
  - {for: {group: agent.k8s.elastic.co, kind: Agent}, images: *images}
  - {for: {group: apm.k8s.elastic.co, kind: ApmServer}, images: *images}
  - {for: {group: autoops.k8s.elastic.co, kind: AutoOpsAgentPolicy}, images: *images}
  - {for: {group: beat.k8s.elastic.co, kind: Beat}, images: *images}
  - {for: {group: enterprisesearch.k8s.elastic.co, kind: EnterpriseSearch}, images: *images}
  - {for: {group: kibana.k8s.elastic.co, kind: Kibana}, images: *images}
  - {for: {group: logstash.k8s.elastic.co, kind: Logstash}, images: *images}
  - {for: {group: maps.k8s.elastic.co, kind: ElasticMapsServer}, images: *images}
  - {for: {group: packageregistry.k8s.elastic.co, kind: PackageRegistry}, images: *images}
---
tests:
  - name: monitoring adds two sidecars
    operator: &operator {image: 'docker.elastic.co/eck/eck-operator:3.5.0'}
    resource:
      apiVersion: elasticsearch.k8s.elastic.co/v1
      kind: Elasticsearch
      spec: {version: 9.2.0, monitoring: {metrics: {elasticsearchRefs: [{name: watch}]}, logs: {elasticsearchRefs: [{name: watch}]}}}
    images: ['docker.elastic.co/elasticsearch/elasticsearch:9.2.0', 'docker.elastic.co/beats/metricbeat:9.2.0', 'docker.elastic.co/beats/filebeat:9.2.0']
  - name: the settings file moves and renames images
    operator:
      image: docker.elastic.co/eck/eck-operator:3.5.0
      config: {eck.yaml: '{container-registry: mirror.example.com, container-repository: elastic, ubi-only: true}'}
    resource: {apiVersion: kibana.k8s.elastic.co/v1, kind: Kibana, spec: {version: 8.15.0}}
    images: ['mirror.example.com/elastic/kibana-ubi:8.15.0']
  - name: a flag sets the suffix
    operator: {image: 'docker.elastic.co/eck/eck-operator:3.5.0', args: [--container-suffix=-wolfi]}
    resource: {apiVersion: beat.k8s.elastic.co/v1beta1, kind: Beat, spec: {type: heartbeat, version: 9.2.0}}
    images: ['docker.elastic.co/beats/heartbeat-wolfi:9.2.0']
  - name: spec.image replaces the default
    operator: *operator
    resource: {apiVersion: logstash.k8s.elastic.co/v1alpha1, kind: Logstash, spec: {version: 9.2.0, image: 'example.com/logstash:1'}}
    images: ['example.com/logstash:1']
  - name: an Agent before version 9 lies among the Beats
    operator: *operator
    resource: {apiVersion: agent.k8s.elastic.co/v1alpha1, kind: Agent, spec: {version: 8.15.0}}
    images: ['docker.elastic.co/beats/elastic-agent:8.15.0']
  - name: APM Server
    operator: *operator
    resource: {apiVersion: apm.k8s.elastic.co/v1, kind: ApmServer, spec: {version: 9.2.0}}
    images: ['docker.elastic.co/apm/apm-server:9.2.0']
  - name: AutoOps
    operator: *operator
    resource: {apiVersion: autoops.k8s.elastic.co/v1alpha1, kind: AutoOpsAgentPolicy, spec: {version: 9.2.4}}
    images: ['docker.elastic.co/elastic-agent/elastic-otel-collector-wolfi:9.2.4']
  - name: Enterprise Search
    operator: *operator
    resource: {apiVersion: enterprisesearch.k8s.elastic.co/v1, kind: EnterpriseSearch, spec: {version: 8.15.0}}
    images: ['docker.elastic.co/enterprise-search/enterprise-search:8.15.0']
  - name: Maps Server
    operator: *operator
    resource: {apiVersion: maps.k8s.elastic.co/v1alpha1, kind: ElasticMapsServer, spec: {version: 9.2.0}}
    images: ['docker.elastic.co/elastic-maps-service/elastic-maps-server:9.2.0']
  - name: the package registry runs the lite image
    operator: *operator
    resource: {apiVersion: packageregistry.k8s.elastic.co/v1alpha1, kind: PackageRegistry, spec: {version: 9.2.0}}
    images: ['docker.elastic.co/package-registry/distribution:lite-9.2.0']
