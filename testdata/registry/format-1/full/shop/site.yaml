{apiVersion: v1, kind: ConfigMap, metadata: {name: site, namespace: flux-system}, data: {domain: plant.internal}}
