// Package status reports how an installed blueprint stands, and asks Flux to
// reconcile it. Both find the blueprint's objects by their label, so they work
// whether apply, a channel or kubectl installed it. Neither takes the Lease.
package status

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/channel"
	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/kube"
)

// Options adjust [Read].
type Options struct {
	cluster.WaitOptions
	// Names picks Kustomizations at any depth, as name or namespace/name.
	Names []string
	// Wait first waits for all to be Ready.
	Wait bool
}

// Status is how an installed blueprint stands. It holds no secret value.
type Status struct {
	cluster.Installed
	Ready bool `json:"ready"`
	// Objects has the sources, and then the tree, parents first.
	Objects []ObjectStatus `json:"objects"`
	// Pods says what is wrong with the blueprint's Pods. Any finding makes Ready false.
	Pods     []pods.Finding `json:"pods"`
	Warnings []string       `json:"warnings,omitempty"`
}

// ObjectStatus is how a source, Kustomization, HelmRelease, ResourceSet or FluxInstance stands.
type ObjectStatus struct {
	Address string `json:"address"`
	// Parent is the address of what applied the object, if that is listed too.
	Parent    string `json:"parent,omitempty"`
	Ready     bool   `json:"ready"`
	Suspended bool   `json:"suspended,omitempty"`
	Revision  string `json:"revision"`
	Message   string `json:"message"`
}

// Read reports on a blueprint. That something is not Ready, even after waiting,
// is no error: it shows in the result.
func Read(ctx context.Context, c *cluster.Cluster, blueprint string, opts Options) (*Status, error) {
	s, err := c.NewSession(ctx, blueprint, opts.WaitOptions)
	if err != nil {
		return nil, err
	}
	await := awaitReapplying
	if opts.Wait {
		await = awaitReady
	}
	if err := await(ctx, s, opts.Names); err != nil {
		return nil, err
	}
	selected, err := selectNodes(s, opts.Names)
	if err != nil {
		return nil, err
	}
	state, err := s.ReadState(ctx, blueprint)
	if err != nil {
		return nil, err
	}
	overrides, err := findOverrides(ctx, s, state.History)
	if err != nil {
		return nil, err
	}

	status := &Status{Installed: cluster.InstalledIn(s.Tree)}
	status.Objects = describe(ctx, s.Kube, selected, overrides)
	allReady := !slices.ContainsFunc(status.Objects, func(o ObjectStatus) bool { return !o.Ready })

	images := newImageCheck(s, state)
	report, err := checkPods(ctx, s, selected.picked, images)
	if err == nil && opts.Wait && allReady {
		report, err = awaitReplacement(ctx, s, report, func() (podReport, error) { return checkPods(ctx, s, selected.picked, images) })
	}
	if err != nil {
		return nil, err
	}
	status.Pods = s.Redacted(ctx, report.own)
	status.Warnings = slices.Concat(report.warnings(ctx, s), images.warnings(), channel.UndonePatches(state, status.Installed))
	status.Ready = allReady && len(status.Pods) == 0
	return status, nil
}

// awaitReady leaves out what a user has suspended, which would never change.
func awaitReady(ctx context.Context, s *cluster.Session, names []string) error {
	// A name that the cluster lacks is refused at once.
	if _, err := selectNodes(s, names); err != nil {
		return err
	}
	err := s.AwaitReady(ctx, cluster.OnlyWatch, func() ([]*kube.Node, error) {
		selected, err := selectNodes(s, names)
		if err != nil {
			return nil, err
		}
		return slices.DeleteFunc(selected.shown(), (*kube.Node).SuspendedByUser), nil
	})
	if errors.Is(err, cluster.ErrNotReady) {
		return nil
	}
	return err
}

// reapplyLimit is enough for Flux to go over a Kustomization whose workloads are healthy.
const reapplyLimit = 5 * time.Second

// awaitReapplying waits for a moment if all that keeps the blueprint from being Ready is
// that Flux is applying it again. A healthy blueprint would otherwise fail at each interval.
func awaitReapplying(ctx context.Context, s *cluster.Session, names []string) error {
	deadline := time.Now().Add(reapplyLimit)
	isSettled := func() (bool, error) {
		selected, err := selectNodes(s, names)
		if err != nil {
			return true, err
		}
		notReady := slices.DeleteFunc(selected.shown(), func(n *kube.Node) bool { return n.Health().Ready })
		return len(notReady) == 0 || slices.ContainsFunc(notReady, func(n *kube.Node) bool { return !n.IsReapplying() }), nil
	}
	if settled, err := isSettled(); settled {
		return err
	}
	err := s.Poll(ctx, func() (bool, error) {
		if err := s.Refresh(ctx); err != nil {
			return true, err
		}
		settled, err := isSettled()
		return settled || time.Now().After(deadline), err
	})
	if errors.Is(err, cluster.ErrNotReady) {
		return nil
	}
	return err
}

// findOverrides finds what is wrong with objects that Flux itself may call Ready.
func findOverrides(ctx context.Context, s *cluster.Session, history []cluster.Attempt) (overrides, error) {
	if s.Tree.Follower != nil {
		later, err := channel.SetBackFrom(ctx, s.Kube, s.Tree)
		return setBackOverrides(s.Tree, later), err
	}
	return unfinishedApplyOverrides(s.Tree, history), nil
}

func describe(ctx context.Context, c *kube.Client, selected selection, overrides overrides) []ObjectStatus {
	nodes := selected.shown()
	isShown := map[*kube.Node]bool{}
	for _, n := range nodes {
		isShown[n] = true
	}
	var objects []ObjectStatus
	for _, n := range nodes {
		o := ObjectStatus{Address: n.ID.String(), Ready: n.Health().Ready, Suspended: n.SuspendedOrHeld(), Revision: n.Revision()}
		if isShown[n.Parent] {
			o.Parent = n.Parent.ID.String()
		}
		override := overrides[o.Address]
		if override == "" && n.Parent != nil && !isShown[n.Parent] {
			override = overrides[n.Root().ID.String()] // its root is not there to show it
		}
		switch {
		case n.SuspendedOrHeld() && !n.SuspendedByUser():
			o.Ready, o.Message = false, "an apply or a destroy is holding it; if that was interrupted, run it again"
		case o.Ready && override != "":
			o.Ready, o.Message = false, override
		default:
			o.Message = c.Explain(ctx, n)
		}
		objects = append(objects, o)
	}
	if selected.whole {
		objects = append(objects, overrides.forAbsentObjects(objects)...)
	}
	return objects
}
