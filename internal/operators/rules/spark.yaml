# The Spark operator has no default image: an application names it in a field, or in Spark's own settings.
source:
  repository: github.com/kubeflow/spark-operator
  version: v2.5.2
  files: [api/v1beta2/sparkapplication_types.go, api/v1alpha1/sparkconnect_types.go, pkg/common/spark.go]
operator: spark-operator(/controller)?
rules:
  - for: {group: sparkoperator.k8s.io, kinds: [SparkApplication, ScheduledSparkApplication, SparkConnect]}
    images:
      - |
        cel.bind(app, resource.spec.?template.orValue(resource.spec),
          some([?app.?image] + imagesIn(resource) + app.?sparkConf.orValue({}).transformList(key, image, key.endsWith('.container.image'), image)))
---
tests:
  - name: a field and a setting
    operator: {image: 'ghcr.io/kubeflow/spark-operator/controller:2.5.2'}
    resource:
      apiVersion: sparkoperator.k8s.io/v1beta2
      kind: ScheduledSparkApplication
      spec: {template: {image: 'spark:4.0.0', sparkConf: {spark.kubernetes.executor.container.image: 'example.com/executor:1'}}}
    images: ['docker.io/library/spark:4.0.0', 'example.com/executor:1']
