# The Tekton operator applies each component's release manifest, which is a file in its image. A TektonConfig's profile
# picks the components.
source:
  repository: github.com/tektoncd/operator
  version: v0.81.1
  files: [hack/fetch-releases.sh, pkg/reconciler/shared/tektonconfig/tektonconfig.go, pkg/reconciler/kubernetes/tektonconfig/extension.go, pkg/reconciler/common/transformers.go]
operator: tektoncd/operator/(cmd/kubernetes/)?operator(-[0-9a-f]+)?
rules:
  - for: {group: operator.tekton.dev, kinds: [TektonConfig, TektonPipeline, TektonTrigger, TektonChain, TektonResult, TektonDashboard, TektonPruner]}
    images:
      - |
        cel.bind(profile, resource.spec.?profile.orValue('all'),
        cel.bind(parts, resource.kind != 'TektonConfig' ? [resource.kind.substring(6).lowerAscii()]
            : ['pipeline']
              + (profile == 'lite' ? [] : ['trigger', 'chain', 'result'].filter(p, !resource.spec[?p].?disabled.orValue(false)))
              + (profile == 'all' ? ['dashboard'] : [])
              + (resource.spec.?tektonpruner.?disabled.orValue(true) ? [] : ['pruner']),
          has(operator.env.TEKTON_REGISTRY_OVERRIDE) ? unknown('TEKTON_REGISTRY_OVERRIDE moves the images to another registry')
          : some(parts.map(p, operator.fileImages('.*/tekton-' + p + 's?/.*').transformList(path, names, names)).flatten(2))))
  # The operator installs the CRDs of these groups itself. A run spells out its steps, unless a resolver downloads them.
  - for: {group: tekton.dev, kinds: [Task, TaskRun, Pipeline, PipelineRun]}
    images:
      - |
        '%s'.format([resource.spec]).matches('resolver: (git|hub|bundles|http)')
          ? unknown('a resolver downloads its steps when it runs') : imagesIn(resource)
  - for: {group: triggers.tekton.dev, kinds: [Trigger, TriggerBinding, TriggerTemplate]}
    images: []
---
tests:
  - name: the basic profile has no dashboard
    operator: &operator
      image: ghcr.io/tektoncd/operator/operator-303303c315a48490ba6517859ef65b77:v0.81.1
      files:
        /var/run/ko/tekton-pipeline/1.9.0/00-pipelines.yaml: 'image: example.com/pipelines:1.9.0'
        /var/run/ko/tekton-chains/0.26.0/00-chains.yaml: 'image: example.com/chains:0.26.0'
        /var/run/ko/tekton-results/0.18.0/00-results.yaml: 'image: example.com/results:0.18.0'
        /var/run/ko/tekton-dashboard/tekton-dashboard-readonly/0.65.0/00-dashboard.yaml: 'image: example.com/dashboard:0.65.0'
    resource: {apiVersion: operator.tekton.dev/v1alpha1, kind: TektonConfig, spec: {profile: basic, result: {disabled: true}}}
    images: ['example.com/pipelines:1.9.0', 'example.com/chains:0.26.0']
  - name: one component
    operator: *operator
    resource: {apiVersion: operator.tekton.dev/v1alpha1, kind: TektonDashboard}
    images: ['example.com/dashboard:0.65.0']
  - name: a Task names its steps' images
    operator: *operator
    resource: {apiVersion: tekton.dev/v1, kind: Task, spec: {steps: [{name: build, image: 'example.com/build:1'}]}}
    images: ['example.com/build:1']
  - name: a task from the hub is a question
    operator: *operator
    resource: {apiVersion: tekton.dev/v1, kind: Pipeline, spec: {tasks: [{name: clone, taskRef: {resolver: hub}}]}}
    question: a resolver downloads
