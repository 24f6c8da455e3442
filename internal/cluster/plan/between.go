package plan

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/pack"
)

// This file plans with no cluster: one render stands for what runs, and another for what is to run.

// renderedCluster is one cluster on one side of a comparison.
type renderedCluster struct {
	pack.SideCluster
	result *render.Result
	// sourceEndings takes the digest off the names of a release's sources. It is nil for a render with no redirects.
	sourceEndings *strings.Replacer

	topLevel []*unstructured.Unstructured
	// objects has each object once, under the first node that applies it. order lists its keys.
	objects map[renderedID]renderedObject
	order   []renderedID
}

// renderedID tells apart the objects that may share an address: a hook and its namesake,
// and those that are applied to different clusters.
type renderedID struct {
	object.ID
	isHook bool
	// remoteBy is the node that applies the object to another cluster, if any.
	remoteBy object.ID
}

type renderedObject struct {
	*object.Object
	// by is nil for a top-level Kustomization.
	by *render.Node
}

func (c *renderedCluster) index(place transition.PlaceFunc) {
	c.objects = map[renderedID]renderedObject{}
	add := func(id renderedID, o renderedObject) {
		if _, isKnown := c.objects[id]; !isKnown {
			c.objects[id] = o
			c.order = append(c.order, id)
		}
	}
	for _, root := range c.roots() {
		c.topLevel = append(c.topLevel, root.Object.Unstructured)
		add(renderedID{ID: root.ID}, renderedObject{root.Object, nil})
	}
	for _, n := range c.nodes() {
		for _, o := range n.Objects {
			id := renderedID{ID: place(o.Unstructured, n.DefaultNamespace()), isHook: o.Hook}
			if n.Object.Field("spec", "kubeConfig") != nil {
				id.remoteBy = n.ID
			}
			add(id, renderedObject{o, n})
		}
	}
}

func (c *renderedCluster) roots() []*render.Node {
	return slices.DeleteFunc(slices.Clone(c.result.Roots), func(root *render.Node) bool { return slices.Contains(c.DestroyOnly, root.ID.Name) })
}

// nodes lists those of a first install, parents first.
func (c *renderedCluster) nodes() (nodes []*render.Node) {
	for _, root := range c.roots() {
		nodes = slices.AppendSeq(nodes, root.All())
	}
	return nodes
}

// fails reports whether this render has a fault at a node of the other render, or above it.
// What is missing below such a node is unknown, and not absent.
func (c *renderedCluster) fails(other *render.Node) bool {
	for ; other != nil; other = other.Parent {
		if n := c.result.Find(other.ID); n != nil && (n.Err != nil || n.External) {
			return true
		}
	}
	return false
}

// ciphertext matches a value that SOPS encrypted.
var ciphertext = regexp.MustCompile(`ENC\[AES256_GCM,[^\]]*\]`)

// comparable gives an object without what differs though nothing has changed: bundle's own
// redirects, which follow every change to a file, and what SOPS makes anew when it encrypts.
func (c *renderedCluster) comparable(o *object.Object) *unstructured.Unstructured {
	content := o.Unstructured
	if c.sourceEndings != nil && strings.Contains(o.GetAPIVersion(), "fluxcd.") {
		content, _ = withoutRedirects(content)
		content = withText(content, c.sourceEndings.Replace)
	}
	if o.Encrypted() {
		content = withText(content, func(text string) string { return ciphertext.ReplaceAllString(text, "(encrypted)") })
		delete(content.Object, "sops")
	}
	return content
}

// withText returns a copy of an object, after an edit to its JSON that changes only the text within strings.
func withText(o *unstructured.Unstructured, edit func(string) string) *unstructured.Unstructured {
	edited := &unstructured.Unstructured{}
	if edited.UnmarshalJSON([]byte(edit(object.Key(o.Object)))) != nil {
		return o.DeepCopy()
	}
	return edited
}

// renderPlanner plans the step from one render of a cluster to another.
type renderPlanner struct {
	*planner
	from, to *renderedCluster
	place    transition.PlaceFunc
	rowByID  map[object.ID]*row
}

