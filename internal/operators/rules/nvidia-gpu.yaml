# NVIDIA's GPU Operator runs repository/image:version for each part that is enabled, or else the image in a variable.
# The tag of a kernel module also ends in the node's system. The manifests don't say which that is, so every system's
# image is carried; images.exclude drops those that the site does not run.
source:
  repository: github.com/NVIDIA/gpu-operator
  version: v26.7.0
  files: [internal/image/image.go, api/nvidia/v1/clusterpolicy_types.go, api/nvidia/v1alpha1/nvidiadriver_types.go, controllers/object_controls.go, controllers/state_manager.go]
operator: nvidia/gpu-operator
rules:
  - for: {group: nvidia.com, kinds: [ClusterPolicy, NVIDIADriver, GPUCluster]}
    images:
      - |
        cel.bind(spec, resource.kind == 'NVIDIADriver' ? {'driver': resource.spec, ?'gds': resource.spec.?gds, ?'gdrcopy': resource.spec.?gdrcopy} : resource.spec,
        cel.bind(policy, resource.kind == 'ClusterPolicy',
        cel.bind(sandbox, spec.?sandboxWorkloads.?enabled.orValue(false),
        cel.bind(kata, spec.?sandboxWorkloads.?mode.orValue('') == 'kata',
        cel.bind(driver, resource.kind != 'GPUCluster' && spec.?driver.?enabled.orValue(true) && !spec.?driver.?useNvidiaDriverCRD.orValue(false),
          // Each part: its field, whether it can run, whether it is on by default, and its variable.
          [
            ['validator', resource.kind != 'NVIDIADriver', true, 'VALIDATOR_IMAGE'],
            ['driver', driver, true, 'DRIVER_IMAGE'],
            ['gds', driver, false, 'GDS_IMAGE'],
            ['gdrcopy', driver, false, 'GDRCOPY_IMAGE'],
            ['toolkit', policy, true, 'CONTAINER_TOOLKIT_IMAGE'],
            ['devicePlugin', policy, true, 'DEVICE_PLUGIN_IMAGE'],
            ['gfd', policy, true, 'GFD_IMAGE'],
            ['migManager', policy, true, 'MIG_MANAGER_IMAGE'],
            ['nodeStatusExporter', policy, false, 'VALIDATOR_IMAGE'],
            ['dcgm', policy || has(spec.dcgm), true, 'DCGM_IMAGE'],
            ['dcgmExporter', policy || has(spec.dcgmExporter), true, 'DCGM_EXPORTER_IMAGE'],
            ['draDriver', has(spec.draDriver), true, 'DRA_DRIVER_IMAGE'],
            ['vfioManager', sandbox, false, 'VFIO_MANAGER_IMAGE'],
            ['vgpuManager', sandbox, false, 'VGPU_MANAGER_IMAGE'],
            ['vgpuDeviceManager', sandbox, false, 'VGPU_DEVICE_MANAGER_IMAGE'],
            ['sandboxDevicePlugin', sandbox && !kata, false, 'SANDBOX_DEVICE_PLUGIN_IMAGE'],
            ['kataSandboxDevicePlugin', sandbox && kata, false, 'KATA_SANDBOX_DEVICE_PLUGIN_IMAGE'],
            ['ccManager', sandbox && kata, false, 'CC_MANAGER_IMAGE']
          ].filter(p, p[1] && spec[?p[0]].?enabled.orValue(p[2])).map(p, cel.bind(part, spec[?p[0]].orValue({}),
            [{'spec': part, 'variable': p[3], 'module': p[0] in ['driver', 'gds', 'gdrcopy', 'vgpuManager']}]
            + (p[0] in ['driver', 'vfioManager', 'vgpuManager']
                ? [{'spec': part.?manager.or(part.?driverManager).orValue({}), 'variable': 'DRIVER_MANAGER_IMAGE', 'module': false}] : []))
          ).flatten().map(part,
            (has(part.spec.repository) && has(part.spec.version)
              ? optional.of(part.spec.repository + '/' + part.spec.image + (string(part.spec.version).startsWith('sha256:') ? '@' : ':') + string(part.spec.version))
              : part.spec.?image.or(operator.env[?part.variable])
            ).optMap(image, !part.module || image.contains('@') ? [image]
              : part.spec.?usePrecompiled.orValue(false) ? unknown("a precompiled driver's tag holds the version of the node's kernel")
              : some(registry.tags(repositoryOf(image), tagOf(image) + r'-[a-z]+[\d.]*')).map(tag, repositoryOf(image) + ':' + tag)))
        )))))
  # The daemon of a domain runs the image of the DRA driver, which is already there.
  - for: {group: resource.nvidia.com, kind: ComputeDomain}
    images: [imagesIn(resource)]
---
tests:
  - name: the driver comes for every system, and disabled parts stay behind
    operator: &operator
      image: &self nvcr.io/nvidia/gpu-operator:v26.7.0
      env: {VALIDATOR_IMAGE: *self, DRIVER_MANAGER_IMAGE: 'example.com/manager:1'}
    registry: &registry
      - example.com/driver:580.1-ubuntu24.04
      - example.com/driver:580.1-rhel9.6
      - example.com/driver:580.1-6.8.0-50-generic-ubuntu24.04
      - example.com/driver:580.12-rhel9.6
    resource:
      apiVersion: nvidia.com/v1
      kind: ClusterPolicy
      spec:
        driver: &driver {repository: example.com, image: driver, version: '580.1'}
        toolkit: {repository: example.com, image: toolkit, version: v2}
        migManager: {enabled: false, repository: example.com, image: mig, version: v2}
        vfioManager: {enabled: true, repository: example.com, image: vfio, version: v2}
    images: [*self, 'example.com/manager:1', 'example.com/toolkit:v2', 'example.com/driver:580.1-ubuntu24.04', 'example.com/driver:580.1-rhel9.6']
  - name: a driver of its own
    operator: *operator
    registry: *registry
    resource: {apiVersion: nvidia.com/v1alpha1, kind: NVIDIADriver, spec: *driver}
    images: ['example.com/manager:1', 'example.com/driver:580.1-ubuntu24.04', 'example.com/driver:580.1-rhel9.6']
  - name: a precompiled driver is a question
    operator: *operator
    resource: {apiVersion: nvidia.com/v1alpha1, kind: NVIDIADriver, spec: {<<: *driver, usePrecompiled: true}}
    question: node's kernel
  - name: a compute domain adds nothing
    operator: *operator
    resource: {apiVersion: resource.nvidia.com/v1beta1, kind: ComputeDomain}
    images: []
