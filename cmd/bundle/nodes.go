package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/nodes"
)

func nodesCommand() command {
	return command{
		name:    "nodes",
		group:   onTheCluster,
		usage:   "REF --key PUB --format FORMAT",
		summary: "write the settings with which nodes pull a release's images from the site",
		about: "They cover the registries that the release uses, with no fallback to the internet. Nodes are given the CA of --ca " +
			"and the login of --auth, and never your own. Where nodes can't be configured, admission-policy rewrites Pods instead.",
		example: "bundle nodes oci://registry.internal/site/shop:1.4.0 --key cosign.pub --format containerd --ca ca.pem --auth pull.json -o certs.d\n" +
			"bundle nodes oci://registry.internal/site/shop:1.4.0 --key cosign.pub --format admission-policy | kubectl apply --server-side -f -",
		flags: withRegistryFlags(publicKeyFlag(),
			&cli.StringFlag{Name: "format", Usage: "`FORMAT` is containerd, k3s (for RKE2 too), crio, talos, openshift or admission-policy"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "write to `PATH` and not to stdout; containerd needs it, for its folder"},
			&cli.StringFlag{Name: "auth", TakesFile: true, Usage: "give nodes the pull-only login in `FILE`, a Docker config"},
			&cli.StringFlag{Name: "registry", EnvVars: []string{"BUNDLE_REGISTRY"}, Usage: "the `PREFIX` under which nodes reach the release, if not that of REF"},
			&cli.StringFlag{Name: "secret-ref", Usage: "have the policy add the pull secret `NAME` to the Pods that it rewrites"},
			&cli.StringFlag{Name: "kube-version", Usage: "write the policy for Kubernetes `VERSION`, and not for the blueprint's kubeVersion"},
			clusterFlag()),
		run: runNodes,
	}
}

func runNodes(ctx context.Context, c *call) error {
	format, err := nodes.ParseFormat(c.String("format"))
	if err != nil {
		return err
	}
	auth, err := c.dockerConfig("auth")
	if err != nil {
		return err
	}
	s, err := c.openAtSite(ctx, nil)
	if err != nil {
		return err
	}
	site := nodes.Site{
		Layout: s.release.Layout(s.site.Registry), PlainHTTP: s.site.PlainHTTP, CA: s.site.CA,
		PullSecret: c.String("secret-ref"), KubeVersion: c.String("kube-version"), Cluster: s.site.Cluster,
	}
	if c.has("auth") {
		login, err := emit.FindLogin("--auth "+c.String("auth"), auth, s.site.Registry.String())
		if err != nil {
			return err
		}
		site.Login = &login
	}
	// With --registry, nodes use another host than we do, and their password must go to that host alone.
	if site.Login == nil || s.site.Registry.Registry == s.prefix.Registry {
		site.Access = nodes.CheckAccess(ctx, s.client, s.release.Record(), s.release.Layout(s.prefix), site.Login)
	}
	if format == nodes.AdmissionPolicy {
		site.Workloads, site.OLM, err = nodes.FindWorkloads(ctx, s.release, s.site.Cluster)
		if err != nil {
			return err
		}
	}
	settings, err := nodes.Generate(s.release.Record(), format, site)
	if err != nil {
		return err
	}
	if format == nodes.Containerd && !c.has("output") && !c.out.JSON {
		return badInputf("containerd's settings are a folder: add -o DIR")
	}
	return c.printSettings(settings)
}

func (c *call) printSettings(settings *nodes.Settings) error {
	var document []byte
	if c.has("output") {
		paths, err := settings.Write(c.String("output"), append(c.list("ca"), c.String("auth")))
		if err != nil {
			return err
		}
		for i, path := range paths {
			settings.Files[i] = nodes.File{Path: path, Secret: settings.Files[i].Secret}
			c.out.Notef("Wrote %s.", path)
		}
	} else {
		for _, file := range settings.Files {
			document = []byte(file.Content)
			if file.Secret {
				c.out.Warnf("this output holds the nodes' password. Add -o FILE to write it to a file that only you can read")
			}
		}
	}
	if err := c.out.Document(settings, document); err != nil {
		return err
	}
	for _, step := range settings.Steps {
		c.out.Notef("%s", step)
	}
	c.out.Warnings(settings.Warnings)
	return nil
}
