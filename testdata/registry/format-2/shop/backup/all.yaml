{apiVersion: v1, kind: ConfigMap, metadata: {name: backup, namespace: flux-system}}
