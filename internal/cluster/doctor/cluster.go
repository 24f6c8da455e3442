package doctor

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/apply"
)

const freshKubeconfig = "Copy the kubeconfig from a control-plane machine again, and name it with --kubeconfig FILE. " +
	"k3s keeps it in /etc/rancher/k3s/k3s.yaml, RKE2 in /etc/rancher/rke2/rke2.yaml, and kubeadm in /etc/kubernetes/admin.conf."

var clusterCures = certificateCures{
	renew:  "Renew the cluster's certificates: restart k3s or RKE2, or run `kubeadm certs renew all`. " + freshKubeconfig,
	rename: "Put one of those names after `server:` in the kubeconfig.",
	trust:  freshKubeconfig,
}

// reachCluster sets e.cluster if the API server answers, and knows the user.
func (e *examination) reachCluster(ctx context.Context) {
	defer func() {
		if e.cluster == nil {
			e.skipf("Flux, the nodes, your rights and the workloads, since the cluster can't be asked")
		}
	}()
	if e.Cluster == nil {
		e.add(Finding{Problem: Cluster, Cause: "This machine has no kubeconfig that it can use, the file that says how to reach the cluster.", Cure: freshKubeconfig}, e.NoCluster.Error())
		return
	}
	connection := e.Cluster.Kube
	server, _, err := rest.DefaultServerUrlFor(connection.Config)
	if err != nil {
		server = &url.URL{} // the connection was made from the same address
	}
	whose := "the cluster " + server.Host
	go e.greet(ctx, server.Host)
	limited, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	err = connection.Discovery.RESTClient().Get().AbsPath("/api").Do(limited).Error()
	e.checkGreeting(whose, e.greet(ctx, server.Host))
	if err != nil {
		e.add(clusterFinding(whose, err))
		return
	}
	e.cluster = e.Cluster
	version, err := connection.Discovery.ServerVersion()
	if !e.failed("the version of Kubernetes", err) {
		e.passf("%s answers, and runs Kubernetes %s", whose, version.GitVersion)
	}
}

func clusterFinding(whose string, err error) Finding {
	const start = "start Kubernetes there, as with `sudo systemctl start k3s` or `kubelet`"
	if f, ok := certificateFinding(whose, err, clusterCures); ok {
		return f
	}
	if f, ok := connectionFinding(Cluster, whose, err, start); ok {
		return f
	}
	f := Finding{Problem: Cluster, Details: []string{firstLine(err)}}
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		f.Cause = fmt.Sprintf("The login in the kubeconfig is refused by %s. It may have expired.", whose)
		f.Cure = freshKubeconfig
		return f
	}
	f.Cause = fmt.Sprintf("Requests to %s fail.", whose)
	f.Cure = "Check that the kubeconfig names the right cluster, and that its control-plane machines have free disk space. Then restart Kubernetes on them."
	return f
}

// failed reports whether a request to the cluster has failed, and records why. A right
// that is missing only skips the check: a site can be sound though its user may see little.
func (e *examination) failed(what string, err error) bool {
	switch {
	case err == nil:
		return false
	case apierrors.IsForbidden(err):
		e.skipf("%s, for want of a right: %s", what, firstLine(err))
	default:
		e.add(Finding{
			Problem: Cluster,
			Cause:   "The cluster could not be read in full.",
			Cure:    "Follow the message above, and run this again.",
		}, what+": "+firstLine(err))
	}
	return true
}

// checkRights asks for all that apply needs if a release is to be installed, and else for what status needs.
func (e *examination) checkRights(ctx context.Context, s *subject) {
	isAdmin, err := e.cluster.Kube.IsAdministrator(ctx)
	if e.failed("your rights", err) {
		return
	}
	if isAdmin {
		e.passf("you may do everything in the cluster")
		return
	}
	rights, purpose := cluster.RightsToRead(), "see what runs"
	if !s.toInstall && s.tree != nil {
		return // enough could be read
	}
	if s.toInstall && s.release != nil {
		target := apply.Target{Release: s.release, Site: s.site, Client: s.client, Prefix: s.prefix()}
		opts := apply.Options{PullSecret: e.PullSecret, Adopt: true, AllowDowngrade: true, AllowUnchecked: true, Bootstrap: e.needsBootstrap(s)}
		rights, purpose = apply.Rights(ctx, e.cluster, target, opts), "install "+s.String()
	}
	err = e.cluster.Kube.CheckRights(ctx, rights)
	if err == nil {
		e.passf("you have the rights to %s", purpose)
		return
	}
	// The error lists the rights on indented lines, between its cause and its advice.
	missing := slices.DeleteFunc(strings.Split(err.Error(), "\n"), func(line string) bool { return !strings.HasPrefix(line, " ") })
	if len(missing) == 0 {
		e.failed("your rights", err)
		return
	}
	e.add(Finding{
		Problem: Rights,
		Cause:   fmt.Sprintf("You, as %s, lack these rights, and need them to %s.", e.cluster.Kube.User(ctx), purpose),
		Cure:    "Have the cluster's administrator grant them, or pick another user with --kubeconfig or --context.",
	}, missing...)
}

