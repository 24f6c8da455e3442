{apiVersion: v1, kind: ConfigMap, metadata: {name: south, namespace: flux-system}, data: {zone: a}}
