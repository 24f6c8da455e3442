# Longhorn's manager names each image that it starts in a flag, and its driver deployer names the CSI images in variables.
source:
  repository: github.com/longhorn/longhorn-manager
  version: v1.12.1
  files: [app/daemon.go, app/driver.go, k8s/pkg/apis/longhorn/v1beta2]
operator: '[^/]*longhorn-manager'
rules:
  - for:
      group: longhorn.io
      kinds: [BackingImage, BackingImageDataSource, BackingImageManager, EngineImage, InstanceManager, RecurringJob, ShareManager, SupportBundle, SystemRestore]
    images:
      - operator.image
      - resource.spec.?image
      - operator.flags.transformList(flag, image, flag.endsWith('-image'), image)
  - for: {group: longhorn.io, kinds: [BackupBackingImage, Engine, EngineFrontend, Node, Replica, Setting, Snapshot, Volume]}
    images: []
---
tests:
  - name: the flags name the images
    operator:
      image: &self docker.io/longhornio/longhorn-manager:v1.12.1
      args: [daemon, --engine-image, 'longhornio/longhorn-engine:v1.12.1', --service-account, longhorn]
    resource: {apiVersion: longhorn.io/v1beta2, kind: RecurringJob, spec: {task: backup}}
    images: [*self, 'docker.io/longhornio/longhorn-engine:v1.12.1']
