# Oracle's MySQL operator joins a repository, an edition and a version. Its own tag starts with the default version of
# MySQL, and its own image is a sidecar.
source:
  repository: github.com/mysql/mysql-operator
  version: 9.1.0-2.2.2
  files: [mysqloperator/controller/config.py, mysqloperator/controller/innodbcluster/cluster_api.py]
operator: (community|enterprise)-operator
rules:
  - for: {group: mysql.oracle.com, kind: InnoDBCluster}
    images:
      - |
        cel.bind(spec, resource.spec,
        cel.bind(base, spec.?imageRepository.or(operator.env.?MYSQL_OPERATOR_DEFAULT_REPOSITORY).orValue('container-registry.oracle.com/mysql'),
        cel.bind(prefix, (base + '/').replace('//', '/') + spec.?edition.orValue(operator.repository.endsWith('enterprise-operator') ? 'enterprise' : 'community'),
        cel.bind(version, spec.?version.orValue(operator.tag.split('-')[0]),
          [prefix + '-server:' + version, prefix + '-router:' + spec.?router.?version.orValue(version), prefix + '-operator:' + operator.tag]
        ))))
---
tests:
  - name: the operator's tag gives the default version
    operator: {image: &self 'container-registry.oracle.com/mysql/community-operator:9.1.0-2.2.2'}
    resource: {apiVersion: mysql.oracle.com/v2, kind: InnoDBCluster, spec: {router: {version: 9.0.1}}}
    images: [*self, 'container-registry.oracle.com/mysql/community-server:9.1.0', 'container-registry.oracle.com/mysql/community-router:9.0.1']