// pressures are the conditions under which a node starts no Pods, and evicts those that it has.
var pressures = map[corev1.NodeConditionType]Finding{
	corev1.NodeDiskPressure:   diskFull,
	corev1.NodeMemoryPressure: {Problem: Node, Cause: "A node is short of memory, and turns Pods away.", Cure: "Stop what else runs on that machine, or give it more memory."},
	corev1.NodePIDPressure:    {Problem: Node, Cause: "A node runs too many processes, and turns Pods away.", Cure: "Restart that machine."},
}

var diskFull = Finding{Problem: Node, Cause: "A node's disk is full.", Cure: "Free some space on that machine: `df -h` shows which disk it is. Keep the pause image, unless the site's registry has it."}

// checkNodes sets e.nodes.
func (e *examination) checkNodes(ctx context.Context) {
	var list corev1.NodeList
	if e.failed("the nodes", e.cluster.Kube.List(ctx, &list)) {
		return
	}
	e.nodes = list.Items
	if len(e.nodes) == 0 {
		e.warnf("the cluster has no nodes, and no Pod runs until one joins")
		return
	}
	for _, node := range e.nodes {
		for _, c := range node.Status.Conditions {
			if f, isPressure := pressures[c.Type]; isPressure && c.Status == corev1.ConditionTrue {
				e.add(f, node.Name+": "+c.Message)
			}
			if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
				e.add(Finding{
					Problem: Node,
					Cause:   "A node is not ready, so no Pod starts on it.",
					Cure:    "Check that the machine is on and connected. Then read its log, as with `sudo journalctl -u k3s -u k3s-agent -u kubelet -n 50`.",
				}, node.Name+": "+c.Message)
			}
		}
	}
	if !slices.ContainsFunc(e.nodes, func(node corev1.Node) bool { return !node.Spec.Unschedulable }) {
		e.add(Finding{Problem: Node, Cause: "Every node is cordoned, as for maintenance, so no new Pod starts.", Cure: "Run `kubectl uncordon " + e.nodes[0].Name + "`, and likewise for the others."})
	}
	if !e.has(Node) {
		e.passf("the nodes (%d) report no fault, and are %s", len(e.nodes), strings.Join(platformsOf(e.nodes), " and "))
	}
	for node, renewed := range e.heartbeats(ctx) {
		e.checkClock("the node "+node, time.Until(renewed))
	}
}

// heartbeats has the time that each Ready node's kubelet wrote last, by its own clock. It writes every ten seconds.
func (e *examination) heartbeats(ctx context.Context) map[string]time.Time {
	var leases coordinationv1.LeaseList
	e.failed("the nodes' clocks", e.cluster.Kube.List(ctx, &leases, client.InNamespace(corev1.NamespaceNodeLease)))
	renewed := map[string]time.Time{}
	for _, lease := range leases.Items {
		if lease.Spec.RenewTime != nil {
			renewed[lease.Name] = lease.Spec.RenewTime.Time
		}
	}
	ofReady := map[string]time.Time{}
	for _, node := range e.nodes {
		if at, hasLease := renewed[node.Name]; hasLease && isReady(node) {
			ofReady[node.Name] = at
		}
	}
	return ofReady
}

func isReady(node corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func platformOf(node corev1.Node) string {
	return node.Status.NodeInfo.OperatingSystem + "/" + node.Status.NodeInfo.Architecture
}

func platformsOf(nodes []corev1.Node) []string {
	var platforms []string
	for _, node := range nodes {
		addOnce(&platforms, platformOf(node))
	}
	return platforms
}
