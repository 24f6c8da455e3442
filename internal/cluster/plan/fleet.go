package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/pack"
)

// Fleet says how the objects of all clusters differ between two sides. It holds no secret value.
type Fleet struct {
	// Groups has each change once, with the clusters that get it. So a cluster may be in several.
	Groups []Group `json:"groups"`
	// Deleted repeats the deletions, with Namespaces and claims first.
	Deleted []Deleted `json:"deleted"`
	// Unchanged names the clusters that are in no group.
	Unchanged []string `json:"unchangedClusters"`
	// Notes are about whole clusters.
	Notes []string `json:"notes,omitempty"`
}

// Group is what happens alike in some clusters.
type Group struct {
	// Clusters is empty for a blueprint that lists none.
	Clusters []string `json:"clusters"`
	// Direct has the changes to the top-level Kustomizations themselves.
	Direct         []Change            `json:"direct,omitempty"`
	Kustomizations []KustomizationPlan `json:"kustomizations"`
}

// Deleted is an object that an apply would delete.
type Deleted struct {
	Address  string   `json:"address"`
	Clusters []string `json:"clusters"`
	// TakesAlong says what else is lost with it.
	TakesAlong string `json:"takesAlong,omitempty"`

	rank int
}

// Plan is the group in the form of one cluster's plan.
func (g Group) Plan() *Plan { return &Plan{Direct: g.Direct, Kustomizations: g.Kustomizations} }

// Total is all groups in the form of one plan.
func (f *Fleet) Total() *Plan {
	total := &Plan{}
	for _, g := range f.Groups {
		total.Direct = append(total.Direct, g.Direct...)
		total.Kustomizations = append(total.Kustomizations, g.Kustomizations...)
	}
	return total
}

// Between compares the render of each cluster on one side with its namesake on the other.
func Between(ctx context.Context, from, to *pack.Side) (*Fleet, error) {
	fleet := &Fleet{Groups: []Group{}, Deleted: []Deleted{}, Unchanged: []string{}}
	var pieces shared[piece]
	var deleted shared[Deleted]
	compared := map[string]bool{}
	for _, next := range to.Clusters {
		earlier, existed := counterpartOf(next, from, to)
		if existed {
			compared[earlier.Name] = true
		}
		before, fromErr := renderCluster(ctx, from, earlier)
		after, toErr := renderCluster(ctx, to, next)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err := cmp.Or(fromErr, toErr); err != nil {
			fleet.Notes = append(fleet.Notes, fmt.Sprintf("the objects of %s are not compared: %v", cmp.Or(next.Name, "the cluster"), err))
			continue
		}
		// A release was proved when it was packed. If it fails here, it lacks only values that the site has.
		planned, deletions := planBetween(ctx, before, after, !to.IsRedirected)
		own := piecesOf(planned)
		if len(own) == 0 && next.Name != "" {
			fleet.Unchanged = append(fleet.Unchanged, next.Name)
		}
		pieces.add(next.Name, own)
		deleted.add(next.Name, deletions)
	}
	for _, c := range from.Clusters {
		if !compared[c.Name] {
			fleet.Notes = append(fleet.Notes, "the cluster "+c.Name+" is no longer listed, so it keeps what it runs and gets no further release")
		}
	}
	fleet.addGroups(pieces)
	for _, entry := range deleted.entries {
		entry.value.Clusters = entry.clusters
		fleet.Deleted = append(fleet.Deleted, entry.value)
	}
	slices.SortFunc(fleet.Deleted, Deleted.compare)
	return fleet, ctx.Err()
}

// counterpartOf finds a cluster on the earlier side. A new one has run nothing. The one
// cluster of a blueprint that lists none stands for any.
func counterpartOf(next pack.SideCluster, from, to *pack.Side) (earlier pack.SideCluster, existed bool) {
	for _, c := range from.Clusters {
		isOnlyOne := len(from.Clusters) == 1 && len(to.Clusters) == 1
		if c.Name == next.Name || c.Name == "" || next.Name == "" && isOnlyOne {
			return c, true
		}
	}
	nothing := func(ctx context.Context, _ render.ScrambleMode) (*render.Result, error) {
		return render.New(nil).Render(ctx, render.Input{})
	}
	return pack.SideCluster{Render: nothing}, false
}

// piece is a plan's row with just one of its changes or messages. A row with no name is that of the direct changes.
type piece = KustomizationPlan

func piecesOf(planned *Plan) (pieces []piece) {
	for _, k := range append([]KustomizationPlan{{Changes: planned.Direct, Notes: planned.Notes}}, planned.Kustomizations...) {
		add := func(one piece) {
			one.Name, one.Namespace, one.New, one.Dropped, one.Suspended = k.Name, k.Namespace, k.New, k.Dropped, k.Suspended
			pieces = append(pieces, one)
		}
		for _, change := range k.Changes {
			add(piece{Changes: []Change{change}})
		}
		for _, address := range k.NotComparable {
			add(piece{NotComparable: []string{address}})
		}
		for _, note := range k.Notes {
			add(piece{Notes: []string{note}})
		}
		if k.Error != "" {
			add(piece{Error: k.Error})
		}
	}
	return pieces
}

// addGroups joins the pieces that the same clusters have. The widest group comes first.
func (f *Fleet) addGroups(pieces shared[piece]) {
	for _, entry := range pieces.entries {
		i := slices.IndexFunc(f.Groups, func(g Group) bool { return slices.Equal(g.Clusters, entry.clusters) })
		if i < 0 {
			i = len(f.Groups)
			f.Groups = append(f.Groups, Group{Clusters: entry.clusters, Kustomizations: []KustomizationPlan{}})
		}
		if entry.value.Name == "" {
			f.Groups[i].Direct = append(f.Groups[i].Direct, entry.value.Changes...)
			f.Notes = append(f.Notes, entry.value.Notes...)
		} else {
			f.Groups[i].add(entry.value)
		}
	}
	slices.SortStableFunc(f.Groups, func(a, b Group) int { return cmp.Compare(len(b.Clusters), len(a.Clusters)) })
}

// add relies on the pieces of a row coming one after another.
func (g *Group) add(one piece) {
	last := len(g.Kustomizations) - 1
	if last < 0 || g.Kustomizations[last].Name != one.Name || g.Kustomizations[last].Namespace != one.Namespace {
		one.Changes = append([]Change{}, one.Changes...) // [] in JSON, and not null
		g.Kustomizations = append(g.Kustomizations, one)
		return
	}
	k := &g.Kustomizations[last]
	k.Changes = append(k.Changes, one.Changes...)
	k.NotComparable = append(k.NotComparable, one.NotComparable...)
	k.Notes = append(k.Notes, one.Notes...)
	k.Error += one.Error
}

// shared lists distinct values, each with the clusters that have it.
type shared[T any] struct {
	entries []*sharedEntry[T]
	byJSON  map[string]*sharedEntry[T]
}

type sharedEntry[T any] struct {
	value    T
	clusters []string
}

func (s *shared[T]) add(cluster string, values []T) {
	if s.byJSON == nil {
		s.byJSON = map[string]*sharedEntry[T]{}
	}
	for _, value := range values {
		key := object.Key(value)
		entry := s.byJSON[key]
		if entry == nil {
			entry = &sharedEntry[T]{value, []string{}}
			s.byJSON[key] = entry
			s.entries = append(s.entries, entry)
		}
		isListed := len(entry.clusters) > 0 && entry.clusters[len(entry.clusters)-1] == cluster
		if cluster != "" && !isListed {
			entry.clusters = append(entry.clusters, cluster)
		}
	}
}
