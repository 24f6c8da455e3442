package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
)

// ErrFault marks a fault in what is rendered that belongs to no one object.
var ErrFault = errors.New("the tree can't be rendered")

// Fault is one thing that is wrong, and where.
type Fault struct {
	Where string
	// Text is the cause and the fix, with secret values hidden.
	Text string
	// Cause is for errors.Is. Its text may hold secret values.
	Cause error
}

func (f Fault) Error() string { return f.Where + ": " + f.Text }
func (f Fault) Unwrap() error { return f.Cause }

// objectError is a node's fault that lies in one of its objects.
type objectError struct {
	object *object.Object
	error
}

// Fault places an error, which may quote secret values.
func (r *Result) Fault(where string, err error) Fault {
	return Fault{Where: r.Secrets().Hide(where), Text: r.Redact(err.Error()), Cause: err}
}

// Faults lists everything that failed, in the order of the tree.
func (r *Result) Faults() []Fault {
	var faults []Fault
	for n := range r.All() {
		faults = append(faults, r.FaultsOf(n)...)
	}
	return append(faults, r.dependencyCycles()...)
}

// FaultsOf lists what failed at one node.
func (r *Result) FaultsOf(n *Node) (faults []Fault) {
	for _, err := range split(n.Err) {
		where := n.Where()
		if inObject := (*objectError)(nil); errors.As(err, &inObject) {
			where = n.WhereIs(inObject.object)
		}
		faults = append(faults, r.Fault(where, err))
	}
	return faults
}

func split(err error) (errs []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || err.Error() != errors.Join(joined.Unwrap()...).Error() {
		return slices.DeleteFunc([]error{err}, func(err error) bool { return err == nil })
	}
	for _, one := range joined.Unwrap() {
		errs = append(errs, split(one)...)
	}
	return errs
}

// dependencyCycles finds the rings of dependsOn, on which Flux waits forever.
func (r *Result) dependencyCycles() (faults []Fault) {
	done := map[*Node]bool{}
	var visit func(path []*Node)
	visit = func(path []*Node) {
		n := path[len(path)-1]
		for _, id := range n.DependsOn() {
			next := r.index[id]
			if start := slices.Index(path, next); start >= 0 {
				var ring []string
				for _, member := range append(slices.Clone(path[start:]), next) {
					ring = append(ring, member.ID.Name)
				}
				faults = append(faults, r.Fault(next.Where(), fmt.Errorf("dependsOn forms a cycle, %s: remove one of these links", strings.Join(ring, " → "))))
			} else if next != nil && !done[next] {
				visit(append(slices.Clone(path), next))
			}
		}
		done[n] = true
	}
	for n := range r.All() {
		if !done[n] && r.index[n.ID] == n {
			visit([]*Node{n})
		}
	}
	return faults
}
