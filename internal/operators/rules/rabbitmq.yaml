# RabbitMQ's cluster operator takes an image from the resource, a variable or its program. With CONTROL_RABBITMQ_IMAGE
# it ignores the resource. Credentials from Vault add a sidecar.
source:
  repository: github.com/rabbitmq/cluster-operator
  version: v2.22.3
  files: [cmd/main.go, api/v1beta1/rabbitmqcluster_types.go, internal/controller/reconcile_operator_defaults.go]
operator: rabbitmq(operator)?[/-]cluster-operator
rules:
  - for: {group: rabbitmq.com, kind: RabbitmqCluster}
    images:
      - |
        (operator.env.?CONTROL_RABBITMQ_IMAGE.orValue('') == 'true' ? optional.none() : resource.spec.?image)
          .or(operator.env.?DEFAULT_RABBITMQ_IMAGE).orValue(one(operator.strings(r'(\S+/)?rabbitmq:\d+\.\S+')))
  - for: {group: rabbitmq.com, kind: RabbitmqCluster}
    when: resource.spec.?secretBackend.?vault.hasValue()
    images:
      - |
        resource.spec.secretBackend.vault.?defaultUserUpdaterImage.or(operator.env.?DEFAULT_USER_UPDATER_IMAGE)
          .orValue(one(operator.strings(r'\S+/default-user-credential-updater:\S+')))
---
tests:
  - name: the defaults are strings of the program
    operator:
      image: &self ghcr.io/rabbitmq/cluster-operator:2.22.3
      strings: ['rabbitmq:4.2.6-management', 'rabbitmq:5672', 'ghcr.io/rabbitmq/default-user-credential-updater:1.0.14']
    resource: {apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, spec: {secretBackend: {vault: {role: mq}}}}
    images: ['docker.io/library/rabbitmq:4.2.6-management', 'ghcr.io/rabbitmq/default-user-credential-updater:1.0.14']
  - name: the resource comes before the variable
    operator: {image: *self, env: {DEFAULT_RABBITMQ_IMAGE: 'example.com/mq:1'}}
    resource: &named {apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, spec: {image: 'example.com/mq:2'}}
    images: ['example.com/mq:2']
  - name: unless the operator controls the image
    operator: {image: *self, env: {DEFAULT_RABBITMQ_IMAGE: 'example.com/mq:1', CONTROL_RABBITMQ_IMAGE: 'true'}}
    resource: *named
    images: ['example.com/mq:1']
