# Flagger runs a copy of the workload that a Canary refers to.
source:
  repository: github.com/fluxcd/flagger
  version: v1.44.0
  files: [pkg/canary/deployment_controller.go]
operator: flagger
rules:
  - for: {group: flagger.app, kind: Canary}
    images:
      - cluster.objects('apps', resource.spec.targetRef.kind).filter(w, w.metadata.name == resource.spec.targetRef.name).map(w, imagesIn(w.spec))
---
tests:
  - name: the copy runs the target's image
    operator: {image: 'ghcr.io/fluxcd/flagger:1.44.0'}
    objects: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: web, image: 'example.com/web:1'}]}}}}]
    resource: {apiVersion: flagger.app/v1beta1, kind: Canary, spec: {targetRef: {kind: Deployment, name: web}}}
    images: ['example.com/web:1']
