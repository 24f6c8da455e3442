# Rancher's system-upgrade-controller gives a Plan's version, with "+" turned to "-", to each image that has no tag.
# A Plan that cordons or drains also runs kubectl.
source:
  repository: github.com/rancher/system-upgrade-controller
  version: v0.20.1
  files: [pkg/upgrade/container/container.go, pkg/upgrade/plan/plan.go, pkg/upgrade/job/job.go]
operator: rancher/system-upgrade-controller
rules:
  - for: {group: upgrade.cattle.io, kind: Plan}
    images:
      - |
        [resource.spec.upgrade.image, ?resource.spec.?prepare.?image].map(image, tagOf(image) != '' || image.contains('@') ? image
          : image + ':' + resource.spec.?version.orValue(unknown('the Plan takes its version from a channel; set spec.version')).replace('+', '-'))
  - for: {group: upgrade.cattle.io, kind: Plan}
    when: has(resource.spec.drain) || resource.spec.?cordon.orValue(false)
    images:
      - operator.env.?SYSTEM_UPGRADE_JOB_KUBECTL_IMAGE.orValue(one(operator.strings(r'\S*rancher/kubectl:\w\S*')))
---
tests:
  - name: the version becomes the tag of each image that has none
    operator: &operator {image: 'rancher/system-upgrade-controller:v0.20.1', strings: ['rancher/kubectl:v1.30.3']}
    resource:
      apiVersion: upgrade.cattle.io/v1
      kind: Plan
      spec: {version: v1.34.1+rke2r1, prepare: {image: 'example.com/check:2'}, upgrade: {image: rancher/rke2-upgrade}}
    images: ['docker.io/rancher/rke2-upgrade:v1.34.1-rke2r1', 'example.com/check:2']
  - name: draining runs kubectl
    operator: *operator
    resource: {apiVersion: upgrade.cattle.io/v1, kind: Plan, spec: {drain: {force: true}, upgrade: {image: 'example.com/os:7'}}}
    images: ['example.com/os:7', 'docker.io/rancher/kubectl:v1.30.3']
  - name: a channel is a question
    operator: *operator
    resource: {apiVersion: upgrade.cattle.io/v1, kind: Plan, spec: {channel: 'https://example.com/stable', upgrade: {image: rancher/k3s-upgrade}}}
    question: set spec.version
