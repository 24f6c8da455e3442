package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster/channel"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

func promoteCommand() command {
	return command{
		name:    "promote",
		group:   atTheSite,
		usage:   "REF --channel CHANNEL --key PUB --sign-key KEY",
		summary: "move a channel that clusters follow to a release",
		about: "It publishes what `bundle emit` would print under PREFIX/NAME/channels/CHANNEL, signed with the site's key. " +
			"The tag is the name given to --cluster, or else default. The settings default to those of the promotion before. " +
			"With --kubeconfig or --context, it takes over the settings and patches that `bundle apply` has stored in that cluster. " +
			"Without them, a channel's first promotion is refused if the current cluster has any that it would lack. " +
			"`bundle emit --follow` makes a cluster follow the channel.",
		example: "bundle promote oci://registry.internal/site/shop:1.4.0 --channel stable --cluster plant-7 --key cosign.pub --sign-key site.key",
		flags: withRegistryFlags(withKubeFlags(withSettingFlags(
			&cli.StringFlag{Name: "channel", Usage: "move the channel named `CHANNEL`"},
			&cli.StringFlag{
				Name: "sign-key", EnvVars: []string{"BUNDLE_SIGN_KEY"}, TakesFile: true,
				Usage: "sign with the site's private `KEY`: a file, env://VARIABLE or a KMS's SCHEME://ID; any password comes from $" + passwordVariable + " or a prompt",
			},
			&cli.BoolFlag{Name: "allow-downgrade", Usage: "allow a lower version than the channel's, as in a rollback"},
			&cli.BoolFlag{Name: "move-tags", Usage: "point image tags that lead to other content at this release's images, as is needed where no digest can be added"},
			&cli.BoolFlag{Name: "allow-delete", Usage: "let Flux delete the Namespaces, CRDs and parts of Flux that the release drops, which may be in use"},
			&cli.BoolFlag{Name: "retire", Usage: "remove the dropped Kustomizations that earlier promotions kept suspended"},
			&cli.StringFlag{Name: "previous", Usage: "go on from the promotion `DIGEST`, or from none, whatever the tag points at"},
			&cli.StringSliceFlag{Name: "trust", KeepSpace: true, TakesFile: true, Usage: "accept a previous promotion by the site's former key `PUB`"},
		)...)...),
		run: runPromote,
	}
}

func runPromote(ctx context.Context, c *call) error {
	paceCollector(ctx, heapBudget)
	ref, err := c.siteReference()
	if err != nil {
		return err
	}
	waitForSigner, err := c.loadSigner(ctx, "sign-key")
	if err != nil {
		return err
	}
	client, ch, err := c.findChannel(ctx, ref, c.String("channel"))
	if err != nil {
		return err
	}
	signer, err := waitForSigner()
	if err != nil {
		return err
	}
	opts := channel.PromoteOptions{
		AllowDelete:    c.Bool("allow-delete"),
		AllowDowngrade: c.Bool("allow-downgrade"),
		MoveTags:       c.Bool("move-tags"),
		Retire:         c.Bool("retire"),
	}
	opts.Previous, err = c.previousPromotion(ctx, client, ch, signer.Public())
	if err != nil {
		return err
	}
	site, err := c.settingsToPromote(ctx, ch, ref, &opts)
	if err != nil {
		return err
	}
	s, err := c.openWithClient(ctx, ref, site, client)
	if err != nil {
		return err
	}
	if only := s.release.Record().OnlyCluster; only != "" && ch.Cluster == "" {
		return badInputf("%s was packed for one cluster, and must not reach the others: add --cluster %s", idOf(s.release), only)
	}
	if opts.Previous != nil {
		// --cluster still has to name the tag that the clusters follow, even if the release no longer lists clusters.
		s.site.ForgetUnusedCluster(s.release.Record())
	}
	promoted, err := ch.Promote(ctx, client, s.release, s.site, signer, opts)
	if err != nil {
		return err
	}
	c.out.Promotion(promoted)
	if opts.Previous == nil {
		follow := fmt.Sprintf("bundle emit oci://%s --follow %s --key SITE.pub", ch.Layout.Release(""), ch.Name)
		if ch.Cluster != "" {
			follow += " --cluster " + ch.Cluster
		}
		c.out.Notef("To make a cluster follow it: %s | kubectl apply -f -", follow)
	}
	return c.out.Result(promoted, ui.Promoted(promoted))
}

