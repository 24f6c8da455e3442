# The agent runs on each node.

apiVersion: v1
kind: Pod
metadata: {name: agent}
spec:
  containers:
    - name: agent
      image: ghcr.io/shop/agent:0.5.0
---
apiVersion: v1
kind: Pod
metadata: {name: setup}
spec:
  containers:
    - name: setup
      image: busybox:1.36
