# Argo CD applies manifests from a source of its own, which is neither rendered nor carried.
source:
  repository: github.com/argoproj/argo-helm
  version: af0a9310
  files: [charts/argo-cd/templates/crds/crd-application.yaml]
operator: argoproj/argocd
rules:
  - for: {group: argoproj.io, kinds: [Application, ApplicationSet]}
    images: ["unknown('Argo CD applies it from a source that is neither rendered nor carried')"]
---
tests:
  - name: an Application is a question
    operator: {image: 'quay.io/argoproj/argocd:v3.3.10'}
    resource: {apiVersion: argoproj.io/v1alpha1, kind: Application, spec: {project: default}}
    question: neither rendered nor carried
