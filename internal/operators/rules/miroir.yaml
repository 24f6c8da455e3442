# Miroir starts an NFS gateway for each shared volume, if a flag names the gateway's image.
source:
  repository: github.com/home-operations/miroir
  version: 0.11.22
  files: [cmd/main.go, charts/miroir/templates/controller.tpl]
operator: miroir-controller
rules:
  - for: {group: miroir.home-operations.com, kind: MiroirVolume}
    images: ["operator.flags[?'gateway-image']"]
---
tests:
  - name: the flag names the gateway
    operator: {image: 'ghcr.io/home-operations/miroir-controller:0.11.22', args: ['--gateway-image=example.com/gateway:1']}
    resource: {apiVersion: miroir.home-operations.com/v1alpha1, kind: MiroirVolume}
    images: ['example.com/gateway:1']
