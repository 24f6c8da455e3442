# GitHub's runner scale sets spell out their pods, and each has a listener that runs the controller's image.
# The older runners of actions.summerwind.dev take their defaults from flags.
source:
  repository: github.com/actions/actions-runner-controller
  version: gha-runner-scale-set-0.14.2
  files: [main.go, charts/gha-runner-scale-set-controller/templates/deployment.yaml, charts/actions-runner-controller/templates/deployment.yaml]
operator: (gha-runner-scale-set|actions-runner)-controller
rules:
  - for: {group: actions.github.com, kinds: [AutoscalingRunnerSet, AutoscalingListener, EphemeralRunnerSet, EphemeralRunner]}
    images:
      - imagesIn(resource)
      - operator.env.?CONTROLLER_MANAGER_CONTAINER_IMAGE.orValue(operator.image)
  - for: {group: actions.summerwind.dev, kinds: [Runner, RunnerDeployment, RunnerReplicaSet, RunnerSet]}
    images:
      - |
        cel.bind(runner, resource.kind in ['Runner', 'RunnerSet'] ? resource.spec : resource.spec.template.spec, [
          runner.?image.or(operator.flags[?'runner-image']).orValue(one(operator.strings(r'\S+/actions-runner:\w\S*'))),
          !runner.?dockerEnabled.orValue(true) || runner.?dockerdWithinRunnerContainer.orValue(false) ? []
            : operator.flags[?'docker-image'].orValue(one(operator.strings(r'docker:\S*dind')))
        ])
---
tests:
  - name: a scale set runs its template and a listener
    operator: {image: &self 'ghcr.io/actions/gha-runner-scale-set-controller:0.14.2'}
    resource: {apiVersion: actions.github.com/v1alpha1, kind: AutoscalingRunnerSet, spec: {template: {spec: {containers: [{name: runner, image: 'example.com/runner:1'}]}}}}
    images: [*self, 'example.com/runner:1']
  - name: an older runner has Docker beside it
    operator: {image: 'summerwind/actions-runner-controller:v0.27.6', args: ['--runner-image=example.com/runner:2'], strings: ['docker:dind']}
    resource: {apiVersion: actions.summerwind.dev/v1alpha1, kind: RunnerDeployment, spec: {template: {spec: {repository: acme/shop}}}}
    images: ['example.com/runner:2', 'docker.io/library/docker:dind']
