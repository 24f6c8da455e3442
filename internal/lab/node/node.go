// Package node runs one real Kubernetes node for a test: the control plane, the
// kubelet, containerd, kube-proxy and CoreDNS. The node has its own network,
// mounts, process ids and cgroups, and no route out. It starts with no image and
// no Flux. It needs Linux, root and cgroup v1.
//
// The test program runs twice more, in the roles of the node's init (process 1)
// and of the cleaner, which removes the node's remains even if the test is killed.
package node

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bundle/bundle/internal/lab"
)

const (
	// Address is the node's own, for its pods and for a Command.
	Address = "192.0.2.1"
	// PauseImage must be in a mirror, or no pod starts.
	PauseImage = "registry.k8s.io/pause:3.10"
	// Patience bounds a wait on the node, whose many programs share a busy
	// machine with other tests.
	Patience = 5 * lab.Patience
)

// Node is a running node, seen as its administrator.
type Node struct {
	// Disk is a folder that outlasts a Reboot. The node sees it as /var/lib.
	Disk string
	// Mirrors is the folder from which containerd reads its hosts.toml files.
	Mirrors string
	// Certificate is valid for Address.
	Certificate lab.Certificate
	// Booted is the time of the last boot.
	Booted time.Time

	// owner is the test whose end stops the node.
	owner   testing.TB
	cgroups cgroups
	init    *lab.Process
	initPID int
}

// Start boots a node, waits until it is Ready, and removes it when the test ends.
func Start(t testing.TB) *Node {
	t.Helper()
	requireMachine(t)
	disk, err := os.MkdirTemp("", "lab-node-")
	check(t, err)
	n := &Node{Disk: disk, owner: t}
	n.startCleaner(t)
	n.cgroups, err = cgroupsFor(disk)
	check(t, err)
	n.install(t)
	n.boot(t)
	return n
}

// Reboot kills all that runs on the node, as a power cut would, and boots it
// again from its disk. A Command that still runs is left without a network.
func (n *Node) Reboot(t testing.TB) {
	t.Helper()
	n.init.Stop()
	check(t, n.cgroups.remove())
	n.boot(t)
}

func (n *Node) boot(t testing.TB) {
	t.Helper()
	if err := n.cgroups.create(); err != nil {
		lab.CannotRun(t, "a real node needs cgroups of its own: "+err.Error())
	}
	n.Booted = time.Now()
	cmd := inRole(t, initRole, n.Disk, realPath(t, lab.Dir()))
	cmd.SysProcAttr = inNewNamespaces()
	process := lab.StartProcess(n.owner, cmd)
	n.init, n.initPID = process, cmd.Process.Pid
	n.owner.Cleanup(func() {
		if n.owner.Failed() && n.init == process {
			n.owner.Log(n.report(n.owner))
		}
	})

	// After a reboot the API server first gives the Node's status from before.
	booted := n.Booted.UTC().Format(time.RFC3339)
	n.Eventually(t, func() error {
		heartbeat, err := n.TryKubectl(t, "get", "node", hostname, "-o", `jsonpath={.status.conditions[?(@.reason=="KubeletReady")].lastHeartbeatTime}`)
		if err != nil {
			return err
		}
		if heartbeat <= booted {
			return errors.New("the kubelet has not reported that it is Ready")
		}
		_, err = n.TryKubectl(t, "get", "serviceaccount", "default")
		return err
	})
}

// Command is lab.Command for a program in the node's network, with KUBECONFIG
// set. It sees the machine's files, and can reach the node and nothing else.
func (n *Node) Command(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	enter := []string{"--target", strconv.Itoa(n.initPID), "--net", "--", lab.Tool(t, name)}
	cmd := lab.Command(t, "nsenter", append(enter, args...)...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+n.file("kubeconfig"), "NO_PROXY="+Address, "no_proxy="+Address)
	return cmd
}

// Kubectl runs kubectl, which must succeed, and returns its output.
func (n *Node) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	out, err := n.TryKubectl(t, args...)
	check(t, err)
	return out
}

// TryKubectl is Kubectl for a command that may fail.
func (n *Node) TryKubectl(t testing.TB, args ...string) (string, error) {
	t.Helper()
	flags := []string{"--cache-dir", n.file("kubectl-cache"), "--request-timeout", lab.Patience.String()}
	return lab.Output(n.Command(t, "kubectl", append(flags, args...)...))
}

// Eventually polls until done returns nil. It fails the test after Patience, or
// as soon as the node has died.
func (n *Node) Eventually(t testing.TB, done func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := done(); err != nil; err = done() {
		if n.init.Exited() || time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(time.Second)
	}
}

// report says what a person would look up first: objects and events, then logs.
func (n *Node) report(t testing.TB) string {
	var text strings.Builder
	for _, args := range []string{
		"get --all-namespaces pods",
		"get --all-namespaces ocirepositories,kustomizations",
		"events --all-namespaces --types Warning",
		"logs --namespace flux-system --selector app.kubernetes.io/part-of=flux --prefix",
	} {
		out, err := n.TryKubectl(t, strings.Fields(args)...)
		fmt.Fprintf(&text, "--- kubectl %s\n%s", args, out)
		if err != nil {
			fmt.Fprintln(&text, err)
		}
	}
	fmt.Fprintf(&text, "--- init\n%s\n", n.init.Tail(20))
	for _, service := range services {
		log, _ := os.ReadFile(n.file(service.log()))
		lines := strings.Split(strings.TrimSpace(string(log)), "\n")
		fmt.Fprintf(&text, "--- %s\n%s\n", service.name, strings.Join(lines[max(0, len(lines)-8):], "\n"))
	}
	return text.String()
}

func requireMachine(t testing.TB) {
	t.Helper()
	if inNewNamespaces() == nil {
		lab.CannotRun(t, "a real node needs Linux")
	}
	if os.Geteuid() != 0 {
		lab.CannotRun(t, "a real node needs root")
	}
	if _, err := os.Stat(filepath.Join(cgroupRoot, "memory")); err != nil {
		lab.CannotRun(t, "a real node needs cgroup v1")
	}
	probe := lab.Command(t, "busybox", "true")
	probe.SysProcAttr = inNewNamespaces()
	if err := probe.Run(); err != nil {
		lab.CannotRun(t, "a real node needs the right to make namespaces: "+err.Error())
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
