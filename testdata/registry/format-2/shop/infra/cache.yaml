apiVersion: apps/v1
kind: Deployment
metadata: {name: cache, namespace: flux-system}
spec:
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers:
        - name: redis
          image: redis:8
          env: [{name: SIDECAR_IMAGE, value: "registry.example.test/absent:1"}]
