# K8up runs one image for all its jobs, which a flag, a variable or its program names.
source:
  repository: github.com/k8up-io/k8up
  version: v2.15.0
  files: [cmd/operator/main.go, charts/k8up/templates/deployment.yaml]
operator: k8up
rules:
  - for: {group: k8up.io, kinds: [Archive, Backup, Check, PreBackupPod, Prune, Restore, Schedule]}
    images:
      - operator.flags.?image.or(operator.env.?BACKUP_IMAGE).orValue(one(operator.strings(r'\S+/k8up:\w\S*')))
  - for: {group: k8up.io, kinds: [PodConfig, Snapshot]}
    images: []
---
tests:
  - name: the chart sets the variable
    operator: {image: &self 'ghcr.io/k8up-io/k8up:v2.15.0', env: {BACKUP_IMAGE: *self}}
    resource: &schedule {apiVersion: k8up.io/v1, kind: Schedule}
    images: [*self]
  - name: without it the jobs run latest
    operator: {image: *self, strings: ['ghcr.io/k8up-io/k8up:latest']}
    resource: *schedule
    images: ['ghcr.io/k8up-io/k8up:latest']
