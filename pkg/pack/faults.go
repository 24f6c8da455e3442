package pack

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// invalid is an error that the user's input must change to mend.
type invalid struct{ error }

func (e invalid) Unwrap() []error { return []error{e.error, blueprint.ErrInvalid} }

// unanswered is an upstream's failure, which a later try may not meet.
type unanswered struct{ error }

func (e unanswered) Unwrap() error { return e.error }

// marked tells an upstream that failed from one that said no.
func marked[T any](value T, err error) (T, error) {
	definite := []error{source.ErrNoMatch, oci.ErrNotFound, oci.ErrInvalidReference, upstream.ErrStale, upstream.ErrSkipped, blueprint.ErrInvalid}
	if err == nil || slices.ContainsFunc(definite, func(kind error) bool { return errors.Is(err, kind) }) {
		return value, err
	}
	return value, unanswered{err}
}

// marking is a fetcher whose errors are [marked].
type marking struct{ from source.Fetcher }

func (m marking) Git(ctx context.Context, name string, spec sourcev1.GitRepositorySpec) (*source.Snapshot, error) {
	return marked(m.from.Git(ctx, name, spec))
}

func (m marking) OCI(ctx context.Context, name string, spec sourcev1.OCIRepositorySpec) (*source.Layer, error) {
	return marked(m.from.OCI(ctx, name, spec))
}

func (m marking) Chart(ctx context.Context, name string, repository sourcev1.HelmRepositorySpec, chart, versions string) (*source.Chart, error) {
	return marked(m.from.Chart(ctx, name, repository, chart, versions))
}

func (m marking) File(ctx context.Context, url string) ([]byte, error) {
	return marked(m.from.File(ctx, url))
}

// faultList gathers faults, and says each once however many clusters have it.
type faultList struct {
	clusters int

	mu     sync.Mutex
	faults []render.Fault
	in     map[string][]string
}

// add takes the faults of a cluster, or of the blueprint as a whole for nil.
func (l *faultList) add(c *cluster, faults ...render.Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.in == nil {
		l.in = map[string][]string{}
	}
	for _, fault := range faults {
		names, known := l.in[fault.Error()]
		if !known {
			l.faults = append(l.faults, fault)
		}
		if c != nil && !slices.Contains(names, c.Name) {
			names = append(names, c.Name)
		}
		l.in[fault.Error()] = names
	}
}

func (l *faultList) err(ctx context.Context) error {
	if len(l.faults) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	var entries []string
	var causes []error
	for _, alike := range l.byCause() {
		var places []string
		for _, fault := range alike {
			place := fault.Where
			if names := l.in[fault.Error()]; len(names) > 0 && len(names) < l.clusters {
				place = "cluster " + few(names) + ": " + place
			}
			places, causes = append(places, place), append(causes, fault.Cause)
		}
		entry := places[0] + ": " + alike[0].Text
		switch others := places[1:]; {
		case len(others) == 0:
		case errors.As(alike[0].Cause, new(*net.OpError)):
			entry += fmt.Sprintf("\nThe same stops %d more.", len(others))
		default:
			entry += "\nThe same at:\n  " + strings.Join(others, "\n  ")
		}
		entries = append(entries, entry)
	}
	text := strings.Join(entries, "\n\n")
	if len(l.faults) > 1 {
		text = fmt.Sprintf("%d faults\n\n%s", len(l.faults), text)
	}
	failure := listed{text, causes}
	if errors.As(failure, new(unanswered)) {
		return failure
	}
	return invalid{failure}
}

// byCause groups the faults that one mend would cure: a shared base or source
// fails in all that use it, and a host that is down in all that it serves.
func (l *faultList) byCause() (groups [][]render.Fault) {
	index := map[string]int{}
	for _, fault := range l.faults {
		cause := fault.Text
		if network := (*net.OpError)(nil); errors.As(fault.Cause, &network) {
			cause = network.Error()
		}
		if _, known := index[cause]; !known {
			index[cause], groups = len(groups), append(groups, nil)
		}
		groups[index[cause]] = append(groups[index[cause]], fault)
	}
	return groups
}

// listed has the faults' own text, since that of their causes may hold secrets.
type listed struct {
	text   string
	causes []error
}

func (e listed) Error() string   { return e.text }
func (e listed) Unwrap() []error { return e.causes }

// few spells the start of a list.
func few(items []string) string {
	const shown = 3
	if len(items) <= shown+1 {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}
