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

// limitForCurrentCluster applies [currentClusterTimeout], unless the flags name a cluster.
func (c *call) limitForCurrentCluster(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.namesCluster() {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, currentClusterTimeout)
}

// joiningCluster finds a cluster that may be about to follow a channel, and the settings
// that apply has stored in it. It is the one that the flags name, or else the current
// one. It is nil if there is none, or if the current one is not the channel's.
func (c *call) joiningCluster(ctx context.Context, ch channel.Channel, opts channel.JoiningOptions) (*cluster.Cluster, emit.Site, error) {
	ctx, cancel := c.limitForCurrentCluster(ctx)
	defer cancel()
	opts.EvenFromElsewhere = c.namesCluster()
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

// checkJoining refuses to make a cluster follow a channel that would undo its settings, its site patches or its pins.
func (c *call) checkJoining(ctx context.Context, ch channel.Channel, promoted emit.Site) error {
	target, stored, err := c.joiningCluster(ctx, ch, channel.JoiningOptions{})
	if errors.Is(err, channel.ErrNotJoining) {
		return nil
	}
	if target == nil {
		return err
	}
	if slices.ContainsFunc(c.list("drop-patch"), func(name string) bool { return promoted.DropPatch(filepath.Base(name)) }) {
		return badInputf("--drop-patch names a patch that comes through the channel: give it to `bundle promote`")
	}
	lacking, err := c.lackingSettings(ch, promoted, stored)
	if len(lacking) == 0 {
		return err
	}
	return badInputf("the cluster at %s has what the channel %s lacks, and following would undo:\n  %s\n"+
		"To add that to the channel, run `bundle promote` again with the cluster's --context or --kubeconfig.\n"+
		"To give it up, add --drop-patch NAME here, or the setting's flag with its default, as in --secret-ref ''.\n"+
		"If another cluster is to follow, name it with --context, or set KUBECONFIG=/dev/null",
		target.Server(), ch, strings.Join(lacking, "\n  "))
}

// lackingSettings lists what a cluster has stored and a promotion lacks, less what the flags replace or give up.
func (c *call) lackingSettings(ch channel.Channel, promoted, stored emit.Site) ([]string, error) {
	for _, name := range slices.Concat(c.list("drop-patch"), c.list("patch")) {
		stored.DropPatch(filepath.Base(name))
	}
	if err := c.overrideSettings(&stored); err != nil {
		return nil, err
	}
	return promoted.Inherit(stored, ch.Layout.Prefix).All(), nil
}
