package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/doctor"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/oci"
)

func doctorCommand() command {
	return command{
		name:    "doctor",
		group:   onTheCluster,
		usage:   "[REF|BLUEPRINT]",
		summary: "check that a release will install, or say why a blueprint is not running",
		about: "Give a REF and --key before an install, and a BLUEPRINT after it. With neither, it examines every blueprint in the cluster. " +
			"It checks the registry, the clocks, Flux, your rights, the nodes, and what the release expects of the site. " +
			"Each finding has its cause and its cure, root causes first, and any finding makes the exit code 1. " +
			"It changes nothing, save for a Pod on each node that tries a pull, runs nothing and is deleted again.",
		example: "bundle doctor oci://registry.internal/site/shop:1.4.0 --key cosign.pub --ca ca.pem --pull-secret pull.json\n" +
			"bundle doctor shop -o report.txt",
		flags: withSiteFlags(
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "also write a report to `FILE`, or only to stdout for -; it has no secret value, and --since takes it as a receipt"},
			&cli.StringFlag{Name: "pull-secret", TakesFile: true, Usage: "test the login in the Docker config `FILE`, which apply will give to Flux, and use it if you have none"},
			&cli.BoolFlag{Name: "adopt", Usage: "don't count objects that something else owns as a finding"},
		),
		run: runDoctor,
	}
}

func runDoctor(ctx context.Context, c *call) error {
	paceCollector(ctx, heapBudget)
	opts, err := c.doctorOptions(ctx)
	if err != nil {
		return err
	}
	output := c.String("output")
	if output != "" && output != standardStream {
		if err := cmp.Or(checkOutputFolder(output), airgap.CheckReportOutput(output)); err != nil {
			return err
		}
	}
	report, err := doctor.Run(ctx, opts)
	if err != nil {
		return err
	}
	if err := c.printDiagnosis(report, output); err != nil {
		return err
	}
	if len(report.Findings) > 0 {
		return fmt.Errorf("found %s; begin with: %s", ui.Count(len(report.Findings), "problem"), report.Findings[0].Cause)
	}
	return nil
}

// doctorOptions refuses a kubeconfig or a context that the user has named wrongly. Any other that is unusable is a finding.
func (c *call) doctorOptions(ctx context.Context) (opts doctor.Options, err error) {
	opts = doctor.Options{
		Adopt: c.Bool("adopt"), Receipt: c.has("output"), Connect: c.connectToSite,
		Progress: func(step string) { c.out.Notef("%s", step) },
	}
	switch subject := c.arg(0); {
	case subject == "":
	case isReference(subject) && !c.has("key"):
		return opts, badInputf("a REF needs --key PUB, the public key of whoever signed the release")
	case isReference(subject):
		opts.Ref, err = oci.ParseReference(subject)
	case cluster.CheckName(subject) != nil || strings.HasSuffix(subject, ".tar"):
		return opts, badInputf("%s is neither a REF nor a blueprint's name. If it is an archive, `bundle import` it first, and give the REF that it prints", subject)
	default:
		opts.Blueprint = subject
	}
	if err != nil {
		return opts, err
	}
	if c.has("registry") {
		opts.Prefix, err = oci.ParsePrefix(c.String("registry"))
		if err != nil {
			return opts, err
		}
	}
	opts.Keys, err = c.publicKeys(ctx, "key")
	if err != nil {
		return opts, err
	}
	opts.PullSecret, err = c.dockerConfig("pull-secret")
	if err != nil {
		return opts, err
	}
	opts.Cluster, opts.NoCluster = c.connect()
	if c.namesCluster() {
		return opts, opts.NoCluster
	}
	return opts, nil
}

func (c *call) printDiagnosis(report *doctor.Report, output string) error {
	heading := fmt.Sprintf("Written on %s by %s.\n"+
		"It names the site's hosts, nodes and objects, and holds no password,\nkey or other value of a Secret.\n\n",
		time.Now().UTC().Format("2006-01-02 at 15:04 UTC"), thisBuild())
	document := airgap.FormatReport(heading+ui.Diagnosis(report, true), report.Receipt)
	if output == standardStream {
		return c.out.Document(report, document)
	}
	if err := c.out.Result(report, ui.Diagnosis(report, c.out.Verbose)); err != nil || output == "" {
		return err
	}
	if err := airgap.WriteReport(output, document); err != nil {
		return err
	}
	c.out.Notef("Wrote %s. Send it to whoever packs the release.", output)
	return nil
}
