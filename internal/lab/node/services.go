package node

const (
	hostname          = "node"
	apiServer         = "https://" + Address + ":6443"
	serviceRange      = "10.96.0.0/24"
	apiServiceAddress = "10.96.0.1"
	// podRange is also in config/cni/pods.conflist.
	podRange = "10.244.0.0/24"
)

// service is a program that init keeps running. Paths are relative to home.
type service struct {
	name string
	// needsAPI holds the service back until the API server is ready.
	needsAPI bool
	args     []string
}

func (s service) log() string { return "log/" + s.name }

var services = []service{
	// A Reboot leaves the machine's page cache alone, so nothing needs a sync.
	{name: "etcd", args: []string{"--data-dir=" + diskMount + "/etcd", "--unsafe-no-fsync", "--logger=zap",
		"--listen-client-urls=http://127.0.0.1:2379", "--listen-peer-urls=http://127.0.0.1:2380", "--advertise-client-urls=http://127.0.0.1:2379"}},
	{name: "containerd", args: []string{"--config=containerd.toml"}},
	{name: "kube-apiserver", args: []string{
		"--etcd-servers=http://127.0.0.1:2379", "--advertise-address=" + Address, "--service-cluster-ip-range=" + serviceRange,
		"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://lab.test", "--service-account-key-file=tls.key", "--service-account-signing-key-file=tls.key",
		"--kubelet-preferred-address-types=InternalIP",
	}},
	{name: "kube-controller-manager", needsAPI: true, args: []string{
		"--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0",
		"--root-ca-file=ca.crt", "--service-account-private-key-file=tls.key", "--flex-volume-plugin-dir=/run/volume-plugins",
		// A busy machine may delay the kubelet's heartbeat.
		"--node-monitor-grace-period=1h",
	}},
	{name: "kube-scheduler", needsAPI: true, args: []string{"--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"}},
	{name: "kubelet", needsAPI: true, args: []string{"--kubeconfig=kubeconfig", "--config=kubelet.yaml", "--node-ip=" + Address}},
	{name: "kube-proxy", needsAPI: true, args: []string{
		"--kubeconfig=kubeconfig", "--cluster-cidr=" + podRange, "--oom-score-adj=0",
		// With these at zero it leaves the kernel's settings for connection tracking alone.
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0",
	}},
	{name: "coredns", needsAPI: true, args: []string{"-conf=Corefile"}},
}
