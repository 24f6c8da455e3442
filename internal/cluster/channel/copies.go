package channel

import (
	"context"
	"fmt"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/pkg/release"
)

// checkCopyIsApart refuses a copy with objects that its original, or another copy of that, has
// in any channel for the same cluster. Other blueprints may well go to other clusters.
func (p *promoter) checkCopyIsApart(ctx context.Context, original string) error {
	if original == "" {
		return nil
	}
	promoted, err := release.InChannels(ctx, p.client, p.channel.Layout.Prefix, p.channel.tag())
	if err != nil {
		return fmt.Errorf("compare this copy's objects with those in other channels: %w", err)
	}
	var neighbours []cluster.Neighbour
	for _, other := range promoted {
		isRelated := other.Record.Name == original || other.Record.CopyOf == original
		if isRelated && other.Record.Name != p.Name {
			neighbours = append(neighbours, cluster.Neighbour{Unverified: other.Unverified, Where: "in the channel " + other.Channel})
		}
	}
	return cluster.CheckApart(ctx, p.want, neighbours)
}
