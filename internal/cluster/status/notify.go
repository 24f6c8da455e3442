package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

const (
	// notifyLimit is how long notify takes at most, unless it is to wait.
	notifyLimit = 10 * time.Second
	// requestLimit keeps one request that hangs from using up that time.
	requestLimit = 3 * time.Second
)

// NotifyOptions adjust [Notify].
type NotifyOptions struct {
	cluster.WaitOptions
	// Names picks Kustomizations at any depth, as name or namespace/name.
	Names []string
	// Force makes Helm upgrade each release, even if nothing changed.
	Force bool
	// Wait lasts until Flux has handled each request, with whatever result.
	Wait bool
}

// Request is what became of asking Flux to reconcile one object.
type Request struct {
	Address string `json:"address"`
	// Suspended objects are not asked.
	Suspended bool   `json:"suspended,omitempty"`
	Error     string `json:"error,omitempty"`
}

// Notify asks Flux to reconcile now: first a channel that the cluster follows, then
// the sources, the Kustomizations and the Flux Operator's objects, and then the HelmReleases.
// A request that fails is
// reported in the result, and the rest are still made.
func Notify(ctx context.Context, c *cluster.Cluster, blueprint string, opts NotifyOptions) ([]Request, error) {
	if !opts.Wait {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, notifyLimit)
		defer cancel()
	}
	s, err := openSession(ctx, c, blueprint, opts)
	if err != nil {
		return nil, err
	}
	n := &notifier{Session: s, opts: opts}
	for _, node := range channelNodes(s.Tree) {
		n.ask(ctx, []*kube.Node{node}, hasResult)
	}
	// After waiting for the channel, the tree has what the channel brought.
	selected, err := selectNodes(s, opts.Names)
	if err != nil {
		return n.requests, errors.Join(n.waitErr, err)
	}
	sources, kustomizations, releases := selected.toNotify()
	n.ask(ctx, sources, isHandled)
	n.ask(ctx, kustomizations, isHandled)
	n.ask(ctx, releases, isHandled)
	return n.requests, n.waitErr
}

func isHandled(n *kube.Node) bool { return !n.HasPendingRequest() }

func hasResult(n *kube.Node) bool {
	health := n.Health()
	return isHandled(n) && (health.Ready || health.Failed)
}

// waitsThroughOutages says that the user's timeout replaces notify's own limits.
func (o NotifyOptions) waitsThroughOutages() bool { return o.Wait && o.Timeout != 0 }

// openSession keeps to notifyLimit by leaving the reading behind, because a request
// for API discovery does not end with its context.
func openSession(ctx context.Context, c *cluster.Cluster, blueprint string, opts NotifyOptions) (*cluster.Session, error) {
	if opts.waitsThroughOutages() {
		return c.NewSession(ctx, blueprint, opts.WaitOptions)
	}
	var s *cluster.Session
	done := make(chan error, 1)
	go func() {
		var err error
		s, err = c.NewSession(ctx, blueprint, opts.WaitOptions)
		done <- err
	}()
	select {
	case err := <-done:
		return s, err
	case <-time.After(notifyLimit):
		return nil, fmt.Errorf("the cluster at %s did not answer within %s: add --wait and --timeout to wait for it", c.Server(), notifyLimit)
	}
}

// toNotify sorts the selection by kind. Of a Kustomization that the user named,
// it takes the source and all that lies below it, short of other Kustomizations.
func (s selection) toNotify() (sources, kustomizations, releases []*kube.Node) {
	if s.whole {
		sources = slices.Clone(s.tree.Sources)
	}
	for n := range kube.Walk(s.picked...) {
		isRelease := n.ID.Kind == object.HelmRelease
		nearest := n
		for nearest.ID.Kind != object.Kustomization {
			nearest = nearest.Parent
		}
		if !s.whole && !slices.Contains(s.picked, nearest) {
			continue
		}
		if n.Source != nil {
			sources = append(sources, n.Source)
		}
		if isRelease {
			releases = append(releases, n)
		} else {
			kustomizations = append(kustomizations, n)
		}
	}
	sources = slices.DeleteFunc(sources, (*kube.Node).Static)
	return unique(sources), unique(kustomizations), unique(releases)
}

// notifier is one run of [Notify].
type notifier struct {
	*cluster.Session
	opts     NotifyOptions
	requests []Request
	// waitErr gathers the waits that failed.
	waitErr error
}

// ask makes the requests for some nodes side by side and, if notify is to wait,
// waits until reached is true of each node that was asked.
func (n *notifier) ask(ctx context.Context, nodes []*kube.Node, reached func(*kube.Node) bool) {
	requests := make([]Request, len(nodes))
	_ = kube.Each(nodes, func(i int, node *kube.Node) error {
		requests[i] = n.request(ctx, node)
		return nil
	})
	n.requests = append(n.requests, requests...)

	var asked []*kube.Node
	for i, request := range requests {
		if !request.Suspended && request.Error == "" {
			asked = append(asked, nodes[i])
			n.Report(cluster.Notified, nodes[i].ID)
		}
	}
	if n.opts.Wait {
		n.waitErr = errors.Join(n.waitErr, n.AwaitEach(ctx, asked, "reconcile", reached))
	}
}

func (n *notifier) request(ctx context.Context, node *kube.Node) Request {
	request := Request{Address: node.ID.String(), Suspended: node.SuspendedOrHeld()}
	if request.Suspended {
		return request
	}
	if !n.opts.waitsThroughOutages() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestLimit)
		defer cancel()
	}
	var moreAnnotations []string
	if n.opts.Force && node.ID.Kind == object.HelmRelease {
		moreAnnotations = append(moreAnnotations, helmv2.ForceRequestAnnotation)
	}
	if err := n.Kube.RequestReconcile(ctx, node.ID, moreAnnotations...); err != nil {
		request.Error = err.Error()
	}
	return request
}
