package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/inspect"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/pack"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

func lockedFlag() cli.Flag {
	return &cli.BoolFlag{Name: "locked", EnvVars: []string{"BUNDLE_LOCKED"}, Usage: "fail unless " + lock.FileName + " pins everything"}
}

func trustedRootFlag() cli.Flag {
	return &cli.StringFlag{Name: "trusted-root", EnvVars: []string{"BUNDLE_TRUSTED_ROOT"}, TakesFile: true, Usage: "check upstreams' keyless signatures against Sigstore's trusted_root.json in `FILE`"}
}

func versionFlag() cli.Flag {
	return &cli.StringFlag{Name: "version", Usage: "release as `VERSION`, in place of the blueprint's"}
}

func clusterFlag() cli.Flag {
	return &cli.StringFlag{Name: "cluster", EnvVars: []string{"BUNDLE_CLUSTER"}, Usage: "take the cluster `NAME`, where the blueprint lists several"}
}

// onlyClusterFlag has no variable, since one that is exported for a site's commands must not shrink a release.
func onlyClusterFlag() cli.Flag {
	return &cli.StringFlag{Name: "cluster", Usage: "carry only what the cluster `NAME` needs, as the version VERSION+cluster.NAME"}
}

// loadBlueprint reads the blueprint that the first argument names, and makes a
// client for its upstreams. loginHost is the registry that --username and its
// password are for, or "" if the command's arguments name none.
func (c *call) loadBlueprint(ctx context.Context, loginHost string) (*blueprint.Blueprint, pack.Options, error) {
	// Only the commands that make a release have --version, and only they need one.
	makesRelease := slices.ContainsFunc(c.App.Flags, func(flag cli.Flag) bool { return flag.Names()[0] == "version" })
	bp, err := blueprint.Load(c.arg(0), blueprint.LoadOptions{Version: c.String("version"), VersionOptional: !makesRelease})
	if err != nil {
		return nil, pack.Options{}, err
	}
	client, err := c.client(ctx, loginHost)
	return bp, pack.Options{Client: client, Locked: c.Bool("locked")}, err
}

// build renders a blueprint, prints the notes and warnings, and signs the release.
// The key is decrypted in the background meanwhile, so a wrong password shows only
// after the render. A dry run does not touch the key.
func (c *call) build(ctx context.Context, bp *blueprint.Blueprint, opts pack.Options) (*release.Release, *pack.Result, error) {
	var err error
	if c.has("cluster") {
		bp, err = bp.ForCluster(c.String("cluster"))
		if err != nil {
			return nil, nil, err
		}
	}
	bp, err = c.copyOf(bp)
	if err != nil {
		return nil, nil, err
	}
	waitForSigner := sign.NewThrowawaySigner
	if !c.Bool("dry-run") {
		waitForSigner, err = c.loadSigner(ctx, "key")
		if err != nil {
			return nil, nil, err
		}
	}
	if file := c.String("trusted-root"); file != "" {
		opts.TrustedRoot, err = os.ReadFile(file)
		if err != nil {
			return nil, nil, badInputf("--trusted-root: %w", err)
		}
	}
	c.out.Notef("Rendering %s %s.", bp.Name, bp.Version)
	rendering, renderDone := context.WithCancel(ctx)
	paceCollector(rendering, heapBudget)
	progress := c.out.Progress("Reading files")
	opts.Progress = progress
	built, err := pack.Build(ctx, bp, opts)
	progress.Stop()
	renderDone()
	if err != nil {
		return nil, nil, err
	}
	c.printReport(built.Report)
	if summary := ui.Evidence(inspect.CountEvidence(built.Draft.Record)); summary != "" {
		c.out.Notef("Upstream evidence: %s.", summary)
	}
	if built.HasFlux {
		c.out.Notef("Flux itself is in the release.")
	} else {
		c.out.Notef("Flux itself is not in the release: the site must run it already.")
	}
	signer, err := waitForSigner()
	if err != nil {
		return nil, nil, err
	}
	r, err := release.Seal(ctx, built.Draft, signer)
	return r, built, err
}

// printReport prints the notes and warnings of a render.
func (c *call) printReport(report pack.Report) {
	for _, note := range report.Notes {
		c.out.Notef("%s", note)
	}
	for _, list := range report.Lists {
		if !list.Detail || c.out.Verbose {
			c.out.NoteList(fmt.Sprintf("%s (%d):", list.Heading, len(list.Items)), list.Items)
		}
	}
	c.out.NoteList(ui.Skipped(report.Skipped))
	c.out.Warnings(report.Warnings)
}
