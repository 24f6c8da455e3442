package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/release"
)

func listCommand() command {
	return command{
		name:    "list",
		group:   atTheSite,
		usage:   "PREFIX",
		summary: "show the releases that a registry holds",
		about: "PREFIX may end in one blueprint's name. Each release is listed with the channels that point at it. " +
			"No signature is checked: `bundle verify` does that.",
		example: "bundle list oci://registry.internal/site\nbundle list oci://registry.internal/site/shop --json",
		flags:   withRegistryFlags(),
		run:     runList,
	}
}

func runList(ctx context.Context, c *call) error {
	prefix, client, err := c.prefixAndClient(ctx)
	if err != nil {
		return err
	}
	listing, err := release.List(ctx, client, prefix)
	if err != nil {
		return err
	}
	c.out.WarnList(fmt.Sprintf("the list lacks %s that can't be read:", ui.Count(len(listing.Unread), "item")), ui.Each(listing.Unread, "%v"))
	if len(listing.Releases) == 0 {
		c.out.Notef("No release is under %s. PREFIX is the one that import was given.", prefix)
		return c.out.Result(listing.Releases, "")
	}
	rows := [][]string{{"BLUEPRINT", "VERSION", "DIGEST", "IMAGES", "CHARTS", "CHANNELS"}}
	for _, r := range listing.Releases {
		version := r.Version
		if !r.Tagged {
			version += " (unfinished or overwritten)"
		}
		rows = append(rows, []string{
			r.Name, version, fmt.Sprintf("%.19s", r.Digest), strconv.Itoa(r.Images), strconv.Itoa(r.Charts), cmp.Or(strings.Join(r.Channels, ", "), "-"),
		})
	}
	return c.out.Result(listing.Releases, ui.Table(rows))
}
