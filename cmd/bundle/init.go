package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/scaffold"
)

func initCommand() command {
	return command{
		name:    "init",
		group:   connectedSide,
		usage:   "[DIR]",
		summary: "write a blueprint for a Flux repository, or a starter",
		about:   "Each folder under clusters/ becomes a cluster. No file is overwritten.",
		example: "bundle init\nbundle init ./fleet --name plants",
		flags:   []cli.Flag{&cli.StringFlag{Name: "name", Usage: "call the blueprint `NAME`, and not after its folder"}},
		run:     runInit,
	}
}

func runInit(_ context.Context, c *call) error {
	dir := cmp.Or(c.arg(0), ".")
	made, err := scaffold.Init(dir, scaffold.Options{Name: c.String("name")})
	if err != nil {
		return err
	}
	text := "Wrote " + strings.Join(append([]string{made.File}, made.Added...), ", ") + ", as a starter."
	if len(made.Clusters) > 0 {
		text = "Wrote " + made.File + ", with the clusters: " + strings.Join(made.Clusters, ", ") + "."
	}
	if made.MultiTenant {
		text += "\nFlux runs with --no-cross-namespace-refs here, so multiTenant is on."
	}
	defer c.out.Next("images", dir, "--why")
	return c.out.Result(made, text)
}
