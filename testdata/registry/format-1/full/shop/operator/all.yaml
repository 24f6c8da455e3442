apiVersion: apps/v1
kind: Deployment
metadata: {name: flux-operator, namespace: flux-system}
spec:
  selector: {matchLabels: {app: flux-operator}}
  template:
    metadata: {labels: {app: flux-operator}, annotations: {scrape: "true"}}
    spec:
      volumes: [{name: temp, emptyDir: {}}]
      containers:
        - {name: sidecar, image: "registry.example.test/tools:1"}
        - {name: manager, image: "registry.example.test/flux-operator:1", volumeMounts: [{name: temp, mountPath: /tmp}]}
