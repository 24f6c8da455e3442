# Spotahome's Redis operator has a default for Redis and one for its exporter, both strings of its program.
source:
  repository: github.com/spotahome/redis-operator
  version: v1.2.4
  files: [api/redisfailover/v1/defaults.go, api/redisfailover/v1/validate.go]
operator: spotahome/redis-operator
rules:
  - for: {group: databases.spotahome.com, kind: RedisFailover}
    images:
      - |
        ['redis', 'sentinel'].map(name, resource.spec[?name].orValue({})).map(part, [
          part.?image.orValue(one(operator.strings(r'redis:\d+\.\S+'))),
          part.?exporter.?enabled.orValue(false) ? [part.exporter.?image.orValue(one(operator.strings(r'\S+/redis_exporter:\S+')))] : []
        ])
---
tests:
  - name: the sentinels keep the default
    operator: {image: 'quay.io/spotahome/redis-operator:v1.2.4', strings: ['redis:6.2.6-alpine', 'quay.io/oliver006/redis_exporter:v1.43.0']}
    resource: {apiVersion: databases.spotahome.com/v1, kind: RedisFailover, spec: {redis: {image: 'example.com/redis:7', exporter: {enabled: true}}}}
    images: ['example.com/redis:7', 'docker.io/library/redis:6.2.6-alpine', 'quay.io/oliver006/redis_exporter:v1.43.0']
