apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec:
  distribution: {version: 2.x, registry: registry.example.test/flux, artifact: "oci://registry.example.test/flux/manifests:latest"}
  components: [source-controller]
