# KubeRay runs the containers that a resource spells out. Its autoscaler and its job submitter take the head's image.
source:
  repository: github.com/ray-project/kuberay
  version: v1.7.0
  files: [ray-operator/controllers/ray/common/pod.go, ray-operator/controllers/ray/common/job.go]
operator: kuberay/operator
rules:
  - for: {group: ray.io, kinds: [RayCluster, RayCronJob, RayJob, RayService]}
    images: [imagesIn(resource)]
---
tests:
  - name: a cluster names its image
    operator: {image: 'quay.io/kuberay/operator:v1.7.0'}
    resource: {apiVersion: ray.io/v1, kind: RayCluster, spec: {headGroupSpec: {template: {spec: {containers: [{name: head, image: 'rayproject/ray:2.50.0'}]}}}}}
    images: ['docker.io/rayproject/ray:2.50.0']
