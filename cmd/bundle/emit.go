package main

import (
	"context"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/ui"
)

func emitCommand() command {
	return command{
		name:    "emit",
		group:   onTheCluster,
		usage:   "REF --key PUB",
		summary: "print the Flux objects that verify and run a release",
		about: "They are a Secret with the public keys, an OCIRepository for each chart and source, pinned by digest, " +
			"and the top-level Kustomizations. Flux is given the CA of --ca too. " +
			"With --json they come as a Kubernetes List for Pulumi or Terraform to own, in which deleting a Kustomization deletes nothing else. " +
			"A cluster's stored settings are used only if --kubeconfig or --context names it. " +
			"With --json it then refuses an upgrade in which Flux would delete what must stay, and lists what would go on running. " +
			"A release with a FluxInstance is refused while the named or current cluster has a sync that is not safe to end. " +
			"With --follow, REF is PREFIX/NAME and PUB is the site's key, and the objects are those that make a cluster follow a channel of `bundle promote`. " +
			"It then refuses if the channel would undo a setting or a site patch of the current cluster.",
		example: "bundle emit oci://registry.internal/site/shop:1.4.0 --key cosign.pub | kubectl apply -f -\n" +
			"bundle emit oci://registry.internal/site/shop:1.4.0 --key cosign.pub --cluster plant-7 --ca ca.pem --secret-ref site-pull\n" +
			"bundle emit oci://registry.internal/site/shop --follow stable --cluster plant-7 --key site.pub | kubectl apply -f -",
		flags: withSiteFlags(
			&cli.StringFlag{Name: "follow", Usage: "print a follower of `CHANNEL`, with the settings of its promotion"},
			&cli.StringFlag{Name: "pull-secret", TakesFile: true, Usage: "also print the Secret of --secret-ref beside every source, with the login in the Docker config `FILE`"},
		),
		run: runEmit,
	}
}

// objectList is a Kubernetes List.
type objectList struct {
	APIVersion string                       `json:"apiVersion"`
	Kind       string                       `json:"kind"`
	Items      []*unstructured.Unstructured `json:"items"`
}

func runEmit(ctx context.Context, c *call) error {
	paceCollector(ctx, heapBudget)
	pullSecret, err := c.dockerConfig("pull-secret")
	if err != nil {
		return err
	}
	build := c.releaseObjects
	if c.has("follow") {
		build = c.followerObjects
	}
	objects, err := build(ctx, pullSecret)
	if err != nil {
		return err
	}
	if c.out.JSON {
		objects = emit.ForIaC(objects)
	}
	document, err := ui.AppendYAML(nil, "", objects)
	if err != nil {
		return err
	}
	return c.out.Document(objectList{APIVersion: "v1", Kind: "List", Items: objects}, document)
}

// releaseObjects is what `emit` prints without --follow.
func (c *call) releaseObjects(ctx context.Context, pullSecret []byte) (objects []*unstructured.Unstructured, err error) {
	var target *cluster.Cluster
	// What emit prints must not depend on whichever cluster happens to be current.
	if c.namesCluster() {
		target, err = c.connect()
		if err != nil {
			return nil, err
		}
	}
	s, err := c.openAtSite(ctx, target)
	if err != nil {
		return nil, err
	}
	if target != nil {
		s.site.KeptCharts, err = target.ReadKeptCharts(ctx, s.release.Record())
		if err != nil {
			return nil, err
		}
	}
	want, err := emit.NewDesired(ctx, s.release, s.site, nil)
	if err != nil {
		return nil, err
	}
	if err := want.CheckPatchedImages(ctx, s.client, s.prefix); err != nil {
		return nil, err
	}
	objects, err = want.Printed(ctx, target.SiteValues())
	if err != nil {
		return nil, err
	}
	if want.MayHaveInstance() {
		if err := c.checkSyncs(ctx, want.DropsSync()); err != nil {
			return nil, err
		}
	}
	if target != nil && c.out.JSON {
		upgrade, err := plan.CheckIaC(ctx, target, s.release, s.site)
		if err != nil {
			return nil, err
		}
		c.out.WarnList("the release drops these with their top-level Kustomization, and they will go on running; "+
			"to delete them, run `bundle destroy "+s.release.Record().Name+" KUSTOMIZATION` before the upgrade", upgrade.LeftBehind)
		c.out.WarnList("it can't be told whether Flux will delete these; `bundle apply` would keep them", upgrade.Unchecked)
	}
	conflicts, err := s.release.TagConflicts(ctx, s.client, s.prefix)
	c.warnOfTagConflicts(conflicts)
	if err != nil || pullSecret == nil {
		return objects, err
	}
	secret := emit.PullSecret{Site: s.site, Blueprint: s.release.Record().Name, Config: pullSecret}
	return secret.AddTo(objects, emit.PullSecretNamespaces(objects))
}
