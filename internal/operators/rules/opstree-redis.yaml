# Opstree's Redis operator runs the images that a resource names. A feature gate adds an init container.
source:
  repository: github.com/OT-CONTAINER-KIT/redis-operator
  version: v0.26.0
  files: [internal/envs/envs.go, internal/k8sutils/statefulset.go, charts/redis-operator/templates/operator-deployment.yaml]
operator: (opstree|ot-container-kit/redis-operator)/redis-operator
rules:
  - for: {group: redis.redis.opstreelabs.in, kinds: [Redis, RedisCluster, RedisReplication, RedisSentinel]}
    images:
      - resource.spec.kubernetesConfig.image
      - |
        !operator.env.?FEATURE_GATES.orValue('').contains('GenerateConfigInInitContainer=true') ? []
          : operator.env.?INIT_CONTAINER_IMAGE.orValue(one(operator.strings(r'\S+/redis-operator:\w\S*')))
---
tests:
  - name: the feature gate adds the init container
    operator:
      image: quay.io/opstree/redis-operator:v0.26.0
      env: {FEATURE_GATES: GenerateConfigInInitContainer=true}
      strings: ['quay.io/opstree/redis-operator:latest']
    resource: {apiVersion: redis.redis.opstreelabs.in/v1beta2, kind: Redis, spec: {kubernetesConfig: {image: 'example.com/redis:8'}}}
    images: ['example.com/redis:8', 'quay.io/opstree/redis-operator:latest']
