package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// This file keeps apart two copies of a blueprint that are applied at the same time. The
// objects of the first may not exist yet when the second looks for owners. So copies take
// turns until their roots are in the cluster, and the second reads the first one's release.

// copiesTurn is one copy's turn. The zero value is ready, and does nothing for a release that is no copy.
type copiesTurn struct{ release func() }

// takeAfter has open also wait for the turn, and then read the cluster again.
func (t *copiesTurn) takeAfter(open openInSession) openInSession {
	return func(ctx context.Context, s *cluster.Session) (Target, error) {
		target, err := open(ctx, s)
		if err != nil || target.Release.Record().CopyOf == "" {
			return target, err
		}
		// No blueprint's name has a dot, so this is no blueprint's own Lease.
		t.release, err = s.TakeLease(ctx, target.Release.Record().CopyOf+".copies", "apply")
		if err != nil {
			return Target{}, err
		}
		return target, s.Refresh(ctx)
	}
}

// end lets the next copy go on. It is a phase of [Run], and can be repeated.
func (t *copiesTurn) end(context.Context) error {
	if t.release != nil {
		t.release()
		t.release = nil
	}
	return nil
}

// checkApartFromUnfinished refuses a copy with objects that Flux has yet to make for its original, or for another copy.
func checkApartFromUnfinished(ctx context.Context, tree *kube.Tree, c *change) error {
	original := c.target.Release.Record().CopyOf
	if original == "" {
		return nil
	}
	var refs []oci.Reference
	for _, n := range tree.Nodes {
		root := n.Root()
		name := root.GetLabels()[emit.BlueprintLabel]
		isRelated := name != tree.Blueprint && (name == original || transition.CopyOf(n) == original)
		if !isRelated || hasMadeItsObjects(n) {
			continue
		}
		ref := c.target.Prefix.Repository(name)
		ref.Digest = digest.Digest(root.GetAnnotations()[emit.DigestAnnotation])
		if ref.Digest.Validate() == nil && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	var neighbours []cluster.Neighbour
	for _, ref := range refs {
		found, err := release.InRegistry(c.target.Client, ref).Inspect(ctx)
		switch {
		case errors.Is(err, oci.ErrNotFound), errors.Is(err, oci.ErrDenied): // it comes from another prefix
		case err != nil:
			return fmt.Errorf("compare this copy's objects with those of %s: %w", ref, err)
		default:
			neighbours = append(neighbours, cluster.Neighbour{Unverified: found, Where: "in this cluster"})
		}
	}
	return cluster.CheckApart(ctx, c.desired, neighbours)
}

// hasMadeItsObjects also works for another blueprint's node, whose source the tree lacks.
func hasMadeItsObjects(n *kube.Node) bool {
	if n.ID.Kind == object.Kustomization {
		return n.Field("status", "observedGeneration") == n.GetGeneration()
	}
	return n.ID.IsSource() || n.Health().Ready
}
