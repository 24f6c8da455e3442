# The Flink operator runs the image in spec.image or in Flink's own settings. Flink's default is inside its Java program.
source:
  repository: github.com/apache/flink-kubernetes-operator
  version: release-1.15.0
  files: [flink-kubernetes-operator/src/main/java/org/apache/flink/kubernetes/operator/config/FlinkConfigBuilder.java]
operator: flink-kubernetes-operator
rules:
  - for: {group: flink.apache.org, kind: FlinkDeployment}
    images:
      - |
        resource.spec.?image.or(resource.spec.?flinkConfiguration[?'kubernetes.container.image.ref'])
          .or(resource.spec.?flinkConfiguration[?'kubernetes.container.image'])
          .orValue(unknown("Flink's default image is not in the manifests; set spec.image"))
  - for: {group: flink.apache.org, kinds: [FlinkSessionJob, FlinkStateSnapshot]}
    images: []
---
tests:
  - name: a setting names the image
    operator: &operator {image: 'ghcr.io/apache/flink-kubernetes-operator:1.15.0'}
    resource: {apiVersion: flink.apache.org/v1beta1, kind: FlinkDeployment, spec: {flinkConfiguration: {kubernetes.container.image.ref: 'flink:2.0'}}}
    images: ['docker.io/library/flink:2.0']
  - name: no image is a question
    operator: *operator
    resource: {apiVersion: flink.apache.org/v1beta1, kind: FlinkDeployment, spec: {flinkVersion: v2_0}}
    question: set spec.image
