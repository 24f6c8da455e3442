# The Fluent operator has no default images: each resource names its own.
source:
  repository: github.com/fluent/fluent-operator
  version: v3.10.0
  files: [pkg/operator/daemonset.go, pkg/operator/collector-statefulset.go, pkg/operator/sts.go]
operator: fluent-operator
rules:
  - for: {group: fluentbit.fluent.io, kinds: [FluentBit, Collector]}
    images: [resource.spec.image]
  - for: {group: fluentd.fluent.io, kind: Fluentd}
    images: [resource.spec.image]
---
tests:
  - name: Fluent Bit
    operator: &operator {image: 'ghcr.io/fluent/fluent-operator/fluent-operator:3.10.0'}
    resource: {apiVersion: fluentbit.fluent.io/v1alpha2, kind: FluentBit, spec: {image: 'example.com/fluent-bit:4'}}
    images: ['example.com/fluent-bit:4']
  - name: Fluentd
    operator: *operator
    resource: {apiVersion: fluentd.fluent.io/v1alpha1, kind: Fluentd, spec: {image: 'example.com/fluentd:1'}}
    images: ['example.com/fluentd:1']