// settingsToPromote lays the flags over the previous promotion's settings, and over those
// of a cluster that the flags name. It sets opts.Joining to a cluster that may be moving to the channel.
func (c *call) settingsToPromote(ctx context.Context, ch channel.Channel, ref oci.Reference, opts *channel.PromoteOptions) (emit.Site, error) {
	site := opts.Previous.Site()
	isFirst := opts.Previous == nil && !c.has("previous")
	if !isFirst && !c.namesCluster() {
		return c.siteSettings(site, ref)
	}
	target, stored, err := c.joiningCluster(ctx, ch, channel.JoiningOptions{EvenIfFollowing: c.namesCluster()})
	if err != nil {
		return emit.Site{}, err
	}
	opts.Joining = target
	if c.namesCluster() {
		taken := site.Inherit(stored, ch.Layout.Prefix)
		c.out.NoteList("Taking these over from the cluster at "+target.Server()+", for every cluster that follows "+ch.String()+":", taken.All())
		return c.siteSettings(site, ref)
	}

	// The current cluster may be a staging one, whose settings and patches must not reach
	// the channel. Its pins are safe to take: they only add the digests that the release has signed.
	site.PinnedImages = stored.PinnedImages
	site, err = c.siteSettings(site, ref)
	if err != nil || target == nil {
		return site, err
	}
	lacking, err := c.lackingSettings(ch, site, stored)
	if len(lacking) == 0 {
		return site, err
	}
	return emit.Site{}, badInputf("the current cluster, at %s, has these, and the new channel %s would not:\n  %s\n"+
		"If that cluster is to follow the channel, add its --context or --kubeconfig, which takes them over. If not, add --previous none",
		target.Server(), ch, strings.Join(lacking, "\n  "))
}

// findChannel locates a channel of the blueprint that ref names, for the cluster of --cluster.
func (c *call) findChannel(ctx context.Context, ref oci.Reference, name string) (*oci.Client, channel.Channel, error) {
	ca, err := c.certificateAuthorities()
	if err != nil {
		return nil, channel.Channel{}, err
	}
	named := release.LayoutOf(ref)
	login := c.siteLogin(nil, emit.Site{Registry: named.Prefix}, ref)
	client, err := c.clientWith(ctx, ref.Registry, oci.ClientOptions{CA: ca, PlainHTTP: c.Bool("plain-http"), OtherLogin: login})
	if err != nil {
		return nil, channel.Channel{}, err
	}
	layout, err := release.FindLayout(ctx, client, named.Prefix, named.Name)
	return client, channel.Channel{Layout: layout, Name: name, Cluster: c.String("cluster")}, err
}

// previousPromotion reads the promotion that the new one follows: the channel's
// current one, or that of --previous. It is nil if there is none.
func (c *call) previousPromotion(ctx context.Context, client *oci.Client, ch channel.Channel, own sign.PublicKey) (*channel.Promotion, error) {
	at := digest.Digest(c.String("previous"))
	if at == "none" {
		return nil, nil
	}
	if at != "" && at.Validate() != nil {
		return nil, badInputf("--previous takes a promotion's whole digest, sha256:…, or none")
	}
	keys, err := c.publicKeys(ctx, "trust")
	if err != nil {
		return nil, err
	}
	previous, err := ch.Read(ctx, client, at, append(keys, own))
	if errors.Is(err, sign.ErrUnverified) {
		err = fmt.Errorf("%w\nIf the site has changed its key, add --trust OLD.pub.\n"+
			"If the tag was tampered with, add --previous DIGEST: `bundle status %s --json` has the last good one, as the revision of %[2]s-channel.\n"+
			"--previous none starts afresh, without the stored settings, and without holding anything that the clusters run now", err, ch.Layout.Name)
	}
	return previous, err
}
