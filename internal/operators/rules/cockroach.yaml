# The CockroachDB operator runs the image that the resource names, or that of the variable for its version.
source:
  repository: github.com/cockroachdb/cockroach-operator
  version: v2.18.3
  files: [pkg/resource/cluster.go]
operator: cockroach-operator
rules:
  - for: {group: crdb.cockroachlabs.com, kind: CrdbCluster}
    images:
      - resource.spec.?cockroachDBVersion.optMap(v, operator.env['RELATED_IMAGE_COCKROACH_' + v.replace('.', '_')]).orValue(resource.spec.image.name)
---
tests:
  - name: the version picks a variable
    operator: &operator {image: 'cockroachdb/cockroach-operator:v2.18.3', env: {RELATED_IMAGE_COCKROACH_v25_2_1: 'cockroachdb/cockroach:v25.2.1'}}
    resource: {apiVersion: crdb.cockroachlabs.com/v1alpha1, kind: CrdbCluster, spec: {cockroachDBVersion: v25.2.1}}
    images: ['docker.io/cockroachdb/cockroach:v25.2.1']
  - name: or the resource names the image
    operator: *operator
    resource: {apiVersion: crdb.cockroachlabs.com/v1alpha1, kind: CrdbCluster, spec: {image: {name: 'example.com/cockroach:1'}}}
    images: ['example.com/cockroach:1']
