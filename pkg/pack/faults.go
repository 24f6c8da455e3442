package pack

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/shortlist"
)

// faultList collects what is wrong with a repository, and makes one error of it.
// A fault that several clusters have is told once.
type faultList struct {
	// clusterCount lets a fault that every cluster has go without the clusters' names.
	clusterCount int

	mu     sync.Mutex
	faults []render.Fault
	// clustersOf has, for the text of each fault, the clusters in which it was found.
	clustersOf map[string][]string
}

// faultReporter records an error as a fault of one object, or of one field of the blueprint.
type faultReporter func(error)

// add records faults of a cluster or, if c is nil, of the blueprint as a whole.
func (l *faultList) add(c *cluster, faults ...render.Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.clustersOf == nil {
		l.clustersOf = map[string][]string{}
	}
	for _, fault := range faults {
		names, known := l.clustersOf[fault.Error()]
		if !known {
			l.faults = append(l.faults, fault)
		}
		if c != nil && !slices.Contains(names, c.Name) {
			names = append(names, c.Name)
		}
		l.clustersOf[fault.Error()] = names
	}
}

// any reports whether a fault has been recorded.
func (l *faultList) any() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.faults) > 0
}

// has reports whether a fault has been recorded for a cluster.
func (l *faultList) has(c *cluster) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.faults, func(fault render.Fault) bool { return slices.Contains(l.clustersOf[fault.Error()], c.Name) })
}

// atNode reports errors against a Flux object, with secret values hidden.
func (l *faultList) atNode(c *cluster, n *render.Node) faultReporter {
	return func(err error) { l.add(c, c.Fault(n.Where(), err)) }
}

// atObject reports errors against an object that a Flux object applies, with secret values hidden.
func (l *faultList) atObject(at placedObject) faultReporter {
	return func(err error) { l.add(at.cluster, at.cluster.Fault(at.node.WhereIs(at.Object), err)) }
}

// inBlueprint reports errors that belong to no one cluster. where names a field of the blueprint, a file or a Secret.
func (l *faultList) inBlueprint(where string) faultReporter {
	return func(err error) { l.add(nil, render.Fault{Where: where, Text: err.Error(), Cause: err}) }
}

// err is nil if nothing was recorded. It is an [inputError] unless some upstream
// failed to answer. After an interruption it is ctx's error, since the faults may
// then be mere effects of that.
func (l *faultList) err(ctx context.Context) error {
	if len(l.faults) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	var paragraphs []string
	for _, group := range l.groupByCause() {
		paragraphs = append(paragraphs, l.describe(group))
	}
	if advice := l.adviceOnClusters(); advice != "" {
		paragraphs = append(paragraphs, advice)
	}
	failure := faultsError{text: strings.Join(paragraphs, "\n\n")}
	if len(l.faults) > 1 {
		failure.text = fmt.Sprintf("%d faults\n\n%s", len(l.faults), failure.text)
	}
	for _, fault := range l.faults {
		failure.causes = append(failure.causes, fault.Cause)
	}
	if isUpstreamError(failure) {
		return failure
	}
	return inputError{failure}
}

// adviceOnClusters is for a repository that still holds a cluster which has long been broken.
// It is "" unless a fault in the input is limited to some clusters.
func (l *faultList) adviceOnClusters() string {
	var names []string
	for _, fault := range l.faults {
		if own := l.clustersOf[fault.Error()]; len(own) < l.clusterCount && !isUpstreamError(fault.Cause) {
			names = append(names, own...)
		}
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return "These clusters have faults that others don't: " + strings.Join(slices.Compact(names), ", ") +
		".\nIf the site does not need one of them, take it out of `clusters` in the blueprint."
}

// groupByCause puts together the faults that one correction would cure. A shared
// base or source fails in all that use it, and a host that is down in all that it serves.
func (l *faultList) groupByCause() [][]render.Fault {
	var groups [][]render.Fault
	groupOf := map[string]int{}
	for _, fault := range l.faults {
		cause := fault.Text
		if network, ok := errors.AsType[*net.OpError](fault.Cause); ok {
			cause = network.Error()
		}
		if _, known := groupOf[cause]; !known {
			groupOf[cause] = len(groups)
			groups = append(groups, nil)
		}
		groups[groupOf[cause]] = append(groups[groupOf[cause]], fault)
	}
	return groups
}

// describe tells a group's first fault in full, and then where else it occurs.
func (l *faultList) describe(group []render.Fault) string {
	first, others := group[0], group[1:]
	text := l.place(first) + ": " + first.Text
	if len(others) == 0 {
		return text
	}
	if errors.As(first.Cause, new(*net.OpError)) {
		return text + fmt.Sprintf("\nThe same network failure stops %d more.", len(others))
	}
	text += "\nThe same at:"
	for _, fault := range others {
		text += "\n  " + l.place(fault)
	}
	return text
}

// place names the fault's clusters too, unless all have it.
func (l *faultList) place(fault render.Fault) string {
	names := l.clustersOf[fault.Error()]
	if len(names) == 0 || len(names) >= l.clusterCount {
		return fault.Where
	}
	return "cluster " + shortlist.Join(names, 3) + ": " + fault.Where
}

// faultsError has a text of its own, because the text of its causes may hold secret values.
type faultsError struct {
	text   string
	causes []error
}

func (e faultsError) Error() string   { return e.text }
func (e faultsError) Unwrap() []error { return e.causes }
