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

func (e *objectError) Unwrap() error { return e.error }

// Fault makes a fault of an error, and hides the secret values in it.
func (r *Result) Fault(where string, err error) Fault {
	return Fault{Where: r.Secrets().Hide(where), Text: r.Redact(err.Error()), Cause: err}
}

// Faults lists everything that failed, in the order of the tree.
func (r *Result) Faults() []Fault {
	var faults []Fault
	hidesObjects := false
	for n := range r.All() {
		faults = append(faults, r.FaultsOf(n)...)
		hidesObjects = hidesObjects || n.ID.Kind == object.Kustomization && n.Err != nil && !errors.Is(n.Err, errMissingSource)
	}
	for i, fault := range faults {
		if hidesObjects && errors.Is(fault, errMissingSource) {
			faults[i].Text += ".\nIf a Kustomization that has failed would apply it, mend that instead"
		}
	}
	for result := r; result != nil; result = result.Upgraded {
		faults = append(faults, result.dependencyCycles()...)
	}
	return faults
}

// FaultsOf lists what failed at one node.
func (r *Result) FaultsOf(n *Node) (faults []Fault) {
	for _, err := range splitJoined(n.Err) {
		where := n.Where()
		if inObject, ok := errors.AsType[*objectError](err); ok {
			where = n.WhereIs(inObject.object)
		}
		faults = append(faults, r.Fault(where, err))
	}
	return faults
}

// splitJoined undoes [errors.Join]. An error with several causes and words of its own
// stays whole.
func splitJoined(err error) (errs []error) {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || err.Error() != errors.Join(joined.Unwrap()...).Error() {
		return []error{err}
	}
	for _, one := range joined.Unwrap() {
		errs = append(errs, splitJoined(one)...)
	}
	return errs
}

// dependencyCycles finds the cycles in dependsOn, on which Flux waits forever.
func (r *Result) dependencyCycles() (faults []Fault) {
	done := map[*Node]bool{}
	var visit func(path []*Node)
	visit = func(path []*Node) {
		n := path[len(path)-1]
		for _, id := range n.DependsOn() {
			next := r.index[id]
			if start := slices.Index(path, next); start >= 0 {
				var names []string
				for _, member := range append(slices.Clone(path[start:]), next) {
					names = append(names, member.ID.Name)
				}
				faults = append(faults, r.Fault(next.Where(), fmt.Errorf("dependsOn forms a cycle, %s: remove one of these links", strings.Join(names, " → "))))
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
