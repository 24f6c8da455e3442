package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/cluster/status"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// checkRunning explains what status has against a blueprint. What runs does not
// count against another release, which may be the one that mends it.
func (e *examination) checkRunning(ctx context.Context, s *subject) {
	if s.tree == nil || s.toInstall && (s.release == nil || cluster.InstalledIn(s.tree).Digest != s.release.Digest()) {
		return
	}
	if len(s.tree.Roots) == 0 && s.tree.Follower == nil {
		e.explainNotInstalled(ctx, s)
		return
	}
	found, err := status.Read(ctx, e.cluster, s.name, status.Options{})
	if e.failed("whether "+s.name+" runs", err) {
		return
	}
	for _, warning := range found.Warnings {
		e.warnf("%s", warning)
	}
	e.explainPods(ctx, found.Pods)
	podsAreAtFault := e.checkPodCreation(ctx, s) || len(found.Pods) > 0
	e.explainObjects(s, found.Objects, podsAreAtFault)
	if found.Ready && !podsAreAtFault {
		e.passf("%s %s is installed, and all of it runs", found.Name, found.Version)
	}
}

func (e *examination) explainNotInstalled(ctx context.Context, s *subject) {
	for _, source := range s.tree.Sources {
		if source.Health().Failed {
			e.explainSource(source.ID.String(), e.cluster.Kube.Explain(ctx, source))
		}
	}
	e.add(Finding{
		Problem: NotReady,
		Cause:   fmt.Sprintf("%s is not installed in this cluster, or its first install stopped early.", s.name),
		Cure:    "Check the name, and that the kubeconfig is this site's. To install it, run `bundle doctor REF --key PUB`, and then `bundle apply REF --key PUB`.",
	})
}

// explainObjects reports the Flux objects that have failed themselves, and not those that wait for them.
func (e *examination) explainObjects(s *subject, objects []status.ObjectStatus, podsAreAtFault bool) {
	nodes := map[string]*kube.Node{}
	for _, n := range s.tree.Nodes {
		nodes[n.ID.String()] = n
	}
	var unready []*kube.Node
	for _, o := range objects {
		if n := nodes[o.Address]; n != nil && !o.Ready {
			unready = append(unready, n)
		}
	}
	causes := s.tree.RootCauses(unready)
	var suspended []string
	for _, o := range objects {
		n := nodes[o.Address]
		switch {
		case o.Ready && o.Suspended:
			suspended = append(suspended, o.Address)
		case o.Ready, n != nil && !slices.Contains(causes, n):
		case n != nil && n.SuspendedByUser():
			e.add(Finding{
				Problem: NotReady,
				Cause:   fmt.Sprintf("Someone has suspended %s, so Flux leaves it as it is.", o.Address),
				Cure:    fmt.Sprintf("Run `kubectl patch %s %s -n %s --type merge -p '{\"spec\":{\"suspend\":false}}'`.", strings.ToLower(n.ID.Kind), n.ID.Name, n.ID.Namespace),
			}, o.Message)
		case n != nil && n.ID.IsSource() && n.Health().Reason != "":
			e.explainSource(o.Address, o.Message)
		case n != nil && n.Health().IsOwnFailure() && (!podsAreAtFault || !n.Applied()):
			e.add(Finding{
				Problem: NotReady,
				Cause:   fmt.Sprintf("Flux has failed on %s.", o.Address),
				Cure: fmt.Sprintf("Mend what the message names, and have Flux try again: `bundle notify %s --force`. "+
					"If this began with an upgrade, `bundle rollback %[1]s --key PUB` goes back.", s.name),
			}, o.Message)
		case !podsAreAtFault:
			e.add(Finding{
				Problem: NotReady,
				Cause:   fmt.Sprintf("A part of %s is not ready yet.", s.name),
				Cure:    fmt.Sprintf("`bundle status %s --wait` waits for it. If an apply was interrupted, run that again.", s.name),
			}, o.Address+": "+o.Message)
		}
	}
	if len(suspended) > 0 {
		e.warnf("these are suspended, so Flux neither upgrades nor repairs them: %s", strings.Join(suspended, ", "))
	}
}

// explainSource reports a source that Flux can't fetch, unless a fault of the registry or of the login explains that.
func (e *examination) explainSource(address, message string) {
	if e.hasRegistryFinding() || e.has(Login) {
		return
	}
	f := Finding{
		Problem: Flux,
		Cause:   "Flux can't fetch or verify the release from inside the cluster.",
		Cure: "Check that Pods can reach the registry under the name in the message: they ask the cluster's DNS, and not /etc/hosts. " +
			"`bundle apply` takes another name with --registry, the CA with --ca, and a login with --pull-secret. " +
			"If the registry was away for a while, `bundle notify BLUEPRINT` has Flux try again now.",
	}
	switch {
	case unknownAuthority.MatchString(message):
		f = Finding{Problem: Certificate, Cause: "Flux does not trust the registry's certificate authority (CA).", Cure: "Run `bundle apply` again, with the registry's CA as --ca FILE."}
	case loginRefused.MatchString(message):
		f = fluxLoginRefused
	}
	e.add(f, address+": "+message)
}

// hasRegistryFinding reports whether the registry has a fault that makes every pull fail.
func (e *examination) hasRegistryFinding() bool {
	isUnreadable := func(s *subject) bool { return s.ref.Registry != "" && s.client == nil }
	return e.has(Registry, Certificate, Login, Clock) && slices.ContainsFunc(e.subjects, isUnreadable)
}

