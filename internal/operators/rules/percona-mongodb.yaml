# A Percona Server for MongoDB names its images. The init container is the operator's image, in the version of spec.crVersion.
source:
  repository: github.com/percona/percona-server-mongodb-operator
  version: v1.22.0
  files: [pkg/psmdb/init.go]
operator: percona-server-mongodb-operator
rules:
  - for: {group: psmdb.percona.com, kind: PerconaServerMongoDB}
    images:
      - |
        resource.spec.?upgradeOptions.?apply.orValue('disabled').lowerAscii() in ['disabled', 'never'] ? resource.spec.image
          : unknown("Percona's version service picks the images; set spec.upgradeOptions.apply to disabled")
      - resource.spec.?initImage.or(resource.spec.?crVersion.optMap(v, operator.repository + ':' + v)).orValue(operator.image)
  # The agent beside each server does this work.
  - for: {group: psmdb.percona.com, kinds: [PerconaServerMongoDBBackup, PerconaServerMongoDBRestore]}
    images: []
---
tests:
  - name: an older crVersion runs an older init container
    operator: {image: 'percona/percona-server-mongodb-operator:1.22.0'}
    resource: {apiVersion: psmdb.percona.com/v1, kind: PerconaServerMongoDB, spec: {crVersion: 1.21.0, image: 'example.com/mongod:8'}}
    images: ['example.com/mongod:8', 'docker.io/percona/percona-server-mongodb-operator:1.21.0']
