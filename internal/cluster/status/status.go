// Package status reports how an installed blueprint stands, and asks Flux to reconcile it.
package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// ErrNotDeployed says that the cluster lacks a blueprint, or a Kustomization of it.
var ErrNotDeployed = errors.New("not deployed")

// Options adjust [Read].
type Options struct {
	cluster.WaitOptions
	// Names picks Kustomizations at any depth, as name or namespace/name.
	Names []string
	Wait  bool
}

// Status is how an installed blueprint stands. It holds no secret value.
type Status struct {
	cluster.Installed
	Ready bool `json:"ready"`
	// Objects has the sources, and then the tree, parents first.
	Objects []ObjectStatus `json:"objects"`
	// Pods are those in the blueprint's namespaces that can't pull an image.
	Pods []cluster.PullFailure `json:"pods"`
}

// ObjectStatus is how a source, a Kustomization or a HelmRelease stands.
type ObjectStatus struct {
	Address string `json:"address"`
	// Parent is the address of what applied it, if that is listed.
	Parent    string `json:"parent,omitempty"`
	Ready     bool   `json:"ready"`
	Suspended bool   `json:"suspended,omitempty"`
	Revision  string `json:"revision"`
	Message   string `json:"message"`
}

// Read reads a blueprint's objects, whatever applied them. A wait that ends
// with something not Ready is no error.
func Read(ctx context.Context, c *cluster.Cluster, blueprint string, opts Options) (*Status, error) {
	s, err := newSession(ctx, c, blueprint, opts.WaitOptions)
	if err != nil {
		return nil, err
	}
	if _, err := s.pick(opts.Names); err != nil {
		return nil, err
	}
	if opts.Wait {
		err := s.AwaitReady(ctx, false, func() ([]*kube.Node, error) {
			picked, err := s.pick(opts.Names)
			return slices.DeleteFunc(s.watched(picked, len(opts.Names) == 0), (*kube.Node).SuspendedByUser), err
		})
		if err != nil && !errors.Is(err, cluster.ErrNotReady) {
			return nil, err
		}
	}
	picked, err := s.pick(opts.Names)
	if err != nil {
		return nil, err
	}
	halfway, err := s.halfApplied(ctx)
	if err != nil {
		return nil, err
	}
	status, nodes := &Status{Installed: cluster.InstalledIn(s.Tree), Ready: true}, s.watched(picked, len(opts.Names) == 0)
	for _, n := range nodes {
		o := ObjectStatus{Address: n.ID.String(), Ready: n.Health().Ready, Suspended: n.SuspendedOrHeld(), Revision: n.Revision(), Message: c.Kube.Explain(ctx, n)}
		if slices.Contains(nodes, n.Parent) {
			o.Parent = n.Parent.ID.String()
		}
		if halfway != nil && o.Ready && slices.Contains(s.Tree.Roots, n) && n.GetAnnotations()[emit.DigestAnnotation] != halfway.Digest.String() {
			o.Ready, o.Message = false, "the apply of "+halfway.Version+" has not reached it; run that again"
		}
		if n.SuspendedOrHeld() && !n.SuspendedByUser() {
			o.Ready, o.Message = false, "an apply or a destroy is holding it; if that was interrupted, run it again"
		}
		status.Objects, status.Ready = append(status.Objects, o), status.Ready && o.Ready
	}
	status.Pods, err = s.PullFailures(ctx, picked)
	return status, err
}

// halfApplied gives the last apply, if it left top-level Kustomizations of two
// releases. Each of them may well be Ready.
func (s *session) halfApplied(ctx context.Context) (*cluster.Attempt, error) {
	installed := cluster.InstalledIn(s.Tree).Digest.String()
	if s.Tree.Follower != nil || !slices.ContainsFunc(s.Tree.Roots, func(n *kube.Node) bool { return n.GetAnnotations()[emit.DigestAnnotation] != installed }) {
		return nil, nil
	}
	history, err := s.History(ctx, s.Blueprint)
	if err != nil || len(history) == 0 || history[len(history)-1].Outcome == "ready" {
		return nil, err
	}
	return &history[len(history)-1], nil
}

// pick gives the Kustomizations of some names, or else the top-level ones.
func (s *session) pick(names []string) ([]*kube.Node, error) {
	picked, unknown := s.Tree.Pick(names)
	switch {
	case len(s.Tree.Roots) == 0 && s.Tree.Follower == nil:
		return nil, fmt.Errorf("%s is %w on the cluster at %s", s.Blueprint, ErrNotDeployed, s.Server())
	case len(unknown) > 0:
		var choices []string
		for n := range s.Tree.All() {
			if n.ID.Kind == object.Kustomization {
				choices = append(choices, n.ID.Name)
			}
		}
		return nil, fmt.Errorf("%s is %w; %s has %s", strings.Join(unknown, ", "), ErrNotDeployed, s.Blueprint, strings.Join(choices, ", "))
	}
	return picked, nil
}

// withSources lists the sources that some nodes and those below them read, and
// then these nodes. With all, it adds the blueprint's other sources.
func (s *session) withSources(picked []*kube.Node, all bool) []*kube.Node {
	nodes := slices.Collect(kube.Walk(picked...))
	var sources []*kube.Node
	if all {
		sources = slices.Clone(s.Tree.Sources)
	}
	for _, n := range nodes {
		if n.Source != nil {
			sources = append(sources, n.Source)
		}
	}
	return kube.TopologicalOrder(append(sources, nodes...), func(*kube.Node) []*kube.Node { return nil })
}

// following lists the follower's source and the follower, as far as they exist.
func (s *session) following() []*kube.Node {
	if s.Tree.Follower == nil {
		return nil
	}
	return slices.DeleteFunc([]*kube.Node{s.Tree.Follower.Source, s.Tree.Follower}, func(n *kube.Node) bool { return n == nil })
}

// watched is what status shows. The sources that a channel keeps from the
// previous release count only while something reads them.
func (s *session) watched(picked []*kube.Node, all bool) []*kube.Node {
	if !all {
		return s.withSources(picked, false)
	}
	return append(s.following(), s.withSources(picked, s.Tree.Follower == nil)...)
}

// session adds to a [cluster.Session] the ways in which status and notify pick nodes.
type session struct{ *cluster.Session }

func newSession(ctx context.Context, c *cluster.Cluster, blueprint string, opts cluster.WaitOptions) (*session, error) {
	s, err := c.NewSession(ctx, blueprint, opts)
	return &session{s}, err
}
