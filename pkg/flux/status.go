package flux

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// ErrNotDeployed says that the cluster lacks a blueprint, or a Kustomization of it.
var ErrNotDeployed = errors.New("not deployed")

// Installed is the release that a cluster was last given.
type Installed struct {
	Name    string        `json:"name"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
	// Channel is name:tag, for a release that comes through one.
	Channel string `json:"channel,omitempty"`
	// Patches are the site's own, which no signature covers.
	Patches []string `json:"unsignedPatches"`
}

// installedIn gives the highest version among the top-level Kustomizations, less
// those on their way out. They differ only while an apply is unfinished.
func installedIn(tree *kube.Tree) Installed {
	installed := Installed{Name: tree.Blueprint, Channel: channelOf(tree), Patches: []string{}}
	for _, root := range tree.Roots {
		annotations := root.GetAnnotations()
		version := annotations[emit.VersionAnnotation]
		if installed.Version == "" || isOlder(installed.Version, version) && tree.Fate(root) != kube.Drop {
			installed.Version, installed.Digest = version, digest.Digest(annotations[emit.DigestAnnotation])
		}
		for _, patch := range emit.PatchesOf(annotations) {
			if !slices.Contains(installed.Patches, patch) {
				installed.Patches = append(installed.Patches, patch)
			}
		}
	}
	return installed
}

// StatusOptions adjust [Cluster.Status].
type StatusOptions struct {
	WaitOptions
	// Names picks Kustomizations at any depth, as name or namespace/name.
	Names []string
	Wait  bool
}

// Status is how an installed blueprint stands. It holds no secret value.
type Status struct {
	Installed
	Ready bool `json:"ready"`
	// Objects has the sources, and then the tree, parents first.
	Objects []ObjectStatus `json:"objects"`
	// Pods are those in the blueprint's namespaces that can't pull an image.
	Pods []PullFailure `json:"pods"`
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

// Status reads a blueprint's objects, whatever applied them. A wait that ends
// with something not Ready is no error.
func (c *Cluster) Status(ctx context.Context, blueprint string, opts StatusOptions) (*Status, error) {
	s, err := c.session(ctx, blueprint, opts.WaitOptions)
	if err != nil {
		return nil, err
	}
	if _, err := s.pick(opts.Names); err != nil {
		return nil, err
	}
	if opts.Wait {
		err := s.awaitReady(ctx, false, func() ([]*kube.Node, error) {
			picked, err := s.pick(opts.Names)
			return slices.DeleteFunc(s.watched(picked, len(opts.Names) == 0), (*kube.Node).Suspended), err
		})
		if err != nil && !errors.Is(err, ErrNotReady) {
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
	status, nodes := &Status{Installed: installedIn(s.tree), Ready: true}, s.watched(picked, len(opts.Names) == 0)
	for _, n := range nodes {
		o := ObjectStatus{Address: n.ID.String(), Ready: n.Health().Ready, Suspended: n.Paused(), Revision: n.Revision(), Message: c.kube.Explain(ctx, n)}
		if slices.Contains(nodes, n.Parent) {
			o.Parent = n.Parent.ID.String()
		}
		if halfway != nil && o.Ready && slices.Contains(s.tree.Roots, n) && n.GetAnnotations()[emit.DigestAnnotation] != halfway.Digest.String() {
			o.Ready, o.Message = false, "the apply of "+halfway.Version+" has not reached it; run that again"
		}
		if n.Paused() && !n.Suspended() {
			o.Ready, o.Message = false, "an apply or a destroy is holding it; if that was interrupted, run it again"
		}
		status.Objects, status.Ready = append(status.Objects, o), status.Ready && o.Ready
	}
	status.Pods, err = s.unpulled(ctx, picked)
	return status, err
}

// halfApplied gives the last apply, if it left top-level Kustomizations of two
// releases. Each of them may well be Ready.
func (s *session) halfApplied(ctx context.Context) (*Attempt, error) {
	installed := installedIn(s.tree).Digest.String()
	if s.tree.Follower != nil || !slices.ContainsFunc(s.tree.Roots, func(n *kube.Node) bool { return n.GetAnnotations()[emit.DigestAnnotation] != installed }) {
		return nil, nil
	}
	history, err := s.History(ctx, s.blueprint)
	if err != nil || len(history) == 0 || history[len(history)-1].Outcome == "ready" {
		return nil, err
	}
	return &history[len(history)-1], nil
}

// History lists the runs of [Cluster.Apply] for a blueprint, oldest first.
func (c *Cluster) History(ctx context.Context, blueprint string) ([]Attempt, error) {
	k, err := c.kept(ctx, blueprint)
	return append([]Attempt{}, k.history...), err
}

// pick gives the Kustomizations of some names, or else the top-level ones.
func (s *session) pick(names []string) ([]*kube.Node, error) {
	picked, unknown := s.tree.Pick(names)
	switch {
	case len(s.tree.Roots) == 0 && s.tree.Follower == nil:
		return nil, fmt.Errorf("%s is %w on the cluster at %s", s.blueprint, ErrNotDeployed, s.Server())
	case len(unknown) > 0:
		var choices []string
		for n := range s.tree.All() {
			if n.ID.Kind == object.Kustomization {
				choices = append(choices, n.ID.Name)
			}
		}
		return nil, fmt.Errorf("%s is %w; %s has %s", strings.Join(unknown, ", "), ErrNotDeployed, s.blueprint, strings.Join(choices, ", "))
	}
	return picked, nil
}

// withSources lists the sources that some nodes and those below them read, and
// then these nodes. With all, it adds the blueprint's other sources.
func (s *session) withSources(picked []*kube.Node, all bool) []*kube.Node {
	nodes := slices.Collect(kube.Walk(picked...))
	var sources []*kube.Node
	if all {
		sources = slices.Clone(s.tree.Sources)
	}
	for _, n := range nodes {
		if n.Source != nil {
			sources = append(sources, n.Source)
		}
	}
	return kube.Ordered(append(sources, nodes...), func(*kube.Node) []*kube.Node { return nil })
}
