# The Mattermost operator joins spec.image and spec.version, whose default is a string of its program. An init container
# waits for the database; which of two depends on a Secret, so both are carried.
source:
  repository: github.com/mattermost/mattermost-operator
  version: v1.25.9
  files: [apis/mattermost/v1beta1/mattermost_utils.go, apis/mattermost/v1alpha1/clusterinstallation_utils.go, pkg/mattermost/database_external.go, pkg/mattermost/file_store.go]
operator: mattermost-operator
rules:
  - for: {group: installation.mattermost.com, kind: Mattermost}
    images:
      - |
        cel.bind(repository, resource.spec.?image.orValue('mattermost/mattermost-enterprise-edition'),
          resource.spec.?version.optMap(v, repository + (v.startsWith('sha256:') ? '@' : ':') + v)
            .orValue(newest(registry.existing(operator.strings(r'(9|\d\d)\.\d+\.\d+').map(v, repository + ':' + v)))))
      - |
        !resource.spec.?database.?external.hasValue() || !resource.spec.?fileStore.orValue({}).exists(kind, kind != 'operatorManaged')
          ? unknown('a database or file store that is not external is started by another operator')
          : resource.spec.database.?disableReadinessCheck.orValue(false) ? []
          : some(operator.strings(r'postgres:\d\d(\.\S+)?|\S+/curl:\w\S*'))
  - for: {group: mattermost.com, kind: ClusterInstallation}
    images: ["unknown('the operator turns a ClusterInstallation into a Mattermost; put that in the manifests')"]
---
tests:
  - name: the default version, and the checks of the database
    operator: &operator {image: 'mattermost/mattermost-operator:v1.25.9', strings: [10.8.1, 'postgres:13', 'postgres:5432', 'appropriate/curl:latest']}
    registry: &registry ['docker.io/mattermost/mattermost-enterprise-edition:10.8.1']
    resource: {apiVersion: installation.mattermost.com/v1beta1, kind: Mattermost, spec: {database: {external: {secret: db}}, fileStore: {local: {enabled: true}}}}
    images: ['docker.io/mattermost/mattermost-enterprise-edition:10.8.1', 'docker.io/library/postgres:13', 'docker.io/appropriate/curl:latest']
  - name: a managed database is a question
    operator: *operator
    registry: *registry
    resource: {apiVersion: installation.mattermost.com/v1beta1, kind: Mattermost}
    question: another operator
  - name: so is the old kind
    operator: *operator
    resource: {apiVersion: mattermost.com/v1alpha1, kind: ClusterInstallation}
    question: into a Mattermost
