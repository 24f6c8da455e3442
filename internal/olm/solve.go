package olm

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/operator-framework/operator-registry/alpha/property"
)

// goal is something that the solver must satisfy. It is either a list of candidates, of
// which one must be chosen, or a need of a bundle that has been chosen.
type goal struct {
	candidates []candidate
	need       Need
	// of is the bundle that has the need. It is nil for a list of candidates.
	of *candidate
}

func (g goal) metBy(c candidate) bool {
	if g.of != nil {
		return g.need.metBy(c.Bundle)
	}
	return slices.ContainsFunc(g.candidates, func(own candidate) bool { return own.Bundle == c.Bundle })
}

// options lists the bundles that would satisfy the goal. For a need they come from the
// first catalog that has any, and the catalog of the bundle with the need is asked first.
func (g goal) options() ([]candidate, error) {
	if g.of == nil {
		return g.candidates, nil
	}
	var asked []string
	for i, source := range g.of.sources {
		catalog, err := source.Read()
		if err != nil {
			return nil, err
		}
		found, err := catalog.providersOf(g.need)
		if err != nil || len(found) > 0 {
			sources := slices.Concat([]*Source{source}, g.of.sources[:i], g.of.sources[i+1:])
			for j := range found {
				offer := &found[j]
				offer.For, offer.Why = g.of.For, g.of.Why+" → requires "+offer.Name
				offer.sources, offer.manual = sources, g.of.manual
				if offer.manual {
					offer.last = offer.Bundle
				}
			}
			return found, err
		}
		asked = append(asked, source.ID.String())
	}
	return nil, fmt.Errorf("%s requires %s, which is not in %s.\nAdd the catalog that has it, to the tree or under `catalogs`", g.of.Name, g.need, listNear(asked, ""))
}

// maxTries ends a search that conflicts between many versions would make endless.
const maxTries = 100_000

// solver chooses at most one bundle for each package and each API.
type solver struct {
	chosen []candidate
	tries  int
}

// conflict is why a search failed. blamed has the packages whose choices led to it. The
// solver tries other versions only of those, since no other choice could help.
type conflict struct {
	Fault
	blamed map[string]bool
}

// solve returns nil if it met every goal.
func (s *solver) solve(goals []goal) *conflict {
	if len(goals) == 0 {
		return nil
	}
	g, rest := goals[0], goals[1:]
	if slices.ContainsFunc(s.chosen, g.metBy) {
		return s.solve(rest)
	}
	options, err := g.options()
	if err != nil {
		// Here OLM would fall back to an older bundle. But the site may have a further
		// catalog that meets the need, and would then install what we did not carry.
		return &conflict{Fault: Fault{g.of.For, err}}
	}
	s.tries++
	if s.tries > maxTries {
		return &conflict{Fault: Fault{options[0].For, errors.New("too many versions of the namespace's operators conflict: give each a startingCSV")}}
	}
	failure := &conflict{blamed: map[string]bool{}}
	if g.of != nil {
		failure.blamed[g.of.Package] = true
	}
	for _, c := range options {
		failed := s.try(c, rest)
		if failed == nil || !failed.blamed[c.Package] {
			return failed
		}
		maps.Copy(failure.blamed, failed.blamed)
		if failure.Err == nil {
			failure.Fault = failed.Fault
		}
	}
	return failure
}

// try chooses a candidate and solves the remaining goals, along with its needs.
func (s *solver) try(c candidate, goals []goal) *conflict {
	if i := slices.IndexFunc(s.chosen, c.excludes); i >= 0 {
		rival := s.chosen[i]
		err := fmt.Errorf("%s conflicts with %s: a namespace takes one operator for each package and each API.\nChange a channel or a startingCSV", c.Why, rival.Why)
		return &conflict{Fault{c.For, err}, map[string]bool{c.Package: true, rival.Package: true}}
	}
	goals = slices.Clone(goals)
	for _, need := range c.Needs {
		goals = append(goals, goal{need: need, of: &c})
	}
	s.chosen = append(s.chosen, c)
	failure := s.solve(goals)
	if failure != nil {
		s.chosen = s.chosen[:len(s.chosen)-1]
	}
	return failure
}

// excludes reports whether two bundles are of one package, or provide the same API.
func (c candidate) excludes(other candidate) bool {
	return c.Package == other.Package || slices.ContainsFunc(c.Provides, func(api property.GVK) bool { return slices.Contains(other.Provides, api) })
}
