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

// notifyWithin bounds the requests, and each may take a part of it, so that one
// that hangs does not stop the rest.
const notifyWithin, requestWithin = 10 * time.Second, 3 * time.Second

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

// Notify asks Flux to reconcile now: a channel that the cluster follows, the sources,
// the Kustomizations, then their HelmReleases. A request that fails is reported, and
// the rest are still made.
func Notify(ctx context.Context, c *cluster.Cluster, blueprint string, opts NotifyOptions) ([]Request, error) {
	asking, cancel := context.WithTimeout(ctx, notifyWithin)
	defer cancel()
	s, err := sessionWithin(asking, c, blueprint, opts.WaitOptions)
	if err != nil {
		return nil, err
	}
	if opts.Wait {
		asking = ctx
	}
	var all []Request
	ask := func(stage []*kube.Node, handled func(*kube.Node) bool) {
		requests := make([]Request, len(stage))
		_ = kube.Each(stage, func(i int, n *kube.Node) error {
			requests[i] = s.request(asking, n, opts.Force)
			return nil
		})
		var asked []*kube.Node
		for i, request := range requests {
			if !request.Suspended && request.Error == "" {
				asked = append(asked, stage[i])
				s.Report(cluster.Notified, stage[i].ID)
			}
		}
		if all = append(all, requests...); opts.Wait {
			err = errors.Join(err, s.AwaitEach(ctx, asked, "reconcile", handled))
		}
	}
	// The channel comes first, and the rest is then picked from what it has brought.
	for _, n := range s.following() {
		ask([]*kube.Node{n}, func(n *kube.Node) bool { return !n.HasPendingRequest() && (n.Health().Ready || n.Health().Failed) })
	}
	picked, unknown := s.pick(opts.Names)
	if unknown != nil {
		return all, errors.Join(err, unknown)
	}
	for _, stage := range s.stages(picked, len(opts.Names) == 0) {
		ask(stage, func(n *kube.Node) bool { return !n.HasPendingRequest() })
	}
	return all, err
}

// sessionWithin returns when ctx ends, which a request for API discovery won't.
func sessionWithin(ctx context.Context, c *cluster.Cluster, blueprint string, opts cluster.WaitOptions) (*session, error) {
	var s *session
	done := make(chan error, 1)
	go func() {
		var err error
		s, err = newSession(ctx, c, blueprint, opts)
		done <- err
	}()
	select {
	case err := <-done:
		return s, err
	case <-ctx.Done():
		return nil, fmt.Errorf("the cluster at %s did not answer: %w", c.Server(), ctx.Err())
	}
}

// stages leaves out the children of a named Kustomization, but for its HelmReleases.
func (s *session) stages(picked []*kube.Node, all bool) (stages [3][]*kube.Node) {
	chosen := func(n *kube.Node) bool {
		return all || slices.Contains(picked, n) || n.ID.Kind == object.HelmRelease && slices.Contains(picked, n.Parent)
	}
	nodes := s.withSources(picked, all)
	for _, n := range nodes {
		switch {
		case n.ID.IsSource():
			if !n.Static() && (all || slices.ContainsFunc(nodes, func(reader *kube.Node) bool { return reader.Source == n && chosen(reader) })) {
				stages[0] = append(stages[0], n)
			}
		case !chosen(n):
		case n.ID.Kind == object.HelmRelease:
			stages[2] = append(stages[2], n)
		default:
			stages[1] = append(stages[1], n)
		}
	}
	return stages
}

func (s *session) request(ctx context.Context, n *kube.Node, force bool) Request {
	request := Request{Address: n.ID.String(), Suspended: n.SuspendedOrHeld()}
	if request.Suspended {
		return request
	}
	var also []string
	if force && n.ID.Kind == object.HelmRelease {
		also = append(also, helmv2.ForceRequestAnnotation)
	}
	ctx, cancel := context.WithTimeout(ctx, requestWithin)
	defer cancel()
	if err := s.Kube.RequestReconcile(ctx, n.ID, also...); err != nil {
		request.Error = err.Error()
	}
	return request
}
