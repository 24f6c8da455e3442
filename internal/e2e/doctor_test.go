package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// diagnosis is what `doctor --json` prints.
type diagnosis struct {
	Findings []struct {
		Problem, Cause, Cure string
		Details              []string
	}
	Warnings, Checked, Unchecked []string
}

func parseDiagnosis(t *testing.T, text string) (d diagnosis) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &d); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return d
}

// assertFirst checks the problem of the first finding, and that the finding has a cure and some words.
func (d diagnosis) assertFirst(t *testing.T, problem string, words ...string) {
	t.Helper()
	if len(d.Findings) == 0 || d.Findings[0].Problem != problem || d.Findings[0].Cure == "" {
		t.Fatalf("want %s first, got %+v", problem, d)
	}
	first := d.Findings[0]
	text := strings.Join(slices.Concat([]string{first.Cause}, first.Details, []string{first.Cure}), "\n")
	t.Log(text)
	mentions(t, text, words...)
}

const doctorApp = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: default}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
        - name: web
          image: registry.example.test/shop/web:1.0
          %[2]s
`

// clinic is a site with no kubelet, on which the blueprint shop is installed.
type clinic struct {
	*user
	*cluster.Cluster
	upstream, registry *lab.Registry
	image              lab.Artifact
	// shop is the installed release, and settings are the flags for one that is not installed.
	shop     string
	settings []string
}

func newClinic(t *testing.T) *clinic {
	t.Helper()
	c := &clinic{
		user: newUser(t), Cluster: cluster.Start(t, cluster.Options{Kubelet: true}), upstream: lab.NewRegistry(t, lab.RegistryOptions{}),
		registry: lab.NewRegistry(t, lab.RegistryOptions{TLS: true, Username: "site", Password: "the-sites-password"}),
	}
	c.env = append(c.env, c.Env()...)
	c.image = c.upstream.PushImage(t, "registry.example.test/shop/web:1.0", lab.ImageOptions{})
	c.settings = []string{"--key", c.pub, "--ca", c.registry.CAFile, "--pull-secret", aFile(t, "pull.json", c.registry.DockerConfig())}
	c.Kubectl(t, "", "create", "secret", "generic", "db", "--from-literal", "password=the-databases-password")
	c.shop = c.ship(t, "shop", "", fmt.Sprintf(doctorApp, "web", "env: [{name: A, valueFrom: {secretKeyRef: {name: db, key: password}}}]"))
	c.run(t, append([]string{"apply", c.shop}, c.settings...)...)
	return c
}

func (c *clinic) repository(t *testing.T, name, entry, manifests string) string {
	t.Helper()
	return lab.WriteFiles(t, map[string]string{
		"blueprint.yaml": fmt.Sprintf("apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: %s}\nkustomize: [{name: %[1]s, path: ./apps, %s}]\n", name, entry),
		"apps/all.yaml":  manifests,
	})
}

// ship publishes a blueprint with one Kustomization, whose entry has some more fields. The push has a login that doctor lacks.
func (c *clinic) ship(t *testing.T, name, entry, manifests string) string {
	t.Helper()
	pusher := *c.user
	pusher.env = slices.Concat(c.env, c.registry.Env(t))
	pusher.run(t, "push", c.repository(t, name, entry, manifests), "oci://"+c.registry.Host+"/site", "--version", "1.0.0", "--key", c.key, "--via", c.upstream.Via())
	return "oci://" + c.registry.Host + "/site/" + name + ":1.0.0"
}

// before gives the arguments that ask whether a release will install.
func (c *clinic) before(ref string, more ...string) []string {
	return slices.Concat([]string{ref}, c.settings, more)
}

func (c *clinic) doctor(t *testing.T, code int, args ...string) diagnosis {
	t.Helper()
	stdout, _ := c.exits(t, code, append([]string{"doctor", "--json"}, args...)...)
	return parseDiagnosis(t, stdout)
}

// add creates objects until the subtest ends.
func (c *clinic) add(t *testing.T, manifests string) {
	t.Helper()
	c.Kubectl(t, manifests, "create", "-f", "-")
	t.Cleanup(func() { c.Kubectl(t, manifests, "delete", "--wait=false", "-f", "-") })
}

func (c *clinic) addNode(t *testing.T, architecture, conditions string) {
	t.Helper()
	c.add(t, fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {nodeInfo: {operatingSystem: linux, architecture: %[1]s}, conditions: [%s]}}", architecture, conditions))
}

func (c *clinic) addController(t *testing.T, tag string, replicas int, args string) {
	t.Helper()
	c.add(t, fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: kustomize-controller, namespace: flux-system, labels: {app.kubernetes.io/part-of: flux}}
spec:
  replicas: %d
  selector: {matchLabels: {app: flux}}
  template:
    metadata: {labels: {app: flux}}
    spec: {containers: [{name: manager, image: "ghcr.io/fluxcd/kustomize-controller:%s", args: [%s]}]}
`, replicas, tag, args))
}

