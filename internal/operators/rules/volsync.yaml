# VolSync has a flag and a variable for the image of each mover. Forks that add a mover name it the same way.
source:
  repository: github.com/backube/volsync
  version: v0.16.0
  files: [internal/controller/mover/restic/builder.go, internal/controller/mover/rsynctls/builder.go, helm/volsync/templates/deployment-controller.yaml]
operator: volsync
rules:
  - for: {group: volsync.backube, kinds: [ReplicationSource, ReplicationDestination]}
    images:
      - |
        resource.spec.filter(field, type(resource.spec[field]) == map && !(field in ['trigger', 'external'])).map(field,
          cel.bind(mover, field.replace('TLS', '-tls'),
            operator.flags[?mover + '-container-image'].or(operator.env[?'RELATED_IMAGE_' + mover.upperAscii().replace('-', '_') + '_CONTAINER'])
              .orValue(one(operator.strings(r'\S+/volsync:\w\S*')))))
---
tests:
  - name: a flag names the mover
    operator: &operator
      image: quay.io/backube/volsync:0.16.0
      args: ['--rsync-tls-container-image=example.com/rsync:1', '--rclone-container-image=example.com/rclone:1']
      strings: ['quay.io/backube/volsync:latest']
    resource: {apiVersion: volsync.backube/v1alpha1, kind: ReplicationSource, spec: {sourcePVC: data, trigger: {manual: once}, rsyncTLS: {keySecret: key}}}
    images: ['example.com/rsync:1']
  - name: else the program does
    operator: *operator
    resource: {apiVersion: volsync.backube/v1alpha1, kind: ReplicationDestination, spec: {restic: {repository: backups}}}
    images: ['quay.io/backube/volsync:latest']
