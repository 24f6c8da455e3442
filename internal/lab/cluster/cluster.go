// Package cluster runs Kubernetes and Flux on loopback for a test: the real
// etcd, kube-apiserver, source-controller, kustomize-controller and Flux
// Operator, with a stand-in for the kubelet. helm-controller is real if one is
// on the PATH, and else a stand-in too. No pod ever runs. Starting takes
// seconds, so share a cluster between subtests.
package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/bundle/bundle/internal/lab"
)

// Options sets up a cluster. The zero value is Flux as it installs by default.
type Options struct {
	// Lockdown runs Flux as its multi-tenancy guide does: no references across
	// namespaces, no remote bases, and "default" as the default service account.
	Lockdown bool
	// NoFlux starts a bare API server, without Flux's CRDs. See StartFlux.
	NoFlux bool
	// Kubelet makes workloads turn Ready, and finishes deleting Namespaces.
	Kubelet bool
	// Operator also runs the Flux Operator. See StartOperator.
	Operator bool
}

// Cluster is a running cluster, seen as its administrator.
type Cluster struct {
	// Kubeconfig is the path of a file whose one context is named lab.
	Kubeconfig string
	Config     *rest.Config
	// Client knows the types of Kubernetes, CRDs, sources, Kustomizations and
	// HelmReleases.
	Client client.Client

	// owner is the test whose end stops everything.
	owner     testing.TB
	options   Options
	tripwire  *lab.Tripwire
	discovery *discovery.DiscoveryClient
	kinds     *restmapper.DeferredDiscoveryRESTMapper
	processes []*lab.Process
	// troubles holds the last error of each stand-in, by name.
	troubles sync.Map
	reported atomic.Bool
}

func init() {
	// The clients' own logs would bury a failing test's message.
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
}

// Start runs a cluster until the test ends.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	if !options.NoFlux {
		requireFlux(t)
	}
	c := &Cluster{owner: t, options: options, tripwire: lab.NewTripwire(t)}
	c.startAPIServer(t, c.startEtcd(t))
	if options.Kubelet {
		c.loop("kubelet", c.playKubelet)
	}
	if !options.NoFlux {
		c.StartFlux(t)
	}
	if options.Operator {
		c.StartOperator(t)
	}
	t.Cleanup(func() {
		if t.Failed() && !c.reported.Load() {
			t.Log(c.report())
		}
	})
	return c
}

// Dialled returns the hosts beyond loopback that the cluster's programs have
// tried to reach. Every such attempt is refused.
func (c *Cluster) Dialled() []string { return c.tripwire.Dialled() }

// Kubectl runs kubectl, which must succeed, and returns its output.
func (c *Cluster) Kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	out, err := c.TryKubectl(t, stdin, args...)
	check(t, err)
	return out
}

// TryKubectl is Kubectl for a command that may fail.
func (c *Cluster) TryKubectl(t testing.TB, stdin string, args ...string) (string, error) {
	t.Helper()
	cmd := lab.Command(t, "kubectl", args...)
	cmd.Env = append(cmd.Env, c.Env()...)
	cmd.Stdin = strings.NewReader(stdin)
	return lab.Output(cmd)
}

// Env returns the variables, as NAME=value, that point a program at the cluster
// and make it count in Dialled.
func (c *Cluster) Env() []string {
	return append(c.tripwire.Env(), "KUBECONFIG="+c.Kubeconfig)
}

func (c *Cluster) start(name string, args ...string) *lab.Process {
	return c.startCommand(lab.Command(c.owner, name, args...))
}

func (c *Cluster) startCommand(cmd *exec.Cmd) *lab.Process {
	cmd.Env = append(append(cmd.Env, c.Env()...), "RUNTIME_NAMESPACE="+fluxNamespace)
	process := lab.StartProcess(c.owner, cmd)
	c.processes = append(c.processes, process)
	return process
}

// loop runs a stand-in's pass over and over. An error is only kept for the
// report: the next pass tries again, as a controller would.
func (c *Cluster) loop(name string, pass func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := pass(ctx); err != nil {
				c.troubles.Store(name, err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(200 * time.Millisecond):
			}
		}
	})
	c.owner.Cleanup(func() { cancel(); running.Wait() })
}

func (c *Cluster) startEtcd(t testing.TB) string {
	t.Helper()
	address, peer := lab.FreeAddress(t), "http://"+lab.FreeAddress(t)
	url := "http://" + address
	c.start("etcd", "--data-dir="+filepath.Join(t.TempDir(), "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
	).Await(t, lab.Listening(address))
	return url
}

func (c *Cluster) startAPIServer(t testing.TB, etcd string) {
	t.Helper()
	address, certificate, token := lab.FreeAddress(t), lab.NewCertificate(t), rand.Text()
	dir := lab.WriteFiles(t, map[string]string{"tokens.csv": token + ",admin,admin,system:masters\n"})
	c.Kubeconfig = filepath.Join(dir, "kubeconfig")
	c.connect(t, clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: "https://" + address, CertificateAuthorityData: certificate.CAPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "admin"}},
		CurrentContext: "lab",
	})

	host, port, _ := strings.Cut(address, ":")
	c.start("kube-apiserver", "--etcd-servers="+etcd,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--tls-cert-file="+certificate.CertFile, "--tls-private-key-file="+certificate.KeyFile,
		"--authorization-mode=RBAC", "--token-auth-file="+filepath.Join(dir, "tokens.csv"),
		"--service-account-key-file="+certificate.KeyFile, "--service-account-signing-key-file="+certificate.KeyFile,
		"--service-account-issuer=https://lab.test", "--service-cluster-ip-range=10.96.0.0/16", "--allow-privileged",
		// These two wait on controllers that don't run here.
		"--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
		"--feature-gates=MutatingAdmissionPolicy=true,ImageVolume=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
	).Await(t, func() error {
		for _, path := range []string{"/readyz", "/api/v1/namespaces/default"} {
			if err := c.discovery.RESTClient().Get().AbsPath(path).MaxRetries(0).Do(context.Background()).Error(); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
		return nil
	})
}

func (c *Cluster) connect(t testing.TB, kubeconfig clientcmdapi.Config) {
	t.Helper()
	check(t, clientcmd.WriteToFile(kubeconfig, c.Kubeconfig))
	var err error
	c.Config, err = clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig()
	check(t, err)
	c.Config.QPS, c.Config.WarningHandlerWithContext = -1, rest.NoWarnings{}

	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(clientscheme.AddToScheme, apiextensionsv1.AddToScheme, sourcev1.AddToScheme, kustomizev1.AddToScheme, helmv2.AddToScheme)
	check(t, types.AddToScheme(scheme))
	c.Client, err = client.New(c.Config, client.Options{Scheme: scheme})
	check(t, err)
	c.discovery, err = discovery.NewDiscoveryClientForConfig(c.Config)
	check(t, err)
	c.kinds = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.discovery))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
