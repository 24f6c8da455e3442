// Package doctor says whether a release will install at a site, and why a blueprint is not running.
//
// [Run] goes from the cluster to the registry, the release, the workloads and the nodes. A check
// that fails never ends the run: it leaves a finding, and the checks that build on it say that
// they were skipped. Most of the judging is that of packages plan, status and apply. This package
// turns their results into a cause and a cure, and puts root causes first.
//
// It writes nothing but the trial Pods, with which nodes show that they can pull.
package doctor

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// answerLimit is how long the registry and the API server each get for a first answer.
const answerLimit = 8 * time.Second

// Options say what to examine. With neither Ref nor Blueprint, that is every blueprint in the cluster.
type Options struct {
	// Ref is a release that is to be installed, and Keys must have signed it.
	Ref oci.Reference
	// Blueprint names one that is installed. Without Keys, those that Flux trusts are taken.
	Blueprint string
	Keys      sign.PublicKeys
	// Prefix is the registry to examine if no blueprint leads to one.
	Prefix oci.Prefix

	// Cluster is nil if there is none to ask, and NoCluster then says why.
	Cluster   *cluster.Cluster
	NoCluster error
	// Connect lays the user's flags over a site's stored settings, and makes a client for ref's
	// registry. c is nil if the cluster does not answer. An error here is bad input, and ends the run.
	Connect func(ctx context.Context, c *cluster.Cluster, ref oci.Reference, stored emit.Site) (emit.Site, *oci.Client, error)

	// PullSecret and Adopt are as apply will get them.
	PullSecret []byte
	Adopt      bool
	// Receipt asks for [Report.Receipt].
	Receipt bool
	// Progress, if set, is told of a step that takes a while.
	Progress func(string)
}

// examination is one run.
type examination struct {
	Options
	*Report
	// cluster is nil unless the API server has answered.
	cluster  *cluster.Cluster
	nodes    []corev1.Node
	subjects []*subject
	// greetings has what each server shows to anyone, by its address.
	greetings memo.Map[string, greeting]
}

// Run examines a site. What is wrong with the site is in the report, and is no error.
func Run(ctx context.Context, opts Options) (*Report, error) {
	e := &examination{Options: opts, Report: newReport()}
	if host := e.Ref.Registry; host != "" {
		go e.greet(ctx, host) // if both are away, the two waits overlap
	}
	e.reachCluster(ctx)
	e.findSubjects(ctx)
	for _, s := range e.subjects {
		if err := e.reachRegistry(ctx, s); err != nil {
			return nil, err
		}
		e.openRelease(ctx, s)
	}
	if e.cluster != nil {
		e.checkNodes(ctx)
		for _, s := range e.subjects {
			e.checkFit(ctx, s)
		}
		e.checkFlux(ctx)
		for _, s := range e.subjects {
			e.checkRights(ctx, s)
			e.checkRunning(ctx, s)
		}
		if len(e.subjects) == 0 { // perhaps the user may not see them
			e.checkRights(ctx, &subject{})
		}
		e.checkPulls(ctx)
	}
	if opts.Receipt {
		e.readReceipt(ctx)
	}
	e.sort()
	return e.Report, ctx.Err()
}
