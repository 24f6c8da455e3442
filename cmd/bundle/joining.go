package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/channel"
	"github.com/bundle/bundle/internal/emit"
)

// currentClusterTimeout limits the look at a cluster that the user has not named, and that may be out of reach.
const currentClusterTimeout = 5 * time.Second

// joiningCluster finds a cluster that may be about to follow a channel, and the settings
// that apply has stored in it. It is the one that the flags name, or else the current
// one. It is nil if there is none, or if the current one is not the channel's.
func (c *call) joiningCluster(ctx context.Context, ch channel.Channel, opts channel.JoiningOptions) (*cluster.Cluster, emit.Site, error) {
	if !c.namesCluster() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, currentClusterTimeout)
		defer cancel()
	}
	var site emit.Site
	target, err := c.connect()
	if err == nil {
		// API discovery takes no context, and would sit out a server that never answers.
		site, err = interruptible(ctx, func() (emit.Site, error) { return ch.SettingsOf(ctx, target, opts) })
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s does not answer", target.Server())
	}
	switch {
	case err == nil:
		return target, site, nil
	case c.namesCluster():
		return nil, emit.Site{}, err
	case !errors.Is(err, cluster.ErrNoKubeconfig) && !errors.Is(err, channel.ErrNotJoining):
		c.out.Warnf("the current cluster was not asked for settings and patches that the channel would undo: %v", err)
	}
	return nil, emit.Site{}, nil
}

// checkJoining refuses to make a cluster follow a channel that would undo its site patches or its pins.
func (c *call) checkJoining(ctx context.Context, ch channel.Channel, promoted emit.Site) error {
	target, stored, err := c.joiningCluster(ctx, ch, channel.JoiningOptions{})
	if errors.Is(err, channel.ErrNotJoining) {
		return nil
	}
	if target == nil {
		return err
	}
	for _, name := range c.list("drop-patch") {
		stored.DropPatch(filepath.Base(name))
	}
	if slices.ContainsFunc(c.list("drop-patch"), func(name string) bool { return promoted.DropPatch(filepath.Base(name)) }) {
		return badInputf("--drop-patch names a patch that comes through the channel: give it to `bundle promote`")
	}
	lacking := promoted.Inherit(stored)
	if len(lacking.Changes) > 0 {
		return badInputf("the cluster at %s has what the channel %s lacks, and following would undo:\n  %s\n"+
			"To add that to the channel, run `bundle promote` again with the cluster's --context or --kubeconfig. To give up a patch, add --drop-patch NAME here",
			target.Server(), ch, strings.Join(lacking.Changes, "\n  "))
	}
	c.out.WarnList("the channel lacks these settings of the cluster at "+target.Server()+". To add them, run `bundle promote` again with its --context or --kubeconfig:", lacking.Flags)
	return nil
}
