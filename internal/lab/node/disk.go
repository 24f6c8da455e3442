package node

import (
	"crypto/rand"
	"embed"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/bundle/bundle/internal/lab"
)

const (
	// diskMount is where the node sees its disk.
	diskMount = "/var/lib"
	// home is the folder on the disk with the node's settings, programs and
	// logs. The services run in it.
	home = "node"
)

//go:embed config
var config embed.FS

// helpers are the programs that the services and init run.
var helpers = []string{"bridge", "busybox", "containerd-shim-runc-v2", "host-local", "loopback", "mount", "runc", "umount"}

// iptablesNames are the names under which the one program of iptables runs.
var iptablesNames = []string{"iptables", "iptables-restore", "iptables-save", "ip6tables", "ip6tables-restore", "ip6tables-save"}

// file is the machine's path of a file in the node's home.
func (n *Node) file(name string) string { return filepath.Join(n.Disk, home, name) }

// install fills a new disk.
func (n *Node) install(t testing.TB) {
	t.Helper()
	files, err := fs.Sub(config, "config")
	check(t, err)
	check(t, os.CopyFS(n.file("."), files))
	for _, folder := range []string{"bin", "certs.d", "log"} {
		check(t, os.Mkdir(n.file(folder), 0o755))
	}
	n.Mirrors = n.file("certs.d")
	n.linkPrograms(t)
	n.writeCredentials(t)
}

func (n *Node) linkPrograms(t testing.TB) {
	t.Helper()
	link := func(name, tool string) {
		check(t, os.Symlink(realPath(t, lab.Tool(t, tool)), n.file("bin/"+name)))
	}
	for _, service := range services {
		link(service.name, service.name)
	}
	for _, name := range helpers {
		link(name, name)
	}
	for _, name := range iptablesNames {
		link(name, "xtables-legacy-multi")
	}

	// iptables is unpacked and not installed, so its libraries lie beside it.
	usr := filepath.Join(realPath(t, lab.Tool(t, "xtables-legacy-multi")), "..", "..")
	extensions, _ := filepath.Glob(filepath.Join(usr, "lib", "*", "xtables"))
	if len(extensions) == 0 {
		lab.Missing(t, "the folder with the extensions of iptables")
	}
	check(t, os.Symlink(filepath.Dir(extensions[0]), n.file("lib")))
}

// writeCredentials makes one key and one administrator, which all services share.
func (n *Node) writeCredentials(t testing.TB) {
	t.Helper()
	n.Certificate = lab.NewCertificate(t, net.ParseIP(Address), net.ParseIP(apiServiceAddress))
	for name, source := range map[string]string{"ca.crt": n.Certificate.CAFile, "tls.crt": n.Certificate.CertFile, "tls.key": n.Certificate.KeyFile} {
		content, err := os.ReadFile(source)
		check(t, err)
		check(t, os.WriteFile(n.file(name), content, 0o600))
	}
	token := rand.Text()
	check(t, os.WriteFile(n.file("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600))
	check(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: apiServer, CertificateAuthorityData: n.Certificate.CAPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "admin"}},
		CurrentContext: "lab",
	}, n.file("kubeconfig")))
}

func realPath(t testing.TB, path string) string {
	t.Helper()
	resolved, err := filepath.EvalSymlinks(path)
	check(t, err)
	return resolved
}
