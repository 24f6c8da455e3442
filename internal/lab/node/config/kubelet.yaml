apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDomain: cluster.local
clusterDNS: [192.0.2.1]
resolvConf: ""
volumePluginDir: /run/volume-plugins
authentication:
  webhook: {enabled: false}
  # The API server has no client certificate, and only the test can reach this network.
  anonymous: {enabled: true}
authorization: {mode: AlwaysAllow}
oomScoreAdj: 0
# The machine's swap and its full disk are not the node's concern.
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}
# The images of Flux are large, and would hold up the others.
serializeImagePulls: false
runtimeRequestTimeout: 10m
