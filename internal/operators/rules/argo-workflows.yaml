# Argo Workflows adds its executor to every pod. A flag or the controller's ConfigMap names it, or it has the controller's tag.
source:
  repository: github.com/argoproj/argo-workflows
  version: v4.1.2
  files: [workflow/controller/config.go]
operator: workflow-controller
rules:
  - for: {group: argoproj.io, kinds: [Workflow, CronWorkflow]}
    images:
      - imagesIn(resource)
      - |
        operator.flags[?'executor-image']
          .or(operator.config.?executor.optFlatMap(text, yaml(text).?image))
          .or(operator.config.?config.optFlatMap(text, yaml(text).?executor.?image))
          .orValue('quay.io/argoproj/argoexec:' + operator.tag)
  - for: {group: argoproj.io, kinds: [WorkflowTemplate, ClusterWorkflowTemplate, WorkflowTaskSet, WorkflowEventBinding, WorkflowArtifactGCTask]}
    images: []
---
tests:
  - name: the executor has the controller's tag
    operator: {image: &self 'quay.io/argoproj/workflow-controller:v4.0.1'}
    resource: {apiVersion: argoproj.io/v1alpha1, kind: Workflow, spec: {templates: [{name: main, container: {image: 'example.com/step:1'}}]}}
    images: ['example.com/step:1', 'quay.io/argoproj/argoexec:v4.0.1']
  - name: the ConfigMap replaces it
    operator: {image: *self, config: {executor: 'image: example.com/executor:1'}}
    resource: {apiVersion: argoproj.io/v1alpha1, kind: CronWorkflow}
    images: ['example.com/executor:1']
