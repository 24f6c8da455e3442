# KubeVirt's Containerized Data Importer requires a variable for each of its images.
source:
  repository: github.com/kubevirt/containerized-data-importer
  version: v1.66.0
  files: [pkg/operator/resources/operator/operator.go, pkg/operator/resources/namespaced/factory.go]
operator: cdi-operator
rules:
  - for: {group: cdi.kubevirt.io, kinds: [CDI, DataVolume, DataImportCron]}
    images:
      - some(operator.env.transformList(name, image, name.endsWith('_IMAGE'), image))
---
tests:
  - name: the variables name the images
    operator: {image: 'quay.io/kubevirt/cdi-operator:v1.66.0', env: {IMPORTER_IMAGE: 'example.com/importer:1', PULL_POLICY: IfNotPresent}}
    resource: {apiVersion: cdi.kubevirt.io/v1beta1, kind: CDI}
    images: ['example.com/importer:1']
