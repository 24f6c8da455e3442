{apiVersion: v1, kind: ConfigMap, metadata: {name: team, namespace: team}}
