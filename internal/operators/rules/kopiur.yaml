# Kopiur does all its work in jobs of one mover image, which its chart names in a variable.
source:
  repository: github.com/home-operations/kopiur
  version: 2f7557850066eac1e84acc25c6dfc8f9d566681b
  files: [deploy/helm/kopiur/templates/deployment.tpl]
operator: kopiur(-controller)?
rules:
  - for:
      group: kopiur.home-operations.com
      kinds: [ClusterRepository, Maintenance, Repository, RepositoryReplication, Restore, Snapshot, SnapshotPolicy, SnapshotReplication, SnapshotSchedule]
    images: [operator.env.KOPIUR_MOVER_IMAGE]
---
tests:
  - name: the variable names the mover
    operator: {image: 'ghcr.io/home-operations/kopiur-controller:0.9.0', env: {KOPIUR_MOVER_IMAGE: 'example.com/mover:1'}}
    resource: {apiVersion: kopiur.home-operations.com/v1alpha1, kind: SnapshotPolicy}
    images: ['example.com/mover:1']
