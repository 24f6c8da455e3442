package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster/channel"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// followerObjects is what `emit --follow` prints.
func (c *call) followerObjects(ctx context.Context, pullSecret []byte) ([]*unstructured.Unstructured, error) {
	ref, err := oci.ParseReference(c.arg(0))
	switch {
	case err != nil:
		return nil, err
	case ref.Tag != "" || ref.Digest != "":
		return nil, badInputf("with --follow the channel picks the version: give oci://%s", ref.Name())
	case c.has("patch"):
		return nil, badInputf("with --follow the site's patches come through the channel: give them to `bundle promote`")
	}
	keys, err := c.publicKeys(ctx, "key")
	if err != nil {
		return nil, err
	}
	client, ch, err := c.findChannel(ctx, ref, c.String("follow"))
	if err != nil {
		return nil, err
	}
	promotion, err := ch.Read(ctx, client, "", keys)
	if errors.Is(err, sign.ErrUnverified) {
		return nil, fmt.Errorf("%w\nWith --follow, --key is the public half of the --sign-key of `bundle promote`", err)
	}
	if err != nil {
		return nil, err
	}
	if promotion == nil {
		c.out.Warnf("nothing is promoted to %s of %s yet, and the cluster will wait for that; --cluster must be the same here and in `bundle promote`", ch, ch.Layout.Name)
	}
	if setBack := promotion.SetBack(); setBack != "" {
		c.out.Warnf("%s: run `bundle promote` again before a cluster follows it", setBack)
	}
	site := promotion.Site()
	if err := c.overrideSettings(&site); err != nil {
		return nil, err
	}
	site.Registry = cmp.Or(site.Registry, ch.Layout.Prefix)
	if promotion != nil {
		if err := c.checkJoining(ctx, ch, promotion.Site()); err != nil {
			return nil, err
		}
	}
	site.LearnScheme(client, ref.Registry)
	objects, err := ch.Follow(site, keys, channel.FollowOptions{Promotion: promotion, PullSecret: pullSecret})
	if err != nil || !promotion.EndsSync() {
		return objects, err
	}
	return objects, c.checkSyncs(ctx, true)
}
