package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/pkg/oci"
)

// checkFit plans the release, and reports what the site lacks for it.
func (e *examination) checkFit(ctx context.Context, s *subject) {
	if s.release == nil {
		return
	}
	opts := plan.Options{Adopt: e.Adopt}
	if s.toInstall && !e.has(LostContent) { // with a registry, the plan checks the images' tags too
		opts.Client, opts.Prefix = s.client, s.prefix()
	}
	found, err := plan.Check(ctx, e.cluster, s.release, s.site, opts)
	if err != nil {
		e.explainFailedPlan(s, err)
		return
	}
	s.preflight = found
	e.checkPlatforms(found.UnfitInUse)

	before := len(e.Findings)
	for _, f := range found.Flux {
		var names []string
		for _, id := range f.Objects {
			names = append(names, found.Hide(id.String()))
		}
		e.add(Finding{Problem: Flux, Cause: "The cluster's Flux would not run a part of the release: " + f.Cause + ".", Cure: f.Fix + "."}, names...)
	}
	if len(found.Unserved) > 0 {
		e.add(Finding{
			Problem: CRD,
			Cause:   "The release has objects of a kind that the cluster does not know: its CustomResourceDefinition (CRD) is missing, or has other versions.",
			Cure:    "Install the operator or the blueprint that brings this kind first, or ask the publisher to add it to the release.",
		}, found.Unserved...)
	}
	e.checkNeeds(ctx, s)
	if len(found.MissingImages) > 0 {
		e.add(imageNotCarried, found.MissingImages...)
	}
	if len(e.Findings) == before {
		e.passf("the site has the Secrets, ConfigMaps, CRDs and storage classes that %s expects", s)
	}
	// Of what is installed, Flux's own verdict says more than a forecast.
	if s.toInstall {
		e.checkRefusals(ctx, s)
	}
}

func (e *examination) explainFailedPlan(s *subject, err error) {
	what := "what " + s.String() + " expects of the site"
	switch {
	case apierrors.IsForbidden(err):
		e.failed(what, err)
	case errors.Is(err, oci.ErrCorrupt):
		e.add(lostContent(s.prefix()), firstLine(err))
	case s.toInstall:
		e.add(refused(s), err.Error())
	default:
		e.skipf("%s: %s", what, firstLine(err))
	}
}

func refused(s *subject) Finding {
	return Finding{
		Problem: Refused,
		Cause:   fmt.Sprintf("`bundle apply` or the cluster would refuse %s.", s),
		Cure:    "Follow the messages above; `bundle plan` shows them in their place. If they are about the release's own objects, send them to its publisher.",
	}
}

func (e *examination) checkRefusals(ctx context.Context, s *subject) {
	// A dry run takes the right to write, which a user can do without where Flux does the writing.
	ownLack := fmt.Sprintf("User %q cannot", e.cluster.Kube.User(ctx))
	for _, refusal := range s.preflight.Refusals {
		if strings.Contains(refusal, ownLack) {
			e.skipf("whether the cluster takes each of the release's objects, since you may not write them all")
		} else {
			e.add(refused(s), refusal)
		}
	}
	for _, warning := range s.preflight.Warnings {
		e.warnf("%s", warning)
	}
}

// checkPlatforms makes a finding of an image that no node can run. Where some can, its Pods may be kept to those.
func (e *examination) checkPlatforms(unfit map[string][]string) {
	platforms := slices.Sorted(maps.Keys(unfit))
	linux := slices.DeleteFunc(platformsOf(e.nodes), func(platform string) bool { return !strings.HasPrefix(platform, "linux/") })
	for _, platform := range platforms {
		var elsewhere []string
		for _, image := range unfit[platform] {
			if slices.ContainsFunc(linux, func(other string) bool { return !slices.Contains(unfit[other], image) }) {
				elsewhere = append(elsewhere, image)
			} else {
				e.add(e.wrongPlatform(), image)
			}
		}
		if len(elsewhere) > 0 {
			e.warnf("these images don't run on the %s nodes, so their Pods must be kept off those: %s", platform, strings.Join(elsewhere, ", "))
		}
	}
}

func (e *examination) wrongPlatform() Finding {
	platforms := strings.Join(platformsOf(e.nodes), " and ")
	if platforms == "" {
		platforms = "of a platform that you may not see"
	}
	return Finding{
		Problem: Platform,
		Cause:   fmt.Sprintf("The nodes are %s, and the release has images that are built for another processor architecture.", platforms),
		Cure:    "Ask the publisher for a release with the nodes' platform under `platforms` in its blueprint.",
	}
}

var imageNotCarried = Finding{
	Problem: Image,
	Cause:   "The site needs an image that the release does not carry.",
	Cure:    "Ask the publisher to list it under `images.include` in the blueprint. If a setting or a patch of the site names it, correct that.",
}
