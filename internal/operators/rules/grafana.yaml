# The Grafana operator runs spec.version, which is a tag or a whole name. The default version is a string of its program.
source:
  repository: github.com/grafana/grafana-operator
  version: v5.24.0
  files: [controllers/config/operator_constants.go, controllers/grafana_controller.go, controllers/reconcilers/grafana/deployment_reconciler.go]
operator: grafana-operator
rules:
  - for: {group: grafana.integreatly.org, kind: Grafana}
    images:
      - |
        cel.bind(named, resource.spec.?deployment.?spec.?template.?spec.?containers.orValue([]).filter(c, c.name == 'grafana' && has(c.image)),
          has(resource.spec.external) ? []
          : size(named) > 0 ? named[0].image
          : has(resource.spec.version) ? (resource.spec.version.matches('[:/@]') ? '' : 'docker.io/grafana/grafana:') + resource.spec.version
          : operator.env.?RELATED_IMAGE_GRAFANA.orValue('').contains('@') ? operator.env.RELATED_IMAGE_GRAFANA
          : newest(registry.existing(operator.strings(r'(9|\d\d)\.\d+\.\d+').map(v, 'docker.io/grafana/grafana:' + v))))
  - for: {group: grafana.integreatly.org, kinds: [GrafanaDashboard, GrafanaDatasource, GrafanaFolder, GrafanaLibraryPanel]}
    images: []
---
tests:
  - name: the default is the program's highest version of Grafana
    operator: &operator {image: 'ghcr.io/grafana/grafana-operator:v5.24.0', strings: [11.0.0, 13.0.1, 15.1.0]}
    registry: ['docker.io/grafana/grafana:11.0.0', 'docker.io/grafana/grafana:13.0.1', 'docker.io/grafana/grafana:13.1.0']
    resource: {apiVersion: grafana.integreatly.org/v1beta1, kind: Grafana}
    images: ['docker.io/grafana/grafana:13.0.1']
  - name: a version is a tag
    operator: *operator
    resource: {apiVersion: grafana.integreatly.org/v1beta1, kind: Grafana, spec: {version: 12.1.0}}
    images: ['docker.io/grafana/grafana:12.1.0']
  - name: or a whole name
    operator: *operator
    resource: {apiVersion: grafana.integreatly.org/v1beta1, kind: Grafana, spec: {version: 'example.com/grafana:1'}}
    images: ['example.com/grafana:1']
  - name: an external Grafana runs elsewhere
    operator: *operator
    resource: {apiVersion: grafana.integreatly.org/v1beta1, kind: Grafana, spec: {external: {url: 'https://example.com'}}}
    images: []
