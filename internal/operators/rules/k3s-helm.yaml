# The Helm controller of k3s and RKE2 installs a chart in a job. That chart is neither rendered nor carried.
source:
  repository: github.com/k3s-io/helm-controller
  version: v0.17.7
  files: [pkg/controllers/chart/chart.go]
operator: rancher/helm-controller
rules:
  - for: {group: helm.cattle.io, kind: HelmChart}
    images: ["unknown('a job installs its chart, which is neither rendered nor carried; use a HelmRelease')"]
  - for: {group: helm.cattle.io, kind: HelmChartConfig}
    images: []
---
tests:
  - name: a chart is a question
    operator: {image: 'rancher/helm-controller:v0.17.7'}
    resource: {apiVersion: helm.cattle.io/v1, kind: HelmChart, spec: {chart: shop}}
    question: use a HelmRelease
