# The Flux Operator runs each preview that the registry has, so the pipeline needs no
# way into the cluster, and the cluster none to the Git server.
#
# Give the cluster the previews' public key and a login that can only pull, and apply this file:
#   kubectl create secret generic previews-key -n flux-system --from-file=preview.pub
#   kubectl create secret docker-registry previews-pull -n flux-system --from-file=.dockerconfigjson=pull.json
#
# In the pipeline, in place of `bundle apply`:
#   bundle promote "$ref" --channel preview --key preview.pub --sign-key "$PREVIEW_KEY" --secret-ref previews-pull
#
# In place of `bundle destroy` and `bundle prune`:
#   bundle prune "$PREFIX/$NAME" --keep 0 --drop-channels --yes
#
# On GitHub, where the key is no file, write --sign-key env://PREVIEW_KEY.
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSetInputProvider
metadata:
  name: previews
  namespace: flux-system
  annotations:
    fluxcd.controlplane.io/reconcileEvery: 1m
spec:
  type: OCIArtifactTag
  # This repository has a tag for each blueprint under the prefix.
  url: oci://registry.example.com/previews/bundles
  secretRef: {name: previews-pull}
  filter:
    includeTag: ^shop-pr-[0-9]+$
    # The operator would delete the previews past this number, which is 100 unless set.
    limit: 1000
---
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata:
  name: previews
  namespace: flux-system
spec:
  inputsFrom:
    - {kind: ResourceSetInputProvider, name: previews}
  resources:
    - apiVersion: source.toolkit.fluxcd.io/v1
      kind: OCIRepository
      metadata:
        name: << inputs.tag >>-channel
        namespace: flux-system
      spec:
        interval: 1m
        url: oci://registry.example.com/previews/<< inputs.tag >>/channels/preview
        ref: {tag: default}
        layerSelector: {mediaType: application/vnd.cncf.flux.content.v1.tar+gzip, operation: copy}
        secretRef: {name: previews-pull}
        verify: {provider: cosign, secretRef: {name: previews-key}}
    - apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      metadata:
        name: << inputs.tag >>-channel
        namespace: flux-system
        labels:
          bundle/follows: << inputs.tag >>
        annotations:
          bundle/channel: preview:default
      spec:
        interval: 10m
        retryInterval: 30s
        sourceRef: {kind: OCIRepository, name: << inputs.tag >>-channel}
        path: ./<< inputs.tag >>/preview/default
        prune: true
        # A promotion keeps its number in the cluster for good, but a preview is to leave nothing.
        patches:
          - target: {kind: ConfigMap, labelSelector: bundle/follows}
            patch: |
              apiVersion: v1
              kind: ConfigMap
              metadata:
                name: any
                annotations: {kustomize.toolkit.fluxcd.io/prune: enabled}
