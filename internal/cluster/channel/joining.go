package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/pkg/blueprint"
)

// ErrNotJoining says that a cluster has no settings that a channel should take over.
var ErrNotJoining = errors.New("it has no settings for this channel")

// JoiningOptions adjust [Channel.SettingsOf].
type JoiningOptions struct {
	// EvenIfFollowing accepts settings that a channel has replaced already.
	EvenIfFollowing bool
	// EvenFromElsewhere accepts a cluster that takes its releases from another registry or prefix.
	EvenFromElsewhere bool
}

// SettingsOf returns the settings that apply has stored in a cluster. It fails with
// [ErrNotJoining] if there are none, if they are for another of the blueprint's
// clusters or for another registry, or if a channel has replaced them already.
func (c Channel) SettingsOf(ctx context.Context, target *cluster.Cluster, opts JoiningOptions) (emit.Site, error) {
	notJoining := func(why string, args ...any) error {
		return fmt.Errorf("%w: the cluster at %s %s, so %w: check --context and --kubeconfig, or leave them out",
			blueprint.ErrInvalid, target.Server(), fmt.Sprintf(why, args...), ErrNotJoining)
	}
	state, err := target.ReadState(ctx, c.Layout.Name)
	if err != nil {
		return emit.Site{}, err
	}
	if len(state.History) == 0 {
		return emit.Site{}, notJoining("has had no `bundle apply` of %s", c.Layout.Name)
	}
	if name := state.Site.Cluster; name != "" && c.Cluster != "" && name != c.Cluster {
		return emit.Site{}, notJoining("was installed as %q, not %q", name, c.Cluster)
	}
	tree, err := target.Kube.ReadTree(ctx, c.Layout.Name)
	if err != nil {
		return emit.Site{}, err
	}
	isFollowing := tree.Follower != nil && len(kube.Inventory(tree.Follower.Object)) > 0
	if isFollowing && !opts.EvenIfFollowing {
		return emit.Site{}, notJoining("follows %s already", cluster.ChannelOf(tree))
	}
	// If the cluster has its own name for the registry, the two names can't be compared.
	from, err := cluster.ReleaseRepository(tree, state.History)
	isFromElsewhere := err == nil && state.Site.Registry.Registry == "" && from.Name() != c.Layout.Release("").Name()
	if isFromElsewhere && !opts.EvenFromElsewhere {
		return emit.Site{}, notJoining("takes its releases from %s", from.Name())
	}
	return target.Site(ctx, c.Layout.Name)
}

// UndonePatches warns of the site patches that apply has stored in a cluster, and that
// the channel which it has followed since does not have. It is empty if there are none.
func UndonePatches(state *cluster.SiteState, installed cluster.Installed) []string {
	var undone []string
	for _, patch := range state.Site.Patches {
		isInEffect := slices.ContainsFunc(installed.Patches, func(label string) bool { return strings.HasPrefix(label, patch.Name+" (") })
		if installed.Channel != "" && !isInEffect {
			undone = append(undone, patch.String())
		}
	}
	if len(undone) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the channel %s lacks site patches that `bundle apply` gave this cluster, so they are not in effect. "+
		"To add them, run `bundle promote` with this cluster's --context. If they are no longer needed, delete %s:\n  %s",
		installed.Channel, state.ID(), strings.Join(undone, "\n  "))}
}
