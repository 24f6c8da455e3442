package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// withSiteFlags adds to a command's own flags those that [call.openAtSite] and [call.connect] read.
func withSiteFlags(own ...cli.Flag) []cli.Flag {
	own = append(own, &cli.BoolFlag{Name: "switch-cluster", Usage: "allow another --cluster than the one that was applied before"})
	return withRegistryFlags(withKubeFlags(withSettingFlags(own...)...)...)
}

// siteRelease is a verified release in a site's registry, with the site's settings.
type siteRelease struct {
	release *release.Release
	site    emit.Site
	client  *oci.Client
	// prefix is where this program reaches the release.
	prefix oci.Prefix
}

// siteReference is the REF in the first argument.
func (c *call) siteReference() (oci.Reference, error) {
	if !isReference(c.arg(0)) {
		return oci.Reference{}, badInputf("%s is not a REF. Flux pulls from a registry, so `bundle import` the archive first, and give the REF that it prints", c.arg(0))
	}
	return oci.ParseReference(c.arg(0))
}

// openAtSite verifies the release that the first argument names. The site's
// settings are those stored in the target cluster, overridden by the flags.
// target may be nil.
func (c *call) openAtSite(ctx context.Context, target *cluster.Cluster) (siteRelease, error) {
	ref, err := c.siteReference()
	if err != nil {
		return siteRelease{}, err
	}
	var stored emit.Site
	if target != nil {
		stored, err = target.Site(ctx, release.LayoutOf(ref).Name)
		if err != nil {
			return siteRelease{}, err
		}
	}
	return c.openWithSettings(ctx, ref, stored, target)
}

// openWithSettings is [call.openAtSite] for a caller that has read the stored
// settings itself.
func (c *call) openWithSettings(ctx context.Context, ref oci.Reference, stored emit.Site, target *cluster.Cluster) (siteRelease, error) {
	site, client, err := c.connectToSite(ctx, target, ref, stored)
	if err != nil {
		return siteRelease{}, err
	}
	return c.openWithClient(ctx, ref, site, client)
}

// connectToSite overrides stored settings with the flags, and makes a client that reaches ref's registry with them.
func (c *call) connectToSite(ctx context.Context, target *cluster.Cluster, ref oci.Reference, stored emit.Site) (emit.Site, *oci.Client, error) {
	site, err := c.siteSettings(stored, ref)
	if err != nil {
		return site, nil, err
	}
	client, err := c.clientWith(ctx, ref.Registry, oci.ClientOptions{CA: site.CA, PlainHTTP: site.PlainHTTP, OtherLogin: c.siteLogin(target, site, ref)})
	return site, client, err
}

// openWithClient verifies the release at ref, and completes the site's settings with what that shows.
func (c *call) openWithClient(ctx context.Context, ref oci.Reference, site emit.Site, client *oci.Client) (siteRelease, error) {
	r, err := c.openVerified(ctx, release.InRegistry(client, ref))
	if errors.Is(err, oci.ErrDenied) && c.has("pull-secret") {
		err = fmt.Errorf("%w\nThe login in --pull-secret is used if you have none that works. Check that it is for %s, and may pull from there", err, ref.Name())
	}
	if err != nil {
		return siteRelease{}, err
	}
	if err := r.CheckFluxVerifies(ctx); err != nil {
		return siteRelease{}, err
	}
	if !c.has("cluster") {
		site.ForgetUnusedCluster(r.Record())
	}
	// With its name stored, the cluster will refuse a release that was packed for another.
	site.Cluster = cmp.Or(site.Cluster, r.Record().OnlyCluster)
	site.LearnScheme(client, ref.Registry)
	return siteRelease{release: r, site: site, client: client, prefix: release.LayoutOf(ref).Prefix}, nil
}

// siteSettings overrides stored settings with the flags. Unless either says
// otherwise, the cluster reaches the registry under the same name as ref has.
func (c *call) siteSettings(stored emit.Site, ref oci.Reference) (emit.Site, error) {
	site := stored
	if err := errors.Join(c.overrideSettings(&site), c.overridePatches(&site)); err != nil {
		return emit.Site{}, err
	}
	if site.Registry.Registry == "" {
		site.Registry = release.LayoutOf(ref).Prefix
	}
	return site, nil
}
