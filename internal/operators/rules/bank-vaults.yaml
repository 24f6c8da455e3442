# The Bank-Vaults operator has a field for each container of a Vault. The defaults are strings of its program.
source:
  repository: github.com/bank-vaults/vault-operator
  version: v1.24.0
  files: [cmd/main.go, pkg/apis/vault/v1alpha1/vault_types.go]
operator: vault-operator
rules:
  - for: {group: vault.banzaicloud.com, kind: Vault}
    images:
      - resource.spec.?image.orValue(one(operator.strings(r'hashicorp/vault:\w\S*')))
      - resource.spec.?bankVaultsImage.or(operator.env.?BANK_VAULTS_IMAGE).orValue(one(operator.strings(r'\S+/bank-vaults:\w\S*')))
      - "resource.spec.?statsdDisabled.orValue(false) ? [] : resource.spec.?statsdImage.orValue(one(operator.strings(r'\\S+/statsd-exporter:\\S+')))"
      - "!resource.spec.?fluentdEnabled.orValue(false) ? [] : resource.spec.?fluentdImage.orValue(one(operator.strings(r'\\S+/fluentd:\\S+')))"
      - "!resource.spec.?veleroEnabled.orValue(false) ? [] : resource.spec.?veleroFsfreezeImage.orValue(one(operator.strings(r'ubuntu:\\S+')))"
---
tests:
  - name: the exporter runs unless it is disabled
    operator:
      image: ghcr.io/bank-vaults/vault-operator:v1.24.0
      env: {BANK_VAULTS_IMAGE: 'example.com/bank-vaults:1'}
      strings: ['hashicorp/vault:latest', 'prom/statsd-exporter:latest', 'fluent/fluentd:edge', 'ubuntu:bionic']
    resource: {apiVersion: vault.banzaicloud.com/v1alpha1, kind: Vault, spec: {veleroEnabled: true}}
    images: ['docker.io/hashicorp/vault:latest', 'example.com/bank-vaults:1', 'docker.io/prom/statsd-exporter:latest', 'docker.io/library/ubuntu:bionic']