// checkPodCreation reports whether the cluster refuses the Pods of a Deployment, as for a quota. Then no Pod shows a fault.
func (e *examination) checkPodCreation(ctx context.Context, s *subject) (isRefused bool) {
	namespaces := pods.NamespacesOf(s.tree.Roots...)
	deployments := make([][]*object.Object, len(namespaces))
	err := kube.Each(namespaces, func(i int, namespace string) (err error) {
		deployments[i], err = e.cluster.Kube.Find(ctx, object.ID{Group: "apps", Kind: "Deployment", Namespace: namespace})
		return err
	})
	e.failed("the Deployments of "+s.name, err)
	for _, deployment := range slices.Concat(deployments...) {
		owner := s.tree.Find(kube.OwnerOf(deployment))
		if failure := creationFailure(deployment); failure != "" && owner != nil && s.tree.Has(owner) {
			isRefused = true
			e.add(Finding{
				Problem: Pod,
				Cause:   "The cluster refuses to create some Pods.",
				Cure:    "Have the cluster's administrator change the quota or the policy that the message names, or send the message to the publisher.",
			}, e.cluster.Kube.Hider(ctx, owner)(deployment.Address()+": "+failure))
		}
	}
	return isRefused
}

// creationFailure says why a Deployment's Pods are refused, if they are.
func creationFailure(deployment *object.Object) string {
	conditions, _ := deployment.Field("status", "conditions").([]any)
	for _, entry := range conditions {
		if c, _ := entry.(map[string]any); c["type"] == "ReplicaFailure" && c["status"] == "True" {
			return fmt.Sprint(c["message"])
		}
	}
	return ""
}

// explainPods makes one finding for each workload and problem, however many replicas have it.
func (e *examination) explainPods(ctx context.Context, failures []pods.Finding) {
	for _, alike := range pods.Group(failures) {
		failure := alike[0]
		if failure.Problem == pods.CannotPull && e.hasRegistryFinding() {
			continue
		}
		finding := e.podFinding(ctx, failure)
		if mayQuoteSecrets(failure) {
			failure.Message = e.withoutSecrets(ctx, failure)
		}
		e.add(finding, failure.String())
	}
}

// These match the kubelet's words for what a container or a volume lacks.
var (
	absentObject = regexp.MustCompile(`(secret|configmap)s? "([^"]+)" not found`)
	absentKey    = regexp.MustCompile(`couldn't find key (\S+) in (Secret|ConfigMap) \S+/(\S+)`)
)

func (e *examination) podFinding(ctx context.Context, failure pods.Finding) Finding {
	namespace, workload := failure.Pod.Namespace, failure.Owner.Workload
	asItIs := func(text string) string { return text } // status has hidden what is secret
	if match := absentObject.FindStringSubmatch(failure.Message); match != nil && !mayQuoteSecrets(failure) {
		kind := map[string]string{"secret": object.Secret, "configmap": object.ConfigMap}[match[1]]
		return missing(object.NewID(kind, namespace, match[2]), "", asItIs)
	}
	if match := absentKey.FindStringSubmatch(failure.Message); match != nil && !mayQuoteSecrets(failure) {
		return missing(object.NewID(match[2], namespace, match[3]), match[1], asItIs)
	}
	logs := fmt.Sprintf("kubectl logs %s -n %s", failure.Pod.Name, namespace)
	f := Finding{Problem: Pod}
	switch {
	case failure.Problem == pods.CannotPull && failure.Reason != "InvalidImageName" && failure.Reason != "ErrImageNeverPull":
		return e.pullFinding(ctx, failure)
	case strings.Contains(failure.Message, "exec format error"):
		return e.wrongPlatform()
	case failure.Reason == "FailedCreatePodSandBox", failure.Reason == "NetworkNotReady":
		return noSandbox
	case strings.Contains(strings.ToLower(failure.Message), "persistentvolumeclaim"):
		f.Problem = StorageClass
		f.Cause = fmt.Sprintf("%s waits for disk space that the cluster has not given it.", workload)
		f.Cure = fmt.Sprintf("`kubectl describe pvc -n %s` says why. Check that the storage driver runs, and has room.", namespace)
	case failure.Reason == "Unschedulable":
		f.Cause = fmt.Sprintf("No node can take %s.", workload)
		f.Cure = "The message says what each node lacks. Add memory, processors or a node, or give a node the label that the Pod asks for."
	case failure.Problem == pods.Crashing:
		f.Cause = fmt.Sprintf("The program in %s starts, and then crashes.", workload)
		f.Cure = fmt.Sprintf("Read why in its log: `%s -c %s --previous`. If this began with an upgrade, `bundle rollback BLUEPRINT --key PUB` goes back.", logs, failure.Container)
	case failure.Problem == pods.WrongImage:
		f.Cause = fmt.Sprintf("%s runs another image than the signed one.", workload)
		f.Cure = "If an upgrade is under way or has failed, see to that first. Otherwise run `bundle apply` again, and tell the site's security officer if it stays."
	case failure.Problem == pods.NotReady:
		f.Cause = fmt.Sprintf("The program in %s runs, and does not become ready.", workload)
		f.Cure = fmt.Sprintf("Read why in its log: `%s --all-containers`.", logs)
	default:
		f.Cause = fmt.Sprintf("%s can't start.", workload)
		f.Cure = fmt.Sprintf("Mend what the message names. `kubectl describe pod %s -n %s` says more.", failure.Pod.Name, namespace)
	}
	return f
}

var noSandbox = Finding{
	Problem: Node,
	Cause:   "A node can't set up Pods. Mostly its network plugin is missing or down.",
	Cure:    "See whether the network plugin's Pods run, with `kubectl get pods -A -o wide`, and restart that machine.",
}
