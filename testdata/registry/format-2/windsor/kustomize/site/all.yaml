apiVersion: v1
kind: ConfigMap
metadata: {name: site, namespace: default}
data:
  region: ${region}
