# Argo Rollouts runs only the pods that a resource spells out, or those of the workload that it refers to.
source:
  repository: github.com/argoproj/argo-rollouts
  version: v1.9.1
  files: [pkg/apis/rollouts/v1alpha1/types.go, pkg/apis/rollouts/v1alpha1/experiment_types.go, pkg/apis/rollouts/v1alpha1/analysis_types.go]
operator: argo-rollouts
rules:
  - for: {group: argoproj.io, kinds: [Rollout, Experiment, AnalysisRun]}
    images: [imagesIn(resource)]
  - for: {group: argoproj.io, kinds: [AnalysisTemplate, ClusterAnalysisTemplate]}
    images: []
---
tests:
  - name: a Rollout names its image
    operator: {image: 'quay.io/argoproj/argo-rollouts:v1.9.1'}
    resource: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, spec: {template: {spec: {containers: [{name: web, image: 'example.com/web:1'}]}}}}
    images: ['example.com/web:1']