// planBetween returns the plan, and what it deletes. A fault on the new side is an error
// on its row only if faultsCount is set. Otherwise it is a note.
func planBetween(ctx context.Context, from, to *renderedCluster, faultsCount bool) (*Plan, []Deleted) {
	p := &renderPlanner{
		planner: &planner{plan: &Plan{}, direct: &row{picked: true}, live: newLiveRender(nil), gone: map[object.ID]bool{}},
		from:    from, to: to, rowByID: map[object.ID]*row{},
		place: transition.PlaceByCRDs(transition.AssumeNamespaced, from.result, to.result),
	}
	from.index(p.place)
	to.index(p.place)
	p.addFaults(faultsCount)
	p.addDifferences()
	p.addRenderedDeletions()
	if len(p.rows)+len(p.direct.steps)+len(p.direct.Notes) == 0 {
		return p.plan, nil
	}
	p.learnRenderedSecrets(ctx)
	return p.maskedPlan(), p.deleted()
}

// rowOf returns the row of the nearest Kustomization at or above a node of either render.
func (p *renderPlanner) rowOf(n *render.Node) *row {
	for n != nil && n.ID.Kind != object.Kustomization {
		n = n.Parent
	}
	if n == nil {
		return p.direct
	}
	if p.rowByID[n.ID] == nil {
		r := p.newRow(n.ID)
		before, after := p.from.result.Find(n.ID), p.to.result.Find(n.ID)
		r.picked = true
		r.New = before == nil && !p.from.fails(n)
		r.Dropped = after == nil && !p.to.fails(n)
		r.Suspended = after != nil && after.Object.Field("spec", "suspend") == true
		p.rowByID[n.ID] = r
	}
	return p.rowByID[n.ID]
}

func (p *renderPlanner) addFaults(faultsCount bool) {
	for _, n := range p.to.nodes() {
		for _, fault := range p.to.result.FaultsOf(n) {
			if faultsCount {
				p.rowOf(n).failf("%s", fault)
			} else {
				p.rowOf(n).notef("%s", fault)
				p.rowOf(n).opaque = append(p.rowOf(n).opaque, n.ID)
			}
		}
	}
	for _, n := range p.from.nodes() {
		if n.Err != nil && !p.to.fails(n) {
			p.rowOf(n).notef("%s could not be rendered as it was before, so its objects are not compared", n.ID)
			p.rowOf(n).opaque = append(p.rowOf(n).opaque, n.ID)
		}
	}
	if faultsCount && len(p.rows) > 0 {
		p.direct.notef("the images, charts and files of what could not be rendered may be listed as new or as gone")
	}
}

// addDifferences adds the creates and updates.
func (p *renderPlanner) addDifferences() {
	for _, id := range p.to.order {
		after := p.to.objects[id]
		before, existed := p.from.objects[id]
		isSame := existed && before.Equal(after.Object)
		if isSame || !existed && p.from.fails(after.by) {
			continue
		}
		change := stepOf(id, after, Create)
		if existed {
			change.action = Update
			change.pair = diff.Pair{Old: p.from.comparable(before.Object), New: p.to.comparable(after.Object)}
		}
		switch {
		case existed && !change.pair.Differs():
			if after.Encrypted() {
				p.rowOf(after.by).opaque = append(p.rowOf(after.by).opaque, id.ID)
			}
		case existed && change.by.Kind == object.Kustomization && transition.SkipsApply(after.Object, before.Object):
			p.rowOf(after.by).notef("%s differs, but is marked so that Flux does not update it", id.ID)
		default:
			r := p.rowOf(after.by)
			r.steps = append(r.steps, change)
		}
	}
}

func stepOf(id renderedID, o renderedObject, action Action) step {
	s := step{ref: id.ID, action: action}
	if o.by != nil {
		s.by = o.by.ID
	}
	switch {
	case id.isHook:
		s.note = "a hook that runs at " + strings.Join(hookEvents(o.Object), ", ")
	case id.remoteBy != object.ID{}:
		s.note = "in another cluster"
	}
	return s
}

