package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// readSyncs reads the syncs that have made some Kustomizations. It passes over one that is gone.
func (c *Cluster) readSyncs(ctx context.Context, roots []*kube.Node) (syncs []transition.Sync, err error) {
	for _, root := range roots {
		sync := transition.Sync{Root: root}
		sync.Instance, err = c.Kube.Read(ctx, kube.InstanceOf(root.Object))
		if err != nil {
			return nil, err
		}
		if !sync.Exists() {
			continue
		}
		sync.Source, err = c.Kube.Read(ctx, sync.SourceID())
		if err != nil {
			return nil, err
		}
		syncs = append(syncs, sync)
	}
	return syncs, nil
}

// EndSync removes a FluxInstance's sync, and leaves what the Flux Operator has made for it.
// The sync's Kustomization must be held, and its source protected.
func (s *Session) EndSync(ctx context.Context, sync transition.Sync) error {
	// This mark stays for good, since Helm or Terraform may bring the sync back and then remove it again.
	if err := s.Kube.KeepFromOperator(ctx, sync.Root.ID); err != nil {
		return err
	}
	generation, err := s.Kube.RemoveSync(ctx, sync.Instance)
	if err != nil {
		return err
	}
	s.Report(Applied, sync.InstanceID())

	// A run of the operator that began before could still take the Kustomization back.
	err = s.Poll(ctx, func() (bool, error) {
		instance, err := s.Kube.Read(ctx, sync.InstanceID())
		if err != nil {
			return false, err
		}
		s.Progress(Event{Address: sync.InstanceID().String(), Step: Waiting, Message: "the Flux Operator has yet to see that its sync is gone", Total: 1})
		return instance == nil || kube.HasLeftBehind(instance, generation), nil
	})
	if err != nil {
		return fmt.Errorf("%w: the Flux Operator has yet to see that %s has no sync. Check that it runs, and run this again", err, sync.InstanceID())
	}
	if sync.Source == nil {
		return nil
	}
	return s.Kube.DisownFromInstance(ctx, sync.SourceID())
}

// ErrUnprotectedSync says that what emit prints is not yet safe to apply to a cluster.
var ErrUnprotectedSync = errors.New("the Flux Operator could delete every workload as its sync ends")

const (
	// annotateSyncs selects the Kustomization of every sync, whatever its name.
	annotateSyncs = "kubectl annotate kustomizations.kustomize.toolkit.fluxcd.io -A -l " + object.OperatorGroup + "/name "
	// ProtectSyncsCommand does what [kube.Client.KeepFromOperator] does.
	ProtectSyncsCommand = annotateSyncs + "--field-manager=" + string(kube.Manager) + " " + object.OperatorGroup + "/prune=disabled"
	// kubectl writes nothing for a mark that is there, so one with the wrong field manager has to go first.
	unmarkSyncsCommand = annotateSyncs + object.OperatorGroup + "/prune-"
)

// CheckSyncs fails with [ErrUnprotectedSync] if a sync's Kustomization has no lasting mark.
// What emit prints has the mark too, but each run of the
// operator undoes what kubectl has set, also one in the seconds before Flux removes the sync.
func (c *Cluster) CheckSyncs(ctx context.Context) error {
	instances, err := c.Kube.Find(ctx, object.NewID(object.FluxInstance, "", ""))
	if err != nil {
		return err
	}
	for _, instance := range instances {
		if instance.Field("spec", "sync") == nil {
			continue
		}
		id := transition.SyncRootOf(instance)
		root, err := c.Kube.Read(ctx, id)
		if err != nil {
			return err
		}
		if root == nil {
			continue
		}
		isMarked, lasts := kube.KeptFromOperator(root)
		if lasts {
			continue
		}
		commands := ProtectSyncsCommand
		if isMarked {
			commands = unmarkSyncsCommand + "\n  " + commands
		}
		return fmt.Errorf("%s syncs the cluster through %s, and %w.\nAdopt the cluster with `bundle apply --adopt`. Or run this there, and then emit again:\n  %s",
			object.IDOf(instance.Unstructured), id, ErrUnprotectedSync, commands)
	}
	return nil
}
