# cert-manager starts a pod only to solve an HTTP challenge. Its chart and its manifests name that image in a flag.
source:
  repository: github.com/cert-manager/cert-manager
  version: v1.21.1
  files: [cmd/controller/app/options/options.go, internal/apis/config/controller/v1alpha1/defaults.go, deploy/charts/cert-manager/templates/deployment.yaml]
operator: cert-manager-controller
rules:
  - for: {group: acme.cert-manager.io, kind: Challenge}
    images:
      - operator.flags[?'acme-http01-solver-image'].orValue('quay.io/jetstack/cert-manager-acmesolver:' + operator.tag)
  - for: {group: cert-manager.io, kinds: [Certificate, CertificateRequest, ClusterIssuer, Issuer]}
    images: []
---
tests:
  - name: the solver has the controller's version
    operator: {image: 'quay.io/jetstack/cert-manager-controller:v1.21.1'}
    resource: {apiVersion: acme.cert-manager.io/v1, kind: Challenge}
    images: ['quay.io/jetstack/cert-manager-acmesolver:v1.21.1']