// addRenderedDeletions adds what package transition says that an apply would delete.
func (p *renderPlanner) addRenderedDeletions() {
	running := transition.NewWanted(p.from.topLevel, p.from.result, p.place)
	wanted := transition.NewWanted(p.to.topLevel, p.to.result, p.place)
	wanted.FindReinstalls(running)
	lost := slices.DeleteFunc(slices.Clone(p.from.order), func(id renderedID) bool {
		_, stays := p.to.objects[id]
		return stays || p.to.fails(p.from.objects[id].by)
	})
	if len(lost) == 0 && !slices.ContainsFunc(wanted.Owners, func(o *transition.Owner) bool { return o.Reinstall }) {
		return
	}
	snapshot := transition.Rendered("blueprint", running, nil, p.place)
	p.decisions = transition.Decide(snapshot, wanted)
	// What else a cluster has in a Namespace is not known, so the plan shows the most that may go.
	for _, d := range transition.LackingOccupants(transition.Deletions(snapshot, p.decisions)) {
		snapshot.Occupants[d.ID] = transition.Occupants{}
	}
	decided := map[renderedID]bool{}
	for _, d := range transition.Deletions(snapshot, p.decisions) {
		if d.Precaution {
			continue
		}
		decided[renderedID{ID: d.ID}] = true
		r := p.rowOf(p.from.result.Find(d.Owner))
		p.addDeletion(r, d)
		if after, isMadeAnew := p.to.objects[renderedID{ID: d.ID}]; isMadeAnew && d.IsDeleted() {
			r.steps = append(r.steps, stepOf(renderedID{ID: d.ID}, after, Create))
		}
	}
	for _, id := range lost {
		before := p.from.objects[id]
		switch {
		case decided[id]:
		case id.isHook:
			p.rowOf(before.by).notef("the hook %s no longer runs", id.ID)
		case id.remoteBy != object.ID{}:
			r := p.rowOf(before.by)
			r.steps = append(r.steps, stepOf(id, before, Delete))
		default: // it is in a chart's crds folder, or its owner is suspended
			p.rowOf(before.by).notef("%s stays for now, though the release drops it", id.ID)
		}
	}
}

// learnRenderedSecrets is [planner.learnSecrets] for two renders.
func (p *renderPlanner) learnRenderedSecrets(ctx context.Context) {
	origins := p.live.secrets
	sides := []*renderedCluster{p.from, p.to}
	for _, c := range sides {
		for _, standIn := range c.StandIns {
			origins.Secrets.AddSecret(standIn.Unstructured, false)
		}
		for _, n := range c.nodes() {
			for _, o := range n.Objects {
				origins.AddSecret(o.Unstructured)
			}
		}
		origins.DistrustOld = origins.DistrustOld || !c.result.Secrets().Empty()
	}
	for _, c := range sides {
		if !origins.DistrustOld {
			origins.AddPublic(redact.Output{Objects: p.shownOf(c)})
			continue
		}
		scrambled, err := c.Render(ctx, render.ScrambleAll)
		if err != nil {
			scrambled = &render.Result{}
		}
		c.result.TraceSecrets(scrambled, origins)
	}
}

// shownOf lists a side's versions of the objects that the plan names.
func (p *renderPlanner) shownOf(c *renderedCluster) (objects []*object.Object) {
	named := map[object.ID]bool{}
	for _, r := range append(p.rows, p.direct) {
		named[object.NewID(object.Kustomization, r.Namespace, r.Name)] = true
		for _, s := range r.steps {
			named[s.ref], named[s.by] = true, true
		}
	}
	for id := range maps.Keys(c.objects) {
		if named[id.ID] {
			objects = append(objects, c.objects[id].Object)
		}
	}
	return objects
}

// deleted lists the deletions on the rows.
func (p *renderPlanner) deleted() (list []Deleted) {
	for _, r := range append(p.rows, p.direct) {
		for _, s := range r.steps {
			if s.action != Delete {
				continue
			}
			d := Deleted{Address: maskAddress(s.ref, p.live.secrets), rank: len(losses)}
			if i := slices.IndexFunc(losses, func(l loss) bool { return l.kind == s.ref.GroupKind() }); i >= 0 {
				d.TakesAlong, d.rank = losses[i].takesAlong, i
			}
			list = append(list, d)
		}
	}
	return list
}

// compare puts first the deletions that take more along.
func (d Deleted) compare(other Deleted) int {
	return cmp.Or(cmp.Compare(d.rank, other.rank), cmp.Compare(d.Address, other.Address))
}
