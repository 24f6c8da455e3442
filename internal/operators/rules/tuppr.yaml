# tuppr upgrades Talos nodes with talosctl, by default in the version that a node runs. Once a TalosUpgrade is done, that
# is its version. The nodes themselves pull Kubernetes's components, and the installer that their own configuration names.
source:
  repository: github.com/home-operations/tuppr
  version: 0.5.0
  files: [internal/constants/constants.go, internal/controller/kubernetesupgrade/jobs.go, internal/controller/talosupgrade/jobs.go, internal/controller/talosupgrade/upgrade.go]
operator: tuppr
rules:
  - for: {group: tuppr.home-operations.com, kind: KubernetesUpgrade}
    images:
      - |
        resource.spec.?talosctl.?image.?tag.optMap(tag, [tag])
          .orValue(cluster.objects('tuppr.home-operations.com', 'TalosUpgrade').map(u, u.spec.talos.version))
          .map(tag, resource.spec.?talosctl.?image.?repository.orValue('ghcr.io/siderolabs/talosctl') + ':' + tag)
          .first().orValue(unknown("talosctl takes the version that the node runs; set spec.talosctl.image.tag"))
      - |
        ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kube-proxy', 'kubelet'].map(name,
          resource.spec.kubernetes.?imageRepository.orValue(name == 'kubelet' ? 'ghcr.io/siderolabs' : 'registry.k8s.io')
            + '/' + name + ':' + resource.spec.kubernetes.version)
  - for: {group: tuppr.home-operations.com, kind: TalosUpgrade}
    images:
      - |
        unknown("each node pulls the installer that its machine configuration names, with the tag " + resource.spec.talos.version
          + ", and the job runs ghcr.io/siderolabs/talosctl in the version that the node has before")
---
tests:
  - name: an upgrade of Kubernetes needs talosctl and the components
    operator: &operator {image: 'ghcr.io/home-operations/tuppr:0.5.0'}
    objects:
      - &talos {apiVersion: tuppr.home-operations.com/v1alpha1, kind: TalosUpgrade, metadata: {name: talos}, spec: {talos: {version: v1.13.2}}}
    resource: &kubernetes {apiVersion: tuppr.home-operations.com/v1alpha1, kind: KubernetesUpgrade, spec: {kubernetes: {version: v1.35.1}}}
    images:
      - ghcr.io/siderolabs/talosctl:v1.13.2
      - ghcr.io/siderolabs/kubelet:v1.35.1
      - registry.k8s.io/kube-apiserver:v1.35.1
      - registry.k8s.io/kube-controller-manager:v1.35.1
      - registry.k8s.io/kube-scheduler:v1.35.1
      - registry.k8s.io/kube-proxy:v1.35.1
  - name: with no version of Talos it is a question
    operator: *operator
    resource: *kubernetes
    question: set spec.talosctl.image.tag
  - name: the installer is a question
    operator: *operator
    resource: *talos
    question: with the tag v1.13.2
