# The Jaeger operator has a flag and a variable for each component. A name with no tag gets Jaeger's version, a string of
# the program that is no higher than the operator's own.
source:
  repository: github.com/jaegertracing/jaeger-operator
  version: v1.65.0
  files: [pkg/cmd/start/main.go, pkg/util/util.go, pkg/strategy/controller.go, pkg/cronjob/spark_dependencies.go, versions.txt]
operator: jaeger-operator
rules:
  - for: {group: jaegertracing.io, kind: Jaeger}
    images:
      - |
        cel.bind(spec, resource.spec,
        cel.bind(strategy, spec.?strategy.orValue('').lowerAscii(),
        cel.bind(storage, spec.?storage.orValue({}),
        cel.bind(backend, storage.?type.orValue('memory'),
        cel.bind(split, strategy in ['production', 'streaming'] && !(backend in ['memory', 'badger']),
        cel.bind(agent, split || spec.?agent.?strategy.orValue('').lowerAscii() == 'daemonset'
            || cluster.objects('apps', 'Deployment').exists(d, 'sidecar.jaegertracing.io/inject' in d.metadata.?annotations.orValue({})),
          // Each part: whether it runs, its image field, its name in flags, and its variable.
          [
            [!split, spec.?allInOne.?image, 'all-in-one', 'JAEGER_ALL_IN_ONE'],
            [split, spec.?collector.?image, 'collector', 'JAEGER_COLLECTOR'],
            [split, spec.?query.?image, 'query', 'JAEGER_QUERY'],
            [split && strategy == 'streaming', spec.?ingester.?image, 'ingester', 'JAEGER_INGESTER'],
            [agent, spec.?agent.?image, 'agent', 'JAEGER_AGENT'],
            [backend == 'cassandra' && storage.?cassandraCreateSchema.?enabled.orValue(true), storage.?cassandraCreateSchema.?image, 'cassandra-schema', 'CASSANDRA_SCHEMA'],
            [backend == 'elasticsearch' && storage.?esIndexCleaner.?enabled.orValue(true), storage.?esIndexCleaner.?image, 'es-index-cleaner', 'JAEGER_ES_INDEX_CLEANER'],
            [backend == 'elasticsearch' && '%s'.format([storage]).contains('use-aliases'), storage.?esRollover.?image, 'es-rollover', 'JAEGER_ES_ROLLOVER']
          ].filter(part, part[0]).map(part, part[1].orValue(
            cel.bind(name, operator.flags[?'jaeger-' + part[2] + '-image'].or(operator.env[?'RELATED_IMAGE_' + part[3]])
                .orValue('jaegertracing/' + (part[2] == 'all-in-one' ? '' : 'jaeger-') + part[2]),
              name.contains(':') ? name : newest(registry.existing(
                operator.strings(r'1\.\d\d\.\d').filter(v, satisfies(v, '<=' + operator.tag)).map(v, name + ':' + v))))))
          + (backend in ['cassandra', 'elasticsearch'] && storage.?dependencies.?enabled.orValue(true)
            ? [storage.?dependencies.?image.or(operator.flags[?'jaeger-spark-dependencies-image']).or(operator.env.?RELATED_IMAGE_SPARK_DEPENDENCIES)
                .orValue('ghcr.io/jaegertracing/spark-dependencies/spark-dependencies:latest')]
            : [])
        ))))))
---
tests:
  - name: all in one, in the program's version
    operator: &operator {image: 'quay.io/jaegertracing/jaeger-operator:1.65.0', strings: [1.22.0, 1.62.0, 1.65.0, 1.70.0]}
    registry: &registry
      - docker.io/jaegertracing/all-in-one:1.22.0
      - docker.io/jaegertracing/all-in-one:1.65.0
      - docker.io/jaegertracing/all-in-one:1.70.0
      - docker.io/jaegertracing/jaeger-agent:1.62.0
      - docker.io/jaegertracing/jaeger-collector:1.65.0
      - docker.io/jaegertracing/jaeger-es-index-cleaner:1.65.0
    resource: {apiVersion: jaegertracing.io/v1, kind: Jaeger}
    images: ['docker.io/jaegertracing/all-in-one:1.65.0']
  - name: production on Elasticsearch adds two jobs
    operator: *operator
    registry: *registry
    resource: {apiVersion: jaegertracing.io/v1, kind: Jaeger, spec: {strategy: production, query: {image: 'example.com/query:1'}, storage: {type: elasticsearch}}}
    images:
      - example.com/query:1
      - docker.io/jaegertracing/jaeger-agent:1.62.0
      - docker.io/jaegertracing/jaeger-collector:1.65.0
      - docker.io/jaegertracing/jaeger-es-index-cleaner:1.65.0
      - ghcr.io/jaegertracing/spark-dependencies/spark-dependencies:latest
