# The Dragonfly operator takes an image from the resource or a flag. Else it joins two strings of its program.
source:
  repository: github.com/dragonflydb/dragonfly-operator
  version: v1.6.1
  files: [cmd/main.go, internal/resources/const.go, internal/resources/version.go, internal/resources/resources.go]
operator: dragonflydb/operator
rules:
  - for: {group: dragonflydb.io, kind: Dragonfly}
    images:
      - |
        resource.spec.?image.or(operator.flags[?'dragonfly-image']).orValue(some(registry.existing(
          operator.strings(r'v[1-9]\.[1-9]\d\.\d+').map(v, 'docker.dragonflydb.io/dragonflydb/dragonfly:' + v))))
---
tests:
  - name: the default version is in the program
    operator: {image: &self 'docker.dragonflydb.io/dragonflydb/operator:v1.6.1', strings: [v1.0.0, v1.39.0, v1.77.0]}
    registry: ['docker.dragonflydb.io/dragonflydb/dragonfly:v1.0.0', 'docker.dragonflydb.io/dragonflydb/dragonfly:v1.39.0']
    resource: &dragonfly {apiVersion: dragonflydb.io/v1alpha1, kind: Dragonfly}
    images: ['docker.dragonflydb.io/dragonflydb/dragonfly:v1.39.0']
  - name: a flag replaces it
    operator: {image: *self, args: ['--dragonfly-image=example.com/dragonfly:1']}
    resource: *dragonfly
    images: ['example.com/dragonfly:1']
