# The Tailscale operator names its proxies in variables. A ProxyClass that names another image is read as any manifest is.
source:
  repository: github.com/tailscale/tailscale
  version: v1.102.3
  files: [cmd/k8s-operator/operator.go, cmd/k8s-operator/nameserver.go, cmd/k8s-operator/tsrecorder_specs.go]
operator: tailscale/k8s-operator
rules:
  - for: {group: tailscale.com, kinds: [Connector, PeerRelay, ProxyGroup]}
    images:
      - |
        resource.spec.?type.orValue('') == 'kube-apiserver'
          ? operator.env.?K8S_PROXY_IMAGE.orValue(one(operator.strings(r'\S*tailscale/k8s-proxy:\w\S*')))
          : operator.env.?PROXY_IMAGE.orValue(one(operator.strings(r'\S*tailscale/tailscale:\w\S*')))
  - for: {group: tailscale.com, kind: DNSConfig}
    images:
      - resource.spec.?nameserver.?image.?repo.orValue('tailscale/k8s-nameserver') + ':' + resource.spec.?nameserver.?image.?tag.orValue('stable')
  - for: {group: tailscale.com, kind: Recorder}
    images:
      - |
        resource.spec.?statefulSet.?pod.?container.?image.orValue(operator.tag.matches(r'v\d+\.\d+\.\d+$') ? 'tailscale/tsrecorder:' + operator.tag
          : unknown("the recorder takes the operator's exact version, which the tag " + operator.tag + ' does not give'))
  - for: {group: tailscale.com, kind: ProxyClass}
    images: []
---
tests:
  - name: a connector runs the variable's proxy
    operator: &operator
      image: tailscale/k8s-operator:v1.102.3
      env: {PROXY_IMAGE: 'tailscale/tailscale:v1.102.3'}
      strings: ['tailscale/k8s-proxy:latest']
    resource: {apiVersion: tailscale.com/v1alpha1, kind: Connector}
    images: ['docker.io/tailscale/tailscale:v1.102.3']
  - name: a proxy of the API server has another image
    operator: *operator
    resource: {apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, spec: {type: kube-apiserver}}
    images: ['docker.io/tailscale/k8s-proxy:latest']
  - name: the name server
    operator: *operator
    resource: {apiVersion: tailscale.com/v1alpha1, kind: DNSConfig, spec: {nameserver: {image: {tag: unstable}}}}
    images: ['docker.io/tailscale/k8s-nameserver:unstable']
  - name: the recorder has the operator's version
    operator: *operator
    resource: {apiVersion: tailscale.com/v1alpha1, kind: Recorder}
    images: ['docker.io/tailscale/tsrecorder:v1.102.3']
