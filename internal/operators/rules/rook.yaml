# Rook runs the Ceph image of its CephCluster, with its own image beside it. Before 1.20 it also started the CSI driver,
# whose images are in its ConfigMap or its program. Since then a Driver of csi.ceph.io does.
source:
  repository: github.com/rook/rook
  version: v1.20.6 and v1.17.0
  files: [pkg/apis/ceph.rook.io/v1/types.go, pkg/operator/ceph/csi/spec.go, pkg/operator/ceph/csi/csi.go, pkg/operator/ceph/object/cosi/spec.go, pkg/operator/ceph/nvmeof/spec.go]
operator: rook/ceph
rules:
  - for: {group: ceph.rook.io, kind: CephCluster}
    images:
      - operator.image
      - resource.spec.?cephVersion.?image
      - |
        satisfies(operator.tag, '>=1.20.0-0') ? [] : {
          'ROOK_CSI_CEPH_IMAGE': 'cephcsi',
          'ROOK_CSI_REGISTRAR_IMAGE': 'csi-node-driver-registrar',
          'ROOK_CSI_PROVISIONER_IMAGE': 'csi-provisioner',
          'ROOK_CSI_ATTACHER_IMAGE': 'csi-attacher',
          'ROOK_CSI_SNAPSHOTTER_IMAGE': 'csi-snapshotter',
          'ROOK_CSI_RESIZER_IMAGE': 'csi-resizer',
          'ROOK_CSIADDONS_IMAGE': 'k8s-sidecar'
        }.transformList(key, name, cel.bind(settings, cluster.objects('', 'ConfigMap')
            .filter(c, c.metadata.name == 'rook-ceph-operator-config').map(c, c.?data.orValue({})).first().orValue({}),
          name == 'k8s-sidecar' && settings.?CSI_ENABLE_CSIADDONS.or(operator.env.?CSI_ENABLE_CSIADDONS).orValue('') != 'true' ? []
            : settings[?key].or(operator.env[?key]).orValue(one(operator.strings(r'\S+/' + name + r':v\d\S*')))))
  - for: {group: ceph.rook.io, kinds: [CephFilesystem, CephFilesystemMirror, CephNFS, CephObjectStore, CephRBDMirror]}
    images:
      - operator.image
      - cluster.objects('ceph.rook.io', 'CephCluster').map(c, c.?spec.?cephVersion.?image)
  - for: {group: ceph.rook.io, kind: CephNVMeOFGateway}
    images:
      - resource.spec.?image.orValue(unknown("the default image is a setting of the running Ceph cluster; set spec.image"))
  - for: {group: ceph.rook.io, kind: CephCOSIDriver}
    images:
      - |
        resource.spec.?deploymentStrategy.orValue('Never') == 'Never' ? [] : [
          resource.spec.?image.orValue(one(operator.strings(r'\S+/ceph/cosi:\S+'))),
          resource.spec.?objectProvisionerImage.orValue(one(operator.strings(r'\S+/objectstorage-sidecar:\S+')))
        ]
---
tests:
  - name: a cluster runs Ceph and Rook
    operator: &operator
      image: &self docker.io/rook/ceph:v1.20.6
      strings: ['quay.io/ceph/cosi:v0.1.4', 'example.com/objectstorage-sidecar:v0.2.2']
    resource: &cluster {apiVersion: ceph.rook.io/v1, kind: CephCluster, metadata: {name: ceph}, spec: {cephVersion: {image: &ceph 'quay.io/ceph/ceph:v19.2.3'}}}
    images: [*self, *ceph]
  - name: an older Rook also starts the CSI driver
    operator:
      image: docker.io/rook/ceph:v1.17.0
      strings:
        - example.com/cephcsi:v3
        - example.com/csi-node-driver-registrar:v2
        - example.com/csi-provisioner:v5
        - example.com/csi-attacher:v4
        - example.com/csi-snapshotter:v8
        - example.com/csi-resizer:v1
        - example.com/k8s-sidecar:v0
    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: rook-ceph-operator-config}, data: {ROOK_CSI_CEPH_IMAGE: 'example.com/cephcsi:own'}}]
    resource: *cluster
    images:
      - docker.io/rook/ceph:v1.17.0
      - *ceph
      - example.com/cephcsi:own
      - example.com/csi-node-driver-registrar:v2
      - example.com/csi-provisioner:v5
      - example.com/csi-attacher:v4
      - example.com/csi-snapshotter:v8
      - example.com/csi-resizer:v1
  - name: a file system runs the cluster's images
    operator: *operator
    objects: [*cluster]
    resource: {apiVersion: ceph.rook.io/v1, kind: CephFilesystem}
    images: [*self, *ceph]
  - name: an NVMe gateway with no image is a question
    operator: *operator
    resource: {apiVersion: ceph.rook.io/v1, kind: CephNVMeOFGateway}
    question: set spec.image
  - name: the COSI driver has two defaults
    operator: *operator
    resource: {apiVersion: ceph.rook.io/v1, kind: CephCOSIDriver, spec: {deploymentStrategy: Auto}}
    images: ['quay.io/ceph/cosi:v0.1.4', 'example.com/objectstorage-sidecar:v0.2.2']
