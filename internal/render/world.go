package render

import (
	"maps"
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/helm"
)

// world is the cluster as far as a pass has built it.
type world struct {
	objects map[object.ID]placed
	// served maps what CRDs add to the API to the object that installs them. It
	// only grows from pass to pass, or a chart that adds a missing CRD would
	// never settle.
	served map[string]object.ID
	// copies holds the tree's own copies of roots.
	copies map[object.ID]*Node
}

type placed struct {
	object *object.Object
	// by is nil for a given object.
	by *Node
}

// answer is something that a node was told, with the way to check it later.
type answer struct {
	about string
	holds func() bool
}

func newWorld(previous *pass) world {
	w := world{objects: map[object.ID]placed{}, served: map[string]object.ID{}, copies: map[object.ID]*Node{}}
	if previous != nil {
		w.served = maps.Clone(previous.world.served)
	}
	return w
}

func (w world) add(id object.ID, o *object.Object, by *Node) {
	if _, taken := w.objects[id]; !taken {
		w.objects[id] = placed{o, by}
	}
	if id.Kind != object.CRD || by == nil {
		return
	}
	for _, apiVersion := range helm.ServedBy(o) {
		if _, taken := w.served[apiVersion]; !taken {
			w.served[apiVersion] = by.ID
		}
	}
}

func (p *pass) remember(about string, holds func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answers = append(p.answers, answer{about, holds})
}

// unsettled names an answer that the finished pass would give differently.
func (p *pass) unsettled() string {
	for _, a := range p.answers {
		if !a.holds() {
			return a.about
		}
	}
	return ""
}

func (p *pass) peek(id object.ID) placed {
	found, ok := p.world.objects[id]
	if !ok && p.previous != nil {
		return p.previous.world.objects[id]
	}
	return found
}

func (p *pass) lacks(id object.ID) bool { return p.peek(id).object == nil }

// lookup gives the object of an ID, which is nil if nothing makes it.
func (p *pass) lookup(id object.ID) placed {
	found := p.peek(id)
	p.remember(id.String(), func() bool { return p.world.objects[id].object.Equal(found.object) })
	return found
}

// list gives the objects of a kind in a namespace, by name.
func (p *pass) list(kind, namespace string) []*object.Object {
	in := func(worlds ...world) []*object.Object {
		byName := map[string]*object.Object{}
		for _, w := range worlds {
			for id, found := range w.objects {
				if id.Kind == kind && id.Namespace == namespace {
					byName[id.Name] = found.object
				}
			}
		}
		var objects []*object.Object
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			objects = append(objects, byName[name])
		}
		return objects
	}
	var before world
	if p.previous != nil {
		before = p.previous.world
	}
	found := in(before, p.world)
	p.remember("a "+kind+" in "+namespace, func() bool { return slices.EqualFunc(found, in(p.world), (*object.Object).Equal) })
	return found
}

// apiVersions is what the cluster serves beyond Kubernetes itself, when a chart
// is first installed: its own templates' CRDs are not yet there. It leaves out
// what the chart can't notice, so that another's CRD costs no second render.
func (p *pass) apiVersions(release object.ID, traits helm.Traits) []string {
	noticed := slices.Values(traits.APIVersions)
	if traits.AnyAPIVersion {
		noticed = maps.Keys(p.world.served)
	}
	served := func() []string {
		var apiVersions []string
		for apiVersion := range noticed {
			if by, ok := p.world.served[apiVersion]; ok && by != release {
				apiVersions = append(apiVersions, apiVersion)
			}
		}
		slices.Sort(apiVersions)
		return apiVersions
	}
	found := served()
	p.remember("the set of CRDs", func() bool { return slices.Equal(found, served()) })
	return slices.Concat(p.in.APIVersions, found)
}
