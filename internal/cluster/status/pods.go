package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// podReport is what is wrong with the Pods in a blueprint's namespaces.
type podReport struct {
	// own are the findings about the blueprint's Pods.
	own []pods.Finding
	// strays are the failing Pods that Flux did not bring about, in a namespace that others use too.
	strays    []pods.Finding
	forbidden []string
}

// checkPods checks the Pods of some nodes, and of all below them.
func checkPods(ctx context.Context, s *cluster.Session, nodes []*kube.Node, images *imageCheck) (podReport, error) {
	listing, err := pods.List(ctx, s.Kube, pods.NamespacesOf(nodes...))
	if err != nil {
		return podReport{}, err
	}
	found := slices.Concat(listing.Failures(time.Now()), listing.WrongImages(images.judge(ctx)))
	found, err = pods.Trace(ctx, s.Kube, s.Tree, found)
	if err != nil {
		return podReport{}, err
	}

	isOwn := map[object.ID]bool{}
	for n := range kube.Walk(nodes...) {
		isOwn[n.ID] = true
		for _, id := range kube.Inventory(n.Object) {
			if id.Kind == "Namespace" {
				isOwn[id] = true
			}
		}
	}
	report := podReport{forbidden: listing.Forbidden}
	for _, f := range found {
		switch {
		case f.Owner.Node != nil && !isOwn[f.Owner.Node.ID]: // it is another blueprint's, or another Kustomization's
		case f.Owner.Node != nil, f.Owner.Unknown, isOwn[object.NamespaceID(f.Pod.Namespace)]:
			report.own = append(report.own, f)
		case f.Problem.IsFailure():
			report.strays = append(report.strays, f)
		}
	}
	return report, nil
}

// awaitReplacement checks again and again while all that is wrong is that a rollout has
// yet to replace some Pods. Under `wait: false`, Flux is Ready long before that.
func awaitReplacement(ctx context.Context, s *cluster.Session, report podReport, check func() (podReport, error)) (podReport, error) {
	isOutdated := func(f pods.Finding) bool { return f.Owner.Outdated }
	err := s.Poll(ctx, func() (bool, error) {
		i := slices.IndexFunc(report.own, isOutdated)
		if i < 0 || slices.ContainsFunc(report.own, pods.Finding.IsCurrentFailure) {
			return true, nil
		}
		s.Progress(cluster.Event{Address: report.own[i].Address, Step: cluster.Waiting, Message: "it has yet to be replaced"})
		latest, err := check()
		if err == nil {
			report = latest
		}
		return false, err
	})
	if errors.Is(err, cluster.ErrNotReady) {
		return report, nil
	}
	return report, err
}

func (r podReport) warnings(ctx context.Context, s *cluster.Session) []string {
	var warnings []string
	if len(r.forbidden) > 0 {
		warnings = append(warnings, fmt.Sprintf("the Pods in %s were not checked: ask for the right to list Pods there", strings.Join(r.forbidden, ", ")))
	}
	if len(r.strays) > 0 {
		warnings = append(warnings, "these Pods are failing beside the blueprint's, and nothing shows them to be its own:"+s.DescribePods(ctx, r.strays))
	}
	return warnings
}
