package render

import (
	"maps"
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/helm"
)

// clusterState is the cluster as far as a pass has built it.
type clusterState struct {
	objects map[object.ID]definition
	// served maps each API version that a CRD adds to the node that installs the CRD.
	// It only grows from pass to pass. Otherwise a chart that installs a CRD only when
	// it is missing would add and drop it by turns.
	served map[string]object.ID
	// rootCopies holds, by root, the Kustomization in the tree that repeats it.
	rootCopies map[object.ID]*Node
	// controllers has Flux's own, by name.
	controllers map[string]Controller
}

// definition is an object, with the node that makes it.
type definition struct {
	object *object.Object
	// by is nil for an object of [Input.Given].
	by *Node
}

// lookup is a question that a node asked about the cluster while the pass was still
// building it.
type lookup struct {
	// about names what was asked for, in a message.
	about string
	// stillHolds reports whether the finished pass would give the same answer.
	stillHolds func() bool
}

func newClusterState(previous *pass) clusterState {
	state := clusterState{objects: map[object.ID]definition{}, served: map[string]object.ID{}, rootCopies: map[object.ID]*Node{}, controllers: map[string]Controller{}}
	if previous != nil {
		state.served = maps.Clone(previous.state.served)
	}
	return state
}

// add keeps the first definition of an object.
func (s clusterState) add(id object.ID, o *object.Object, by *Node) {
	if _, taken := s.objects[id]; !taken {
		s.objects[id] = definition{o, by}
	}
	if id.Kind != object.CRD || by == nil {
		return
	}
	for _, apiVersion := range helm.ServedBy(o) {
		if _, taken := s.served[apiVersion]; !taken {
			s.served[apiVersion] = by.ID
		}
	}
}

func (p *pass) recordLookup(about string, stillHolds func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lookups = append(p.lookups, lookup{about, stillHolds})
}

// staleLookup names something that the finished pass would answer differently than it
// did on the way. It returns "" if there is none, and the pass is then the last.
func (p *pass) staleLookup() string {
	for _, l := range p.lookups {
		if !l.stillHolds() {
			return l.about
		}
	}
	return ""
}

// peek finds an object in this pass or else the previous one, and records nothing.
func (p *pass) peek(id object.ID) definition {
	if found, ok := p.state.objects[id]; ok {
		return found
	}
	if p.previous != nil {
		if found, ok := p.previous.state.objects[id]; ok {
			return found
		}
	}
	return p.beforeUpgrade.definitionOf(id)
}

func (p *pass) lacks(id object.ID) bool { return p.peek(id).object == nil }

// lookUp finds an object, which is nil if nothing makes it.
func (p *pass) lookUp(id object.ID) definition {
	found := p.peek(id)
	p.recordLookup(id.String(), func() bool { return p.final(id).object.Equal(found.object) })
	return found
}

// final finds an object once the pass is done.
func (p *pass) final(id object.ID) definition {
	if found, ok := p.state.objects[id]; ok {
		return found
	}
	return p.beforeUpgrade.definitionOf(id)
}

// list finds the objects of a kind in a namespace, sorted by name.
func (p *pass) list(kind, namespace string) []*object.Object {
	listIn := func(states ...clusterState) []*object.Object {
		byName := map[string]*object.Object{}
		for _, state := range states {
			for id, found := range state.objects {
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
	var previous clusterState
	if p.previous != nil {
		previous = p.previous.state
	}
	found := listIn(previous, p.state)
	p.recordLookup("a "+kind+" in "+namespace, func() bool {
		return slices.EqualFunc(found, listIn(p.state), (*object.Object).Equal)
	})
	return found
}

// apiVersions lists what the cluster serves beyond Kubernetes itself, as a HelmRelease
// sees it at its first install. The CRDs among its own templates don't exist yet.
//
// It lists only what the chart asks about. So a CRD that the chart can't notice leaves
// the request as it is, and costs no second render.
func (p *pass) apiVersions(release object.ID, traits helm.Traits) []string {
	askedFor := slices.Values(traits.APIVersions)
	if traits.AnyAPIVersion {
		askedFor = maps.Keys(p.state.served)
	}
	served := func() []string {
		var apiVersions []string
		for apiVersion := range askedFor {
			if by, ok := p.state.served[apiVersion]; ok && by != release {
				apiVersions = append(apiVersions, apiVersion)
			}
		}
		slices.Sort(apiVersions)
		return apiVersions
	}
	found := served()
	p.recordLookup("the set of CRDs", func() bool { return slices.Equal(found, served()) })
	return slices.Concat(p.in.APIVersions, found)
}
