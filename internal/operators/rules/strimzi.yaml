# Strimzi names every image in a variable. Three of them are tables of version=image, in which the default is the
# highest version.
source:
  repository: github.com/strimzi/strimzi-kafka-operator
  version: 1.2.0
  files:
    - install/cluster-operator/060-Deployment-strimzi-cluster-operator.yaml
    - cluster-operator/src/main/java/io/strimzi/operator/cluster/model/KafkaVersion.java
    - cluster-operator/src/main/java/io/strimzi/operator/cluster/model/KafkaConnectBuild.java
operator: strimzi/operator
rules:
  - for: {group: kafka.strimzi.io, kinds: [Kafka, KafkaConnect, KafkaMirrorMaker2]}
    images:
      - |
        cel.bind(spec, resource.kind == 'Kafka' ? resource.spec.kafka : resource.spec,
        cel.bind(variable, {'Kafka': 'STRIMZI_KAFKA_IMAGES', 'KafkaConnect': 'STRIMZI_KAFKA_CONNECT_IMAGES',
            'KafkaMirrorMaker2': 'STRIMZI_KAFKA_MIRROR_MAKER_2_IMAGES'}[resource.kind],
        cel.bind(table, regex.extractAll(operator.env[variable], r'[^\s,]+').transformMapEntry(i, line, {line.split('=')[0]: line.split('=')[1]}),
        cel.bind(version, spec.?version.orValue(newest(table.map(v, v))),
          spec.?image.or(table[?version]).orValue(unknown(variable + ' has no image for version ' + version))
        ))))
  # The init container reads a node's rack and address.
  - for: {group: kafka.strimzi.io, kinds: [Kafka, KafkaConnect, KafkaMirrorMaker2, KafkaBridge]}
    images:
      - operator.env.?STRIMZI_DEFAULT_KAFKA_INIT_IMAGE
  - for: {group: kafka.strimzi.io, kind: Kafka}
    images:
      - resource.spec.?entityOperator.?topicOperator.optMap(part, part.?image.orValue(operator.env.STRIMZI_DEFAULT_TOPIC_OPERATOR_IMAGE))
      - resource.spec.?entityOperator.?userOperator.optMap(part, part.?image.orValue(operator.env.STRIMZI_DEFAULT_USER_OPERATOR_IMAGE))
      - resource.spec.?kafkaExporter.optMap(part, part.?image.orValue(operator.env.STRIMZI_DEFAULT_KAFKA_EXPORTER_IMAGE))
      - resource.spec.?cruiseControl.optMap(part, part.?image.orValue(operator.env.STRIMZI_DEFAULT_CRUISE_CONTROL_IMAGE))
  - for: {group: kafka.strimzi.io, kind: KafkaConnect}
    when: has(resource.spec.build)
    images:
      - operator.env.?STRIMZI_DEFAULT_BUILDAH_IMAGE
      - operator.env.?STRIMZI_DEFAULT_KANIKO_EXECUTOR_IMAGE
      - operator.env.?STRIMZI_DEFAULT_MAVEN_BUILDER
  - for: {group: kafka.strimzi.io, kind: KafkaBridge}
    images:
      - resource.spec.?image.orValue(operator.env.STRIMZI_DEFAULT_KAFKA_BRIDGE_IMAGE)
  # These run the images of their Kafka.
  - for: {group: kafka.strimzi.io, kind: KafkaNodePool}
    images: [imagesIn(resource)]
  - for: {group: core.strimzi.io, kind: StrimziPodSet}
    images: [imagesIn(resource)]
  - for: {group: kafka.strimzi.io, kinds: [KafkaConnector, KafkaTopic, KafkaUser, KafkaRebalance]}
    images: []
---
tests:
  - name: the version picks a line, and parts add their images
    operator: &operator
      image: quay.io/strimzi/operator:1.2.0
      env:
        STRIMZI_KAFKA_IMAGES: "4.2.0=example.com/kafka:4.2.0\n4.10.0=example.com/kafka:4.10.0\n"
        STRIMZI_KAFKA_CONNECT_IMAGES: 4.2.0=example.com/connect:4.2.0,4.10.0=example.com/connect:4.10.0
        STRIMZI_DEFAULT_KAFKA_INIT_IMAGE: &init example.com/init:1
        STRIMZI_DEFAULT_KAFKA_EXPORTER_IMAGE: example.com/exporter:1
        STRIMZI_DEFAULT_CRUISE_CONTROL_IMAGE: example.com/cruise:1
        STRIMZI_DEFAULT_KAFKA_BRIDGE_IMAGE: example.com/bridge:1
        STRIMZI_DEFAULT_BUILDAH_IMAGE: example.com/buildah:1
    resource: {apiVersion: kafka.strimzi.io/v1, kind: Kafka, spec: {kafka: {version: 4.2.0}, kafkaExporter: {}}}
    images: [*init, 'example.com/kafka:4.2.0', 'example.com/exporter:1']
  - name: no version means the highest, and a build needs a builder
    operator: *operator
    resource: {apiVersion: kafka.strimzi.io/v1, kind: KafkaConnect, spec: {build: {plugins: []}}}
    images: [*init, 'example.com/connect:4.10.0', 'example.com/buildah:1']
  - name: a version that the table lacks is a question
    operator: *operator
    resource: {apiVersion: kafka.strimzi.io/v1, kind: Kafka, spec: {kafka: {version: 3.9.0}}}
    question: STRIMZI_KAFKA_IMAGES has no image for version 3.9.0
  - name: a bridge
    operator: *operator
    resource: {apiVersion: kafka.strimzi.io/v1, kind: KafkaBridge}
    images: [*init, 'example.com/bridge:1']
  - name: a node pool adds nothing
    operator: *operator
    resource: {apiVersion: kafka.strimzi.io/v1, kind: KafkaNodePool, spec: {replicas: 3}}
    images: []
  - name: a pod set spells out its pods
    operator: *operator
    resource: {apiVersion: core.strimzi.io/v1, kind: StrimziPodSet, spec: {pods: [{spec: {containers: [{name: kafka, image: 'example.com/kafka:4.2.0'}]}}]}}
    images: ['example.com/kafka:4.2.0']
