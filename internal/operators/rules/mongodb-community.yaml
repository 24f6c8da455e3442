# MongoDB's community operator joins two variables and spec.version. In MongoDB's own registries the tag also ends in the
# base system. Three more variables name the agent and the init containers. Its successor, mongodb/mongodb-kubernetes,
# starts some of the variables with MDB_COMMUNITY.
source:
  repository: github.com/mongodb/mongodb-kubernetes-operator
  version: v0.13.0
  files: [config/manager/manager.yaml, controllers/replica_set_controller.go, controllers/construct/mongodbstatefulset.go]
operator: mongodb-kubernetes(-operator)?
rules:
  - for: {group: mongodbcommunity.mongodb.com, kind: MongoDBCommunity}
    images:
      - operator.env.?MDB_COMMUNITY_AGENT_IMAGE.orValue(operator.env.AGENT_IMAGE)
      - operator.env.VERSION_UPGRADE_HOOK_IMAGE
      - operator.env.READINESS_PROBE_IMAGE
      - |
        cel.bind(named, resource.spec.?statefulSet.?spec.?template.?spec.?containers.orValue([]).filter(c, c.name == 'mongod' && has(c.image)),
        cel.bind(host, regex.replace(operator.env.?MDB_COMMUNITY_REPO_URL.orValue(operator.env.MONGODB_REPO_URL), '/+$', ''),
          size(named) > 0 ? named[0].image
          : host + '/' + operator.env.?MDB_COMMUNITY_IMAGE.orValue(operator.env.MONGODB_IMAGE) + ':' + resource.spec.version
            + (host in ['docker.io/mongodb', 'quay.io/mongodb'] ? '-' + operator.env.?MDB_COMMUNITY_IMAGE_TYPE.or(operator.env.?MDB_IMAGE_TYPE).orValue('ubi8') : '')))
---
tests:
  - name: MongoDB's registry adds the base system
    operator:
      image: &self quay.io/mongodb/mongodb-kubernetes-operator:0.13.0
      env: &env
        AGENT_IMAGE: example.com/agent:1
        VERSION_UPGRADE_HOOK_IMAGE: example.com/hook:1
        READINESS_PROBE_IMAGE: example.com/probe:1
        MONGODB_IMAGE: mongodb-community-server
        MONGODB_REPO_URL: quay.io/mongodb
    resource: &set {apiVersion: mongodbcommunity.mongodb.com/v1, kind: MongoDBCommunity, spec: {version: 8.0.4}}
    images: ['example.com/agent:1', 'example.com/hook:1', 'example.com/probe:1', 'quay.io/mongodb/mongodb-community-server:8.0.4-ubi8']
  - name: another registry does not
    operator: {image: *self, env: {<<: *env, MONGODB_IMAGE: mongo, MONGODB_REPO_URL: docker.io}}
    resource: *set
    images: ['example.com/agent:1', 'example.com/hook:1', 'example.com/probe:1', 'docker.io/library/mongo:8.0.4']
