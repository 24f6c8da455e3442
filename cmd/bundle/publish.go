package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/pack"
	"github.com/bundle/bundle/pkg/release"
)

// releaseID gives the first fields in the JSON of every result about one release.
type releaseID struct {
	Name    string        `json:"name"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
}

func idOf(r *release.Release) releaseID {
	return releaseID{Name: r.Record().Name, Version: r.Record().Version, Digest: r.Digest()}
}

func (i releaseID) String() string { return i.Name + " " + i.Version }

func describeContents(images, charts, sources, files int) string {
	text := ui.Count(images, "image") + ", " + ui.Count(charts, "chart") + ", " + ui.Count(sources, "source")
	if files > 0 {
		text += ", " + ui.Count(files, "file")
	}
	return text
}

// withPublishFlags adds to a command's own flags those that [call.publish] and [call.client] read.
func withPublishFlags(own ...cli.Flag) []cli.Flag {
	return withRegistryFlags(append(own,
		&cli.BoolFlag{Name: "overwrite", Usage: "replace other content that is published under this version"},
		&cli.BoolFlag{Name: "move-tags", Usage: "point image tags that lead to other content at this release's images, except those that another blueprint has"},
		&cli.BoolFlag{Name: "flat", Usage: "keep every repository one level below PREFIX, for a registry that limits depth; other commands detect it"},
		&cli.BoolFlag{Name: "repair", Usage: "read back all that the registry claims to have, and replace what is lost or damaged"},
	)...)
}

type publishResult struct {
	releaseID
	release.Published
	Ref string `json:"ref"`
	*pack.Result
}

// publish puts a release in a registry, and prints its REF. built is nil unless
// this run made the release.
func (c *call) publish(ctx context.Context, r *release.Release, client *oci.Client, prefix oci.Prefix, built *pack.Result) error {
	var others release.OtherBuilds
	if c.Bool("move-tags") {
		var err error
		others, err = r.OtherBuilds(ctx, client.ForWriting(), prefix)
		if err != nil {
			return err
		}
	}
	if patching, _ := r.Patching(); len(patching.Patches) > 0 {
		paceCollector(ctx, heapBudget)
	}
	progress := c.out.Progress("Publishing")
	published, err := release.Publish(ctx, r, client, prefix, release.PublishOptions{
		Overwrite: c.Bool("overwrite"), MoveTags: c.Bool("move-tags"), Flat: c.Bool("flat"), Repair: c.Bool("repair"), Progress: progress,
		CacheDir: upstream.DefaultCacheDir(),
		MayMove:  func(image oci.Reference) bool { return others.OfOtherBlueprints(image) == "" },
	})
	progress.Stop()
	if err != nil {
		return err
	}
	for _, moved := range published.MovedTags {
		c.out.Notef("Moved the tag of %s from %.19s to %.19s.", moved.Image, moved.Found, moved.Want)
	}
	unshared := c.warnOfSharedTags(published.TagConflicts, others)
	c.warnOfTagConflicts(unshared)
	c.out.NoteList("The registry's tags are immutable, so these did not get every signature in both formats. Flux still finds a trusted one:", published.PartlySigned)
	c.out.WarnList(fmt.Sprintf("the registry's tags are immutable, so cosign won't find %s. Let tags that start with sha256- change, and run this again:",
		ui.Count(len(published.Unlisted), "new attachment")), published.Unlisted)
	if published.Changed {
		record := r.Record()
		c.out.Notef("Published %s (%s), uploading %s.", idOf(r),
			describeContents(len(record.Images), len(record.Charts), len(record.Sources), len(record.Files)), ui.Size(published.Uploaded))
	} else {
		c.out.Notef("%s is already there; nothing was written.", idOf(r))
	}

	ref := "oci://" + published.Ref.Name() + "@" + r.Digest().String()
	if err := c.out.Result(publishResult{idOf(r), published, ref, built}, ref); err != nil {
		return err
	}
	byVersion := published.Ref.WithTag(published.Ref.Tag)
	c.out.Next(slices.Concat([]string{"plan", "oci://" + byVersion.String()}, c.publicKeyArgs(), c.registryArgs())...)
	return nil
}

// warnOfTagConflicts names the images that nodes would pull in another build than the release has.
func (c *call) warnOfTagConflicts(conflicts []release.TagConflict) {
	c.out.WarnList(fmt.Sprintf("the site has other content under %s. %s run `bundle import` with --move-tags:",
		ui.Count(len(conflicts), "image tag"), pinAdvice), ui.Each(conflicts, "%s"))
}

const pinAdvice = "`bundle apply` and `bundle promote` add the signed digests where they can. For any other way to install,"

// warnOfSharedTags names the tags that --move-tags has left to other blueprints, and returns the other conflicts.
func (c *call) warnOfSharedTags(conflicts []release.TagConflict, others release.OtherBuilds) (rest []release.TagConflict) {
	var shared []string
	for _, conflict := range conflicts {
		if use := others.OfOtherBlueprints(conflict.Image); use != "" {
			shared = append(shared, use)
		} else {
			rest = append(rest, conflict)
		}
	}
	c.out.WarnList("--move-tags leaves these tags to the other blueprints that have them. "+pinAdvice+
		" give each blueprint a prefix of its own, or `bundle prune` the releases with the other build and run this again:", shared)
	return rest
}
