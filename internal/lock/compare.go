package lock

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Change is a pin that was added (no Old), removed (no New) or moved.
type Change struct {
	Old *Pin `json:"old,omitempty"`
	New *Pin `json:"new,omitempty"`
}

// String is one line of a report.
func (c Change) String() string {
	switch {
	case c.Old == nil:
		return fmt.Sprintf("added %s: %s", c.New.Request, c.New.Answer())
	case c.New == nil:
		return fmt.Sprintf("removed %s: %s", c.Old.Request, c.Old.Answer())
	case c.Old.Request != c.New.Request:
		return fmt.Sprintf("moved %s: %s, %s → %s", c.New.Request, cmp.Or(c.Old.Ref, c.Old.From), c.Old.Answer(), c.New.Answer())
	}
	return fmt.Sprintf("moved %s: %s → %s", c.New.Request, c.Old.Answer(), c.New.Answer())
}

// Compare lists what differs in content, in the lock's order. Either may be nil.
//
// Where redis:8 is gone and redis:9 is new, that is reported as one move. Where
// several versions of one thing come or go, each is a change of its own.
func Compare(before, after *Lock) []Change {
	old, current := before.byRequest(), after.byRequest()
	var changes []Change
	removed, added := map[Request][]*Pin{}, map[Request][]*Pin{}
	for request, pin := range old {
		if current[request] == nil {
			removed[request.WithoutVersion()] = append(removed[request.WithoutVersion()], pin)
		}
	}
	for request, pin := range current {
		was := old[request]
		if was == nil {
			added[request.WithoutVersion()] = append(added[request.WithoutVersion()], pin)
		} else if !was.sameContent(pin) {
			changes = append(changes, Change{Old: was, New: pin})
		}
	}
	for name, pins := range added {
		if len(pins) == 1 && len(removed[name]) == 1 {
			changes = append(changes, Change{Old: removed[name][0], New: pins[0]})
			delete(removed, name)
			continue
		}
		for _, pin := range pins {
			changes = append(changes, Change{New: pin})
		}
	}
	for _, pins := range removed {
		for _, pin := range pins {
			changes = append(changes, Change{Old: pin})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Or(a.New, a.Old).compare(cmp.Or(b.New, b.Old).Request) })
	return changes
}

func (p Pin) sameContent(other *Pin) bool {
	sameRevision := p.Version == other.Version && p.Commit == other.Commit
	return sameRevision && p.Digest == other.Digest && slices.Equal(p.Attachments, other.Attachments)
}

// WithoutVersion is the request without its range, reference or tag.
func (r Request) WithoutVersion() Request {
	r.Ref = ""
	if r.Kind == Image {
		r.From, _, _ = strings.Cut(r.From, "@")
		if tag := strings.LastIndex(r.From, ":"); tag > strings.LastIndex(r.From, "/") {
			r.From = r.From[:tag]
		}
	}
	return r
}

func (l *Lock) byRequest() map[Request]*Pin {
	pins := map[Request]*Pin{}
	if l != nil {
		for _, pin := range l.Pins {
			pins[pin.Request] = &pin
		}
	}
	return pins
}
