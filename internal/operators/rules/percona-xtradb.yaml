# A Percona XtraDB cluster names its images. The init container is the operator's image, in the version of spec.crVersion.
source:
  repository: github.com/percona/percona-xtradb-cluster-operator
  version: v1.19.0
  files: [pkg/k8s/utils.go, pkg/apis/pxc/v1/pxc_types.go]
operator: percona-xtradb-cluster-operator
rules:
  - for: {group: pxc.percona.com, kind: PerconaXtraDBCluster}
    images:
      - |
        resource.spec.?upgradeOptions.?apply.orValue('disabled').lowerAscii() in ['disabled', 'never'] ? resource.spec.pxc.image
          : unknown("Percona's version service picks the images; set spec.upgradeOptions.apply to disabled")
      - |
        resource.spec.?initContainer.?image.or(resource.spec.?initImage)
          .or(resource.spec.?crVersion.optMap(v, operator.repository + ':' + v)).orValue(operator.image)
  # These run the backup image of their cluster.
  - for: {group: pxc.percona.com, kinds: [PerconaXtraDBClusterBackup, PerconaXtraDBClusterRestore]}
    images:
      - cluster.objects('pxc.percona.com', 'PerconaXtraDBCluster').filter(c, c.metadata.name == resource.spec.pxcCluster).map(c, c.spec.backup.image)
---
tests:
  - name: an older crVersion runs an older init container
    operator: &operator {image: 'percona/percona-xtradb-cluster-operator:1.19.0'}
    resource: &cluster
      apiVersion: pxc.percona.com/v1
      kind: PerconaXtraDBCluster
      metadata: {name: shop}
      spec: {crVersion: 1.18.0, pxc: {image: 'example.com/pxc:8'}, backup: {image: 'example.com/xtrabackup:8'}}
    images: ['example.com/pxc:8', 'docker.io/percona/percona-xtradb-cluster-operator:1.18.0']
  - name: automatic upgrades are a question
    operator: *operator
    resource: {<<: *cluster, spec: {upgradeOptions: {apply: Recommended}}}
    question: version service
  - name: a backup follows its cluster
    operator: *operator
    objects: [*cluster]
    resource: {apiVersion: pxc.percona.com/v1, kind: PerconaXtraDBClusterBackup, spec: {pxcCluster: shop}}
    images: ['example.com/xtrabackup:8']
