# The Ceph CSI operator takes each image from the Driver's image set, then from the OperatorConfig's, then from its program.
source:
  repository: github.com/ceph/ceph-csi-operator
  version: v1.0.4
  files: [internal/controller/defaults.go, internal/controller/driver_controller.go]
operator: ceph-csi-operator
rules:
  - for: {group: csi.ceph.io, kind: Driver}
    images:
      - |
        cel.bind(specs, [resource.spec] + cluster.objects('csi.ceph.io', 'OperatorConfig').map(c, c.?spec.?driverSpecDefaults.orValue({})),
        cel.bind(sets, specs.filter(s, s.?imageSet.?name.hasValue()).map(s,
            cluster.objects('', 'ConfigMap').filter(c, c.metadata.name == s.imageSet.name).map(c, c.?data.orValue({})).first()
              .orValue(unknown('ConfigMap/' + s.imageSet.name + ' is not in the manifests'))),
          {
            'plugin': 'cephcsi',
            'registrar': 'csi-node-driver-registrar',
            'provisioner': 'csi-provisioner',
            'attacher': 'csi-attacher',
            'resizer': 'csi-resizer',
            'snapshotter': 'csi-snapshotter',
            'addons': 'k8s-sidecar',
            'snapshot-metadata': 'csi-snapshot-metadata'
          }.transformList(key, name,
            {
              'snapshotter': specs.map(s, s.?snapshotPolicy).unwrapOpt().first().orValue('') != 'none',
              'addons': specs.map(s, s.?deployCsiAddons).unwrapOpt().first().orValue(false),
              'snapshot-metadata': size(cluster.objects('cbt.storage.k8s.io', 'SnapshotMetadataService')) > 0
            }[?key].orValue(true),
            sets.map(set, set[?key]).unwrapOpt().first().orValue(one(operator.strings(r'\S+/' + name + r':v\d\S*'))))
        ))
  - for: {group: csi.ceph.io, kind: OperatorConfig}
    images: []
---
tests:
  - name: an image set replaces some defaults, and add-ons are switched on for all drivers
    operator: &operator
      image: quay.io/cephcsi/ceph-csi-operator:v1.0.4
      strings:
        - example.com/cephcsi:v3
        - example.com/csi-node-driver-registrar:v2
        - example.com/csi-provisioner:v6
        - example.com/csi-attacher:v4
        - example.com/csi-resizer:v2
        - example.com/csi-snapshotter:v8
        - example.com/csi-snapshot-metadata:v1
        - example.com/k8s-sidecar:v0
    objects:
      - {apiVersion: csi.ceph.io/v1, kind: OperatorConfig, metadata: {name: all}, spec: {driverSpecDefaults: {deployCsiAddons: true, imageSet: {name: images}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: images}, data: {plugin: 'example.com/cephcsi:own'}}
    resource: {apiVersion: csi.ceph.io/v1, kind: Driver, spec: {snapshotPolicy: none}}
    images:
      - example.com/cephcsi:own
      - example.com/csi-node-driver-registrar:v2
      - example.com/csi-provisioner:v6
      - example.com/csi-attacher:v4
      - example.com/csi-resizer:v2
      - example.com/k8s-sidecar:v0
  - name: an image set that is elsewhere is a question
    operator: *operator
    resource: {apiVersion: csi.ceph.io/v1, kind: Driver, spec: {imageSet: {name: images}}}
    question: ConfigMap/images is not in the manifests
