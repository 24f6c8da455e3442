# The Solr operator joins a repository and a tag, whose defaults are strings of its program. A provided ZooKeeper is
# started by another operator, which has the default tag.
source:
  repository: github.com/apache/solr-operator
  version: v0.9.1
  files: [api/v1beta1/solrcloud_types.go, api/v1beta1/common_types.go]
operator: solr-operator
rules:
  - for: {group: solr.apache.org, kind: SolrCloud}
    images:
      - |
        [['solrImage', 'library/solr', r'(8|9|1\d)\.\d+(\.\d+)?'], ['busyBoxImage', 'library/busybox', r'1\.\d+\.\d+-glibc']].map(part,
          cel.bind(repository, resource.spec[?part[0]].?repository.orValue(part[1]),
            resource.spec[?part[0]].?tag.optMap(tag, repository + ':' + string(tag))
              .orValue(one(registry.existing(operator.strings(part[2]).map(tag, repository + ':' + tag))))))
      - |
        resource.spec.?zookeeperRef.?connectionInfo.hasValue() ? [] : cel.bind(image, resource.spec.?zookeeperRef.?provided.?image.orValue({}), [
          image.?repository.orValue('pravega/zookeeper') + ':'
            + image.?tag.orValue(unknown("ZooKeeper's operator picks the tag; set spec.zookeeperRef.provided.image.tag"))
        ])
---
tests:
  - name: a tag, a default and a ZooKeeper
    operator: &operator {image: 'apache/solr-operator:v0.9.1', strings: ['8.11', 1.28.0-glibc]}
    registry: &registry ['docker.io/library/solr:8.11', 'docker.io/library/busybox:1.28.0-glibc']
    resource: {apiVersion: solr.apache.org/v1beta1, kind: SolrCloud, spec: {solrImage: {tag: 9.8.0}, zookeeperRef: {provided: {image: {tag: 0.2.15}}}}}
    images: ['docker.io/library/solr:9.8.0', 'docker.io/library/busybox:1.28.0-glibc', 'docker.io/pravega/zookeeper:0.2.15']
  - name: a ZooKeeper with no tag is a question
    operator: *operator
    registry: *registry
    resource: {apiVersion: solr.apache.org/v1beta1, kind: SolrCloud}
    question: ZooKeeper's operator
