# The k6 operator runs an initializer, runners and a starter for each test. The defaults are strings of its program.
source:
  repository: github.com/grafana/k6-operator
  version: v1.6.0
  files: [pkg/resources/jobs/initializer.go, pkg/resources/jobs/runner.go, pkg/resources/jobs/starter.go]
operator: k6-operator
rules:
  - for: {group: k6.io, kind: TestRun}
    images:
      - |
        [resource.spec.?runner, resource.spec.?initializer.or(resource.spec.?runner)]
          .map(part, part.?image.orValue(one(operator.strings(r'\S*grafana/k6:\w\S*'))))
      - resource.spec.?starter.?image.orValue(one(operator.strings(r'\S+/k6-operator:\S*starter\S*')))
---
tests:
  - name: the initializer follows the runner
    operator: {image: 'ghcr.io/grafana/k6-operator:controller-v1.6.0', strings: ['grafana/k6:latest', 'ghcr.io/grafana/k6-operator:latest-starter']}
    resource: {apiVersion: k6.io/v1alpha1, kind: TestRun, spec: {runner: {image: 'example.com/k6:1'}}}
    images: ['example.com/k6:1', 'ghcr.io/grafana/k6-operator:latest-starter']
