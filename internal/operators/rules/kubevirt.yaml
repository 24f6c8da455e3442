# KubeVirt's components lie beside virt-operator and have its tag, unless a variable names one. The images for
# templates have versions of their own, in a manifest inside the program.
source:
  repository: github.com/kubevirt/kubevirt
  version: v1.9.0
  files:
    - pkg/virt-operator/util/config.go
    - pkg/virt-operator/resource/generate/components/deployments.go
    - pkg/virt-operator/resource/generate/components/daemonsets.go
    - pkg/virt-operator/resource/generate/components/virttemplate.go
operator: '[^/]*virt-operator'
rules:
  - for: {group: kubevirt.io, kind: KubeVirt}
    images:
      - |
        cel.bind(own, operator.env.?VIRT_OPERATOR_IMAGE.or(operator.env.?OPERATOR_IMAGE).orValue(operator.image),
        cel.bind(prefix, resource.spec.?imageRegistry.optMap(r, r + '/').orValue(regex.replace(repositoryOf(own), 'virt-operator$', '')),
        cel.bind(tag, resource.spec.?imageTag.orValue(tagOf(own) != '' ? tagOf(own) : operator.env.KUBEVIRT_VERSION),
        cel.bind(settings, resource.spec.?configuration.orValue({}),
        cel.bind(gates, settings.?developerConfiguration.?featureGates.orValue([]),
        cel.bind(required, ['virt-operator', 'virt-api', 'virt-controller', 'virt-handler', 'virt-launcher']
            + ('Sidecar' in gates ? ['sidecar-shim'] : [])
            + (settings.?persistentReservationConfiguration.?enabled.orValue('PersistentReservation' in gates) ? ['pr-helper'] : []),
          [
            required.map(name, name == 'virt-operator' && !has(resource.spec.imageTag) && !has(resource.spec.imageRegistry) ? own
              : (name == 'virt-operator' ? optional.none() : operator.env[?name.upperAscii().replace('-', '_') + '_IMAGE'])
                  .orValue(prefix + name + ':' + tag)),
            // Components come and go, so take each other name of the program that is an image.
            registry.existing(operator.strings('virt-[a-z]+(-controller)?').filter(name, !(name in required)).map(name, prefix + name + ':' + tag)),
            !settings.?virtTemplateDeployment.?enabled.orValue(true) ? []
              : operator.programImages().filter(i, i.contains('/virt-template-')).map(i, prefix + i.split('/').reverse()[0])
          ]
        ))))))
  # These run virt-launcher, which the KubeVirt resource brings. The manifests name their container disks.
  - for: {group: kubevirt.io, kinds: [VirtualMachine, VirtualMachineInstance, VirtualMachineInstanceReplicaSet]}
    images: [imagesIn(resource)]
  - for: {group: pool.kubevirt.io, kind: VirtualMachinePool}
    images: [imagesIn(resource)]
  # The operator installs the CRDs of these groups itself.
  - {for: {group: clone.kubevirt.io, kind: VirtualMachineClone}, images: []}
  - {for: {group: instancetype.kubevirt.io, kinds: [VirtualMachineInstancetype, VirtualMachinePreference]}, images: []}
  - {for: {group: migrations.kubevirt.io, kind: MigrationPolicy}, images: []}
  - {for: {group: snapshot.kubevirt.io, kinds: [VirtualMachineRestore, VirtualMachineSnapshot]}, images: []}
---
tests:
  - name: the components are siblings of the operator
    operator: &operator
      image: quay.io/kubevirt/virt-operator:v1.9.0
      strings: [virt-api, virt-exportproxy, virt-share]
      programImages: ['quay.io/kubevirt/virt-template-controller:v0.2.2']
    registry: ['quay.io/kubevirt/virt-exportproxy:v1.9.0']
    resource: {apiVersion: kubevirt.io/v1, kind: KubeVirt}
    images:
      - quay.io/kubevirt/virt-operator:v1.9.0
      - quay.io/kubevirt/virt-api:v1.9.0
      - quay.io/kubevirt/virt-controller:v1.9.0
      - quay.io/kubevirt/virt-handler:v1.9.0
      - quay.io/kubevirt/virt-launcher:v1.9.0
      - quay.io/kubevirt/virt-exportproxy:v1.9.0
      - quay.io/kubevirt/virt-template-controller:v0.2.2
  - name: the resource, a variable and a feature gate change them
    operator: {<<: *operator, env: {VIRT_LAUNCHER_IMAGE: 'example.com/launcher:1'}}
    resource:
      apiVersion: kubevirt.io/v1
      kind: KubeVirt
      spec:
        imageRegistry: example.com/vm
        imageTag: v1.9.1
        configuration: {virtTemplateDeployment: {enabled: false}, developerConfiguration: {featureGates: [Sidecar]}}
    images:
      - example.com/vm/virt-operator:v1.9.1
      - example.com/vm/virt-api:v1.9.1
      - example.com/vm/virt-controller:v1.9.1
      - example.com/vm/virt-handler:v1.9.1
      - example.com/vm/sidecar-shim:v1.9.1
      - example.com/launcher:1
  - name: a machine names its disk
    operator: *operator
    resource: {apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, spec: &machine {volumes: [{containerDisk: {image: 'example.com/disk:1'}}]}}
    images: ['example.com/disk:1']
  - name: so does a pool
    operator: *operator
    resource: {apiVersion: pool.kubevirt.io/v1beta1, kind: VirtualMachinePool, spec: {virtualMachineTemplate: {spec: {template: {spec: *machine}}}}}
    images: ['example.com/disk:1']
