package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/pack"
)

func renderCommand() command {
	return command{
		name:    "render",
		group:   anywhere,
		usage:   "DIR|FILE|REF [NAME...]",
		summary: "print the objects that the Kustomizations would apply",
		about: "A DIR is shown as the repository has it; a release as a site gets it, with its redirects. " +
			"NAME picks Kustomizations at any depth. A committed Secret is printed as it is, and *** stands for what came from any other.",
		example: "bundle render . --cluster production\nbundle render shop.tar apps --helm",
		flags: withRegistryFlags(clusterFlag(), lockedFlag(), publicKeyFlag(),
			&cli.BoolFlag{Name: "helm", Usage: "also print what each HelmRelease and ResourceSet makes"}),
		run: runRender,
	}
}

func runRender(ctx context.Context, c *call) error {
	if isBlueprint(c.arg(0)) {
		return c.printRendered(ctx)
	}
	return c.withMemoryCap(c.arg(0), func() error { return c.printRendered(ctx) })
}

func (c *call) printRendered(ctx context.Context) error {
	rendered, report, err := c.render(ctx, pack.RenderOptions{Cluster: c.String("cluster"), Names: c.Args().Tail(), Helm: c.Bool("helm")})
	if err != nil {
		return err
	}
	c.printReport(report)
	if c.out.JSON {
		return c.out.Result(rendered, "")
	}
	var document []byte
	for _, k := range rendered {
		document, err = ui.AppendYAML(document, "Kustomization/"+k.Namespace+"/"+k.Kustomization, k.Resources)
		if err != nil {
			return err
		}
	}
	return c.out.Document(rendered, document)
}

func (c *call) render(ctx context.Context, opts pack.RenderOptions) ([]pack.Rendered, pack.Report, error) {
	if !isBlueprint(c.arg(0)) {
		r, done, err := c.readClaims(ctx, c.arg(0))
		if err != nil {
			return nil, pack.Report{}, err
		}
		defer done()
		defer c.warnIfUnverified()
		return pack.RenderRelease(ctx, r, opts)
	}
	paceCollector(ctx, noBudget)
	bp, upstreams, err := c.loadBlueprint(ctx, "")
	if err != nil {
		return nil, pack.Report{}, err
	}
	opts.Options = upstreams
	return pack.Render(ctx, bp, opts)
}

// isBlueprint tells a DIR, or the path of its blueprint, from a FILE or a REF.
func isBlueprint(text string) bool {
	info, err := os.Stat(text)
	isFolder := err == nil && info.IsDir()
	return isFolder || slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(text))
}
