# A ScaledJob spells out its job. KEDA's other kinds only scale workloads that exist.
source:
  repository: github.com/kedacore/keda
  version: v2.20.2
  files: [apis/keda/v1alpha1/scaledjob_types.go]
operator: kedacore/keda
rules:
  - for: {group: keda.sh, kind: ScaledJob}
    images: [imagesIn(resource)]
---
tests:
  - name: a job names its image
    operator: {image: 'ghcr.io/kedacore/keda:2.20.2'}
    resource: {apiVersion: keda.sh/v1alpha1, kind: ScaledJob, spec: {jobTargetRef: {template: {spec: {containers: [{name: work, image: 'example.com/worker:1'}]}}}}}
    images: ['example.com/worker:1']