// kubeconfigWith is the administrator's, with another server or another user.
func (c *clinic) kubeconfigWith(t *testing.T, server, user string) string {
	t.Helper()
	config := sure(clientcmd.LoadFromFile(c.Kubeconfig))
	current := config.Contexts[config.CurrentContext]
	config.AuthInfos[current.AuthInfo].Impersonate = user
	if server != "" {
		config.Clusters[current.Cluster].Server = server
	}
	return aFile(t, "kubeconfig", string(sure(clientcmd.Write(*config))))
}

// serverWith serves an empty registry, with a certificate that signs itself. Its clock is ahead by skew.
func serverWith(t *testing.T, address string, from, until, skew time.Duration) (ref, caFile string) {
	t.Helper()
	key := sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "another CA"}, IPAddresses: []net.IP{net.ParseIP(address)},
		NotBefore: time.Now().Add(from), NotAfter: time.Now().Add(until), IsCA: true, BasicConstraintsValid: true,
	}
	der := sure(x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
		http.NotFound(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return "oci://" + server.Listener.Addr().String() + "/site/shop:1.0.0", aFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

// loseLayer takes the image's layer from the site's registry until the subtest ends.
func (c *clinic) loseLayer(t *testing.T) {
	t.Helper()
	file := c.registry.BlobFile(c.image.Layers[0])
	if err := os.Rename(file, file+".lost"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Rename(file+".lost", file) })
}

// TestDoctor breaks one site in one way after another. Those that take a kubelet are in TestDoctorOnARealNode.
func TestDoctor(t *testing.T) {
	parallel(t)
	c := newClinic(t)
	const day = 24 * time.Hour
	shop := []string{"shop"}
	against := func(address string, from, until, skew time.Duration) func(*testing.T) []string {
		return func(t *testing.T) []string {
			ref, ca := serverWith(t, address, from, until, skew)
			return []string{ref, "--key", c.pub, "--ca", ca}
		}
	}
	release := func(name, entry, manifests string) func(*testing.T) []string {
		return func(t *testing.T) []string { return c.before(c.ship(t, name, entry, manifests)) }
	}
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: default}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, %s}}"

	for _, breakage := range []struct {
		name, problem string
		words         []string
		// do breaks the site until the subtest ends, and gives doctor's arguments.
		do func(*testing.T) []string
	}{
		{"the registry is down", "registry", []string{"nothing takes the connection"}, func(t *testing.T) []string {
			return c.before("oci://" + lab.FreeAddress(t) + "/site/shop:1.0.0")
		}},
		{"a wrong CA", "certificate", []string{"not trusted", "lab CA", "--ca"}, func(t *testing.T) []string {
			_, ca := serverWith(t, "127.0.0.1", -day, day, 0)
			return []string{"shop", "--ca", ca}
		}},
		{"an expired certificate", "certificate", []string{"expired on"}, against("127.0.0.1", -2*day, -day, 0)},
		{"a certificate for another name", "certificate", []string{"another name: 127.0.0.2"}, against("127.0.0.2", -day, day, 0)},
		{"a clock that makes a certificate look expired", "clock", []string{"3 days behind"}, against("127.0.0.1", -4*day, -day, -3*day-time.Hour)},
		{"a clock from before the certificate", "clock", []string{"not valid before"}, against("127.0.0.1", day, 2*day, 0)},
		{"no login", "login", []string{"--pull-secret"}, func(t *testing.T) []string {
			return []string{c.ship(t, "plain", "", fmt.Sprintf(doctorApp, "plain", "")), "--key", c.pub, "--ca", c.registry.CAFile}
		}},
		{"a version that was not imported", "release", []string{"bundle import", "1.0.0"}, func(*testing.T) []string {
			return c.before(strings.Replace(c.shop, ":1.0.0", ":2.0.0", 1))
		}},
		{"another key", "signature", []string{"--key"}, func(t *testing.T) []string { return []string{c.shop, "--key", newUser(t).pub} }},
		{"a lost layer", "lostContent", []string{"registry.example.test/shop/web:1.0", "--repair"}, func(t *testing.T) []string {
			c.loseLayer(t)
			return shop
		}},
		{"the cluster is down", "cluster", []string{"nothing takes the connection"}, func(t *testing.T) []string {
			return c.before(c.shop, "--kubeconfig", c.kubeconfigWith(t, "https://"+lab.FreeAddress(t), ""))
		}},
		{"a user who may only look", "rights", []string{"viewer", "leases", "patch kustomizations"}, func(t *testing.T) []string {
			c.add(t, viewerRole)
			return c.before(c.shop, "--kubeconfig", c.kubeconfigWith(t, "", "viewer"))
		}},
		{"a user who may see nothing", "rights", []string{"stranger", "list kustomizations"}, func(t *testing.T) []string {
			return []string{"--kubeconfig", c.kubeconfigWith(t, "", "stranger")}
		}},
		{"a node is down", "node", []string{"not ready", "stopped posting"}, func(t *testing.T) []string {
			c.addNode(t, "amd64", "{type: Ready, status: Unknown, message: Kubelet stopped posting node status.}")
			return shop
		}},
		{"a node's clock", "clock", []string{"the node amd64 is 2 hours behind"}, func(t *testing.T) []string {
			c.addNode(t, "amd64", `{type: Ready, status: "True"}`)
			renewed := time.Now().Add(-2 * time.Hour).UTC().Format("2006-01-02T15:04:05.000000Z")
			c.add(t, "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: amd64, namespace: kube-node-lease}, spec: {renewTime: '"+renewed+"'}}")
			return shop
		}},
		{"a node's disk is full", "node", []string{"disk is full"}, func(t *testing.T) []string {
			c.addNode(t, "amd64", `{type: DiskPressure, status: "True"}`)
			return shop
		}},
		{"a wrong architecture", "platform", []string{"linux/arm64", "registry.example.test/shop/web:1.0"}, func(t *testing.T) []string {
			c.addNode(t, "arm64", "")
			return c.before(c.shop)
		}},
		{"an old Flux", "flux", []string{"too old", "Flux 2.3"}, func(t *testing.T) []string {
			c.addController(t, "v1.3.0", 1, "")
			return shop
		}},
		{"Flux is turned off", "flux", []string{"kubectl scale deployment kustomize-controller"}, func(t *testing.T) []string {
			c.addController(t, "v1.9.0", 0, "")
			return nil
		}},
		{"a flag of Flux", "flux", []string{"--watch-all-namespaces=false", "Kustomization/default/plain"}, func(t *testing.T) []string {
			c.addController(t, "v1.9.0", 1, "--watch-all-namespaces=false")
			return c.before(c.ship(t, "plain", "", fmt.Sprintf(doctorApp, "plain", "")), "--namespace", "default")
		}},
		{"a missing CRD", "crd", []string{"Widget in example.test/v1"},
			release("widgets", "", "{apiVersion: example.test/v1, kind: Widget, metadata: {name: a, namespace: default}}")},
		{"a missing Secret", "secret", []string{"Secret licence", "kubectl create secret generic licence -n default", "Deployment/default/licensed"},
			release("licensed", "", fmt.Sprintf(doctorApp, "licensed", "envFrom: [{secretRef: {name: licence}}]"))},
		{"a key that a running blueprint's Secret has lost", "secret", []string{"Secret db", "lacks the key password"}, func(t *testing.T) []string {
			c.Kubectl(t, "", "patch", "secret", "db", "-p", `{"data": {"password": null}}`)
			t.Cleanup(func() {
				c.Kubectl(t, "", "patch", "secret", "db", "-p", `{"stringData": {"password": "the-databases-password"}}`)
			})
			return shop
		}},
		{"a missing ConfigMap", "configMap", []string{"ConfigMap plant", "flux-system"},
			release("filled", "postBuild: {substituteFrom: [{kind: ConfigMap, name: plant}]}", fmt.Sprintf(doctorApp, "filled", ""))},
		{"a missing storage class", "storageClass", []string{"storage class fast"}, release("stored", "", fmt.Sprintf(claim, "storageClassName: fast"))},
		{"no default storage class", "storageClass", []string{"no default"}, release("kept", "", fmt.Sprintf(claim, ""))},
		{"an object that the cluster refuses", "refused", []string{"Deployment/default/invalid"},
			release("invalid", "", fmt.Sprintf(doctorApp, "invalid", "imagePullPolicy: Sometimes"))},
		{"a quota refuses the Pods", "pod", []string{"Deployment/default/web: exceeded quota"}, func(t *testing.T) []string {
			c.Kubectl(t, "", "annotate", "deployment/web", cluster.UnreadyAnnotation+"=true")
			t.Cleanup(func() {
				c.Kubectl(t, "", "annotate", "deployment/web", cluster.UnreadyAnnotation+"-")
				c.Kubectl(t, "", "wait", "deployment/web", "--for=condition=Available", "--timeout="+lab.Patience.String())
			})
			c.Kubectl(t, "", "patch", "deployment/web", "--subresource=status", "--type=merge", "-p",
				`{"status": {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}]}}`)
			return shop
		}},
		{"a name that is not installed", "notReady", []string{"shpo is not installed"}, func(*testing.T) []string { return []string{"shpo"} }},
	} {
		t.Run(breakage.name, func(t *testing.T) {
			found := c.doctor(t, 1, breakage.do(t)...)
			found.assertFirst(t, breakage.problem, breakage.words...)
			// A wrong clock also makes a certificate look expired.
			if isAlone := len(found.Findings) == 1 || breakage.problem == "clock"; !isAlone {
				t.Errorf("one cause has made several findings: %+v", found.Findings)
			}
		})
	}

	t.Run("a sound site", func(t *testing.T) {
		c.add(t, viewerRole)
		c.add(t, "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.test/disk}")
		// No kubelet takes up the trial Pod on this node, and its neighbour can run the image.
		c.addNode(t, "amd64", `{type: Ready, status: "True"}`)
		c.addNode(t, "arm64", "")
		c.registry.ResetRequests()
		for _, args := range [][]string{
			shop, nil, {c.shop, "--key", c.pub}, {"shop", "--kubeconfig", c.kubeconfigWith(t, "", "viewer")},
			c.before("oci://" + c.registry.Host + "/site/stored:1.0.0"),
		} {
			mentions(t, strings.Join(c.doctor(t, 0, args...).Checked, "\n"), "has all its layers")
		}
		if writes, left := c.registry.Writes(), c.List(t, "Pod"); len(writes)+len(left) > 0 {
			t.Errorf("doctor has written %v, and left %v", writes, left)
		}
	})

	t.Run("the report is a receipt", func(t *testing.T) {
		report := filepath.Join(t.TempDir(), "report.txt")
		packed := func() string {
			// The file comes back as Notepad saves it.
			text := string(sure(os.ReadFile(report)))
			omits(t, text, "the-sites-password", "the-databases-password")
			saved := aFile(t, "saved.txt", "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
			archive, _ := c.pack(t, c.repository(t, "shop", "", fmt.Sprintf(doctorApp, "web", "")), "--version", "1.1.0", "--via", c.upstream.Via(), "--since", saved)
			return lab.Run(t, "tar", "-tf", archive)
		}
		layer := strings.TrimPrefix(c.image.Layers[0], "sha256:")
		mentions(t, c.run(t, "doctor", "shop", "-o", report), "Not checked:", "the release has no pause image")
		omits(t, packed(), layer)

		c.loseLayer(t)
		c.exits(t, 1, "doctor", "shop", "-o", report)
		t.Log(string(sure(os.ReadFile(report))))
		mentions(t, string(sure(os.ReadFile(report))), "1. The registry has lost")
		mentions(t, packed(), layer)
	})

	t.Run("a first apply stopped at its sources", func(t *testing.T) {
		ref := "oci://" + c.registry.Host + "/site/plain:1.0.0"
		withLogin := *c.user
		withLogin.env = slices.Concat(c.env, c.registry.Env(t))
		withLogin.exits(t, 1, "apply", ref, "--key", c.pub, "--ca", c.registry.CAFile, "--timeout", "1s")
		c.Eventually(t, func() error {
			if !strings.Contains(c.Kubectl(t, "", "get", "ocirepositories", "-A", "-l", "bundle/blueprint=plain"), "False") {
				return errors.New("the source has yet to fail")
			}
			return nil
		})
		stdout, _ := withLogin.exits(t, 1, "doctor", "plain", "--json")
		parseDiagnosis(t, stdout).assertFirst(t, "login", "Flux", "--pull-secret")
	})

	t.Run("Flux has an old login", func(t *testing.T) {
		old := fmt.Sprintf(`{"auths": {%q: {"username": "site", "password": "old"}}}`, c.registry.Host)
		c.Kubectl(t, "", "patch", "secret", "shop-pull", "-n", "flux-system", "-p", fmt.Sprintf(`{"stringData": {".dockerconfigjson": %q}}`, old))
		c.env = append(c.env, c.registry.Env(t)...)
		c.doctor(t, 1, "shop").assertFirst(t, "login", "with which Flux pulls")
	})
}

const viewerRole = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: viewer}
rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: viewer}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: viewer}]
`
